"""One run, from the audit to the report."""

import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from tfgate.files.home import private_folder
from tfgate.model.diagnostics import TfgateError, WrongUsage
from tfgate.model.graphs import reachable
from tfgate.model.nodes import Node
from tfgate.model.outcomes import Outcome, Report, new_run_id
from tfgate.model.reviewed import ReviewFile
from tfgate.platform.project import Project
from tfgate.run.ahead import prepare
from tfgate.run.context import Run
from tfgate.run.dispatch import Dispatcher
from tfgate.run.doubts import open_doubts
from tfgate.run.engine import find_engine
from tfgate.run.housekeeping import private_files, prune, work_folder
from tfgate.run.ledger import Ledger
from tfgate.run.loop import Loop, measured_path
from tfgate.run.options import Observer, Options
from tfgate.run.processes import Supervisor
from tfgate.run.reviewing import Reviewer
from tfgate.run.selection import (
    SELECTED,
    Role,
    forward_nodes,
    forward_roles,
    refuse_errors,
    select,
)
from tfgate.run.signals import catching_signals
from tfgate.run.teardown import destroy_graph
from tfgate.run.workspaces import Workspaces
from tfgate.schedule.frontier import Frontier
from tfgate.schedule.triggers import exit_code
from tfgate.store import journal
from tfgate.store.claims import Claim, Claimed, whoami
from tfgate.store.records import RunHead
from tfgate.store.storage import StoreError
from tfgate.store.store import Store, open_store, store_location


class Finished(Struct, frozen=True):
    report: Report
    # From a plan that was asked for one, and from any run that holds a stack or a deploy.
    review: ReviewFile | None


def project_store(project: Project, environ: Mapping[str, str]) -> Store:
    return open_store(project.tree.root, store_location(project.platform.settings.store, environ))


def execute(
    project: Project,
    options: Options,
    environ: Mapping[str, str],
    observer: Observer,
    edited: Collection[str] | None = None,
) -> Finished:
    """`edited` limits the selection to these stages and their dependents."""
    refuse_errors(project)
    chosen = select(project.platform, options, edited)
    if options.review and (options.review.operation == "destroy") != options.destroying:
        raise TfgateError(f"The review file is refused: it is for tfgate {options.review.operation}.")
    with private_files() as umask:
        home = private_folder(project.tree.root)
        store = project_store(project, environ)
        # A schedule brings its own selection, since a past interval leaves its stacks out of the record.
        if options.resume and not options.run_id:
            options, chosen = _resumed(store, project, options)
        run_id = options.job or options.resume or options.run_id or new_run_id()
        if not journal.RUN_ID.fullmatch(run_id):
            raise WrongUsage(f"A run id has only letters, digits, _, . and -, so it cannot be {run_id!r}.")
        if options.destroying:
            roles, nodes = destroy_graph(project, chosen)
        else:
            roles = forward_roles(project.platform, chosen, options)
            nodes = forward_nodes(project, roles, options.planning)
        refuse_errors(project, roles)
        if any(node.kind == "stack" for node in nodes):
            find_engine(project.platform.settings.engine, environ, project.tree.root)
        claim = Claim(store, home, run_id)
        supervisor = Supervisor(claim.locks, umask)
        own = {stage for stage, role in roles.items() if role in SELECTED}
        relied_on = {*roles, *reachable(project.platform.prerequisites(), own)} - own
        with catching_signals(partial(_interrupt, supervisor, observer)) as signals:
            try:
                with (
                    claim.held(own, relied_on, options.lock_timeout, supervisor.stopping.wait),
                    work_folder(home, claim.name) as work,
                ):
                    ledger = Ledger(project, store, environ, run_id, options.context)
                    ledger.stored = store.receipts({*own, *relied_on, *_unordered_writers(project, roles)})
                    durations = store.durations()
                    nodes = _informed(nodes, project, ledger, roles, durations)
                    limit = options.parallelism or project.platform.settings.parallelism
                    loop = Loop(
                        Frontier(nodes, limit, fail_fast=options.fail_fast, planning=options.planning)
                    )
                    run = Run(
                        *(run_id, project, options, environ, roles, home, work),
                        *(store, claim, ledger, supervisor, observer, loop),
                    )
                    return _carry_out(run, Workspaces(run), durations, signals)
            except Claimed:
                if signals:
                    raise SystemExit(128 + signals[0]) from None
                raise


def _interrupt(supervisor: Supervisor, observer: Observer, count: int) -> None:
    supervisor.interrupt()
    if count == 1:
        observer.note("Stopping: nothing more starts, and each running process has been told once.")
    else:
        observer.note("Still waiting. A second signal would make an engine lose state, so none is sent.")


