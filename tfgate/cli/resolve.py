from pathlib import Path

import click

from tfgate.cli.options import complete_stage, variable_options
from tfgate.cli.output import show
from tfgate.cli.records import open_record
from tfgate.cli.running import open_manifest
from tfgate.platform.selectors import select_one
from tfgate.run.doubts import resolve
from tfgate.store import journal
from tfgate.store.claims import whoami
from tfgate.views.findings import printable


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

    \b
    Example:
      tfgate resolve deploy.service --succeeded
    """
    project = open_manifest(var, var_file, required=False)
    store = open_record(var, var_file)
    # A stage that has left the manifest can still be unknown.
    stage_id = stage if stage in journal.doubts(store) else select_one(project.platform.stages, stage).id
    resolve(project, store, stage_id, succeeded, by or whoami())
    show(printable(f"{stage_id} is resolved as {'succeeded' if succeeded else 'failed'}."))
    return 0
