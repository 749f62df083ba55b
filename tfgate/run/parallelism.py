"""How many stages work at once, where nobody has said."""

import os
from contextlib import suppress
from pathlib import Path

from tfgate.project.load import Project

MOST = 8
# An engine with a provider as large as that of AWS takes about this much.
BYTES_OF_A_STACK = 2**30
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def parallelism_of(project: Project, given: int | None = None) -> int:
    if chosen := given or project.platform.settings.parallelism:
        return chosen
    has_providers = any(facts.has_providers for facts in project.stacks.values())
    return stacks_that_fit(machine_memory()) if has_providers else MOST


def stacks_that_fit(memory: int) -> int:
    """Room for one is left to the provider's own file, which all of them share, and to the system."""
    return max(1, min(MOST, round(memory / BYTES_OF_A_STACK) - 1))


def machine_memory() -> int:
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path(path).read_text()))
    return min(sizes)
