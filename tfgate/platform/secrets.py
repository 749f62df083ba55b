"""Where a project's sensitive values come from, so that they can be masked."""

from collections.abc import Mapping
from contextlib import suppress

from tfgate.hcl.syntax import Literal
from tfgate.model.platform import Stage
from tfgate.model.secrets import Secrets
from tfgate.platform.arguments import Arguments, leaves, settle
from tfgate.platform.project import Project


def learn_derived(secrets: Secrets, block: Arguments) -> None:
    """What the block computes from sensitive variables and outputs."""
    for leaf in (leaf for attribute in block.attributes.values() for leaf in leaves(attribute.expr)):
        if not isinstance(leaf, Literal):
            value, trace = block.traced(leaf)
            if trace.sensitive:
                value = settle(value)
                # A backend setting is written "name=value", and a message shows only the value.
                secrets.add_derived([value, value.partition("=")[2] if isinstance(value, str) else None])
    for type_ in {inner.type for inner in block.block.body.blocks}:
        for inner in block.nested(type_):
            learn_derived(secrets, inner)


def learn_stack_variables(
    secrets: Secrets, project: Project, stage: Stage, environ: Mapping[str, str]
) -> None:
    """The values of the stack's sensitive variables, wherever they are set."""
    declared = project.stacks[stage.id].variables if stage.stack else {}
    names = [name for name, variable in declared.items() if variable.sensitive or variable.ephemeral]
    if not (names and stage.stack):
        return
    from tfgate.terraform.root import TooManyInstances

    with project.inspector.root_arguments(stage.path or ".", stage.stack, stage.env) as arguments:
        for name in names:
            with suppress(TooManyInstances):
                secrets.add([arguments.top.named(f"var.{name}"), environ.get(f"TF_VAR_{name}")])
