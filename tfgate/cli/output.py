"""Reports go to standard output, in colour only where it is wanted."""

import os
import sys

import click
import msgspec

from tfgate.model.outcomes import Report


def is_on_terminal(format_: str) -> bool:
    """Whether only the person at the keyboard sees the report. Some CI runners give a job a terminal."""
    return format_ == "text" and sys.stdout.isatty() and not os.environ.get("CI")


def show(text: str) -> None:
    click.echo(text, color=False if os.environ.get("NO_COLOR") else None)


def show_json(document: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(document), indent=2))


def show_report(report: Report, format_: str) -> None:
    if format_ == "json":
        show_json(report)
    elif format_ == "junit":
        from tfgate.report.run_junit import run_junit

        show(run_junit(report))
    else:
        from tfgate.report.run_text import run_text

        show(run_text(report))
