"""The stages and their order as data, for a CI system that tfgate writes no pipeline for."""

from collections.abc import Collection

from msgspec.structs import replace

from tfgate.ci.jobs import stage_jobs
from tfgate.model.graphs import in_order, longest_paths
from tfgate.model.platform import Edge, Platform

FORMAT_VERSION = 1


def matrix(platform: Platform, chosen: Collection[str]) -> dict[str, object]:
    selected = _selection(platform, chosen)
    above = selected.prerequisites()
    depth = longest_paths(above, lambda _: 1)
    order = sorted(in_order(above), key=depth.__getitem__)
    levels: list[list[str]] = [[] for _ in range(int(max(depth.values(), default=0)))]
    for stage in order:
        levels[int(depth[stage]) - 1].append(stage)
    stages = [
        {"id": s.id, "kind": s.kind, "path": s.path, "trigger": s.trigger, "needs": above[s.id]}
        for s in map(platform.stages.__getitem__, order)
    ]
    return {
        "format_version": FORMAT_VERSION,
        "stages": stages,
        "levels": levels,
        "jobs": stage_jobs(selected),
    }


def _selection(platform: Platform, chosen: Collection[str]) -> Platform:
    """Two chosen stages keep their order when those between them are left out."""
    above = platform.prerequisites()
    nearest: dict[str, set[str]] = {}
    for stage in in_order(above):
        nearest[stage] = set().union(*({s} if s in chosen else nearest[s] for s in above[stage]))
    declared = {(edge.source, edge.target): edge for edge in platform.edges}
    stages = {name: stage for name, stage in platform.stages.items() if name in chosen}
    pairs = ((source, target) for target in stages for source in sorted(nearest[target]))
    return replace(platform, stages=stages, edges=tuple(declared.get(p) or Edge(*p, True, ()) for p in pairs))