def _resumed(store: Store, project: Project, options: Options) -> tuple[Options, set[str]]:
    if options.resume == "latest":
        head = next((head for head in journal.heads(store) if head.operation == "apply"), None)
    else:
        head = journal.read_head(store, str(options.resume))
    if head is None or head.operation != "apply":
        raise TfgateError(f"The store {store.storage.name} has no such apply to resume.")
    chosen = {node.id for node in head.nodes if node.selected and node.id in project.platform.stages}
    if not head.partial:
        chosen = set(project.platform.stages)
    return replace(options, resume=head.run_id, changed=head.changed, context=head.context), chosen


def _unordered_writers(project: Project, roles: Mapping[str, Role]) -> set[str]:
    return {edge.source for edge in project.edges if not edge.declared and edge.target in roles}


def _informed(
    nodes: list[Node],
    project: Project,
    ledger: Ledger,
    roles: Mapping[str, Role],
    durations: Mapping[str, float],
) -> list[Node]:
    """The nodes, with what the record knows of them."""
    doubts = open_doubts(project, ledger.store, roles)
    usual = sum(durations.values()) / len(durations) if durations else 1.0

    def unproven(node: Node) -> bool:
        if node.selected or node.kind in ("check", "probe"):
            return False
        if node.kind == "approval":
            return ledger.store.approval(node.id) is None
        return node.id not in ledger.stored or bool(ledger.stored[node.id].void)

    return [
        replace(
            node,
            cost=max(durations.get(node.id, usual), 0.001),
            doubt=doubts.get(node.id, ""),
            unproven=unproven(node),
        )
        for node in nodes
    ]


def _carry_out(run: Run, spaces: Workspaces, durations: dict[str, float], signals: list[int]) -> Finished:
    options, nodes = run.options, list(run.loop.frontier.nodes.values())
    head = _head(run, nodes)
    journal.open_run(run.store, head, shared=bool(options.job))
    (run.home / "logs" / run.id).mkdir(parents=True, exist_ok=True)
    run.secrets.add(run.project.manifest.secret_values())
    reviewer = Reviewer(run)

    def ended(outcome: Outcome) -> None:
        run.ledger.close(outcome.id)
        if outcome.kind == "stack" and outcome.status != "succeeded":
            run.disturb_below(outcome.id)
        if run.supervisor.stopping.is_set():
            run.loop.frontier.stop()
        run.observer.ended(outcome)

    run.observer.began(run.id, nodes)
    outcomes = run.loop.run(Dispatcher(run, spaces, reviewer).take_turn, partial(prepare, run, spaces), ended)
    # A secret can have come to light after an earlier stage ended.
    outcomes = {stage: run.secrets.mask_outcome(outcome) for stage, outcome in outcomes.items()}
    code = 128 + signals[0] if signals else 1 if run.error else _exit_code(run, outcomes)
    worked = (o for o in outcomes.values() if o.status == "succeeded" and o.attempts)
    timed = (
        {o.id: o.seconds for o in worked if o.kind != "stack" or o.changes}
        if options.operation == "apply"
        else {}
    )
    stages = run.project.platform.stages
    durations = (
        {stage: took for stage, took in (durations | timed).items() if stage in stages} if timed else {}
    )
    try:
        if not options.job:
            journal.close_run(run.store, head, code, durations)
        with suppress(OSError):
            prune(run.store, run.home)
    except StoreError as error:
        run.error, code = run.error or str(error), code if signals else 1
    needs = {node.id: tuple(need.source for need in node.needs) for node in nodes}
    report = Report(
        run_id=run.id,
        operation=options.operation,
        exit_code=code,
        started=head.started,
        seconds=round(time.time() - head.started, 3),
        stages=tuple(outcomes.values()),
        critical_path=measured_path(needs, outcomes),
        needs=needs,
        error=run.error,
    )
    holds = any(o.status == "held" and (o.id in run.seen or options.write_review) for o in outcomes.values())
    wanted = (options.write_review and options.planning) or holds
    return Finished(report, reviewer.review_file(outcomes) if wanted and not signals else None)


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


def _exit_code(run: Run, outcomes: Mapping[str, Outcome]) -> int:
    judged = list(outcomes.values())
    if run.options.job:
        # A job answers for its own stages, and for whatever stopped them.
        own = [outcome for outcome in judged if run.is_selected(outcome.id)]
        judged = own + [outcomes[cause] for outcome in own for cause in outcome.cause]
    code = exit_code(judged)
    if code == 0 and run.options.operation == "drift":
        return (
            3
            if any(o.drift or o.changes or o.waits_for for o in judged if o.selected and o.kind == "stack")
            else 0
        )
    return code
