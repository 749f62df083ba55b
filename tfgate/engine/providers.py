"""Providers are fetched once, onto a shelf that no engine writes to, and shared by every stack."""

import filecmp
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from tfgate.engine.program import Driver, EngineFailed
from tfgate.files.locks import file_lock
from tfgate.files.tree import Tree, disk_digest, locate
from tfgate.terraform.formats.lock_files import LOCK_FILE, note_rewrite


def init_with_providers(
    driver: Driver, arguments: list[str], env: Mapping[str, None], tree: Tree, home: Path
) -> None:
    shelf = home / "providers"
    was_shelved = _is_shelved(driver, shelf)
    if was_shelved and _init_from_shelf(driver, arguments, env, shelf):
        return
    # Terraform rewrites packages in a shared plugin cache, so one init at a time may touch it.
    cache = driver.env.get("TF_PLUGIN_CACHE_DIR")
    lock_path = Path(driver.folder, cache, ".tfgate.lock") if cache else home / "providers.lock"
    with file_lock(lock_path):
        if was_shelved or not _is_shelved(driver, shelf):
            return _fetch(driver, arguments, env, tree, shelf)
    # Another stack fetched them while this one waited.
    if not _init_from_shelf(driver, arguments, env, shelf):
        with file_lock(lock_path):
            _fetch(driver, arguments, env, tree, shelf)


def _fetch(driver: Driver, arguments: list[str], env: Mapping[str, None], tree: Tree, shelf: Path) -> None:
    lock = locate(os.path.relpath(driver.folder, tree.root), LOCK_FILE)
    before = disk_digest(tree.root / lock)
    try:
        driver.run("init", *arguments, env=env)
    finally:
        note_rewrite(tree, lock, before, disk_digest(tree.root / lock))
    _shelve_providers(driver.data / "providers", shelf)


def _is_shelved(driver: Driver, shelf: Path) -> bool:
    lock = driver.folder / LOCK_FILE
    text = lock.read_text(encoding="utf-8", errors="replace") if lock.exists() else ""
    wanted = re.findall(r'provider "([^"]+)" \{\s*version\s*= "([^"]+)"', text)
    return bool(wanted) and all(any((shelf / source / version).glob("*")) for source, version in wanted)


def _init_from_shelf(driver: Driver, arguments: list[str], env: Mapping[str, None], shelf: Path) -> bool:
    """The engine checks each package against the lock file."""
    own_cache = driver.data / "cache"
    own_cache.mkdir(exist_ok=True)
    private = {**env, "TF_PLUGIN_CACHE_DIR": str(own_cache)}
    try:
        driver.run("init", *arguments, f"-plugin-dir={shelf}", "-lockfile=readonly", env=private)
    except EngineFailed as error:
        if error.exit.cause:
            raise
        shutil.rmtree(driver.data / "providers", ignore_errors=True)
        (driver.data / "plugin_path").unlink(missing_ok=True)
        return False
    return True


def _shelve_providers(installed: Path, shelf: Path) -> None:
    """Point the stack at copies that no engine writes to, so that a later init cannot disturb its plan."""
    for package in [path for path in installed.glob("*/*/*/*/*") if path.is_dir()]:
        shelved = shelf / package.relative_to(installed)
        if package.is_symlink():
            source = package.resolve()
            package.unlink()
            if _same_files(source, shelved):
                package.symlink_to(shelved)
                continue
            shutil.copytree(source, package)
        if not shelved.exists():
            shelved.parent.mkdir(parents=True, exist_ok=True)
            package.rename(shelved)
        elif _same_files(package, shelved):
            shutil.rmtree(package)
        else:
            continue
        package.symlink_to(shelved)


def _same_files(one: Path, other: Path) -> bool:
    def names(folder: Path) -> list[Path]:
        return sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())

    return names(one) == names(other) and all(filecmp.cmp(one / n, other / n, False) for n in names(one))
