"""Before --changed or --resume starts anything: which checks and probes stand above work that may change.

Their last pass says nothing of today, so these run again.
"""

import tempfile
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from tfgate.model.diagnostics import TfgateError
from tfgate.model.graphs import reachable, reverse
from tfgate.process.supervisor import Stopped
from tfgate.run.ahead import from_current_state, has_known_env
from tfgate.run.commands import needs_its_secret
from tfgate.run.context import Run
from tfgate.run.reuse import staleness, state_staleness
from tfgate.run.workspaces import Workspaces
from tfgate.scheduler.triggers import SUCCESS, Ending, decide


def passes_to_repeat(run: Run, spaces: Workspaces) -> frozenset[str]:
    stages, below = run.project.platform.stages, reverse(run.guards)
    tests = {stage for stage in run.roles if stages[stage].kind in ("check", "probe")}
    reusable = {
        s for s in tests if run.roles[s] in ("changed", "resumed") and s in run.ledger.stored and below[s]
    }
    if not reusable:
        return frozenset()
    rerun: set[str] = set()
    moved: dict[str, bool] = {}
    while True:
        changing, unchanged = _walk(run, rerun, {stage for stage in moved if moved[stage]})
        if more := (reusable & reachable(run.guards, changing)) - rerun:
            rerun |= more
            continue
        # A look at a state can take an init, so it is taken only where it could add a check or a probe.
        guarded = reachable(below, reusable - rerun)
        relevant = guarded | reachable(run.guards, guarded)
        unread = [stage for stage in unchanged if stage in relevant and stage not in moved]
        if not unread:
            return frozenset(rerun)
        with ThreadPoolExecutor(run.options.parallelism or run.project.platform.settings.parallelism) as pool:
            moved |= zip(unread, pool.map(partial(_has_moved, run, spaces), unread), strict=True)


def _walk(run: Run, rerun: Collection[str], moved: Collection[str]) -> tuple[set[str], list[str]]:
    """The selected stacks and deploys that may change, and the stacks whose receipts seem to stand."""
    ledger = replace(run.ledger, earned={}, tokens={})
    ledger.fingerprints, ledger.checked = run.ledger.fingerprints, run.ledger.checked
    endings: dict[str, Ending] = {}
    changing, unchanged, repeated = set[str](), list[str](), set[str]()
    for node in run.loop.frontier.nodes.values():
        stage, decision = run.project.platform.stages[node.id], decide(node, endings)
        endings[node.id] = SUCCESS if decision.status is None else decision.ending
        if decision.status is None and stage.kind != "approval":
            stale, receipt = staleness(run, ledger, stage), ledger.stored.get(stage.id)
            lacks_secret = receipt and stage.kind != "stack" and needs_its_secret(run, receipt)
            runs = bool(stale.reasons or stage.id in moved or lacks_secret)
            if stage.kind in ("check", "probe"):
                # A new pass of the same code changes only the stages that take its results.
                if runs or stage.id in rerun:
                    repeated.add(stage.id)
                runs = not receipt or bool(ledger.edits(stage) or ledger.moved_prerequisites(stage.id))
            runs |= any(need.data and need.source in repeated for need in node.needs)
            if receipt and not runs:
                ledger.earned[stage.id] = receipt
                unchanged += [stage.id] * (stage.kind == "stack")
            elif stage.kind in ("stack", "deploy") and node.selected:
                changing.add(stage.id)
        ledger.close(stage.id)
    return changing, unchanged


def _has_moved(run: Run, spaces: Workspaces, stage_id: str) -> bool:
    work = Path(tempfile.mkdtemp(dir=run.work))
    try:
        stage, space = from_current_state(run, spaces, stage_id, env_only=True), spaces[stage_id]
        if not has_known_env(stage):
            return True
        with run.alone(stage):
            return bool(state_staleness(run, space, stage, space.driver(stage, work, work / "log")))
    except (TfgateError, OSError, UnicodeError, Stopped):
        # Its turn will meet the same error, if it is a real one.
        return True
