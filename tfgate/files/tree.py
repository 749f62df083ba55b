"""A project's files, on disk or at a commit. Nothing outside the repository is ever parsed or shown."""

import hashlib
import os
import posixpath
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

from tfgate.files.ignore import IgnoreRules
from tfgate.files.repository import repository_top, unignored_paths
from tfgate.model.diagnostics import TfgateError

MAX_FILE_BYTES = 32 * 2**20
MAX_LINKS = 40
MAX_FOLDER_FILES = 50_000
TOOL_FOLDERS = frozenset({".git", ".terraform", ".tfgate"})

EntryKind = Literal["file", "folder", "link", "other"]


def join(folder: str, name: str) -> str:
    return name if folder in (".", "") else f"{folder}/{name}"


def parent(path: str) -> str:
    return path.rpartition("/")[0] or "."


def locate(folder: str, path: str) -> str:
    """Where `path`, as written in `folder`, points."""
    return posixpath.normpath(posixpath.join(folder, path))


class Tree(ABC):
    """Takes and gives paths relative to the project, with `/`. It remembers what it has seen.

    A "place" is a path from the top of the repository with no link in it; the top itself is "".
    """

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.top = repository_top(self.root) or self.root
        self._home = "" if self.top == self.root else self.root.relative_to(self.top).as_posix()
        self._listings: dict[str, Mapping[str, EntryKind]] = {}
        self._places: dict[str, tuple[str, EntryKind | None]] = {"": (self._home, "folder")}
        self._contents: dict[str, bytes] = {}
        self._digests: dict[str, str] = {}
        self._files: dict[tuple[str, bool], list[str]] = {}

    @abstractmethod
    def _list(self, place: str) -> Mapping[str, EntryKind]: ...

    @abstractmethod
    def _link_target(self, place: str) -> str: ...

    @abstractmethod
    def _chunks(self, place: str) -> Iterator[bytes]: ...

    def _unignored(self, place: str) -> list[str]:
        return list(self._walk(place))

    def read(self, path: str) -> bytes | None:
        place = self._file(path)
        if place is None or place in self._contents:
            return None if place is None else self._contents[place]
        chunks, size = [], 0
        for chunk in self._chunks(place):
            chunks.append(chunk)
            size += len(chunk)
            if size > MAX_FILE_BYTES:
                raise TfgateError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")
        return self._contents.setdefault(place, b"".join(chunks))

    def digest(self, path: str) -> str | None:
        """The SHA-256 of a file of any size."""
        place = self._file(path)
        if place is not None and place not in self._digests:
            total = hashlib.sha256()
            for chunk in (self._contents[place],) if place in self._contents else self._chunks(place):
                total.update(chunk)
            self._digests[place] = total.hexdigest()
        return None if place is None else self._digests[place]

    def content_digest(self, path: str) -> str | None:
        """As `digest`, and None for whatever is not a file."""
        try:
            return self.digest(path)
        except TfgateError:
            return None

    def entries(self, folder: str) -> list[str]:
        """The sorted names in a folder, ignored ones included. A missing folder has none."""
        place, kind = self._find(folder)
        return sorted(self._listing(place)) if kind == "folder" else []

    def is_file(self, path: str) -> bool:
        return self._find(path)[1] == "file"

    def is_folder(self, path: str) -> bool:
        return self._find(path)[1] == "folder"

    def real(self, path: str) -> str:
        """The path with every link and `..` resolved."""
        return self._relative(self._find(path)[0])

    def is_ignored(self, path: str) -> bool:
        """Whether a file that exists is one that git ignores."""
        try:
            place = self.place_of(path)
            listed = self._unignored(place.rpartition("/")[0])
            return place not in listed
        except TfgateError:
            return False

    def place_of(self, file: str) -> str:
        """The name by which git knows a file: links to folders are resolved, and a link to a file is not."""
        return join(self._find(parent(file))[0], file.rpartition("/")[2])

    def files_under(self, folder: str, ignored: bool = False) -> list[str]:
        """The files at any depth, sorted; `ignored` adds those that .gitignore names.

        A link to a file is listed, even a broken one. A link to a folder is not followed.
        """
        if (folder, ignored) not in self._files:
            below = self._below(folder, ignored)
            self._files[folder, ignored] = [path for path, is_folder in below if not is_folder]
        return list(self._files[folder, ignored])

    def files_reached(self, folder: str, ignored: bool = False) -> list[str]:
        """As `files_under`, and through links to folders too, as an engine's fileset() goes."""
        found: list[str] = []
        pending, visits = deque([folder]), Counter[str]()
        while pending:
            start = pending.popleft()
            visits[self.real(start)] += 1
            # This ends a loop of links.
            if visits[self.real(start)] <= MAX_LINKS:
                for path, is_folder in self._below(start, ignored):
                    (pending if is_folder else found).append(path)
        return sorted(found)

    def _below(self, folder: str, ignored: bool) -> Iterator[tuple[str, bool]]:
        """Each file and link, with whether it leads to a folder."""
        place, kind = self._find(folder)
        if kind != "folder":
            return
        shown, skip = posixpath.normpath(folder), len(place) + 1 if place else 0
        for file in sorted(self._walk(place)) if ignored else sorted(self._unignored(place)):
            above, _, name = file.rpartition("/")
            kind = self._listing(above).get(name)
            if kind in ("file", "link"):
                yield join(shown, file[skip:]), kind == "link" and self._links_to_folder(file)

    def _links_to_folder(self, place: str) -> bool:
        try:
            return self.is_folder(self._relative(place))
        except TfgateError:
            return False

    def _walk(self, start: str) -> Iterator[str]:
        pending = [start]
        while pending:
            place = pending.pop()
            for name, kind in self._listing(place).items():
                if name in TOOL_FOLDERS:
                    continue
                if kind == "folder":
                    pending.append(join(place, name))
                else:
                    yield join(place, name)

    def _relative(self, place: str) -> str:
        if not self._home:
            return place or "."
        if place.startswith(self._home + "/"):
            return place[len(self._home) + 1 :]
        return posixpath.relpath("/" + place, "/" + self._home)

    def _listing(self, place: str) -> Mapping[str, EntryKind]:
        if place not in self._listings:
            self._listings[place] = self._list(place)
        return self._listings[place]

    def _file(self, path: str) -> str | None:
        place, kind = self._find(path)
        if kind not in ("file", None):
            raise TfgateError(f"{path} is not a regular file.")
        return place if kind else None

    def _find(self, path: str) -> tuple[str, EntryKind | None]:
        found = self._places.get(path)
        if found is None:
            above, _, name = path.rpartition("/")
            known = self._places.get(above) if above else None
            found = (
                self._follow(*known, name, path) if known else self._follow(self._home, "folder", path, path)
            )
            self._places[path] = found
        return found

    def _follow(
        self, place: str, kind: EntryKind | None, route: str, path: str
    ) -> tuple[str, EntryKind | None]:
        """Take `route` from a place one name at a time, as the operating system does."""
        pending: list[str] = []
        for _ in range(MAX_LINKS):
            if route.startswith("/"):
                place, route = "", self._from_top(route, path)
            pending += reversed(route.split("/"))
            while pending and kind != "link":
                name = pending.pop()
                if name == ".git":
                    # It can hold the credentials of a CI job.
                    raise TfgateError(f"{path} leads into .git, which tfgate does not read.")
                if name == "..":
                    if not place:
                        raise self._outside(path)
                    place, kind = place.rpartition("/")[0], "folder" if kind == "folder" else None
                elif name not in ("", "."):
                    kind = self._listing(place).get(name) if kind == "folder" else None
                    place = join(place, name)
            if kind != "link":
                return place, kind
            route, place, kind = self._link_target(place), place.rpartition("/")[0], "folder"
        raise TfgateError(f"{path} is a loop of symbolic links.")

    def _from_top(self, absolute: str, path: str) -> str:
        target = Path(absolute)
        if not target.is_relative_to(self.top) and "\0" not in absolute:
            target = Path(os.path.realpath(target))
        if not target.is_relative_to(self.top):
            raise self._outside(path)
        return target.relative_to(self.top).as_posix()

    def _outside(self, path: str) -> TfgateError:
        return TfgateError(f"{path} leads outside the repository, where tfgate does not read.")


