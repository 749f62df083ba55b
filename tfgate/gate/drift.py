"""Tells the changes that undo drift from those that come from code which was never applied."""

from tfgate.model.outcomes import Change
from tfgate.terraform.formats.plans import Plan, PlannedChange


def unapplied(plan: Plan, code_was_applied: bool) -> list[Change]:
    """`code_was_applied` says that the last apply on record had this same code and these inputs."""
    drift = {change.summary.address: change.summary for change in plan.drift}
    if drift and code_was_applied:
        return []
    found = [
        change.summary for change in plan.changes if not _undoes(change, drift.get(change.summary.address))
    ]
    # Outputs and reads follow the resources that drifted.
    return [] if drift and all(change.action in ("output", "read") for change in found) else found


def _undoes(change: PlannedChange, drift: Change | None) -> bool:
    if drift is None or change.summary.action in ("delete", "forget"):
        return False
    unknown = change.difference.after_unknown if isinstance(change.difference.after_unknown, dict) else {}
    written = {name for name in change.summary.attributes if unknown.get(name) is not True}
    return drift.action == "delete" or written <= set(drift.attributes)
