"""Order between stacks that no data needs, and what it costs."""

from collections.abc import Iterator, Mapping

from tfgate.audit.waivers import StageFinding
from tfgate.model.diagnostics import Finding
from tfgate.model.graphs import Graph, in_order, longest_paths, reverse
from tfgate.model.platform import MANIFEST, Edge, Platform
from tfgate.terraform.source.facts import Inspection, Read

# Measuring what an edge adds takes a pass over the graph. This bounds the steps of all those passes.
_MEASURING_BUDGET = 200_000


def idle_edges(
    platform: Platform, inspections: Mapping[str, Inspection], reads: Mapping[str, tuple[Read, ...]]
) -> Iterator[StageFinding]:
    writers = {stage: {read.writer for read in found if read.writer} for stage, found in reads.items()}
    # A read that tfgate cannot see or place may be the reason for any edge into its stack.
    opaque = {
        stage
        for stage, found in inspections.items()
        if not found.complete or any(read.match == "possible" for read in reads[stage])
    }
    idle = [
        edge
        for edge in platform.edges
        if edge.source in writers
        and edge.target in writers
        and edge.source not in writers[edge.target]
        and edge.target not in opaque
        and all(item.reason == "needs" and not item.via for item in edge.evidence)
    ]
    if not idle:
        return
    graph = platform.prerequisites()
    idle = _carrying_no_read(graph, writers, idle)
    before, after = longest_paths(graph, _one), longest_paths(reverse(graph), _one)
    length = max(before.values())
    passes = _MEASURING_BUDGET // (len(graph) + len(platform.edges))
    for edge in idle:
        cost = "It adds nothing to the critical path."
        if before[edge.source] + after[edge.target] == length:
            cost = f"It lies on a critical path of {length:.0f} stages."
            if (passes := passes - 1) >= 0:
                without = {**graph, edge.target: [s for s in graph[edge.target] if s != edge.source]}
                added = length - max(longest_paths(without, _one).values())
                cost = (
                    f"It adds {added:.0f} of the {length:.0f} stages on the critical path." if added else cost
                )
        message = f"{edge.target} needs {edge.source}, and uses none of its state or outputs.\n  {cost}"
        remedy = "Remove it from needs. If the order matters for another reason, allow this finding."
        line = edge.evidence[0].line
        finding = Finding("unused-edge", "note", message, MANIFEST, line, remedy, stages=(edge.target,))
        yield StageFinding(finding, edge.target, edge.source)


def _one(stage: str) -> float:
    return 1.0


def _carrying_no_read(graph: Graph, writers: Mapping[str, set[str]], edges: list[Edge]) -> list[Edge]:
    """Drops each edge that lies between a writer and a reader that has no edge of its own to it."""
    far = {reader: found.difference(graph[reader], [reader]) for reader, found in writers.items()}
    bit = {writer: 1 << n for n, writer in enumerate({w for found in far.values() for w in found})}
    offered = {stage: bit.get(stage, 0) for stage in graph}
    wanted = {stage: sum(bit[writer] for writer in far.get(stage, ())) for stage in graph}
    order = in_order(graph) if bit else []
    for stage in order:
        for above in graph[stage]:
            offered[stage] |= offered[above]
    for stage in reversed(order):
        for above in graph[stage]:
            wanted[above] |= wanted[stage]
    return [edge for edge in edges if not offered[edge.source] & wanted[edge.target]]
