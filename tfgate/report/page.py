"""One HTML file that works offline, for a review or a run. The browser lays the graph out."""

import base64
import hashlib
import json
from collections.abc import Iterable, Mapping
from importlib.resources import files

import jinja2

from tfgate.impact.model import Review
from tfgate.impact.versions import Version
from tfgate.model.diagnostics import TfgateError
from tfgate.model.outcomes import Report
from tfgate.report.document import Document, shortened
from tfgate.report.markdown import pieces
from tfgate.report.review_document import evidence_text, review_document
from tfgate.report.run_document import change_details, denials, run_document
from tfgate.terraform.formats.dependencies import fold
from tfgate.terraform.source.resources import is_resource

_SCRIPTS = ("dom.js", "layout.js", "canvas.js", "matrix.js", "scenes.js", "panel.js", "page.js")
# The summary is for reading. The graph and its panel still hold every stage.
_MAX_ITEMS = 100
_MAX_DETAILS = 12
_MAX_LINES = 200
# Room for the stacks' resource graphs. Changed and affected stacks get it first.
_MAX_GRAPH_BYTES = 2_500_000


def review_page(review: Review, head: Version) -> str:
    numbers = {stage.id: number for number, stage in enumerate(review.stages)}
    graphs, graph_of = _resource_graphs(review, head)
    notes: dict[str, dict[str, list[str]]] = {
        stage.id: {"What changed": list(stage.how)} for stage in review.stages
    }
    for item in review.weakened:
        notes.get(item.subject, {}).setdefault("Weakened", []).append(item.message)
    for finding in review.findings.new:
        for stage in finding.stages:
            notes.get(stage, {}).setdefault("Findings", []).append(
                f"{finding.file}:{finding.line}: {finding.message}"
            )
    for planned in review.plan or ():
        lines = [
            *denials(planned.verdicts),
            *denials(planned.verdicts, None),
            *change_details(planned.changes),
        ]
        notes.get(planned.id, {})["Preview" if planned.previewed else "Plan"] = lines or [
            planned.reason or planned.status
        ]
    destroying = {s.id for s in review.plan or () if any(change.destructive for change in s.changes)}
    alerts = dict.fromkeys(destroying, "destroys") | {item.subject: "weakened" for item in review.weakened}
    stages = [
        {
            "id": stage.id,
            "kind": stage.kind,
            "path": stage.path,
            "state": stage.change if review.base else "plain",
            "alert": alerts.get(stage.id),
            "via": numbers.get(stage.via or ""),
            "graph": graph_of.get(stage.id),
            "notes": _notes(notes[stage.id]),
        }
        for stage in review.stages
    ]
    edges = [
        {
            "from": numbers[edge.source],
            "to": numbers[edge.target],
            "state": "cycle" if edge.cycle else edge.change if edge.change != "unchanged" else "plain",
            "added": edge.change == "added" or None,
            "undeclared": not edge.declared or None,
            "why": shortened([evidence_text(e, edge.change == "removed") for e in edge.evidence], _MAX_LINES),
        }
        for edge in review.edges
    ]
    reach = [(numbers[r.stage], r.address, r.kind, r.edit, r.via) for r in review.reach]
    data = {
        "stages": _compact(stages),
        "edges": _compact(edges),
        "graphs": graphs,
        "reach": reach,
    }
    return _page(review_document(review), data)


def run_page(report: Report) -> str:
    numbers = {outcome.id: number for number, outcome in enumerate(report.stages)}
    critical = set(report.critical_path)
    stages = [
        {
            "id": outcome.id,
            "kind": outcome.kind,
            "state": outcome.status,
            "alert": "unmet" if outcome.unmet else None,
            "start": outcome.started and round(max(outcome.started - report.started, 0), 3),
            "seconds": outcome.seconds if outcome.started else None,
            "critical": outcome.id in critical or None,
            "causes": [numbers[cause] for cause in outcome.cause if cause in numbers] or None,
            "notes": _notes(
                {
                    "Reason": [
                        *filter(None, [outcome.reason]),
                        *denials(outcome.verdicts),
                        *outcome.evidence,
                    ],
                    "Changes": change_details(outcome.changes),
                    "Drift": change_details(outcome.drift),
                    "Log": [outcome.log] if outcome.log else [],
                }
            ),
        }
        for outcome in report.stages
    ]
    edges = [
        {
            "from": numbers[source],
            "to": numbers[target],
            "state": "plain",
            "why": ["A prerequisite in this run"],
        }
        for target, sources in report.needs.items()
        for source in sources
        if source in numbers and target in numbers
    ]
    return _page(
        run_document(report), {"stages": _compact(stages), "edges": edges, "seconds": report.seconds}
    )


def _notes(notes: Mapping[str, list[str]]) -> dict[str, list[str]] | None:
    return {title: shortened(lines, _MAX_LINES) for title, lines in notes.items() if lines} or None


def _compact(records: Iterable[Mapping[str, object]]) -> list[dict[str, object]]:
    return [{name: value for name, value in record.items() if value is not None} for record in records]


def _resource_graphs(review: Review, head: Version) -> tuple[list[object], dict[str, int]]:
    """Each root module once, however many stacks run it, and the index of each stack's."""
    graphs: list[object] = []
    by_folder: dict[str | None, int] = {}
    found: dict[str, int] = {}
    spare = _MAX_GRAPH_BYTES
    stacks = [stage for stage in review.stages if stage.kind == "stack" and stage.change != "removed"]
    for stage in sorted(stacks, key=lambda stage: stage.change in ("unchanged", "downstream")):
        if stage.path not in by_folder and spare > 0 and (graph := _resource_graph(head, stage.id)):
            by_folder[stage.path] = len(graphs)
            graphs.append(graph)
            spare -= len(str(graph))
        if stage.path in by_folder:
            found[stage.id] = by_folder[stage.path]
    return graphs, found


def _resource_graph(head: Version, stage: str) -> object:
    graph = head.graph(stage)
    if graph is None:
        return None
    shown = [n for name, n in sorted(graph.nodes.items()) if is_resource(n) or name.startswith("output.")]
    numbers = {node.id: number for number, node in enumerate(shown)}
    try:
        needs = fold(graph.prerequisites(), numbers)
    except TfgateError:
        return None
    return [
        (
            n.id,
            "remote module" if n.opaque else n.kind,
            f"{n.file}:{n.line}",
            [numbers[a] for a in needs[n.id]],
        )
        for n in shown
    ]


def _page(document: Document, data: Mapping[str, object]) -> str:
    folder = files("tfgate.report") / "templates"
    style = (folder / "page.css").read_text("utf-8")
    script = "\n".join(['"use strict";', *((folder / name).read_text("utf-8") for name in _SCRIPTS)])
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    return (
        environment.from_string((folder / "page.html").read_text("utf-8")).render(
            document=document,
            # The panel of each stage has the paths.
            sections=[section.condensed() for section in document.sections],
            # With no "<" in it, nothing in the data can end its element.
            data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
            style=style,
            script=script,
            policy=f"default-src 'none'; img-src data:; style-src {_hash(style)}; script-src {_hash(script)}",
            pieces=pieces,
            shortened=shortened,
            max_items=_MAX_ITEMS,
            max_details=_MAX_DETAILS,
        )
        + "\n"
    )


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
