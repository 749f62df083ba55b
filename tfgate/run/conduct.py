"""Takes a claimed run through the loop, and gives its report."""

import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from tfgate.model.nodes import Node
from tfgate.model.outcomes import Outcome, Report
from tfgate.model.reviewed import ReviewFile
from tfgate.process import logs
from tfgate.project.secrets import learn_project_secrets
from tfgate.run.ahead import prepare
from tfgate.run.context import Run
from tfgate.run.dispatch import Dispatcher
from tfgate.run.doubts import removed_in_doubt
from tfgate.run.forecast import passes_to_repeat
from tfgate.run.housekeeping import prune
from tfgate.run.notes import left_alone, repeats_on_resume, skipped_after_review
from tfgate.run.reviewing import Reviewer
from tfgate.run.selection import (
    SELECTED,
    forward_nodes,
)
from tfgate.run.workspaces import Workspaces
from tfgate.scheduler.loop import measured_path
from tfgate.scheduler.triggers import exit_code
from tfgate.store import journal
from tfgate.store.claims import whoami
from tfgate.store.records import RunHead
from tfgate.store.storage import StoreError


class Finished(Struct, frozen=True):
    report: Report
    # From a plan that was asked for one, and from any run that holds a stack or a deploy.
    review: ReviewFile | None


def carry_out(run: Run, spaces: Workspaces, durations: dict[str, float], signals: list[int]) -> Finished:
    options, nodes = run.options, list(run.loop.frontier.nodes.values())
    learn_project_secrets(run.secrets, run.project, run.environ)
    in_doubt = removed_in_doubt(run.project, run.store)
    head = replace(_head(run, nodes), removed=run.states.removed() | in_doubt)
    run.place = journal.open_run(run.store, head, shared=bool(options.job))
    (run.home / "logs" / run.id).mkdir(parents=True, exist_ok=True)
    reviewer = Reviewer(run)
    known_secrets = len(run.secrets)

    def ended(outcome: Outcome) -> None:
        run.ledger.close(outcome.id)
        if outcome.kind == "stack" and outcome.status != "succeeded":
            run.disturb_below(outcome.id)
        if run.supervisor.stopping.is_set():
            run.loop.frontier.stop()
        run.observer.ended(outcome)

    run.observer.began(run.id, nodes)
    run.rerun = passes_to_repeat(run, spaces)
    outcomes = run.loop.run(Dispatcher(run, spaces, reviewer).take_turn, partial(prepare, run, spaces), ended)
    # A secret can have come to light after an earlier stage ended.
    outcomes = {stage: run.secrets.mask_outcome(outcome) for stage, outcome in outcomes.items()}
    for log in (o.log for o in outcomes.values() if o.log and len(run.secrets) > known_secrets):
        with suppress(OSError):
            logs.mask_again(run.root / log, run.secrets.mask)
    dropped = {outcome.id: outcome for outcome in reviewer.dropped()}
    outcomes |= dropped
    removed = run.states.removed() | in_doubt
    code = 128 + signals[0] if signals else 1 if run.error else _exit_code(run, outcomes, bool(removed))
    notes = (*left_alone(run, dropped), *skipped_after_review(run, outcomes), *removed.values())
    try:
        reviewer.finish(code)
        if not options.job:
            journal.close_run(run.store, head, code, _new_durations(run, outcomes, durations))
        with suppress(OSError):
            prune(run.store, run.home)
    except StoreError as error:
        run.error, code = run.error or str(error), code if signals else 1
    needs = dict.fromkeys(dropped, ()) | {
        node.id: tuple(need.source for need in node.needs) for node in nodes
    }
    report = Report(
        run_id=run.id,
        operation=options.operation,
        exit_code=code,
        started=head.started,
        seconds=round(time.time() - head.started, 3),
        stages=tuple(outcomes.values()),
        critical_path=measured_path(needs, outcomes),
        needs=needs,
        notes=(*notes, *repeats_on_resume(run, outcomes)),
        error=run.error,
    )
    reviewed = {node.id for node in nodes if node.reviewed}.union(dropped)
    holds = any(
        o.status == "held" and (o.id in run.seen or o.id in reviewed or options.write_review)
        for o in outcomes.values()
    )
    wanted = (options.write_review and options.planning) or holds
    return Finished(
        report, reviewer.review_file(outcomes, tuple(removed.values())) if wanted and not signals else None
    )


def _new_durations(run: Run, outcomes: Mapping[str, Outcome], before: dict[str, float]) -> dict[str, float]:
    """Empty when there is nothing new. A stack counts only when it was applied."""
    worked = (o for o in outcomes.values() if o.status == "succeeded" and o.attempts)
    timed = {o.id: o.seconds for o in worked if o.kind != "stack" or o.changes}
    if not timed or run.options.operation != "apply":
        return {}
    return {stage: took for stage, took in (before | timed).items() if stage in run.project.platform.stages}


def _head(run: Run, nodes: list[Node]) -> RunHead:
    options = run.options
    if options.job:
        # The run is the whole platform, whichever job comes first.
        nodes = forward_nodes(run.project, dict.fromkeys(run.project.platform.stages, "run"), False)
    partial_run = bool(options.only) or bool(
        options.resume and not all(map(run.is_selected, run.project.platform.stages))
    )
    return RunHead(
        run_id=run.id,
        operation=options.operation,
        started=time.time(),
        by=whoami(),
        nodes=tuple(nodes),
        planning=options.planning,
        changed=options.changed,
        partial=partial_run and not options.job,
        context=options.context,
    )


def _exit_code(run: Run, outcomes: Mapping[str, Outcome], has_removed: bool) -> int:
    own = [outcome for outcome in outcomes.values() if run.roles.get(outcome.id, "run") in SELECTED]
    # A job answers for its own stages, and for whatever stopped them.
    judged = (
        own + [outcomes[c] for outcome in own for c in outcome.cause]
        if run.options.job
        else outcomes.values()
    )
    adrift = has_removed or any(o.drift or o.changes or o.waits_for for o in own if o.kind == "stack")
    return exit_code(judged) or (3 if adrift and run.options.operation == "drift" else 0)
