"""Finds the root modules, and tells them from shared modules and examples."""

import contextlib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from tfgate.files.repository import IgnoreRules
from tfgate.files.tree import Tree, join, parent
from tfgate.model.diagnostics import TfgateError
from tfgate.terraform.formats.filenames import CONFIG_SUFFIXES, config_names
from tfgate.terraform.source.facts import FolderSummary
from tfgate.terraform.source.inspector import Inspector

NEVER_DEPLOYED = frozenset({"example", "examples", "samples", "testdata", "fixtures", "node_modules"})
# A backend block shows that a folder under one of these is deployed after all.
_SELDOM_DEPLOYED = frozenset({"module", "modules", "wrappers", "templates", "tests", "docs", "vendor"})
_SCAFFOLDS = re.compile(r"(.*[-_.])?(templates?|scaffold(s|ing)?|skeletons?|boilerplates?|cookiecutter)")
_ENVIRONMENTS = frozenset({"dev", "development", "stage", "staging", "prod", "production", "qa", "uat"})


def configuration_files(tree: Tree, exclude: Collection[str] = ()) -> dict[str, list[str]]:
    """The names of configuration files in each folder that is not hidden, ignored or excluded."""
    found: dict[str, list[str]] = {}
    for path in tree.files_under("."):
        if path.endswith(CONFIG_SUFFIXES) and not path.startswith(".") and "/." not in path:
            found.setdefault(parent(path), []).append(path.rpartition("/")[2])
    if exclude:
        rules = IgnoreRules(pattern.removeprefix("./") for pattern in exclude)
        kept = ((f, [n for n in names if not rules.verdict(join(f, n))]) for f, names in found.items())
        found = {folder: names for folder, names in kept if names}
    return found


def only_tofu_can_read(folders: Mapping[str, list[str]]) -> bool:
    return any(not config_names(names, "terraform") for names in folders.values())


def folder_summaries(
    inspector: Inspector, folders: Mapping[str, list[str]], skip: Collection[str]
) -> dict[str, FolderSummary]:
    return {
        folder: inspector.summary(folder)
        for folder, names in folders.items()
        if folder not in skip and config_names(names, inspector.flavour)
    }


def root_modules(
    tree: Tree, found: Mapping[str, FolderSummary], backend_files: Iterable[str] = ()
) -> list[str]:
    """`backend_files` are those of the folders that `found` leaves out."""
    if not found:
        return []
    called = set(_targets(tree, (folder for summary in found.values() for folder in summary.calls)))
    # A folder that only holds a backend block for others to link to has no state of its own.
    files = [*backend_files, *(summary.file for summary in found.values())]
    linked = Counter(_targets(tree, dict.fromkeys(files)))
    return [
        folder
        for folder, summary in found.items()
        if _is_root(tree, folder, summary, folder in called)
        and (summary.has_content or linked[summary.file] < 2)
    ]


def is_in_scaffolds(folder: str) -> bool:
    """Whether its path says that the folder is there to be copied."""
    return any(_SCAFFOLDS.fullmatch(name) or "{{" in name for name in folder.lower().split("/"))


def _targets(tree: Tree, paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        with contextlib.suppress(TfgateError):
            yield tree.real(path)


def _is_root(tree: Tree, folder: str, summary: FolderSummary, is_called: bool) -> bool:
    names = folder.lower().split("/")
    if not NEVER_DEPLOYED.isdisjoint(names) or summary.is_fragment:
        return False
    if summary.has_placeholder and is_in_scaffolds(folder):
        return False
    is_shared = any(name in _SELDOM_DEPLOYED or name.endswith(("-modules", "_modules")) for name in names)
    if summary.has_backend:
        return not (is_shared and (is_called or not summary.has_content))
    if is_called or is_shared or not (summary.has_content or summary.faults):
        return False
    # "test" is an environment only beside others.
    above = "/".join(folder.split("/")[: names.index("test")]) if "test" in names else None
    return above is None or not _ENVIRONMENTS.isdisjoint(tree.entries(above or "."))
