"""`why`: what a stage still waits for, from the record and the files. It runs no stage."""

from collections.abc import Mapping

from msgspec import Struct

from tfgate.changes.stages import Fingerprints
from tfgate.engine.program import lazy_engine
from tfgate.gate.approvals import Approvals
from tfgate.history.runs import recorded_report
from tfgate.model.graphs import reachable
from tfgate.model.outcomes import Outcome
from tfgate.model.platform import Stage, StageGraph
from tfgate.platform.retired import in_run_order
from tfgate.project.load import Project
from tfgate.run.change import NOT_DESTROYED
from tfgate.run.receipts import Receipts
from tfgate.run.recovery import errored_state, unfinished_by_stage, unknown_reason
from tfgate.run.selection import forward_nodes
from tfgate.run.values import recorded_with_errors
from tfgate.scheduler.triggers import Ending, decide
from tfgate.store import journal
from tfgate.store.states import holds_resources
from tfgate.store.store import Store
from tfgate.terraform.formats.snapshots import local_snapshot


class UnmetPrerequisite(Struct, frozen=True):
    id: str
    # Why the stage's last success no longer counts. Empty when it does.
    reasons: tuple[str, ...]


class Explanation(Struct, frozen=True, kw_only=True):
    format_version: int = 1
    id: str
    # Its outcome in the newest run that had it.
    run_id: str | None
    last: Outcome | None
    stale: tuple[str, ...]
    unmet: tuple[UnmetPrerequisite, ...]
    # The commands that go on with that run, if it stopped at or above the stage.
    next_steps: tuple[str, ...] = ()


def explain(project: Project, store: Store, environ: Mapping[str, str], stage_id: str) -> Explanation:
    graph, fingerprints = StageGraph(project.platform, project.edges), Fingerprints(project, environ)
    involved = {stage_id, *reachable(in_run_order(project.platform).prerequisites(), [stage_id])}
    engine = lazy_engine(project.platform.settings.engine, environ, project.tree.root)
    receipts = Receipts(store, graph, fingerprints, engine, environ, involved)
    approvals = Approvals(store, graph, fingerprints)
    unfinished = unfinished_by_stage(project, store)
    # A plan runs no deploy, so it says less than the apply before it.
    runs = sorted(journal.heads(store), key=lambda head: head.planning)
    head = next((head for head in runs if any(node.id == stage_id for node in head.nodes)), None)
    report = head and recorded_with_errors(project.tree.root, recorded_report(store, head), False)
    last = {outcome.id: outcome for outcome in report.stages} if report else {}
    found: dict[str, list[str]] = {}
    endings: dict[str, Ending] = {}
    for node in forward_nodes(project, dict.fromkeys(sorted(involved), "run"), False):
        stage = project.platform.stages[node.id]
        unknown = errored_state(project, stage.id) or (
            unknown_reason(stage.id, unfinished[stage.id]) if stage.id in unfinished else ""
        )
        outcome = last.get(stage.id)
        if outcome and outcome.status == "running":
            unknown = "it is running now"
        if stage.is_retired:
            reasons = [unknown or NOT_DESTROYED] * bool(unknown or holds_resources(store, stage.id))
        else:
            reasons = [unknown] if unknown else _reasons(project, receipts, approvals, stage)
        if reasons and not unknown and outcome and outcome.status in ("failed", "held"):
            reasons.insert(0, f"{outcome.status}: {outcome.reason}")
        found[stage.id] = reasons
        receipts.close(stage.id)
        # The triggers say which of the stages above really stand in the way.
        decision = decide(node, endings)
        own = frozenset([stage.id] if reasons and decision.status != "skipped" else ())
        causes = decision.ending.causes | own
        endings[stage.id] = Ending("failure", causes) if causes else decision.ending
    unmet = [
        UnmetPrerequisite(s, tuple(found[s]) or ("a gating stage above it is skipped",))
        for s in found
        if s in endings[stage_id].causes - {stage_id}
    ]
    is_stopped = stage_id in last and last[stage_id].status in ("held", "blocked", "failed", "not_started")
    return Explanation(
        id=stage_id,
        run_id=head.run_id if head else None,
        last=last.get(stage_id),
        stale=tuple(found[stage_id]),
        unmet=tuple(unmet),
        next_steps=report.next_steps if report and is_stopped else (),
    )


def _reasons(project: Project, receipts: Receipts, approvals: Approvals, stage: Stage) -> list[str]:
    if stage.kind == "approval":
        stands, reason = approvals.stands(stage.id)
        return [] if stands else [reason]
    reasons = receipts.staleness(stage).reasons
    if receipt := receipts.stored.get(stage.id):
        # Reading any but a local state would take an init.
        state = local_snapshot(project.stacks[stage.id].address, project.tree.root) if stage.stack else None
        if state and not receipt.void and (state.lineage, state.serial) != (receipt.lineage, receipt.serial):
            reasons.append("its state has changed")
        # Stages below are compared with this one's last outputs, so each shows only its own changes.
        receipts.count_on(stage.id)
    return reasons
