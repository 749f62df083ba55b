"""Causes of a hold or a failure that neither the gate nor the engine names, each with a way on."""

import re
import shlex
from collections.abc import Iterator

from tfgate.engine.driver import StackDriver
from tfgate.engine.modules import listed_modules
from tfgate.engine.program import EngineFailed
from tfgate.hcl.convert import to_json
from tfgate.model.values import is_known
from tfgate.platform.manifest.evaluation import KnownValues
from tfgate.run.turn import Turn
from tfgate.terraform.formats.filenames import CONFIG_SUFFIXES

_PLAN_TIME = re.compile(rb"(?m)^[^#\n]*\bplantimestamp\s*\(")


def lasting_differences(turn: Turn, driver: StackDriver) -> Iterator[str]:
    """What gives each plan of this stack other values, so that a new review may not match either."""
    folders = [
        driver.cli.folder / folder for folder in {".", *(m["Dir"] for m in listed_modules(driver.cli.data))}
    ]
    files = (path for folder in folders for path in folder.glob("*") if path.name.endswith(CONFIG_SUFFIXES))
    if any(path.is_file() and _PLAN_TIME.search(path.read_bytes()) for path in files):
        alone = shlex.join(["tfgate", "apply", "--only", turn.stage.id])
        yield "Its code calls plantimestamp(), and what it makes of that can differ in every plan."
        yield f"Use timestamp(), which a plan leaves unknown, or answer the prompt of: {alone}"
    for name in _bound_ephemeral_inputs(turn, driver):
        yield f"Its variable {name} is not ephemeral, so the plan holds the ephemeral value that it gets."
        yield f"Declare {name} with ephemeral = true in the stack, or give plan and apply the same value."


def _bound_ephemeral_inputs(turn: Turn, driver: StackDriver) -> Iterator[str]:
    manifest, tree = turn.run.project.manifest, turn.run.project.tree
    sides = [
        manifest.arguments(turn.stage.id, KnownValues(tree, hide_ephemeral=hide)) for hide in (False, True)
    ]
    for argument, prefix in (("inputs", ""), ("env", "TF_VAR_")):
        shown, hidden = (side.value(argument) for side in sides)
        for name, variable in driver.facts.variables.items() if isinstance(shown, dict) else ():
            assert isinstance(shown, dict)
            now = hidden.get(prefix + name) if isinstance(hidden, dict) else hidden
            if (
                prefix + name in shown
                and not variable.ephemeral
                and is_known(shown[prefix + name])
                and not is_known(now)
            ):
                yield name


def failure_causes(turn: Turn, error: EngineFailed) -> Iterator[str]:
    stack, said = turn.stage.stack, " ".join(error.errors.split())
    if stack and isinstance(stack.inputs, dict) and "tuple" in said:
        variables = turn.run.project.stacks[turn.stage.id].variables
        for name, value in stack.inputs.items():
            has_list = is_known(value) and "[" in re.sub(r'"(?:[^"\\]|\\.)*"', "", to_json(value))
            if has_list and name in variables and not variables[name].is_typed:
                yield (
                    f"Its variable {name} has no type, so a set in its input arrives as a tuple. "
                    "Give it one, such as type = set(string)."
                )
    if "Saving a generated plan is currently not supported" in said or "Saved plans not allowed" in said:
        yield "tfgate applies only a saved plan, which this workspace cannot make under remote execution."
        yield "Set it to local execution. Or use a cloud block, Terraform 1.6 or later and no VCS connection."
