"""Remote modules. They are fetched to where plain Terraform has them, since `path.module` is that place."""

import json
import re
import shutil
import tempfile
from pathlib import Path

from tfgate.files.tree import disk_digest
from tfgate.model.diagnostics import TfgateError
from tfgate.model.digests import digest
from tfgate.run.engine import Driver
from tfgate.store.liveness import file_lock

_MODULES = Path("modules", "modules.json")
_SHARED = {"TF_DATA_DIR": None, "TF_WORKSPACE": None}
_PINNED = re.compile(r"^(\.\.?[/\\]|$)|[?&](ref=[0-9a-f]{40}|checksum=)")


def refresh_modules(driver: Driver, work: Path) -> str:
    """The engine keeps a module that it has, even if its tag or branch has moved. Gives a digest of those."""
    shared = driver.folder / ".terraform"
    kept = _movable(shared)
    driver.run("get", env=_SHARED)
    if not kept or not _movable(shared):
        return _digest(shared)
    # Another run may be using the shared copy, so it is replaced only if it is out of date.
    fresh = Path(tempfile.mkdtemp(dir=work))
    try:
        driver.run("get", env={**_SHARED, "TF_DATA_DIR": str(fresh)})
        if not _contains(shared / "modules", fresh / "modules", _movable(fresh)):
            driver.run("get", "-update", env=_SHARED)
        return _digest(fresh)
    finally:
        shutil.rmtree(fresh, ignore_errors=True)


def _listed(data: Path) -> list[dict[str, str]]:
    try:
        return list(json.loads((data / _MODULES).read_bytes())["Modules"])
    except (OSError, ValueError, KeyError):
        return []


def _movable(data: Path) -> list[str]:
    """The keys of the modules that neither a registry's version, a commit nor a checksum pins."""
    return sorted(m["Key"] for m in _listed(data) if not (m.get("Version") or _PINNED.search(m["Source"])))


def _digest(data: Path) -> str:
    contents = {key: disk_digest(data / "modules" / key) for key in _movable(data)}
    return digest(contents) if contents else ""


def _contains(kept: Path, fresh: Path, keys: list[str]) -> bool:
    """The kept copy may also hold what a module has built in its own folder."""

    def files(root: Path, pattern: str) -> set[Path]:
        found = (
            path.relative_to(root) for key in keys for path in (root / key).rglob(pattern) if path.is_file()
        )
        return {path for path in found if ".git" not in path.parts}

    same_code = all(files(kept, pattern) == files(fresh, pattern) for pattern in ("*.tf*", "*.tofu*"))
    return same_code and all(
        disk_digest(kept / path) == disk_digest(fresh / path) for path in files(fresh, "*")
    )


def share_modules(driver: Driver, home: Path) -> None:
    """Point the stack's own data directory at the shared modules."""
    shared = driver.folder / ".terraform"
    with file_lock(home / "locks" / digest(str(driver.folder))):
        if (shared / _MODULES).exists():
            (driver.data / _MODULES).parent.mkdir()
            shutil.copyfile(shared / _MODULES, driver.data / _MODULES)


def installed_modules(data: Path) -> list[str]:
    return sorted(f"{m.get('Key')} {m.get('Source')} {m.get('Version')}" for m in _listed(data))


def confirm_modules(driver: Driver) -> None:
    """The fetched modules are shared by every instance of the folder."""
    if installed_modules(driver.data) != installed_modules(driver.folder / ".terraform"):
        raise TfgateError(
            "the modules in its .terraform folder changed while it was planned. "
            "Instances that need different module sources need a folder each"
        )
