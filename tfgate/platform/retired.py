"""The order of a run in which some stacks have `destroy = true`: these go after their dependents."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from tfgate.model.graphs import grouped, reachable
from tfgate.model.platform import Edge, Evidence, Platform, Stage


def in_run_order(platform: Platform) -> Platform:
    return replace(platform, edges=tuple(run_edges(platform.stages, platform.edges)))


def run_edges(stages: Mapping[str, Stage], edges: Sequence[Edge]) -> Sequence[Edge]:
    """`edges` are declared. A retired stack still waits for each live stage above it, such as an approval."""
    retired = [stage.id for stage in stages.values() if stage.is_retired]
    if not retired:
        return edges
    into = grouped(((edge.target, edge) for edge in edges), stages)
    going = {*retired, *reachable(grouped(((e.source, e.target) for e in edges), stages), retired)}
    above = {stage: [edge.source for edge in into[stage] if edge.source in going] for stage in going}

    def own_edges(stack: str) -> Iterator[Edge]:
        through = [stack, *sorted(reachable(above, [stack]))]
        live = (edge for stage in through for edge in into[stage] if edge.source not in going)
        for source, found in grouped((edge.source, edge.evidence) for edge in live).items():
            yield Edge(source, stack, True, tuple(item for evidence in found for item in evidence))
        # Its state must be empty first, whatever the trigger of the stack above it.
        reason = (Evidence("state", *stages[stack].place("destroy")),)
        yield from (Edge(stack, other, True, reason) for other in through[1:] if stages[other].is_retired)

    kept = (edge for edge in edges if not stages[edge.target].is_retired)
    return [*kept, *(edge for stack in retired for edge in own_edges(stack))]