class WorkTree(Tree):
    """The files on disk."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._base = os.path.join(self.top, "")
        self._known_to_git: dict[str, list[str]] = {}

    def _list(self, place: str) -> Mapping[str, EntryKind]:
        try:
            with os.scandir(self._base + place) as entries:
                return {entry.name: _kind(entry) for entry in entries}
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except OSError as error:
            raise self._unreadable(place, error) from error

    def _link_target(self, place: str) -> str:
        return os.readlink(self._base + place)

    def _chunks(self, place: str) -> Iterator[bytes]:
        try:
            descriptor = os.open(self._base + place, os.O_RDONLY)
            try:
                while chunk := os.read(descriptor, 2**16):
                    yield chunk
            finally:
                os.close(descriptor)
        except OSError as error:
            raise self._unreadable(place, error) from error

    def _unreadable(self, place: str, error: OSError) -> TfgateError:
        return TfgateError(f"Cannot read {self._relative(place)}: {error.strerror}.")

    def _unignored(self, place: str) -> list[str]:
        # One listing of the project serves every folder in it.
        scope = self._home if f"{place}/".startswith(join(self._home, "")) else place
        if scope not in self._known_to_git:
            self._known_to_git[scope] = sorted(self._ask_git(scope) or self._read_gitignores(scope))
        places = self._known_to_git[scope]
        if not place:
            return places
        # "0" is the character after "/".
        return places[bisect_left(places, place + "/") : bisect_left(places, place + "0")]

    def _ask_git(self, scope: str) -> Iterator[str] | None:
        """None where git cannot answer: no repository, or one that ignores the whole project."""
        listed = unignored_paths(self.top, scope)
        return self._with_nested_repositories(listed) if listed else None

    def _with_nested_repositories(self, listed: set[str]) -> Iterator[str]:
        for place in listed:
            above, _, name = place.rstrip("/").rpartition("/")
            if not TOOL_FOLDERS.isdisjoint(place.split("/")):
                continue
            if self._listing(above).get(name) == "folder":
                yield from self._read_gitignores(place.rstrip("/"))
            else:
                yield place

    def _read_gitignores(self, scope: str) -> Iterator[str]:
        pending: list[tuple[str, tuple[tuple[str, IgnoreRules], ...]]] = [(scope, ())]
        while pending:
            place, rules = pending.pop()
            listing = self._listing(place)
            if listing.get(".gitignore") == "file":
                text = b"".join(self._chunks(join(place, ".gitignore"))).decode("utf-8-sig", "replace")
                rules = ((join(place, ""), IgnoreRules(text.splitlines())), *rules)
            for name, kind in listing.items():
                entry = join(place, name)
                if name in TOOL_FOLDERS or (rules and _is_ignored(entry + "/" * (kind == "folder"), rules)):
                    continue
                if kind == "folder":
                    pending.append((entry, rules))
                else:
                    yield entry


class RunTree(WorkTree):
    """For a run, whose stages can read outside the repository. Digests are taken there too."""

    def content_digest(self, path: str) -> str | None:
        try:
            return self.digest(path) if self.is_file(path) else None
        except TfgateError:
            return disk_digest(self.root / path)


def disk_digest(path: Path) -> str | None:
    """Of a file, or of all that is in a folder. None when there is nothing."""
    if path.is_file():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    total, count = hashlib.sha256(), 0
    for folder, inner, names in os.walk(path):
        inner[:] = sorted(set(inner) - TOOL_FOLDERS)
        count += len(names)
        if count > MAX_FOLDER_FILES:
            raise TfgateError(
                f"{path} holds more than {MAX_FOLDER_FILES:,} files, which is too many to bind."
            )
        for found in (Path(folder, name) for name in sorted(set(names) - TOOL_FOLDERS)):
            total.update(os.fsencode(f"{found.relative_to(path)}\0{disk_digest(found)}\0"))
    return total.hexdigest() if count else None


def _is_ignored(place: str, nearest_first: tuple[tuple[str, IgnoreRules], ...]) -> bool:
    verdicts = (rules.verdict(place[len(prefix) :]) for prefix, rules in nearest_first)
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _kind(entry: os.DirEntry[str]) -> EntryKind:
    if entry.is_file(follow_symlinks=False):
        return "file"
    if entry.is_symlink():
        return "link"
    return "folder" if entry.is_dir() else "other"
