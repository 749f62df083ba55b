"""The values that a command is given for a platform's variables."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

ENVIRONMENT_PREFIX = "TFGATE_VAR_"


class Variables(Struct, frozen=True):
    """What a command was given. From weakest to strongest: default, environment, files, pairs."""

    pairs: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    environ: Mapping[str, str] = {}
    # Runs refuse a variable with no value. To static commands it is unknown.
    required: bool = False
    # For the manifest at an earlier commit: variable files count as they were then, and a value
    # for a variable that it lacks is no mistake.
    at_base: bool = False
