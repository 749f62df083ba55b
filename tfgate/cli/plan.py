from typing import Any

import click

from tfgate.cli.running import changed_options, plan_out_option, run_command, run_options


@click.command("plan")
@plan_out_option
@click.option("--detailed-exitcode", is_flag=True, help="Exit 3 when changes are pending.")
@click.option("--destroy", "destroying", is_flag=True, help="Plan a destroy, for destroy --plan.")
@changed_options
@run_options
def command(detailed_exitcode: bool, **options: Any) -> int:
    """Run the checks and plan the stacks. Changes nothing.

    \b
    Example:
      tfgate plan --out review.json
    """
    report = run_command("plan", **options)
    pending = any(o.changes or (o.kind == "stack" and o.status == "deferred") for o in report.stages)
    return report.exit_code or (3 if detailed_exitcode and pending else 0)
