from typing import Any

import click

from tfgate.cli.running import changed_options, gate_options, run_command, run_options


@click.command("apply")
@gate_options
@changed_options
@click.option(
    "--resume",
    is_flag=False,
    flag_value="latest",
    metavar="[RUN]",
    help="Continue a run, by default the last apply, reusing the successes that are still valid.",
)
@click.option("--job", metavar="RUN", help="Be one job of RUN: prerequisites count only by its record.")
@run_options
def command(**options: Any) -> int:
    """Run every stage, each once its prerequisites have succeeded.

    A change needs a review file, --auto-approve, or a yes at the prompt.

    \b
    Example:
      tfgate apply --plan review.json
    """
    return run_command("apply", **options).exit_code
