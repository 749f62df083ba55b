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
    running = {(h.run_id, stage) for h in holders for stage in h.exclusive | h.shared}
    is_going = head.ended is None and any(holder.run_id == head.run_id for holder in holders)
    unfinished = journal.unfinished(store)
    kinds = {node.id: node.kind for node in head.nodes}
    recorded: dict[str, Outcome] = {}
    for stage, entry in journal.entries(store, head.run_id).items():
        reason = "it started and has no result. It had changed nothing yet, so it will simply run again"
        if stage in unfinished and unfinished[stage].turn == entry.turn:
            reason = unknown_reason(stage, unfinished[stage])
        no_result = Outcome(
            stage, "unknown", reason, kind=kinds.get(stage, ""), started=entry.started, attempts=1
        )
        if (head.run_id, stage) in running:
            no_result = replace(
                no_result, status="running", reason="", seconds=round(time.time() - entry.started, 3)
            )
        recorded[stage] = entry.outcome or no_result
    # With `planning`, a stage that never had its turn would pass; but then none below it has an entry.
    outcomes = replay(head.nodes, recorded, head.planning)
    for stage, outcome in outcomes.items() if is_going else ():
        if outcome.status == "not_started" and stage not in recorded:
            outcomes[stage] = replace(outcome, reason="it waits for its turn")
    for stage, started in unfinished.items() if with_all_unknown else ():
        if stage not in outcomes:
            found = Outcome(stage, "unknown", unknown_reason(stage, started), kind=stage.partition(".")[0])
            if (started.run_id, stage) in running:
                found = replace(found, status="running", reason=f"in run {started.run_id}")
            outcomes[stage] = replace(found, selected=False)
    statuses = {outcome.status for outcome in outcomes.values()}
    unfinished_run = head.ended is None and not statuses.isdisjoint({"not_started", "running"})
    ends = (o.started + o.seconds for o in outcomes.values() if o.started)
    on_record = read_states(store, head.removed)
    report = report_of(
        head.nodes,
        outcomes,
        run_id=head.run_id,
        operation=head.operation,
        exit_code=head.exit_code or exit_code(outcomes.values()) or int(unfinished_run or is_going),
        is_running=is_going,
        started=head.started,
        seconds=round(
            max((head.ended or max(() if is_going else ends, default=time.time())) - head.started, 0.0), 3
        ),
        notes=(*(n for s, n in head.removed.items() if s in unfinished or s in on_record), *head.notes),
    )
    return replace(report, error="This run has not finished.") if unfinished_run and not is_going else report
