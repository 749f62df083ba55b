"""Algorithms on a graph given as each node's prerequisites. None recurses, so depth is no limit."""

from collections import deque
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from typing import TypeVar

Graph = Mapping[str, Collection[str]]
K = TypeVar("K")
V = TypeVar("V")


def grouped(pairs: Iterable[tuple[K, V]], keys: Iterable[K] = ()) -> dict[K, list[V]]:
    """The values of each key, in order. `keys` are present even with no value."""
    found: dict[K, list[V]] = {key: [] for key in keys}
    for key, value in pairs:
        found.setdefault(key, []).append(value)
    return found


def reverse(graph: Graph) -> dict[str, list[str]]:
    return grouped(((other, node) for node, others in graph.items() for other in others), graph)


def reachable(graph: Graph, starts: Iterable[str], done: Container[str] = ()) -> set[str]:
    """The nodes one or more steps from any start, without those in `done` and what lies behind them."""
    seen: set[str] = set()
    pending = list(starts)
    while pending:
        for neighbour in graph[pending.pop()]:
            if neighbour not in seen and neighbour not in done:
                seen.add(neighbour)
                pending.append(neighbour)
    return seen


def shortest_path(graph: Graph, start: str, goal: str) -> list[str] | None:
    """A path of at least one step, with both ends."""
    came_from: dict[str, str] = {}
    pending = deque([start])
    while pending:
        node = pending.popleft()
        for neighbour in graph[node]:
            if neighbour == goal:
                path = [goal, node]
                while path[-1] != start:
                    path.append(came_from[path[-1]])
                return path[::-1]
            if neighbour != start and neighbour not in came_from:
                came_from[neighbour] = node
                pending.append(neighbour)
    return None


def components(graph: Graph) -> list[list[str]]:
    """Strongly connected components (Tarjan's), each after those that it needs."""
    done = len(graph)
    index: dict[str, int] = {}
    low: dict[str, int] = {}
    open_nodes: list[str] = []
    found: list[list[str]] = []
    walk: list[tuple[str, Iterator[str], int]] = []

    def enter(node: str) -> None:
        index[node] = low[node] = len(index)
        walk.append((node, iter(graph[node]), len(open_nodes)))
        open_nodes.append(node)

    for root in graph:
        if root not in index:
            enter(root)
        while walk:
            node, neighbours, position = walk[-1]
            for neighbour in neighbours:
                if neighbour not in index:
                    enter(neighbour)
                    break
                low[node] = min(low[node], low[neighbour])
            else:
                walk.pop()
                if walk:
                    low[walk[-1][0]] = min(low[walk[-1][0]], low[node])
                if low[node] == index[node]:
                    found.append(open_nodes[position:])
                    del open_nodes[position:]
                    low.update(dict.fromkeys(found[-1], done))
    return found


def in_order(graph: Graph) -> list[str]:
    """Every node, prerequisites first. The members of a cycle stand together."""
    return [node for component in components(graph) for node in component]


def cycles(graph: Graph, limit: int = 50) -> list[list[str]]:
    """Cycles in run order, each ending where it starts.

    Between them they cover every edge that lies on a cycle, up to `limit` for each knot.
    """
    found: list[list[str]] = []
    for component in components(graph):
        if len(component) == 1 and component[0] not in graph[component[0]]:
            continue
        members = set(component)
        onward = reverse({node: [n for n in graph[node] if n in members] for node in sorted(members)})
        covered: set[tuple[str, str]] = set()
        room = len(found) + limit
        for source, target in ((s, t) for s, targets in onward.items() for t in targets):
            if (source, target) not in covered and len(found) < room:
                back = [source] if source == target else shortest_path(onward, target, source) or []
                found.append([source, *back])
                covered.update(zip(found[-1], back, strict=False))
    return found


def longest_paths(graph: Graph, cost: Callable[[str], float]) -> dict[str, float]:
    """For each node, the cost of the most costly chain that ends with it."""
    total: dict[str, float] = {}
    for node in in_order(graph):
        total[node] = cost(node) + max((total.get(n, 0.0) for n in graph[node]), default=0.0)
    return total


def levels(graph: Graph) -> list[list[str]]:
    """Each level holds the nodes whose prerequisites are all in earlier levels."""
    by_depth = grouped((depth, node) for node, depth in longest_paths(graph, lambda _: 1).items())
    return [by_depth[depth] for depth in sorted(by_depth)]


def critical_path(graph: Graph, cost: Callable[[str], float]) -> list[str]:
    """The most costly chain, in run order."""
    total = longest_paths(graph, cost)
    path: list[str] = []
    options: Iterable[str] = list(total)
    while options := [node for node in options if node in total]:
        path.append(max(options, key=total.__getitem__))
        del total[path[-1]]
        options = graph[path[-1]]
    return path[::-1]


class Ancestry:
    """Answers "is A above B?" at once, from one bit for each pair."""

    def __init__(self, graph: Graph) -> None:
        self._place: dict[str, int] = {}
        self._above: dict[str, int] = {}
        for component in components(graph):
            for node in component:
                self._place[node] = len(self._place)
            bits = 0
            for node in component:
                for neighbour in graph[node]:
                    bits |= self._above.get(neighbour, 0) | 1 << self._place[neighbour]
            self._above.update(dict.fromkeys(component, bits))

    def is_above(self, ancestor: str, node: str) -> bool:
        return bool(self._above[node] >> self._place[ancestor] & 1)
