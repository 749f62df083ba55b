import os
from pathlib import Path

import click

from tfgate.cli.options import complete_stage, variable_options
from tfgate.cli.output import show
from tfgate.cli.running import open_manifest
from tfgate.gate.approvals import project_approvals
from tfgate.model.diagnostics import WrongUsage
from tfgate.platform.selectors import select_one
from tfgate.report.text import printable
from tfgate.run.runner import project_store
from tfgate.run.selection import refuse_errors
from tfgate.store.claims import whoami


@click.command("approve")
@click.argument("stage", shell_complete=complete_stage)
@click.option("--by", metavar="NAME", help="Who approves. Default: the CI user, or this account.")
@click.option("--note", default="", metavar="TEXT", help="Keep a remark with the approval.")
@click.option("--revoke", "revoking", is_flag=True, help="Take the approval back.")
@variable_options
def command(
    stage: str, by: str | None, note: str, revoking: bool, var: tuple[str, ...], var_file: tuple[Path, ...]
) -> int:
    """Approve a stage, for the code and variables as they are now.

    \b
    Example:
      tfgate approve approval.production --var image=app@sha256:…
    """
    project = open_manifest(var, var_file)
    refuse_errors(project)
    found = select_one(project.platform.stages, stage)
    if found.kind != "approval":
        raise WrongUsage(
            f"{found.id} is not an approval. A held {found.kind} goes on with apply --plan FILE."
        )
    approvals, by = project_approvals(project, project_store(project, os.environ), os.environ), by or whoami()
    if revoking:
        approvals.revoke(found.id)
        show(printable(f"{found.id} is not approved."))
    else:
        approvals.approve(found.id, by, note)
        show(printable(f"{by} approved {found.id}. It stands until a stage above or below it changes."))
    return 0
