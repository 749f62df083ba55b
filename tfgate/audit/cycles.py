"""Cycles in the declared graph, each as a path with the place of every edge."""

from itertools import pairwise

from tfgate.model.diagnostics import Finding
from tfgate.model.graphs import cycles
from tfgate.model.platform import Edge, Platform


def cycle_findings(platform: Platform) -> list[Finding]:
    paths = cycles(platform.prerequisites())
    edges = {(edge.source, edge.target): edge for edge in platform.edges} if paths else {}
    return [_finding(path, [edges[pair] for pair in pairwise(path)]) for path in paths]


def _finding(path: list[str], edges: list[Edge]) -> Finding:
    steps = "".join(f"\n  {e.evidence[0].file}:{e.evidence[0].line}: {_explain(e)}" for e in edges)
    first = edges[0].evidence[0]
    message = f"These stages wait for each other: {' → '.join(path)}{steps}"
    return Finding("cycle", "error", message, first.file, first.line, "Remove one of these edges.")


def _explain(edge: Edge) -> str:
    reason = edge.evidence[0].reason
    if reason == "gates":
        return f"{edge.source} gates {edge.target}"
    return f"{edge.target} {'needs' if reason == 'needs' else f'uses the {reason} of'} {edge.source}"
