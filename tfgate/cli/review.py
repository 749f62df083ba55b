"""`tfgate review`: what a change does to dependencies, and what it reaches."""

import gc
from collections.abc import Collection
from pathlib import Path
from typing import IO

import click

from tfgate.cli.options import EXISTING_FILE, format_option, variable_options
from tfgate.files.git import base_tree
from tfgate.files.tree import WorkTree
from tfgate.impact.build import SavedGraphs, build_review
from tfgate.impact.versions import Version
from tfgate.model.diagnostics import WrongUsage, did_you_mean
from tfgate.model.reviewed import read_review_file
from tfgate.platform.source import Variables
from tfgate.project.load import load_project
from tfgate.report.markdown import MAX_BYTES, MIN_BYTES
from tfgate.report.review_formats import render

_Saved = tuple[tuple[str, IO[bytes], IO[bytes]], ...]


@click.command
@click.option("--base", metavar="REF", help="Compare with the commit at which this branch left REF.")
@click.option(
    "--plan", type=EXISTING_FILE, metavar="FILE", help="Add the changes in a review file from plan --out."
)
@click.option(
    "--dot",
    type=(str, click.File("rb"), click.File("rb")),
    multiple=True,
    metavar="STACK BEFORE AFTER",
    help="Take a stack's resource dependencies from two saved outputs of `terraform graph`.",
)
@click.option(
    "--max-bytes",
    type=click.IntRange(min=MIN_BYTES),
    default=MAX_BYTES,
    show_default=True,
    help="The most that the Markdown may take.",
)
@format_option("text", "markdown", "html", "json", "dot", "svg", "mermaid")
@variable_options
def review_command(
    base: str | None, plan: Path | None, dot: _Saved, max_bytes: int, format_: str, variables: Variables
) -> None:
    """Show what a change does to dependencies, and what it reaches.

    Without --base it describes the platform as it stands. It starts no engine, needs no
    credentials, and exits 0 whatever the review says.

    \b
    Examples:
      tfgate review --base origin/main
      tfgate review --base origin/main --plan review.json --format markdown
      tfgate review --format html > platform.html
    """
    # The process is short and makes little garbage, so collecting it only costs time.
    gc.disable()
    tree = WorkTree(Path.cwd())
    since = None if base is None else (base, base_tree(tree.root, base))
    planned = read_review_file(plan) if plan else None
    head = Version(load_project(tree, variables))
    review = build_review(head, variables, since, planned, _saved_graphs(dot, head.project.stacks))
    if format_ == "html":
        from tfgate.report.page import review_page

        text = review_page(review, head)
    else:
        text = render(review, format_, max_bytes)
    click.echo(text.encode(errors="backslashreplace"), nl=False)


def _saved_graphs(given: _Saved, stacks: Collection[str]) -> SavedGraphs:
    found = {}
    for stage, *files in given:
        from tfgate.terraform.formats.dot import MAX_DOT_BYTES, read_dot

        if stage not in stacks:
            raise WrongUsage(f"--dot: there is no stack {stage}.{did_you_mean(stage, stacks)}")
        before, after = (read_dot(f.read(MAX_DOT_BYTES + 1), getattr(f, "name", "<stdin>")) for f in files)
        found[stage] = before, after
    return found
