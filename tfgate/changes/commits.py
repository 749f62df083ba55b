"""How the stages of two commits differ."""

from collections.abc import Mapping

from tfgate.changes.fingerprint import COMMIT, Difference, Kinds, Part, diff
from tfgate.changes.stages import Fingerprints
from tfgate.project.load import Project


def counterparts(base: Project, head: Project) -> dict[str, str]:
    """For each stage, its id in the base. A stack that was renamed is known by its state."""
    retired = {
        facts.address.label: stage
        for stage, facts in base.stacks.items()
        if stage not in head.platform.stages and facts.address.known
    }
    found = {stage: stage for stage in head.platform.stages if stage in base.platform.stages}
    for stage, facts in head.stacks.items():
        if stage not in found and facts.address.label in retired:
            found[stage] = retired.pop(facts.address.label)
    return found


def stage_diff(
    base: Fingerprints, head: Fingerprints, was: Mapping[str, str], stage: str, kinds: Kinds = COMMIT
) -> list[Difference]:
    """`was` gives the counterparts, so that renaming a stack does not change what waits for it."""
    after = head.of(stage, kinds)
    after[Part("prerequisites")] = sorted(was.get(name, name) for name in head.above[stage])
    return diff(base.of(was[stage], kinds), after)


def stages_to_plan(base: Project, head: Project) -> list[str]:
    """Those that are new or changed, and those that a changed policy judges."""
    was, sides = counterparts(base, head), (Fingerprints(base), Fingerprints(head))
    kinds: Kinds = COMMIT | {"policy", "limits"}
    return [s for s in head.platform.stages if was.get(s) != s or stage_diff(*sides, was, s, kinds)]
