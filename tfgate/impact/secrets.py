"""Keeps the values of sensitive variables out of the few messages that can quote a value."""

from collections.abc import Collection, Iterable, Mapping

from tfgate.impact.versions import Version
from tfgate.model.secrets import Secrets
from tfgate.platform.manifest.arguments import BlockArguments
from tfgate.project.secrets import learn_derived, learn_stack_variables


def known_secrets(
    versions: Iterable[Version], stages: Collection[str], environ: Mapping[str, str]
) -> Secrets:
    """Those of the manifest, and those of the stages that the messages are about."""
    secrets = Secrets()
    for version in versions:
        manifest = version.project.manifest
        hidden = manifest.secret_values()
        secrets.add(hidden)
        for block in manifest.blocks if hidden else ():
            if block.type in ("settings", "allow"):
                learn_derived(secrets, BlockArguments(manifest.evaluation, block))
        for stage in sorted(version.stages.keys() & stages):
            if hidden:
                learn_derived(secrets, version.block(stage))
            learn_stack_variables(secrets, version.project, version.stages[stage], environ)
    return secrets
