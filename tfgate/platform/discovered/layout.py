"""Finds a root module's backend and variable files, where their names say clearly what they are for."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from functools import cache

from tfgate.files.tree import Tree, join, parent
from tfgate.model.diagnostics import TfgateError
from tfgate.model.platform import Stack
from tfgate.terraform.formats.filenames import automatic_var_names, parse_values
from tfgate.terraform.source.facts import FolderSummary

_VALUES = (".tfvars", ".tfvars.json")
_BACKENDS = (".tfbackend", ".backend")
_SAMPLE = re.compile(r"example|sample|template", re.IGNORECASE)
_GENERIC = re.compile(
    r"envs?|environments?|(tf)?vars|variables|configs?|conf|cfg|(tf)?backends?|terraform|auto|hcl|json"
    r"|s3|gcs|azurerm|http|local|remote|common|shared|global|"
)
_BACKEND_AFFIX = re.compile(r"^backends?([-_]configs?)?[-_]?|[-_]backend$")


def _is_backend_file(path: str) -> bool:
    plain = path.endswith((".hcl", ".conf", ".config", ".cfg", *_VALUES))
    return path.endswith(_BACKENDS) or (plain and "backend" in path.lower())


def _environment(path: str) -> str:
    """The environment that a file is for, such as "prod" or "prod.eu", or "" when it is for all."""
    words = dict.fromkeys(_BACKEND_AFFIX.sub("", word) for word in re.split(r"[/.]", path))
    return ".".join(word for word in words if not _GENERIC.fullmatch(word))


class Layout:
    def __init__(self, tree: Tree, modules: Collection[str], roots: Collection[str]) -> None:
        self._tree = tree
        self._roots = set(roots)
        self.notes: list[str] = []
        self._in_folder: dict[str, list[str]] = {}
        # For each module, the backend and variable files below it, relative to it.
        self._owned: dict[str, list[str]] = {}
        for path in tree.files_under("."):
            name = path.rpartition("/")[2]
            if (path.endswith(_VALUES) or _is_backend_file(name) or name.endswith(".hcl")) and not (
                _SAMPLE.search(name) or name.startswith(".")
            ):
                self._in_folder.setdefault(parent(path), []).append(path)
                owner = next((above for above in _ancestors(parent(path)) if above in modules), None)
                if owner is not None:
                    self._owned.setdefault(owner, []).append(path.removeprefix(f"{owner}/"))
        self._names_in = cache(self._read_names)

    def stacks(self, folder: str, summary: FolderSummary) -> Mapping[str | None, Stack]:
        """The arguments for each environment of a root module, or under None for its only one."""
        backends: dict[str, list[str]] = {}
        values: dict[str, list[str]] = {}
        owned = {path: _environment(path) for path in self._owned.get(folder, ())}
        # A dotted name such as prod.eu counts as an environment only if a backend file has it too.
        sure = {environment for path, environment in owned.items() if path.endswith(_BACKENDS)}
        for path, environment in owned.items():
            if ("." in environment and environment not in sure) or (
                "/" not in path and automatic_var_names([path])
            ):
                continue
            if _is_backend_file(path):
                backends.setdefault(environment, []).append(path)
            elif path.endswith(_VALUES):
                values.setdefault(environment, []).append(path)
        named = sorted(backends.keys() - {""}) if summary.has_backend else []
        if named and all(len(files) == 1 for files in backends.values()):
            for environment in sorted(values.keys() - {"", *named}):
                self.notes.append(
                    f"{folder}: {values[environment][0]} has no backend file, so it is left out."
                )
            return {
                name: Stack(
                    backend_config=(*backends.get("", ()), *backends[name]),
                    var_files=(*values.get("", ()), *values.get(name, ())),
                )
                for name in named
            }
        environments = sorted(values.keys() - {""})
        if len(environments) > 1 or named:
            self.notes.append(
                f"{folder} has files for {', '.join(sorted({*environments, *named}))}, but they do not say "
                "where each keeps its state. Give it for_each, var_files, and workspace or backend_config."
            )
        backend = self._nearest_backend_file(folder) if summary.has_backend and summary.is_partial else []
        files = self._files_that_set(folder, set(summary.unset), backend) if summary.unset else []

        def written(paths: list[str]) -> tuple[str, ...]:
            return tuple(posixpath.relpath(f"/{path}", f"/{folder}") for path in paths)

        return {None: Stack(backend_config=written(backend), var_files=written(files))}

    def _shared_places(self, folder: str) -> Iterator[list[str]]:
        """The files beside and above a root module, nearest first."""
        for above in _ancestors(folder):
            if above == folder or above not in self._roots:
                yield self._in_folder.get(above, [])
            if join(above, "config") not in self._roots:
                yield self._in_folder.get(join(above, "config"), [])

    def _nearest_backend_file(self, folder: str) -> list[str]:
        for files in self._shared_places(folder):
            found = [path for path in files if _is_backend_file(posixpath.basename(path))]
            if found:
                return found if len(found) == 1 else []
        return []

    def _files_that_set(self, folder: str, unset: set[str], backend: list[str]) -> list[str]:
        chosen: list[str] = []
        for files in self._shared_places(folder):
            loaded = (
                automatic_var_names(self._tree.entries(folder))
                if files and parent(files[0]) == folder
                else ()
            )
            offers = {
                path: self._names_in(path) & unset
                for path in files
                if path.endswith(_VALUES)
                and posixpath.basename(path) not in loaded
                and (path in backend or not _is_backend_file(posixpath.basename(path)))
            }
            offered = [name for names in offers.values() for name in names]
            # Two files that set one variable are alternatives, and only a person can choose.
            if len(offered) == len(set(offered)):
                chosen[:0] = [path for path, names in offers.items() if names]
            unset = unset.difference(offered)
        return chosen

    def _read_names(self, path: str) -> frozenset[str]:
        try:
            return frozenset(parse_values(self._tree.read(path) or b"", path).attributes)
        except TfgateError:
            self.notes.append(f"{path} cannot be read, so it is left out.")
            return frozenset()


def _ancestors(folder: str) -> Iterator[str]:
    yield folder
    while folder != ".":
        folder = parent(folder)
        yield folder
