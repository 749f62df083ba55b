"""The `import` blocks of a root module."""

from collections.abc import Iterator
from contextlib import suppress

from tfgate.model.values import Value
from tfgate.terraform.source.instances import ModuleInstance
from tfgate.terraform.source.modules import addresses_in
from tfgate.terraform.source.root import TooManyInstances


def imports(top: ModuleInstance) -> Iterator[tuple[str, Value]]:
    """Each address, with no instance key, and the id that is imported there."""
    for declaration in (found for found in top.module.unnamed if found.block.type == "import"):
        with suppress(TooManyInstances):
            for _, names in top.expand(declaration):
                found = top.argument(declaration, "id", names)
                yield from ((address, found) for address in addresses_in(declaration))
