"""The store, for the commands that only read it."""

import os
from pathlib import Path

from tfgate.cli.options import given_variables
from tfgate.files.tree import WorkTree
from tfgate.model.diagnostics import TfgateError
from tfgate.model.values import Unknown
from tfgate.platform.manifest.arguments import BlockArguments
from tfgate.platform.manifest.load import load_manifest
from tfgate.store.store import Store, open_store, store_location


def open_record(var: tuple[str, ...], var_file: tuple[Path, ...]) -> Store:
    """Opens the store. The manifest is read only to learn where the store is."""
    configured = None
    if not os.environ.get("TFGATE_STORE"):
        manifest = load_manifest(WorkTree(Path.cwd()), given_variables(var, var_file))
        configured = manifest.platform.settings.store
        for block in (block for block in manifest.blocks if block.type == "settings"):
            if isinstance(store := BlockArguments(manifest.evaluation, block).value("store"), Unknown):
                raise TfgateError(f"settings.store needs {store.why or 'a variable'}. Give it with --var.")
    return open_store(Path.cwd(), store_location(configured, os.environ))
