"""`init` for one stack instance: skipped when it is current, and never in another's way."""

import filecmp
import json
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from tfgate.files.tree import Tree, locate
from tfgate.model.diagnostics import TfgateError
from tfgate.model.digests import digest
from tfgate.platform.lockfiles import LOCK_FILE, note_rewrite
from tfgate.platform.project import StackFacts
from tfgate.platform.sources import disk_digests
from tfgate.run.engine import Driver, EngineFailed
from tfgate.store.liveness import file_lock

# What an engine says when it notices that its data directory is out of date.
NEEDS_INIT = re.compile(
    r"Backend initialization required|Module not installed|Module source has changed|"
    r"Module version requirements have changed|Inconsistent dependency lock file|"
    r"Required plugins are not installed|[Ii]nitialization required|(terraform|tofu)\s+init"
)
_MODULES = Path("modules", "modules.json")


def stamp_of(driver: Driver, facts: StackFacts, backend_config: Sequence[str]) -> str:
    """All that an engine would not notice for itself. Above all, changed backend arguments."""
    digest_of = disk_digests(driver.folder)
    arguments = [item if "=" in item else digest_of(item) for item in backend_config]
    modules = _installed_modules(driver.folder / ".terraform") if facts.has_remote_modules else None
    where = [str(driver.folder), facts.backend, facts.address.label, driver.workspace]
    return digest([driver.engine.label, where, arguments, modules])


def is_current(driver: Driver, stamp: str) -> bool:
    return (driver.data / f"stamp-{stamp}").exists()


def initialise(
    driver: Driver, facts: StackFacts, backend_config: Sequence[str], tree: Tree, home: Path
) -> None:
    """From an empty data directory, so that there is no earlier backend to migrate a state from."""
    shutil.rmtree(driver.data, ignore_errors=True)
    driver.data.mkdir(parents=True)
    arguments = ["-input=false", *_backend_arguments(backend_config, driver.data)]
    if facts.has_remote_modules:
        _share_modules(driver, home)
        arguments.append("-get=false")
    # Other backends can refuse a workspace that does not exist yet, and a plan creates it.
    env = (
        {}
        if facts.backend in ("cloud", "remote") and driver.workspace != "default"
        else {"TF_WORKSPACE": None}
    )
    lock = locate(os.path.relpath(driver.folder, tree.root), LOCK_FILE)
    digest_of = disk_digests(tree.root)
    try:
        if not facts.has_providers:
            driver.run("init", *arguments, env=env)
        elif not _init_from_shelf(driver, arguments, env, home / "providers"):
            # Terraform rewrites packages in a shared plugin cache, so one init at a time may touch it.
            cache = driver.env.get("TF_PLUGIN_CACHE_DIR")
            with file_lock(Path(driver.folder, cache, ".tfgate.lock") if cache else home / "providers.lock"):
                if not _init_from_shelf(driver, arguments, env, home / "providers"):
                    before = digest_of(lock)
                    try:
                        driver.run("init", *arguments, env=env)
                    finally:
                        note_rewrite(tree, lock, before, digest_of(lock))
                    _shelve_providers(driver.data / "providers", home / "providers")
    except EngineFailed as error:
        if "state migration" in error.errors:
            raise TfgateError(
                "its folder holds a local state, and its backend is another. tfgate never migrates a state: "
                "run init -migrate-state yourself, or remove the leftover terraform.tfstate"
            ) from error
        raise
    finally:
        for file in driver.data.glob("*.tfbackend"):
            file.unlink()
    (driver.data / f"stamp-{stamp_of(driver, facts, backend_config)}").touch()


def _backend_arguments(backend_config: Sequence[str], data: Path) -> list[str]:
    """Pairs go through a file, since one can be a credential."""
    arguments = []
    for position, item in enumerate(backend_config):
        key, is_pair, value = item.partition("=")
        if is_pair:
            # The engines read a value for a list or an object as an expression.
            if not re.fullmatch(r"\{.*[=:].*\}|\[.*\]", value.strip(), re.S):
                value = json.dumps(value, ensure_ascii=False).replace("${", "$${").replace("%{", "%%{")
            item = str(data / f"{position}.tfbackend")
            Path(item).write_text(f"{key} = {value}\n", encoding="utf-8")
        arguments.append(f"-backend-config={item}")
    return arguments


def _share_modules(driver: Driver, home: Path) -> None:
    """Fetch modules to where plain Terraform does, since `path.module` is that place."""
    shared = driver.folder / ".terraform"
    with file_lock(home / "locks" / digest(str(driver.folder))):
        driver.run("get", env={"TF_DATA_DIR": None, "TF_WORKSPACE": None})
        if (shared / _MODULES).exists():
            (driver.data / _MODULES).parent.mkdir()
            shutil.copyfile(shared / _MODULES, driver.data / _MODULES)


def _installed_modules(data: Path) -> list[str]:
    try:
        modules = json.loads((data / _MODULES).read_bytes())["Modules"]
    except (OSError, ValueError, KeyError):
        return []
    return sorted(f"{m.get('Key')} {m.get('Source')} {m.get('Version')}" for m in modules)


def confirm_modules(driver: Driver) -> None:
    """The fetched modules are shared by every instance of the folder."""
    if _installed_modules(driver.data) != _installed_modules(driver.folder / ".terraform"):
        raise TfgateError(
            "the modules in its .terraform folder changed while it was planned. "
            "Instances that need different module sources need a folder each"
        )


def _init_from_shelf(driver: Driver, arguments: list[str], env: dict[str, None], shelf: Path) -> bool:
    """Use providers that another stack has fetched. The engine checks them against the lock file."""
    lock = driver.folder / LOCK_FILE
    text = lock.read_text(encoding="utf-8", errors="replace") if lock.exists() else ""
    wanted = re.findall(r'provider "([^"]+)" \{\s*version\s*= "([^"]+)"', text)
    if not wanted or not all((shelf / source / version).is_dir() for source, version in wanted):
        return False
    own_cache = driver.data / "cache"
    own_cache.mkdir(exist_ok=True)
    try:
        private = {**env, "TF_PLUGIN_CACHE_DIR": str(own_cache)}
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
