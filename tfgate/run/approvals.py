"""Approvals: a person's yes, valid only for the inputs that were approved."""

import time
from collections.abc import Callable, Mapping
from functools import partial

from tfgate.changes.fingerprint import APPROVAL, VERSION, Fingerprint, Part, by_label, diff, in_version
from tfgate.model.graphs import reachable
from tfgate.model.outcomes import Outcome
from tfgate.run.ledger import Ledger
from tfgate.run.turn import Turn
from tfgate.store.records import Approval
from tfgate.store.store import key_of


def covered_code(ledger: Ledger, approval: str) -> dict[str, Fingerprint]:
    """The code of the approval itself, and of every stage above or below it, as it is now."""
    covered = {approval, *reachable(ledger.above, [approval]), *reachable(ledger.below, [approval])}
    return ledger.fingerprints.look(sorted(covered))


def _digest(ledger: Ledger, stage: str, code: Fingerprint, version: int) -> str:
    parts = ledger.fingerprints.of(stage, in_version(APPROVAL, version), code)
    place = parts.pop(Part("prerequisites")), parts.pop(Part("state address"), False)
    return ledger.store.digest([by_label(parts), *place])


def approve(ledger: Ledger, stage: str, by: str, note: str) -> Approval:
    binding = {s: _digest(ledger, s, code, VERSION) for s, code in covered_code(ledger, stage).items()}
    approval = Approval(stage, by, time.time(), note, binding, VERSION)
    ledger.store.write({key_of("approvals", stage): approval})
    return approval


def revoke(ledger: Ledger, stage: str) -> None:
    ledger.store.write({key_of("approvals", stage): None})


def standing(
    ledger: Ledger,
    stage: str,
    covered: Mapping[str, Fingerprint],
    is_built: Callable[[Part], bool] = lambda part: False,
) -> tuple[bool, str]:
    """Whether it stands, with who gave it or why it does not."""
    approval = ledger.store.approval(stage)
    if approval is None:
        return False, "nobody has approved it"
    given = f"{approval.by} approved it at {time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime(approval.at))}"
    now = {name: _digest(ledger, name, code, approval.version) for name, code in covered.items()}
    for name in (name for name in now if now[name] != approval.binding.get(name)):
        # What this run has built from the approved code did not exist when it was approved.
        sources = {part: content for part, content in covered[name].items() if not is_built(part)}
        now[name] = _digest(ledger, name, sources, approval.version)
    sides = (
        {Part("result", name): found for name, found in side.items()} for side in (approval.binding, now)
    )
    edits = list(map(str, diff(*sides)))
    more = f" and {len(edits) - 3} more" if len(edits) > 3 else ""
    return not edits, f"{given}, but since then {', '.join(edits[:3])}{more}" if edits else given


def approval_turn(turn: Turn) -> Outcome:
    run = turn.run
    covered = covered_code(run.ledger, turn.stage.id)
    stands, reason = standing(run.ledger, turn.stage.id, covered, partial(run.is_built, turn.stage.id))
    if not stands:
        return turn.outcome("held", reason) if run.is_selected(turn.stage.id) else turn.unmet(reason)
    for stage in reachable(run.ledger.below, [turn.stage.id]):
        run.approved[stage] = covered[stage]
        run.approvals.setdefault(stage, set()).add(turn.stage.id)
    return turn.outcome("succeeded", reason)
