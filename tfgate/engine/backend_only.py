"""Reads a state from a folder that holds only the stack's backend block.

In the stack's own folder the engine first loads all the code and hashes each provider, which takes a second
for a large one, and fails if the code is broken.
"""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tfgate.engine.init import backend_arguments
from tfgate.engine.program import Cli, EngineFailed

# The engine's record of its backend, in its data directory.
BACKEND_RECORD = "terraform.tfstate"


def backend_only(cli: Cli, block: str, backend_config: Sequence[str] | None, place: Path) -> Cli | None:
    """The engine as it runs in such a folder, or None where that could find another state.

    Without `backend_config`, it takes the settings that the stack's data directory has.
    """
    alone = replace(cli, folder=place, data=place / "data", var_files=(), log=place / "log")
    record = alone.data / BACKEND_RECORD
    alone.data.mkdir()
    (place / "backend.tf").write_text(f"terraform {{\n{block}\n}}\n", encoding="utf-8")
    if backend_config is None:
        shutil.copyfile(cli.data / BACKEND_RECORD, record)
    else:
        items = [item if "=" in item else str(cli.folder / item) for item in backend_config]
        (place / "none").mkdir()
        flags = "-input=false", f"-plugin-dir={place / 'none'}", *backend_arguments(items, alone)
        try:
            alone.run("init", *flags, env={"TF_WORKSPACE": None})
        except EngineFailed as error:
            # It goes on to look for the providers that the state names, and is given none.
            if error.exit.cause or not record.exists():
                raise
    settings = json.loads(record.read_bytes()).get("backend", {}).get("config")
    is_relative = any(_names_a_file(cli.folder, text) for text in (*_texts(settings), *cli.env.values()))
    return None if is_relative or not settings else alone


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value


def _names_a_file(folder: Path, text: str) -> bool:
    """A relative path, such as that of a credentials file, starts at the stack's folder."""
    return not os.path.isabs(text) and os.path.isfile(os.path.join(folder, text))
