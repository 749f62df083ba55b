"""Which resources need which: the form in which a stack's source and an engine's graph can be compared."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct

from tfgate.model.diagnostics import TfgateError
from tfgate.model.graphs import Ancestry, Graph, components

MAX_FOLDED_EDGES = 2_000_000


class Resource(Struct, frozen=True, omit_defaults=True):
    # The address, with no instance keys.
    id: str
    file: str = ""
    line: int = 0
    # A module whose code is not here. It stands for everything inside it.
    opaque: bool = False
    instances: tuple[str, ...] = ()


class Dependencies(Struct, frozen=True):
    resources: Mapping[str, Resource]
    needs: Mapping[str, Sequence[str]]


class GraphComparison(Struct, frozen=True):
    both: Dependencies
    # "stack" or "dot", for each resource and each (prerequisite, dependent) that the other graph lacks.
    only_in: Mapping[str | tuple[str, str], str]


def modules_of(address: str) -> list[str]:
    """The modules that hold a resource, outermost first."""
    parts = address.split(".")
    depth = 0
    while depth + 2 < len(parts) and parts[depth] == "module":
        depth += 2
    return [".".join(parts[:end]) for end in range(2, depth + 1, 2)]


def fold(graph: Graph, kept: Collection[str]) -> dict[str, list[str]]:
    """The graph among the kept nodes, with an edge for each path that passes only through others.

    A node's path back to itself is dropped: it may only join two instances, or two parts of a module.
    """
    helpers = {node: [n for n in graph[node] if n not in kept] for node in graph if node not in kept}
    behind: dict[str, frozenset[str]] = {}
    edges = 0

    def nearest(nodes: list[str]) -> frozenset[str]:
        nonlocal edges
        neighbours = [neighbour for node in nodes for neighbour in graph[node]]
        direct = [neighbour for neighbour in neighbours if neighbour in kept]
        further = list({id(found): found for n in neighbours if (found := behind.get(n))}.values())
        if not direct and len(further) == 1:
            return further[0]
        result = frozenset(direct).union(*further)
        edges += len(result)
        if edges > MAX_FOLDED_EDGES:
            raise TfgateError(f"The graph has more than the limit of {MAX_FOLDED_EDGES:,} dependencies.")
        return result

    for component in components(helpers):
        behind.update(dict.fromkeys(component, nearest(component)))
    return {node: sorted(nearest([node]) - {node}) for node in sorted(kept)}


def compare(stack: Dependencies, dot: Dependencies) -> GraphComparison:
    """By reachability, since the engines leave out each edge that others imply."""
    dot = _collapsed(dot, {resource.id for resource in stack.resources.values() if resource.opaque})
    shared = stack.resources.keys() & dot.resources.keys()
    needs: dict[str, set[str]] = {address: set() for address in sorted({*stack.resources, *dot.resources})}
    only_in: dict[str | tuple[str, str], str] = {}
    for side, own, other in (("stack", stack, dot), ("dot", dot, stack)):
        only_in.update(dict.fromkeys(own.resources.keys() - shared, side))
        implied = Ancestry(other.needs)
        for edge in (*_edges(own.needs), *_edges(fold(own.needs, shared))):
            needs[edge[1]].add(edge[0])
            if not (shared.issuperset(edge) and implied.is_above(*edge)):
                only_in[edge] = side
    resources = {address: stack.resources.get(address) or dot.resources[address] for address in needs}
    return GraphComparison(
        Dependencies(resources, {address: sorted(needs[address]) for address in needs}), only_in
    )


def _edges(graph: Graph) -> Iterator[tuple[str, str]]:
    return ((prerequisite, dependent) for dependent, needed in graph.items() for prerequisite in needed)


def _collapsed(graph: Dependencies, opaque: Collection[str]) -> Dependencies:
    """With each opaque module in place of its resources."""
    merged = {a: next((m for m in modules_of(a) if m in opaque), a) for a in graph.resources}
    needs: dict[str, list[str]] = {address: [] for address in merged.values()}
    for prerequisite, dependent in _edges(graph.needs):
        if merged[prerequisite] != merged[dependent]:
            needs[merged[dependent]].append(merged[prerequisite])
    return Dependencies(
        {address: graph.resources.get(address, Resource(address)) for address in needs}, needs
    )
