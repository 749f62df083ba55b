from pathlib import Path

import click

from tfgate.cli.options import format_option, variable_options
from tfgate.cli.output import show_report
from tfgate.cli.records import open_record
from tfgate.history.runs import find_run, recorded_report


@click.command("status")
@click.option("--run", "run_id", metavar="RUN", help="Show this run, and not the newest.")
@click.option("--exit-code", is_flag=True, help="Exit as that run did, or would.")
@variable_options
@format_option("text", "json", "junit", "markdown", "html")
def command(
    run_id: str | None, exit_code: bool, var: tuple[str, ...], var_file: tuple[Path, ...], format_: str
) -> int:
    """Show the newest run, and every stage that is still unknown.

    \b
    Examples:
      tfgate status --format html > run.html
      tfgate status --format junit > report.xml
    """
    store = open_record(var, var_file)
    report = recorded_report(store, find_run(store, run_id), with_all_unknown=run_id is None)
    if format_ == "markdown":
        from tfgate.report.run_document import run_markdown

        click.echo(run_markdown(report).encode(), nl=False)
    elif format_ == "html":
        from tfgate.report.page import run_page

        click.echo(run_page(report).encode(), nl=False)
    else:
        show_report(report, format_)
    return report.exit_code if exit_code else 0
