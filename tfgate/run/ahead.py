"""Work on a stack ahead of its turn: init, a look at its state, and a plan. Never an apply."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from tfgate.changes.fingerprint import CODE
from tfgate.engine.program import Driver
from tfgate.model.diagnostics import TfgateError
from tfgate.model.platform import Stage
from tfgate.model.values import Unknown, Value, is_known
from tfgate.platform.manifest.evaluation import Published
from tfgate.process import logs
from tfgate.process.supervisor import Stopped
from tfgate.run.commands import republish
from tfgate.run.context import NOT_YET, Run
from tfgate.run.workspaces import Workspaces
from tfgate.store.storage import StoreError


def has_known_inputs(stage: Stage) -> bool:
    return has_known_env(stage) and stage.stack is not None and _all_known(stage.stack.inputs)


def has_known_env(stage: Stage) -> bool:
    return _all_known(stage.env)


def _all_known(values: Mapping[str, Value] | Unknown) -> bool:
    return not isinstance(values, Unknown) and all(map(is_known, values.values()))


def from_current_state(run: Run, spaces: Workspaces, stage: str, env_only: bool = False) -> Stage:
    """The stage, with the outputs of stacks that have not ended taken from their states as they are."""
    published: dict[str, Published] = {}
    for edge in run.ledger.edges_into[stage]:
        uses = (item for item in edge.evidence if item.reason in ("outputs", "artifacts"))
        if any(not env_only or item.via.partition(".")[0] == "env" for item in uses):
            published[edge.source] = run.published.get(edge.source) or _current(run, spaces, edge.source)
    return run.resolve(stage, published)[0]


def _current(run: Run, spaces: Workspaces, source: str) -> Published:
    if source not in spaces:
        # A destroy runs no deploy, so it takes what the last one published.
        receipt = run.ledger.stored.get(source) if run.options.destroying else None
        return (receipt and republish(run, receipt)) or NOT_YET
    stage = from_current_state(run, spaces, source, env_only=True)
    space = spaces[source]
    starts_engine = space.address.local_path is None
    if not has_known_env(stage) or (stage.exclusive and starts_engine and not run.options.destroying):
        return NOT_YET
    work = Path(tempfile.mkdtemp(dir=run.work))
    snapshot = space.state(stage, space.driver(stage, work, work / "log"))
    return space.published(snapshot) if snapshot.lineage else NOT_YET


def ahead_folder(run: Run, stage: str) -> Path:
    return run.work / f"{logs.file_name(stage)}-ahead"


def prepare(run: Run, spaces: Workspaces, stage_id: str) -> None:
    work = ahead_folder(run, stage_id)
    try:
        run.claim.confirm()
        stage = from_current_state(run, spaces, stage_id)
        if has_known_env(stage):
            with run.alone(stage):
                _prepare(run, spaces, stage, spaces[stage_id].driver(stage, work, work / "log"), work)
    except StoreError as error:
        run.abort(str(error))
    except (TfgateError, OSError, UnicodeError, Stopped):
        # Its turn will meet the same error, if it is a real one.
        pass
    run.observer.idle(stage_id)
    if spaces[stage_id].early is None:
        shutil.rmtree(work, ignore_errors=True)


def _prepare(run: Run, spaces: Workspaces, stage: Stage, driver: Driver, work: Path) -> None:
    space = spaces[stage.id]
    role, receipt = run.roles[stage.id], run.ledger.stored.get(stage.id)
    if (
        role != "run"
        and receipt
        and not receipt.void
        and not any(d.part.kind in CODE for d in run.ledger.edits(stage))
    ):
        # It will probably be reused, and then its state is all that needs a look.
        space.state(stage, driver)
        return
    if role == "joined":
        return
    run.observer.doing(stage.id, "preparing ahead")
    space.initialise(stage, driver)
    could_count = stage.id not in run.disturbed or run.options.planning
    if could_count and has_known_inputs(stage) and not _lacks_a_state(run, stage.id):
        space.early = space.plan(stage, driver, work)
        if space.early.has_changes:
            run.disturb_below(stage.id)
        elif not run.options.planning:
            space.is_up_to_date(space.early)


def _lacks_a_state(run: Run, stage: str) -> bool:
    """Where it costs nothing to see that the plan would fail."""
    paths = (read.address.local_path for read in run.project.stacks[stage].reads)
    return any(path is not None and not (run.root / path).exists() for path in paths)
