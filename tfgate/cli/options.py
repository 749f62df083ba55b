"""Options that several commands share."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from tfgate.platform.variables import Variables

if TYPE_CHECKING:
    from tfgate.project.load import Project

Command = TypeVar("Command", bound=Callable[..., Any])


def variable_options(command: Command) -> Command:
    """Adds the parameters `var` and `var_file`."""
    command = click.option(
        "--var-file",
        multiple=True,
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        metavar="FILE",
        help="Read variables of the manifest from an HCL or JSON file.",
    )(command)
    return click.option("--var", multiple=True, metavar="NAME=VALUE", help="Set a variable of the manifest.")(
        command
    )


def format_option(*choices: str) -> Callable[[Command], Command]:
    """Adds the parameter `format_`. The first choice is the default."""
    return click.option(
        "--format",
        "format_",
        type=click.Choice(choices),
        default=choices[0],
        show_default=True,
        help="The form of the report.",
    )


def given_variables(var: tuple[str, ...], var_file: tuple[Path, ...], required: bool = False) -> Variables:
    return Variables(pairs=var, files=var_file, environ=dict(os.environ), required=required)


def open_project(var: tuple[str, ...], var_file: tuple[Path, ...], required: bool = False) -> "Project":
    """The project in the current folder. `required` refuses a variable with no value, as runs do."""
    from tfgate.files.tree import WorkTree
    from tfgate.project.load import load_project

    return load_project(WorkTree(Path.cwd()), given_variables(var, var_file, required))


def complete_stage(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    from tfgate.files.tree import WorkTree
    from tfgate.model.diagnostics import TfgateError
    from tfgate.platform.manifest.load import load_manifest

    tree = WorkTree(context.find_root().params.get("folder") or Path.cwd())
    try:
        stages = load_manifest(tree, given_variables((), ())).platform.stages
    except TfgateError:
        return []
    # A key needs no quotes on a command line, and a shell would drop them.
    return [name for stage in stages if (name := stage.replace('"', "")).startswith(typed)]


def _seconds(context: click.Context, parameter: click.Parameter, text: str) -> float:
    from tfgate.platform.manifest.arguments import parse_duration

    seconds = parse_duration(text)
    if seconds is None:
        raise click.BadParameter("give a time such as 30s or 5m.")
    return seconds


lock_timeout_option = click.option(
    "--lock-timeout",
    default="0s",
    callback=_seconds,
    metavar="TIME",
    help="Wait this long for another run to let go of the stages.",
)
