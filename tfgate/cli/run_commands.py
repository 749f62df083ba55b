"""The commands that start a run, and their options."""

from typing import Any

import click

from tfgate.cli.options import (
    FILE,
    all_of,
    complete_stage,
    format_option,
    lock_timeout_option,
    selection_options,
    values_option,
    variable_options,
)
from tfgate.cli.running import run_command

run_options = all_of(
    selection_options,
    click.option("--parallelism", type=click.IntRange(min=1), help="The most stages that run at once."),
    click.option("--fail-fast", is_flag=True, help="After a failure, start only all_done stages."),
    lock_timeout_option,
    variable_options,
    values_option,
    format_option("text", "json", "junit"),
)
changed_options = all_of(
    click.option("--changed", is_flag=True, help="Select what has no valid receipt, and its dependents."),
    click.option("--base", metavar="REF", help="With plan --changed: select by git, since the merge base."),
)
assume_options = all_of(
    click.option(
        "--assume",
        multiple=True,
        metavar="SELECTOR",
        shell_complete=complete_stage,
        help="Let a prerequisite outside the selection stand on its last success, though it is out of date.",
    ),
    click.option(
        "--reason", metavar="TEXT", help="With --assume: why. It goes into the record and every report."
    ),
)
engine_options = all_of(
    click.option(
        "--replace",
        "replacing",
        multiple=True,
        metavar="ADDRESS",
        help="For one stack: replace this resource.",
    ),
    click.option(
        "--target", multiple=True, metavar="ADDRESS", help="For one stack: take only this resource or module."
    ),
    click.option("--refresh-only", is_flag=True, help="For one stack: only write its drift to its state."),
)
gate_options = all_of(
    click.option("--plan", "review_file", type=FILE, metavar="FILE", help="Let through what FILE reviewed."),
    click.option("--auto-approve", is_flag=True, help="Let through unreviewed changes that destroy nothing."),
    click.option("--allow-destroy", is_flag=True, help="With --auto-approve: also those that destroy."),
    click.option(
        "--out", type=FILE, metavar="FILE", help="If something is held, write its review file here."
    ),
)


@click.command
@click.option("--out", type=FILE, metavar="FILE", help="Write a review file for --plan.")
@click.option("--detailed-exitcode", is_flag=True, help="Exit 3 when changes are pending.")
@click.option("--destroy", "destroying", is_flag=True, help="Plan a destroy, for destroy --plan.")
@changed_options
@engine_options
@assume_options
@run_options
def plan_command(detailed_exitcode: bool, **options: Any) -> int:
    """Run the checks and plan the stacks. Changes nothing.

    \b
    Example:
      tfgate plan --out review.json
    """
    report = run_command("plan", **options)
    pending = any(o.changes or (o.kind == "stack" and o.status == "deferred") for o in report.stages)
    return report.exit_code or (3 if detailed_exitcode and pending else 0)


@click.command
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
@engine_options
@assume_options
@run_options
def apply_command(**options: Any) -> int:
    """Run every stage, each once its prerequisites have succeeded.

    A change needs a review file, --auto-approve, or a yes at the prompt.

    \b
    Example:
      tfgate apply --plan review.json
    """
    return run_command("apply", **options).exit_code


@click.command
@gate_options
@run_options
def destroy_command(**options: Any) -> int:
    """Destroy stacks, dependents first, through the same gate.

    \b
    Example:
      tfgate destroy --only tag:staging
    """
    return run_command("destroy", destroying=True, **options).exit_code


@click.command
@run_options
def drift_command(**options: Any) -> int:
    """Find drift, and code that was never applied.

    Changes nothing, and exits 3 when it finds either.

    \b
    Example:
      tfgate drift --only tag:prod
    """
    return run_command("drift", **options).exit_code
