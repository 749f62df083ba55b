"""Providers are fetched once, into a folder that no engine writes to, and shared by every stack."""

import filecmp
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from tfgate.engine.program import Cli, EngineFailed
from tfgate.files.locks import file_lock
from tfgate.files.tree import Tree, disk_digest, locate
from tfgate.terraform.formats.lock_files import LOCK_FILE, locked_versions, note_rewrite


def init_with_providers(
    cli: Cli, arguments: list[str], env: Mapping[str, None], tree: Tree, home: Path
) -> None:
    packages = home / "providers"
    was_kept = _has_packages(cli, packages)
    if was_kept and _init_from_packages(cli, arguments, env, packages):
        return
    lock_path = fetching_lock(cli, home)
    with file_lock(lock_path):
        if was_kept or not _has_packages(cli, packages):
            return _fetch(cli, arguments, env, tree, packages)
    # Another stack fetched them while this one waited.
    if not _init_from_packages(cli, arguments, env, packages):
        with file_lock(lock_path):
            _fetch(cli, arguments, env, tree, packages)


def fetching_lock(cli: Cli, home: Path) -> Path:
    """Terraform rewrites packages in a shared plugin cache, so one init at a time may touch it."""
    cache = cli.env.get("TF_PLUGIN_CACHE_DIR")
    return Path(cli.folder, cache, ".tfgate.lock") if cache else home / "providers.lock"


def _fetch(cli: Cli, arguments: list[str], env: Mapping[str, None], tree: Tree, packages: Path) -> None:
    lock = locate(os.path.relpath(cli.folder, tree.root), LOCK_FILE)
    before = disk_digest(tree.root / lock)
    try:
        cli.run("init", *arguments, env=env)
    finally:
        note_rewrite(tree, lock, before, disk_digest(tree.root / lock))
    _keep_packages(cli.data / "providers", packages)


def _has_packages(cli: Cli, packages: Path) -> bool:
    lock = cli.folder / LOCK_FILE
    wanted = locked_versions(lock.read_bytes() if lock.exists() else b"").items()
    return bool(wanted) and all(any((packages / source / version).glob("*")) for source, version in wanted)


def _init_from_packages(cli: Cli, arguments: list[str], env: Mapping[str, None], packages: Path) -> bool:
    """The engine checks each package against the lock file."""
    own_cache = cli.data / "cache"
    own_cache.mkdir(exist_ok=True)
    private = {**env, "TF_PLUGIN_CACHE_DIR": str(own_cache)}
    try:
        cli.run("init", *arguments, f"-plugin-dir={packages}", "-lockfile=readonly", env=private)
    except EngineFailed as error:
        if error.exit.cause:
            raise
        shutil.rmtree(cli.data / "providers", ignore_errors=True)
        (cli.data / "plugin_path").unlink(missing_ok=True)
        return False
    return True


def _keep_packages(installed: Path, packages: Path) -> None:
    """Point the stack at copies that no engine writes to, so that a later init cannot disturb its plan."""
    for package in [path for path in installed.glob("*/*/*/*/*") if path.is_dir()]:
        kept = packages / package.relative_to(installed)
        if package.is_symlink():
            source = package.resolve()
            package.unlink()
            if _same_files(source, kept):
                package.symlink_to(kept)
                continue
            shutil.copytree(source, package)
        if not kept.exists():
            kept.parent.mkdir(parents=True, exist_ok=True)
            package.rename(kept)
        elif _same_files(package, kept):
            shutil.rmtree(package)
        else:
            continue
        package.symlink_to(kept)


def _same_files(one: Path, other: Path) -> bool:
    def names(folder: Path) -> list[Path]:
        return sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())

    return names(one) == names(other) and all(filecmp.cmp(one / n, other / n, False) for n in names(one))
