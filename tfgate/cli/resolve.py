from pathlib import Path

import click

from tfgate.cli.options import complete_stage, variable_options
from tfgate.cli.output import show
from tfgate.cli.records import open_record
from tfgate.cli.running import open_manifest
from tfgate.platform.selectors import select_one
from tfgate.report.text import printable
from tfgate.run.recovery import resolve
from tfgate.store import journal
from tfgate.store.claims import whoami
from tfgate.store.states import read_other_states


@click.command("resolve")
@click.argument("stage", shell_complete=complete_stage)
@click.option(
    "--succeeded/--failed",
    default=False,
    help="What you found. A failed stage runs again; a stack is planned again either way. Default: failed.",
)
@click.option("--by", metavar="NAME", help="Who decides. Default: the CI user, or this account.")
@variable_options
def command(
    stage: str, succeeded: bool, by: str | None, var: tuple[str, ...], var_file: tuple[Path, ...]
) -> int:
    """Record what became of a stage that started and left no result.

    It also accepts the state of a stack that is held because its state is not the one on record,
    and forgets a stack that has left the manifest.

    \b
    Example:
      tfgate resolve deploy.service --succeeded
    """
    project = open_manifest(var, var_file, required=False)
    store = open_record(var, var_file)
    # A stage that has left the manifest can still be unknown, or hold resources.
    removed = [*journal.unfinished(store), *read_other_states(store, project.platform.stages)]
    stage_id = next((name for name in removed if stage in (name, name.replace('"', ""))), None)
    stage_id = stage_id or select_one(project.platform.stages, stage).id
    show(printable(resolve(project, store, stage_id, succeeded, by or whoami())))
    return 0
