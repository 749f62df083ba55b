"""What every source of a platform provides. project/load.py picks the one that fits a folder."""

from typing import NamedTuple, Protocol

from tfgate.files.tree import Tree
from tfgate.model.platform import Platform


class Definition(NamedTuple):
    """A stage or a policy as plain data, in which comments and layout leave no trace. It can hold secrets."""

    arguments: dict[str, object]
    # The files that its expressions read.
    files: frozenset[str] = frozenset()
    # Whether they use `run`, which differs from one run to the next.
    uses_run: bool = False


class PlatformSource(Protocol):
    # The files that declare the platform. There are none where it is discovered from the Terraform code.
    files: tuple[str, ...]
    # If so, the arguments of its stacks are kept out of the cache.
    may_hold_secrets: bool

    def load(self) -> Platform:
        """Raises InvalidInput when its files give no platform."""

    def definition(self, stage: str, tree: Tree, hide_ephemeral: bool = False) -> Definition:
        """With files as `tree` has them. A stage has changed if this differs between two versions."""
