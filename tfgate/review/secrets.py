"""Keeps the values of sensitive variables out of the few messages that can quote a value."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from tfgate.hcl.syntax import Literal
from tfgate.model.secrets import Secrets
from tfgate.platform.arguments import Arguments, leaves, settle
from tfgate.review.versions import Version
from tfgate.terraform.root import TooManyInstances


def known_secrets(versions: Iterable[Version], stages: Iterable[str], environ: Mapping[str, str]) -> Secrets:
    """Those of the manifest, and those of the stacks that the messages are about."""
    secrets, stages = Secrets(), list(stages)
    for version in versions:
        manifest = version.project.manifest
        hidden = manifest.secret_values()
        secrets.add(hidden)
        own = (Arguments(manifest.evaluation, b) for b in manifest.blocks if b.type in ("settings", "allow"))
        blocks = [*own, *(version.block(stage) for stage in stages if stage in version.stages)]
        for block in blocks if hidden else ():
            _add_derived(secrets, block)
        for stage in stages:
            facts = version.project.stacks.get(stage)
            names = [n for n, v in facts.variables.items() if v.sensitive or v.ephemeral] if facts else []
            top = version.root_arguments(stage).top if names else None
            for name in names:
                with suppress(TooManyInstances):
                    secrets.add([top and top.named(f"var.{name}"), environ.get(f"TF_VAR_{name}")])
    return secrets


def _add_derived(secrets: Secrets, block: Arguments) -> None:
    for leaf in (leaf for attribute in block.attributes.values() for leaf in leaves(attribute.expr)):
        if not isinstance(leaf, Literal):
            value, trace = block.traced(leaf)
            if trace.sensitive:
                value = settle(value)
                # A backend setting is written "name=value", and a message shows only the value.
                secrets.add_derived([value, value.partition("=")[2] if isinstance(value, str) else None])
