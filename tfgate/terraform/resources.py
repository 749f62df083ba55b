"""The graph of a root module's blocks, from its source. It explains, and never schedules."""

from collections.abc import Collection, Mapping

from msgspec import Struct
from msgspec.structs import replace

from tfgate.model.diagnostics import TfgateError
from tfgate.model.graphs import Graph, components
from tfgate.terraform.modules import Module
from tfgate.terraform.outlines import EXPAND, RESOURCE_KINDS, Link, Node, Outline, Outlines, prerequisites_of
from tfgate.terraform.resource_audit import resource_findings

__all__ = [
    "Link",
    "Node",
    "Outlines",
    "ResourceGraph",
    "fold",
    "fold_to_resources",
    "resource_findings",
    "resource_graph",
]

MAX_NODES = 500_000
MAX_FOLDED_EDGES = 2_000_000


class ResourceGraph(Struct, frozen=True):
    """Ids are Terraform addresses with no instance keys, such as `module.db.output.host`."""

    nodes: Mapping[str, Node]
    links: tuple[Link, ...]

    def prerequisites(self, certain_only: bool = False) -> dict[str, list[str]]:
        return prerequisites_of(self.nodes, self.links, certain_only)


def resource_graph(outlines: Outlines, root: Module) -> ResourceGraph:
    """Every block, with local modules followed to any depth."""
    outline = outlines.of(root)
    if _size(outline, {}) > MAX_NODES:
        raise TfgateError(f"With its modules, {root.folder} has more than the limit of {MAX_NODES:,} blocks.")
    nodes: dict[str, Node] = {}
    links: list[Link] = []
    pending = [("", outline)]
    while pending:
        prefix, outline = pending.pop()
        # A port has a node on each side. The inner one, which is its declaration, comes later and stays.
        nodes.update({prefix + name: replace(node, id=prefix + name) for name, node in outline.nodes.items()})
        links += (
            replace(link, prerequisite=prefix + link.prerequisite, dependent=prefix + link.dependent)
            for link in outline.links
        )
        if prefix:
            call = nodes[prefix[:-1]]
            for name in outline.nodes:
                links.append(Link(prefix + EXPAND, prefix + name, call.file, call.line))
                links.append(Link(prefix + name, call.id, call.file, call.line))
        pending += ((f"{prefix}{address}.", child) for address, child in outline.children.items())
    return ResourceGraph(nodes, tuple(links))


def _size(outline: Outline, known: dict[str, int]) -> int:
    folder = outline.module.folder
    if folder not in known:
        known[folder] = len(outline.nodes) + sum(_size(child, known) for child in outline.children.values())
    return known[folder]


def is_resource(node: Node) -> bool:
    return node.kind in RESOURCE_KINDS or node.opaque


def fold(graph: Graph, kept: Collection[str]) -> dict[str, list[str]]:
    """The graph among the kept nodes, with an edge for each path that passes only through others."""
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
    return {node: sorted(nearest([node])) for node in sorted(kept)}


def fold_to_resources(graph: ResourceGraph) -> dict[str, list[str]]:
    """Each resource, data source and opaque module, with those that it needs."""
    return fold(graph.prerequisites(), {node.id for node in graph.nodes.values() if is_resource(node)})
