"""Before --changed or --resume starts anything: which checks and probes stand above work that may change.

Their last pass says nothing of today, so these run again.
"""

import tempfile
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tfgate.model.diagnostics import TfgateError
from tfgate.model.graphs import reachable, reverse
from tfgate.model.platform import READ_ONLY_KINDS, TEST_KINDS
from tfgate.process.supervisor import Stopped
from tfgate.run.context import Progress, Run, Services
from tfgate.run.current import has_known_env
from tfgate.run.receipts import Receipts
from tfgate.run.reuse import needs_its_secret, staleness, state_staleness
from tfgate.run.stages.planning import from_current_states
from tfgate.run.turn import Turn
from tfgate.scheduler.triggers import SUCCESS, Ending, decide
from tfgate.store.store import Store


def passes_to_repeat(run: Run, services: Services, progress: Progress) -> frozenset[str]:
    below = reverse(run.relies_on)
    tests = (node.id for node in run.nodes if node.kind in TEST_KINDS and below[node.id])
    reusable = {s for s in tests if run.roles[s] in ("changed", "resumed") and s in services.receipts.stored}
    repeated: set[str] = set()
    moved: dict[str, bool] = {}
    while reusable - repeated:
        stale = {stage for stage in moved if moved[stage]}
        changing, unchanged = _walk(run, services.store, services.receipts.scratch(), repeated, stale)
        if more := (reusable & reachable(run.relies_on, changing)) - repeated:
            repeated |= more
            continue
        # A look at a state can take an init, so it is taken only where it could add a check or a probe.
        guarded = reachable(below, reusable - repeated)
        relevant = guarded | reachable(run.relies_on, guarded)
        unread = [stage for stage in unchanged if stage in relevant and stage not in moved]
        if not unread:
            break
        with ThreadPoolExecutor(run.parallelism) as pool:
            moved |= zip(unread, pool.map(partial(_has_moved, run, services, progress), unread), strict=True)
    return frozenset(repeated)


def _walk(
    run: Run, store: Store, receipts: Receipts, repeated: Collection[str], moved: Collection[str]
) -> tuple[set[str], list[str]]:
    """The selected stacks and deploys that may change, and the stacks whose receipts seem to stand."""
    endings: dict[str, Ending] = {}
    changing, unchanged, with_new_results = set[str](), list[str](), set[str]()
    for node in run.nodes:
        stage, decision = run.graph.stages[node.id], decide(node, endings)
        endings[node.id] = SUCCESS if decision.status is None else decision.ending
        if decision.status is None and stage.kind != "approval":
            receipt = receipts.stored.get(stage.id)
            lacks_secret = receipt and not stage.stack and needs_its_secret(run, store, receipt)
            runs = bool(staleness(run, store, receipts, stage).reasons or stage.id in moved or lacks_secret)
            if stage.kind in TEST_KINDS:
                # A new pass of the same code changes only the stages that take its results.
                with_new_results.update([stage.id] if runs or stage.id in repeated else ())
                runs = not receipts.is_same(stage)
            if not (runs or any(need.data and need.source in with_new_results for need in node.needs)):
                receipts.count_on(stage.id)
                unchanged += [stage.id] * bool(stage.stack)
            elif stage.kind not in READ_ONLY_KINDS and node.selected:
                changing.add(stage.id)
        receipts.close(stage.id)
    return changing, unchanged


def _has_moved(run: Run, services: Services, progress: Progress, stage: str) -> bool:
    turn = Turn(run, services, progress, stage, Path(tempfile.mkdtemp(dir=services.work)))
    turn.raw_log = turn.folder / "log"
    try:
        turn.stage = from_current_states(turn, stage, env_only=True)
        if not has_known_env(turn.stage):
            return True
        with turn.exclusively():
            return bool(
                state_staleness(run, services.receipts.stored[stage], turn.driver(), services.gate.reads)
            )
    except (TfgateError, OSError, UnicodeError, Stopped):
        # Its turn will meet the same error, if it is a real one.
        return True
