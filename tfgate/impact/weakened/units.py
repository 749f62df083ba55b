"""Edits of Terragrunt's and Terramate's files that take a guard away."""

from collections.abc import Iterator

from tfgate.impact.model import Weakening
from tfgate.impact.versions import Comparison
from tfgate.model.wording import some
from tfgate.platform.terragrunt.units import Dependency, Unit


def weakened_units(pair: Comparison) -> Iterator[Weakening]:
    yield from _removed_dependencies(pair)
    before, after = pair.base.project.units, pair.head.project.units
    for old, unit in before.items():
        stage, place = pair.now.get(old), unit.prevent_destroy
        new = after.get(stage or "")
        stack = pair.head.stages[stage].stack if stage else None
        if place and not (new.prevent_destroy if new else stack and stack.protect):
            how = "no longer has prevent_destroy" if stage else "had prevent_destroy, and was removed"
            yield Weakening(
                "prevent-destroy", stage or old, f"{stage or old} {how}.", place.file, place.line, True
            )
    for stage, unit in after.items():
        yield from _new_mocks(stage, before.get(pair.was.get(stage, "")), unit)


def _removed_dependencies(pair: Comparison) -> Iterator[Weakening]:
    edges = {(edge.source, edge.target) for edge in pair.head.platform.edges}
    for old in (edge for edge in pair.base.platform.edges if edge.has("dependency")):
        source, target = pair.now.get(old.source), pair.now.get(old.target)
        if source and target and (source, target) not in edges:
            message = f"{target} no longer waits for {source}."
            if pair.head.ancestry.is_above(source, target):
                message = f"{target} no longer depends on {source}, and waits for it only through others."
            yield Weakening("edge-removed", target, message, old.evidence[0].file, old.evidence[0].line, True)


def _new_mocks(stage: str, before: Unit | None, after: Unit) -> Iterator[Weakening]:
    known = {dependency.name: dependency for dependency in before.dependencies} if before else {}
    for new in (dependency for dependency in after.dependencies if dependency.mocks):
        assert new.mocks
        if how := _newly_allowed(known.get(new.name), new):
            message = f'{stage} may now take mock outputs of "{new.name}" {how}.'
            yield Weakening("mock-allowed", stage, message, new.mocks.file, new.mocks.line)


def _newly_allowed(old: Dependency | None, new: Dependency) -> str:
    """Mocks that only a plan can take are the usual way to add a dependency, and `gate` judges that plan."""
    assert new.mocks
    if new.mocks_on_apply and not (old and old.mocks_on_apply):
        return "in an apply"
    if old is None:
        return ""
    if old.reads_state and not new.reads_state:
        return "in place of the real ones"
    if new.mocks.allow("destroy") and not (old.mocks and old.mocks.allow("destroy")):
        return "in a destroy"
    if old.mocks is None:
        return ""
    if new.mocks.commands is None and old.mocks.commands is not None:
        return "in commands that are not known"
    if more := [command for command in new.mocks.commands or () if not old.mocks.allow(command)]:
        return f"in {some(more)}" if "plan" in more else ""
    keys = {key.name for key in old.mocks.keys}
    if new.mocks_on_apply and (added := [key.name for key in new.mocks.keys if key.name not in keys]):
        return f"for {some(added)} in an apply"
    return "for any output that its state lacks" if new.mocks.merged and not old.mocks.merged else ""
