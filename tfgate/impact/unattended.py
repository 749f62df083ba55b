"""What a change lets a schedule or a pipeline apply with no person looking."""

from collections.abc import Iterator, Mapping

from tfgate.impact.model import Weakening
from tfgate.impact.versions import Version
from tfgate.model.graphs import reachable
from tfgate.model.platform import MANIFEST
from tfgate.model.schedules import Schedule
from tfgate.model.wording import some


def unattended_work(base: Version, head: Version, was: Mapping[str, str]) -> Iterator[Weakening]:
    before, after = base.project.manifest, head.project.manifest
    lines = {".".join((block.type, *block.labels)): block.line for block in after.blocks}
    known = {stage for schedule in before.schedules for stage in _applied(base, schedule)}
    for schedule in after.schedules:
        if more := [stage for stage in _applied(head, schedule) if was.get(stage) not in known]:
            name = f"schedule.{schedule.name}"
            message = f"{name} now applies {some(more)} with no review."
            yield Weakening("auto-approve", name, message, MANIFEST, lines[name])
    old, new, line = before.ci, after.ci, lines.get("ci", 1)
    if new.apply_deferred and not old.apply_deferred:
        message = "CI now applies deferred stacks, whose plans nobody has reviewed."
        yield Weakening("auto-approve", "ci", message, MANIFEST, line)
    for then, now in ((old.github.apply, new.github.apply), (old.gitlab.apply, new.gitlab.apply)):
        if then.environment and then.environment != now.environment:
            message = f"CI no longer applies in the environment {then.environment}, or under its protection."
            yield Weakening("environment", "ci", message, MANIFEST, line)


def _applied(version: Version, schedule: Schedule) -> list[str]:
    if not (schedule.command == "apply" and schedule.auto_approve):
        return []
    only = set(schedule.only or version.stages)
    if schedule.with_upstream:
        only |= reachable(version.needs, only)
    return [s.id for s in version.stages.values() if s.id in only and s.kind in ("stack", "deploy")]
