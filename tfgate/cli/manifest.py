"""Opens the project of the current folder, for the commands that need a manifest."""

import os
from pathlib import Path

from msgspec.structs import replace

from tfgate.files.tree import WorkTree
from tfgate.model.diagnostics import TfgateError
from tfgate.model.platform import MANIFEST, NO_MANIFEST
from tfgate.platform.source import Variables
from tfgate.platform.terragrunt.repository import terragrunt_files
from tfgate.platform.terragrunt.units import UNITS_NOT_RUN
from tfgate.project.load import Project, load_project


def open_manifest(variables: Variables, required: bool = True) -> Project:
    """Only a manifest that a person wrote or accepted is ever run."""
    if not os.path.lexists(MANIFEST):
        has_units = terragrunt_files(WorkTree(Path.cwd()))
        raise TfgateError(f"There is no {MANIFEST} here. {UNITS_NOT_RUN}" if has_units else NO_MANIFEST)
    return load_project(WorkTree(Path.cwd()), replace(variables, required=required))
