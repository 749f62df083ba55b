"""Artifacts: a command's files go into the store only after it succeeds, and come out verified."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path

from tfgate.files.locks import file_lock
from tfgate.model.diagnostics import TfgateError
from tfgate.model.digests import digest
from tfgate.store.records import ArtifactFile, Artifacts
from tfgate.store.store import Store, key_of

CHUNK_BYTES = 8 * 2**20
MAX_BYTES = 4 * 2**30
MAX_FILES = 10_000
KEPT_COPIES = 3
NONE = Artifacts("", {})


class BadArtifact(TfgateError):
    """Files that cannot be published, or that no longer match what was."""


def _paths(folder: Path) -> dict[str, Path]:
    found = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if path.is_symlink() or not (path.is_file() or path.is_dir()) or not name.isprintable():
            raise BadArtifact(f"the artifact {name!r} is not a plain file with a printable name")
        if path.is_file():
            found[name] = path
        if len(found) > MAX_FILES:
            raise BadArtifact(f"a stage publishes at most {MAX_FILES:,} files: put them in an archive")
    return found


def _describe(path: Path) -> ArtifactFile:
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        return ArtifactFile(sha256, file.tell(), bool(path.stat().st_mode & 0o100))


def _chunk_keys(folder: str, file: ArtifactFile) -> list[str]:
    return [f"{folder}/{file.sha256}-{offset}" for offset in range(0, file.size, CHUNK_BYTES)]


def publish(store: Store, stage: str, turn: str, folder: Path) -> Artifacts:
    """Copy the files into the store. They count only once the stage's receipt names them."""
    paths = _paths(folder)
    if sum(path.stat().st_size for path in paths.values()) > MAX_BYTES:
        raise BadArtifact(f"a stage publishes at most {MAX_BYTES >> 30} GiB of artifacts")
    artifacts = Artifacts(f"{key_of('artifacts', stage)}/{turn}", {n: _describe(p) for n, p in paths.items()})
    for name, path in paths.items():
        with path.open("rb") as file:
            for key in _chunk_keys(artifacts.folder, artifacts.files[name]):
                store.storage.write({key: file.read(CHUNK_BYTES)})
    return artifacts


def drop_others(store: Store, stage: str, kept: Collection[Artifacts | None]) -> None:
    folders = tuple(f"{artifacts.folder}/" for artifacts in kept if artifacts)
    keys = store.storage.keys(key_of("artifacts", stage))
    if old := [key for key in keys if not key.startswith(folders)]:
        store.storage.write(dict.fromkeys(old))


def fetch(store: Store, stage: str, artifacts: Artifacts, home: Path) -> Path:
    """A folder with exactly the published files. Its name follows their contents, so a plan stays clean."""
    shelf = home / key_of("artifacts", stage)
    folder = shelf / digest(artifacts.files)
    with file_lock(shelf.with_suffix(".lock")):
        if not (folder.is_dir() and _matches(folder, artifacts)):
            shelf.mkdir(exist_ok=True)
            draft = Path(tempfile.mkdtemp(dir=shelf))
            _download(store, artifacts, draft)
            if not _matches(draft, artifacts):
                shutil.rmtree(draft)
                raise BadArtifact(f"the stored artifacts of {stage} do not match their digests: run it again")
            shutil.rmtree(folder, ignore_errors=True)
            draft.rename(folder)
            for old in sorted(shelf.iterdir(), key=os.path.getmtime)[:-KEPT_COPIES]:
                shutil.rmtree(old, ignore_errors=True)
    return folder


def _matches(folder: Path, artifacts: Artifacts) -> bool:
    try:
        return {name: _describe(path) for name, path in _paths(folder).items()} == artifacts.files
    except BadArtifact:
        return False


def _download(store: Store, artifacts: Artifacts, folder: Path) -> None:
    for name, described in artifacts.files.items():
        path = (folder / name).resolve()
        if not path.is_relative_to(folder.resolve()):
            raise BadArtifact(f"the stored artifact {name!r} points outside its folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            for key in _chunk_keys(artifacts.folder, described):
                if stored := store.storage.get(key):
                    file.write(stored.data)
        path.chmod(0o555 if described.executable else 0o444)
