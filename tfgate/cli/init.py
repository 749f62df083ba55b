"""`tfgate init`: write a manifest from the root modules and state reads found."""

import gc
import os
import textwrap
from pathlib import Path

import click

from tfgate.adopt.draft import edges_to_cut
from tfgate.adopt.needs import waiver
from tfgate.cli.options import format_option, open_project
from tfgate.hcl.printing import reference
from tfgate.model.diagnostics import TfgateError
from tfgate.model.platform import MANIFEST, Edge
from tfgate.model.wording import counted, tally
from tfgate.project.load import Project
from tfgate.report import findings as views
from tfgate.report.text import printable


@click.command
@click.option("--print", "to_output", is_flag=True, help="Print the manifest, and write nothing.")
@format_option("text", "json")
def init_command(to_output: bool, format_: str) -> int:
    """Write tfgate.hcl from the root modules and state reads found. It never overwrites.

    \b
    Example:
      tfgate init && tfgate check
    """
    gc.disable()
    path = Path(MANIFEST)
    if os.path.lexists(path):
        raise TfgateError(
            f"{MANIFEST} already exists. To add the needs that it lacks, run: tfgate check --fix"
        )
    project = open_project((), ())
    assert project.draft
    stacks, edges = len(project.platform.stages), len(project.platform.edges)
    if not stacks:
        faults = views.findings_text(project.findings)
        raise TfgateError(f"No root module was found here, so no {MANIFEST} was written.\n{faults}".strip())
    if to_output:
        click.echo(project.draft.text, nl=False)
    else:
        with path.open("x", encoding="utf-8") as file:
            file.write(project.draft.text)

    findings = [finding for finding in project.findings if finding.severity != "note"]
    edits = [_edit(project, edge) for edge in edges_to_cut(project.edges)]
    if format_ == "json":
        notes = project.draft.notes
        report = views.findings_json(findings, stacks=stacks, edges=edges, notes=notes, edits=edits)
    else:
        found = f"{counted(stacks, 'stack')} and {counted(edges, 'edge')}"
        parts = [
            views.findings_text(findings),
            "".join(["Not worked out:", *(f"\n  {note}" for note in project.draft.notes)])
            * bool(project.draft.notes),
            *edits,
            f"{'Found' if to_output else f'Wrote {MANIFEST} with'} {found}: {tally(findings)}.",
        ]
        report = printable("\n\n".join(filter(None, parts)))
    click.echo(report, err=to_output)
    return int(any(finding.severity == "error" for finding in findings))


def _edit(project: Project, edge: Edge) -> str:
    reader = project.platform.stages[edge.target]
    instance = "" if reader.key is None else f", for the key {reader.key} only"
    return (
        f"The cycle stays in {MANIFEST} until you choose. To let {edge.target} run first, on the "
        f"values of the previous run, remove {reference(edge.source)} from its needs "
        f"({MANIFEST}:{reader.lines['needs']}{instance}) and add:\n"
        f"{textwrap.indent(waiver(edge.target, edge.source), '  ')}"
    )
