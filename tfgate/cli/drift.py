from typing import Any

import click

from tfgate.cli.running import run_command, run_options


@click.command("drift")
@run_options
def command(**options: Any) -> int:
    """Find drift, and code that was never applied.

    Changes nothing, and exits 3 when it finds either.

    \b
    Example:
      tfgate drift --only tag:prod
    """
    return run_command("drift", **options).exit_code
