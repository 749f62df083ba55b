"""Approvals: a person's yes, valid only for the inputs that were approved."""

import time
from collections.abc import Mapping

from tfgate.model.graphs import reachable
from tfgate.model.outcomes import Outcome
from tfgate.platform.sources import Sources, differences
from tfgate.run.ledger import Ledger
from tfgate.run.turn import Turn
from tfgate.store.records import Approval
from tfgate.store.store import key_of


def covered_sources(ledger: Ledger, approval: str) -> dict[str, Sources]:
    """The approval itself, and every stage above or below it."""
    covered = {approval, *reachable(ledger.above, [approval]), *reachable(ledger.below, [approval])}
    return {stage: ledger.sources(stage) for stage in sorted(covered)}


def _binding(ledger: Ledger, covered: Mapping[str, Sources]) -> dict[str, str]:
    stacks = ledger.project.stacks
    return {
        stage: ledger.store.digest(
            [sources.parts, sorted(ledger.above[stage]), stage in stacks and stacks[stage].address.label]
        )
        for stage, sources in covered.items()
    }


def approve(ledger: Ledger, stage: str, by: str, note: str) -> Approval:
    approval = Approval(stage, by, time.time(), note, _binding(ledger, covered_sources(ledger, stage)))
    ledger.store.write({key_of("approvals", stage): approval})
    return approval


def revoke(ledger: Ledger, stage: str) -> None:
    ledger.store.write({key_of("approvals", stage): None})


def standing(ledger: Ledger, stage: str, covered: Mapping[str, Sources]) -> tuple[bool, str]:
    """Whether it stands, with who gave it or why it does not."""
    approval = ledger.store.approval(stage)
    if approval is None:
        return False, "nobody has approved it"
    given = f"{approval.by} approved it at {time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime(approval.at))}"
    edits = differences(approval.binding, _binding(ledger, covered))
    more = f" and {len(edits) - 3} more" if len(edits) > 3 else ""
    return not edits, f"{given}, but since then {', '.join(edits[:3])}{more}" if edits else given


def approval_turn(turn: Turn) -> Outcome:
    run = turn.run
    covered = covered_sources(run.ledger, turn.stage.id)
    stands, reason = standing(run.ledger, turn.stage.id, covered)
    if not stands:
        return turn.outcome("held", reason) if run.is_selected(turn.stage.id) else turn.unmet(reason)
    for stage in reachable(run.ledger.below, [turn.stage.id]):
        run.approved[stage] = covered[stage]
        run.approvals.setdefault(stage, set()).add(turn.stage.id)
    return turn.outcome("succeeded", reason)
