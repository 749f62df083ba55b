"""`why`: what a stage still waits for, from the record and the files. It runs no stage."""

from collections.abc import Mapping

from msgspec import Struct

from tfgate.history.runs import recorded_report
from tfgate.model.graphs import reachable
from tfgate.model.outcomes import Outcome
from tfgate.model.platform import Stage
from tfgate.project.load import Project
from tfgate.run.approvals import covered_code, standing
from tfgate.run.doubts import doubt_reason, doubts_by_stage, errored_state
from tfgate.run.ledger import Ledger
from tfgate.run.selection import forward_nodes
from tfgate.scheduler.triggers import Ending, decide
from tfgate.store import journal
from tfgate.store.store import Store
from tfgate.terraform.formats.snapshots import local_snapshot


class Standing(Struct, frozen=True):
    id: str
    # Why no success of it counts now. Empty when one does.
    reasons: tuple[str, ...]


class Explanation(Struct, frozen=True, kw_only=True):
    format_version: int = 1
    id: str
    # Its outcome in the newest run that had it.
    run_id: str | None
    last: Outcome | None
    stale: tuple[str, ...]
    unmet: tuple[Standing, ...]


def explain(project: Project, store: Store, environ: Mapping[str, str], stage_id: str) -> Explanation:
    ledger = Ledger(project, store, environ)
    involved = {stage_id, *reachable(ledger.above, [stage_id])}
    writers = {edge.source for stage in involved for edge in ledger.edges_into[stage]}
    ledger.stored = store.receipts(involved | writers)
    doubts = doubts_by_stage(project, store)
    # A plan runs no deploy, so it says less than the apply before it.
    runs = sorted(journal.heads(store), key=lambda head: head.planning)
    head = next((head for head in runs if any(node.id == stage_id for node in head.nodes)), None)
    last = {outcome.id: outcome for outcome in recorded_report(store, head).stages} if head else {}
    found: dict[str, list[str]] = {}
    endings: dict[str, Ending] = {}
    for node in forward_nodes(project, dict.fromkeys(sorted(involved), "run"), False):
        stage = project.platform.stages[node.id]
        doubt = errored_state(project, stage.id) or (
            doubt_reason(stage.id, doubts[stage.id]) if stage.id in doubts else ""
        )
        reasons = [doubt] if doubt else _reasons(ledger, stage)
        outcome = last.get(stage.id)
        if reasons and not doubt and outcome and outcome.status in ("failed", "held"):
            reasons.insert(0, f"{outcome.status}: {outcome.reason}")
        found[stage.id] = reasons
        ledger.close(stage.id)
        # The triggers say which of the stages above really stand in the way.
        decision = decide(node, endings)
        own = frozenset([stage.id] if reasons and decision.status != "skipped" else ())
        causes = decision.ending.causes | own
        endings[stage.id] = Ending("failure", causes) if causes else decision.ending
    unmet = [
        Standing(s, tuple(found[s]) or ("its gate is skipped",))
        for s in found
        if s in endings[stage_id].causes - {stage_id}
    ]
    return Explanation(
        id=stage_id,
        run_id=head.run_id if head else None,
        last=last.get(stage_id),
        stale=tuple(found[stage_id]),
        unmet=tuple(unmet),
    )


def _reasons(ledger: Ledger, stage: Stage) -> list[str]:
    if stage.kind == "approval":
        stands, reason = standing(ledger, stage.id, covered_code(ledger, stage.id))
        return [] if stands else [reason]
    receipt = ledger.stored.get(stage.id)
    if receipt is None:
        return ["no success is on record"]
    reasons = ledger.staleness(stage).reasons
    # Reading any but a local state would take an init.
    facts = ledger.project.stacks.get(stage.id)
    snapshot = local_snapshot(facts.address, ledger.project.tree.root) if facts else None
    if (
        snapshot
        and not receipt.void
        and (snapshot.lineage, snapshot.serial) != (receipt.lineage, receipt.serial)
    ):
        reasons.append("its state has changed")
    # Those below are judged against its last outputs, so that each is blamed only for its own changes.
    ledger.earned[stage.id] = receipt
    return reasons
