from typing import Any

import click

from tfgate.cli.running import gate_options, run_command, run_options


@click.command("destroy")
@gate_options
@run_options
def command(**options: Any) -> int:
    """Destroy stacks, dependents first, through the same gate.

    \b
    Example:
      tfgate destroy --only tag:staging
    """
    return run_command("destroy", destroying=True, **options).exit_code
