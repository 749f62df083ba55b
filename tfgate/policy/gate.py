"""What lets a change through: the review file, the flags, or a person's yes."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from tfgate.model.outcomes import Change, describe_change
from tfgate.model.reviewed import ReviewedStage, ReviewFile, TargetState
from tfgate.platform.sources import differences

MAX_DIFFERENCES = 20


class Permission(Struct, frozen=True):
    auto_approve: bool = False
    allow_destroy: bool = False


class Ruling(Struct, frozen=True):
    # "ask" is a hold where there is nobody to ask.
    action: Literal["go", "ask", "hold"]
    reason: str = ""
    difference: tuple[str, ...] = ()


def rule_on_unreviewed(changes: Iterable[Change], permission: Permission, what: str) -> Ruling:
    if any(change.destructive for change in changes):
        if permission.auto_approve and permission.allow_destroy:
            return Ruling("go")
        reason = f"{what} and destroys something: it needs a review, or --auto-approve --allow-destroy"
    elif permission.auto_approve:
        return Ruling("go")
    else:
        reason = f"{what}: it needs a review, or --auto-approve"
    return Ruling("ask", reason)


def rule_on_reviewed(reviewed: ReviewedStage | None, now: ReviewedStage, permission: Permission) -> Ruling:
    """For a deploy, or a stack with changes. No flag and no answer gets past a difference."""
    if reviewed is None or not reviewed.binding:
        return Ruling("hold", "the review file does not cover it")
    if now.state and (wrong := wrong_state(reviewed, now.state)):
        return wrong
    # An input that the plan could not know yet, it did not bind.
    bound = {p: d for p, d in now.binding.items() if p in reviewed.binding or not p.startswith("input ")}
    edits = differences(reviewed.binding, bound)
    replanned = _plan_differences(reviewed, now) if reviewed.digest not in (None, now.digest) else []
    if edits or replanned:
        what = "it has changed since the review" if edits else "its plan differs from the reviewed one"
        found = edits + replanned
        more = [f"and {len(found) - MAX_DIFFERENCES} more"] if len(found) > MAX_DIFFERENCES else []
        return Ruling("hold", what, (*found[:MAX_DIFFERENCES], *more))
    if now.kind == "stack" and reviewed.digest is None:
        return rule_on_unreviewed(now.changes, permission, "its plan was deferred in the review")
    return Ruling("go")


def expected_work(review: ReviewFile | None) -> list[str]:
    """The stages that a review lets do something."""
    stages = review.stages if review else ()
    return [stage.id for stage in stages if stage.binding and (stage.changes or stage.digest is None)]


def wrong_state(reviewed: ReviewedStage | None, now: TargetState) -> Ruling | None:
    then = reviewed.state if reviewed else None
    if then is None:
        return None
    if (then.address, then.workspace) != (now.address, now.workspace):
        both = (f"reviewed: {then.address} ({then.workspace})", f"now: {now.address} ({now.workspace})")
        return Ruling("hold", "the review file is refused: it is for another state", both)
    if not then.empty and then.lineage not in (None, now.lineage):
        what = "has vanished" if now.lineage is None else "was replaced by another"
        return Ruling("hold", f"the state that was reviewed {what}", (now.address,))
    return None


def _plan_differences(reviewed: ReviewedStage, now: ReviewedStage) -> list[str]:
    then, current = dict.fromkeys(reviewed.changes), dict.fromkeys(now.changes)
    found = [f"not reviewed: {describe_change(change)}" for change in current if change not in then]
    found += (f"no longer planned: {describe_change(change)}" for change in then if change not in current)
    return found or ["the same changes, with other values:", *(f"  {describe_change(c)}" for c in current)]
