import os
from pathlib import Path

import click

from tfgate.cli.options import complete_stage, format_option, variable_options
from tfgate.cli.output import show, show_json
from tfgate.cli.running import open_manifest
from tfgate.history.why import explain
from tfgate.platform.selectors import select_one
from tfgate.report.run_text import status_word
from tfgate.report.text import printable
from tfgate.run.runner import project_store
from tfgate.run.selection import refuse_errors


@click.command("why")
@click.argument("stage", shell_complete=complete_stage)
@variable_options
@format_option("text", "json")
def command(stage: str, var: tuple[str, ...], var_file: tuple[Path, ...], format_: str) -> int:
    """Say what a stage waits for, and what made it stale.

    \b
    Example:
      tfgate why deploy.service
    """
    project = open_manifest(var, var_file)
    refuse_errors(project)
    stage_id = select_one(project.platform.stages, stage).id
    found = explain(project, project_store(project, os.environ), os.environ, stage_id)
    if format_ == "json":
        show_json(found)
        return 0
    lines = [f"{stage_id} has been in no run."]
    if found.last:
        reason = f" ({found.last.reason})" if found.last.reason else ""
        lines = [f"{stage_id} in run {found.run_id}: {status_word(found.last.status)}{reason}"]
    lines.append("It is not up to date:" if found.stale else "Its last success still stands.")
    lines += (f"  {reason}" for reason in found.stale)
    lines.append("Unmet prerequisites:" if found.unmet else "No prerequisite is unmet.")
    lines += (f"  {item.id}: {'; '.join(item.reasons)}" for item in found.unmet)
    show("\n".join(map(printable, lines)))
    return 0
