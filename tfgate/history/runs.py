"""What the journal says of a run, finished or not."""

import time

from msgspec.structs import replace

from tfgate.model.diagnostics import TfgateError
from tfgate.model.outcomes import Outcome, Report
from tfgate.run.recovery import unknown_reason
from tfgate.scheduler.frontier import replay, report_of
from tfgate.scheduler.triggers import exit_code
from tfgate.store import journal
from tfgate.store.claims import live_holders
from tfgate.store.records import RunHead
from tfgate.store.states import read_states
from tfgate.store.store import Store


def find_run(store: Store, run_id: str | None) -> RunHead:
    """The newest run, unless one is named."""
    head = next(journal.heads(store), None) if run_id is None else journal.read_head(store, run_id)
    if head is None:
        raise TfgateError(f"The store {store.storage.name} has no run{f' {run_id}' if run_id else ' yet'}.")
    return head


def recorded_report(store: Store, head: RunHead, with_all_unknown: bool = False) -> Report:
    """`with_all_unknown` adds the stages that other runs left unknown."""
    holders = live_holders(store)
    running = {
        s for h in holders for s in h.exclusive | (h.shared if h.run_id == head.run_id else frozenset())
    }
    unfinished = journal.unfinished(store)
    kinds = {node.id: node.kind for node in head.nodes}
    recorded: dict[str, Outcome] = {}
    for stage, entry in journal.entries(store, head.run_id).items():
        reason = "it started and has no result. It changes nothing before that, so it will simply run again"
        if stage in unfinished and unfinished[stage].turn == entry.turn:
            reason = unknown_reason(stage, unfinished[stage])
        reason = "it is still running" if stage in running else reason
        no_result = Outcome(
            stage, "unknown", reason, kind=kinds.get(stage, ""), started=entry.started, attempts=1
        )
        recorded[stage] = entry.outcome or no_result
    # With `planning`, a stage that never had its turn would pass; but then none below it has an entry.
    outcomes = replay(head.nodes, recorded, head.planning)
    for stage, started in unfinished.items() if with_all_unknown else ():
        if stage not in outcomes:
            reason = "it is still running" if stage in running else unknown_reason(stage, started)
            outcomes[stage] = Outcome(stage, "unknown", reason, kind=stage.partition(".")[0], selected=False)
    unfinished_run = head.ended is None and any(o.status == "not_started" for o in outcomes.values())
    ends = (o.started + o.seconds for o in outcomes.values() if o.started)
    on_record = read_states(store, head.removed)
    report = report_of(
        head.nodes,
        outcomes,
        run_id=head.run_id,
        operation=head.operation,
        exit_code=head.exit_code or exit_code(outcomes.values()) or int(unfinished_run),
        started=head.started,
        seconds=round(max((head.ended or max(ends, default=time.time())) - head.started, 0.0), 3),
        notes=(*(n for s, n in head.removed.items() if s in unfinished or s in on_record), *head.notes),
    )
    return replace(report, error="This run has not finished.") if unfinished_run else report
