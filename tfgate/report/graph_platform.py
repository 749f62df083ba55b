"""The platform graph, ready to show."""

from collections.abc import Iterable, Mapping

from tfgate.model.platform import Edge, Kind, Stage
from tfgate.report.graph import ShownEdge, ShownGraph, ShownNode, with_cycles
from tfgate.report.graph_drawing import Arrow, Box, Shape

SHAPES: dict[Kind, Shape] = {
    "stack": "box",
    "deploy": "rounded",
    "check": "hexagon",
    "probe": "ellipse",
    "approval": "diamond",
}


def show_platform(stages: Mapping[str, Stage], edges: Iterable[Edge]) -> ShownGraph:
    shown = {(edge.source, edge.target): _edge(edge) for edge in edges}
    nodes = {stage.id: _node(stage) for stage in stages.values()}
    return with_cycles(ShownGraph("stages", nodes, dict(sorted(shown.items()))))


def _node(stage: Stage) -> ShownNode:
    notes = [stage.path] if stage.stack and stage.path else []
    if stage.trigger != "all_success":
        notes.append(stage.trigger)
    if stage.when is False:
        notes.append("when is false")
    box = Box(stage.id, shape=SHAPES[stage.kind], style="muted" if stage.when is False else "plain")
    fields = {"kind": stage.kind, "path": stage.path, "trigger": stage.trigger, "tags": stage.tags}
    return ShownNode(box, fields, "; ".join(notes))


def _edge(edge: Edge) -> ShownEdge:
    fields = {"declared": edge.declared, "evidence": edge.evidence}
    # The text shows the first location for each reason. JSON has them all.
    locations = {item.reason: f"{item.file}:{item.line}" for item in reversed(edge.evidence)}
    note = ", ".join(f"{reason} at {location}" for reason, location in sorted(locations.items()))
    if edge.declared:
        return ShownEdge(Arrow(edge.source, edge.target), fields, note=note)
    arrow = Arrow(edge.source, edge.target, "not declared", "warning")
    return ShownEdge(arrow, fields, "reads", f"not declared; {note}")
