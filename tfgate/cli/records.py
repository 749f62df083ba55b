"""The commands that need only the store: status and logs."""

import os
from pathlib import Path

import click

from tfgate.cli.options import complete_stage, format_option, values_option, variable_options
from tfgate.cli.output import is_on_terminal, show_report
from tfgate.files.home import HOME
from tfgate.files.tree import WorkTree
from tfgate.history.runs import find_run, recorded_report
from tfgate.model.diagnostics import TfgateError, WrongUsage, did_you_mean
from tfgate.model.platform import Settings
from tfgate.model.values import Unknown
from tfgate.platform.manifest.arguments import BlockArguments
from tfgate.platform.manifest.load import load_manifest
from tfgate.platform.source import Variables
from tfgate.process.logs import log_path, raw_path
from tfgate.run.values import recorded_with_errors
from tfgate.store import journal
from tfgate.store.store import Store, open_store, store_location


def open_record(variables: Variables) -> tuple[Store, Settings | None]:
    """Opens the store. The manifest is read only to learn where that is, and its settings come along."""
    settings = None
    if not os.environ.get("TFGATE_STORE"):
        manifest = load_manifest(WorkTree(Path.cwd()), variables)
        settings = manifest.platform.settings
        for block in (block for block in manifest.blocks if block.type == "settings"):
            if isinstance(store := BlockArguments(manifest.evaluation, block).value("store"), Unknown):
                raise TfgateError(f"settings.store needs {store.why or 'a variable'}. Give it with --var.")
    return open_store(Path.cwd(), store_location(settings.store if settings else None, os.environ)), settings


def _shows_values(settings: Settings | None, variables: Variables) -> bool:
    """With TFGATE_STORE, the record can be read where no manifest loads."""
    try:
        return (settings or load_manifest(WorkTree(Path.cwd()), variables).platform.settings).show_values
    except TfgateError:
        return False


@click.command
@click.option("--run", "run_id", metavar="RUN", help="Show this run, and not the newest.")
@click.option("--exit-code", is_flag=True, help="Exit as that run did, or would.")
@variable_options
@values_option
@format_option("text", "json", "junit", "markdown", "html")
def status_command(
    run_id: str | None, exit_code: bool, values: bool, variables: Variables, format_: str
) -> int:
    """Show the newest run, and every stage that is still unknown.

    \b
    Examples:
      tfgate status --format html > run.html
      tfgate status --format junit > report.xml
    """
    store, settings = open_record(variables)
    report = recorded_report(store, find_run(store, run_id), with_all_unknown=run_id is None)
    values = values or is_on_terminal(format_) or _shows_values(settings, variables)
    report = recorded_with_errors(Path.cwd(), report, values)
    if format_ == "markdown":
        from tfgate.report.run_document import run_markdown

        click.echo(run_markdown(report).encode(), nl=False)
    elif format_ == "html":
        from tfgate.report.page import run_page

        click.echo(run_page(report).encode(), nl=False)
    else:
        show_report(report, format_)
    return report.exit_code if exit_code else 0


@click.command
@click.argument("stage", shell_complete=complete_stage)
@click.option("--run", "run_id", metavar="RUN", help="From this run, and not the newest that has a log.")
@variable_options
def logs_command(stage: str, run_id: str | None, variables: Variables) -> int:
    """Print a stage's log, with secrets masked. Logs stay on the machine that ran the stage.

    \b
    Example:
      tfgate logs stack.database
    """
    store, _ = open_record(variables)
    known: dict[str, None] = {}
    for head in [find_run(store, run_id)] if run_id else journal.heads(store):
        known |= dict.fromkeys(node.id for node in head.nodes)
        # A shell drops the quotes around a key.
        for name in (node.id for node in head.nodes if stage in (node.id, node.id.replace('"', ""))):
            log = log_path(Path(HOME), head.run_id, name)
            if raw_path(log).exists():
                raise TfgateError(f"{name} has not ended, so its log is not masked. It is in {raw_path(log)}")
            if os.path.exists(log):
                click.echo(log.read_bytes(), nl=False)
                return 0
    if known and not any(stage in (name, name.replace('"', "")) for name in known):
        raise WrongUsage(f"No run had a stage {stage}.{did_you_mean(stage, known)}")
    raise TfgateError(f"This machine has no log of {stage}.")
