"""Sets a run up: the audit, the selection, the claim and what the record knows."""

from collections.abc import Collection, Mapping
from functools import partial

from msgspec.structs import replace

from tfgate.engine.program import find_engine
from tfgate.files.home import private_folder
from tfgate.gate.decision import expected_work
from tfgate.model.diagnostics import TfgateError, WrongUsage
from tfgate.model.graphs import reachable
from tfgate.model.nodes import Node
from tfgate.model.outcomes import new_run_id
from tfgate.model.reviewed import ReviewFile
from tfgate.process.signals import catching_signals
from tfgate.process.supervisor import Supervisor
from tfgate.project.load import Project
from tfgate.run.conduct import Finished, carry_out
from tfgate.run.context import Run
from tfgate.run.doubts import open_doubts
from tfgate.run.housekeeping import private_files, work_folder
from tfgate.run.known_states import StateRecord
from tfgate.run.ledger import Ledger
from tfgate.run.options import Observer, Options
from tfgate.run.selection import (
    SELECTED,
    Role,
    forward_nodes,
    forward_roles,
    refuse_errors,
    select,
)
from tfgate.run.teardown import destroy_graph
from tfgate.run.workspaces import Workspaces
from tfgate.scheduler.frontier import Frontier
from tfgate.scheduler.loop import Loop
from tfgate.store import journal
from tfgate.store.claims import Claim, Claimed
from tfgate.store.store import Store, open_store, store_location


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
        if options.review:
            nodes = _with_review(nodes, options.review)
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
                        *(
                            store,
                            claim,
                            ledger,
                            supervisor,
                            observer,
                            loop,
                            StateRecord(store, project, roles),
                        ),
                    )
                    return carry_out(run, Workspaces(run), durations, signals)
            except Claimed:
                if signals:
                    raise SystemExit(128 + signals[0]) from None
                raise


def _with_review(nodes: list[Node], review: ReviewFile) -> list[Node]:
    """Skipping reviewed work would be a change to what was reviewed."""
    expected = set(expected_work(review))
    may_skip = {
        s.id for s in review.stages if not (s.status == "succeeded" if s.when_known is None else s.when_known)
    }
    return [replace(n, reviewed=n.selected and n.id in expected, may_skip=n.id in may_skip) for n in nodes]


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
