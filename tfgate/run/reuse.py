"""Whether a stage's last success stands in for its turn."""

from collections.abc import Iterable

from tfgate.changes.fingerprint import Part
from tfgate.engine.program import Driver
from tfgate.model.platform import Stage
from tfgate.run.context import Run
from tfgate.run.ledger import Ledger, Staleness
from tfgate.run.state_reads import outside_change
from tfgate.run.workspaces import Workspace
from tfgate.store import journal


def staleness(run: Run, ledger: Ledger, stage: Stage) -> Staleness:
    """From the record and the files. It has no reasons when the receipt stands."""
    role = run.roles[stage.id]
    if role == "run" or (role == "verified" and stage.kind in ("check", "probe")):
        return Staleness(["it runs every time"])
    in_this_run = role in ("resumed", "joined")
    stale = ledger.staleness(stage, credentials(run, stage.id) if in_this_run else ())
    if stale.own:
        return stale
    receipt = ledger.stored[stage.id]
    if in_this_run:
        entry = journal.entry_of(run.store, run.id, stage.id)
        foreign = role == "joined" and stage.kind != "stack" and receipt.run_id != run.id
        if entry is None or entry.token != receipt.token or foreign:
            return Staleness([f"its last success is not that of run {run.id}"])
    # A plan can see what a receipt cannot, such as drift.
    if stage.id in run.reviewed_changes and receipt.run_id != run.id and run.is_selected(stage.id):
        return Staleness(["the review file has changes for it"])
    return stale


def state_staleness(run: Run, space: Workspace, stage: Stage, driver: Driver) -> str:
    """What has moved under a stack whose code is the same. Empty when nothing has."""
    receipt, snapshot = run.ledger.stored[stage.id], space.state(stage, driver)
    if snapshot.lineage is None or (snapshot.lineage, snapshot.serial) != (receipt.lineage, receipt.serial):
        return "its state has changed"
    if run.roles[stage.id] == "joined":
        return ""
    if space.modules(driver) != receipt.modules:
        return "one of its remote modules has changed"
    return outside_change(run, stage, snapshot.reads)


def credentials(run: Run, stage: str) -> set[Part]:
    """The secrets that the stage takes from checks, which make them anew whenever they are needed."""
    return {
        Part("result", f"{source.id}.outputs{name}")
        for source in _checks_above(run, stage)
        if source.sensitive
        for name in ("", *(f".{output}" for output in source.sensitive))
    }


def rebuilt_artifacts(run: Run, stage: str) -> set[Part]:
    """A build is seldom the same twice. The `watch` of its check says what it is made from."""
    return {Part("result", f"{source.id}.artifacts") for source in _checks_above(run, stage) if source.watch}


def _checks_above(run: Run, stage: str) -> Iterable[Stage]:
    sources = (run.project.platform.stages[source] for source in run.ledger.above[stage])
    return (source for source in sources if source.kind == "check")
