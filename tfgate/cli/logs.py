import os
from pathlib import Path

import click

from tfgate.cli.options import complete_stage, variable_options
from tfgate.cli.records import open_record
from tfgate.files.home import HOME
from tfgate.history.runs import find_run
from tfgate.model.diagnostics import TfgateError, WrongUsage, did_you_mean
from tfgate.process.logs import log_path, raw_path
from tfgate.store import journal


@click.command("logs")
@click.argument("stage", shell_complete=complete_stage)
@click.option("--run", "run_id", metavar="RUN", help="From this run, and not the newest that has a log.")
@variable_options
def command(stage: str, run_id: str | None, var: tuple[str, ...], var_file: tuple[Path, ...]) -> int:
    """Print a stage's log, with secrets masked. Logs stay on the machine that ran the stage.

    \b
    Example:
      tfgate logs stack.database
    """
    store = open_record(var, var_file)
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
