"""Drives the engine for one stack: its state, a plan and an apply. It needs no run, claim or loop."""

import json
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from tfgate.engine.backends import has_remote_execution, init_without_writing, is_new_workspace, lock_flag
from tfgate.engine.init import NEEDS_INIT, initialise, is_current, stamp_of
from tfgate.engine.modules import confirm_modules, refresh_modules
from tfgate.engine.preview.copy import Differences, make_copy
from tfgate.engine.preview.output import plain_json, plain_text
from tfgate.engine.program import Cli, EngineFailed, engine_environment, lazy_engine
from tfgate.engine.unsaved import may_be_unsaved, recovery_steps, rescue_state, rescued_state, room_for_state
from tfgate.files.home import HOME
from tfgate.files.locks import file_lock
from tfgate.hcl.convert import from_python, to_json
from tfgate.model.diagnostics import TfgateError
from tfgate.model.digests import digest
from tfgate.model.platform import Stage
from tfgate.model.secrets import Secrets
from tfgate.model.values import Unknown, is_known
from tfgate.process import logs
from tfgate.process.environment import child_environment
from tfgate.process.supervisor import Exit, Supervisor
from tfgate.project.load import Project
from tfgate.project.secrets import learn_stack_variables
from tfgate.terraform.formats.addresses import StateAddress, compare, state_address
from tfgate.terraform.formats.backends import HCP_BACKENDS
from tfgate.terraform.formats.effects import replaced_texts
from tfgate.terraform.formats.plans import Plan, parse_plan
from tfgate.terraform.formats.snapshots import (
    Snapshot,
    StateRead,
    local_snapshot,
    parse_snapshot,
    snapshot_in_plan,
)

T = TypeVar("T")
_HAS_CHANGES = 2


class StateNotSaved(EngineFailed):
    """An apply that may have changed things which its state does not show."""

    def __init__(self, reason: str, exit_: Exit, output: str) -> None:
        super().__init__("apply", exit_, output)
        self.args = (reason,)


@dataclass(frozen=True)
class Planned:
    """A plan or a preview."""

    driver: "StackDriver"
    has_changes: bool
    # The plan as the engine printed it.
    text: str
    # The state that it starts from, refreshed. Its outputs can already be the planned ones.
    snapshot: Snapshot
    # None when there are no changes, and nobody asked for it.
    parsed: Plan | None
    json_file: Path

    @property
    def reads(self) -> tuple[StateRead, ...]:
        return (self.parsed or self.snapshot).reads


@dataclass(frozen=True)
class SavedPlan(Planned):
    """Only this can be applied. A preview has no file."""

    file: Path


@dataclass
class _DataDirectory:
    """What one stack's drivers have learnt, so that none repeats the work of another."""

    path: Path
    address: StateAddress
    is_fresh: bool = False
    state: Snapshot | None = None
    # Where nothing will be applied: whether its backend has no state for it, and would write an empty one.
    lacks_state: bool | None = None
    lock: threading.RLock = field(default_factory=threading.RLock)


@dataclass
class Drivers:
    """Makes the drivers of one command. `work` is a private folder that goes when the command ends."""

    project: Project
    environ: Mapping[str, str]
    supervisor: Supervisor
    secrets: Secrets
    work: Path
    # False where no plan will be applied, so that none takes the lock of a state.
    will_apply: bool = True
    # Seconds to wait for the lock of a state.
    lock_timeout: float = 0.0

    def __post_init__(self) -> None:
        self.root = self.project.tree.root
        self.engine = lazy_engine(self.project.platform.settings.engine, self.environ, self.root)
        # Which stack writes each state, and the digest of each folder's remote modules.
        self.writers: dict[str, str] = {}
        self.modules: dict[Path, str] = {}
        self._data: dict[str, _DataDirectory] = {}

    def of(self, stage: Stage, folder: Path, log: Path) -> "StackDriver":
        """`folder` takes its inputs and plans. An unknown input is left out, which suits all but a plan."""
        assert stage.stack and stage.path
        stack, facts = stage.stack, self.project.stacks[stage.id]
        if stack.backend_config and facts.backend is None:
            raise TfgateError("it has backend_config and no backend block, so the engine would ignore it")
        env = engine_environment(child_environment(self.environ, stage.env))
        learn_stack_variables(self.secrets, self.project, stage, env)
        folder.mkdir(parents=True, exist_ok=True)
        var_files = [str(path) for path in stack.var_files]
        if inputs := {} if isinstance(stack.inputs, Unknown) else stack.inputs:
            var_files.append(str(folder / "inputs.tfvars.json"))
            # One to a line, since an engine quotes the line of a value that it refuses.
            known = (
                f"{to_json(name)}: {to_json(value)}" for name, value in inputs.items() if is_known(value)
            )
            Path(var_files[-1]).write_text("{\n" + ",\n".join(known) + "\n}\n", encoding="utf-8")
        data = self._data.get(stage.id) or self._data.setdefault(
            stage.id, _DataDirectory(self._data_path(stage), facts.address)
        )
        # A cloud block names its own workspace, and has no default one.
        is_named = facts.backend == "cloud" and stack.workspace == "default"
        if is_named and len(facts.address.hints) > 1:
            raise TfgateError("its cloud block chooses workspaces by tags. Set workspace in its stack block")
        place = self.root / stage.path, data.path, env, None if is_named else str(stack.workspace)
        cli = Cli(self.engine(stage), self.supervisor, *place, var_files, log, stage.timeout)
        return StackDriver(self, stage, cli, folder, data)

    def _data_path(self, stage: Stage) -> Path:
        """The engine keeps the backend's settings there, so with a secret among them it is not kept."""
        assert stage.stack
        kept = self.root / HOME / "data" / logs.file_name(stage.id)
        settings = [item for item in stage.stack.backend_config if isinstance(item, str)]
        if not self.secrets.would_mask([settings, [item.partition("=")[2] for item in settings]]):
            return kept
        shutil.rmtree(kept, ignore_errors=True)
        return self.work / "data" / kept.name


class StackDriver:
    def __init__(self, drivers: Drivers, stage: Stage, cli: Cli, folder: Path, data: _DataDirectory) -> None:
        self.stage, self.cli, self.facts = stage, cli, drivers.project.stacks[stage.id]
        self._drivers, self._folder, self._data = drivers, folder, data
        self._home = drivers.root / HOME

    @property
    def address(self) -> StateAddress:
        """The state's address: as the code gives it, and after `initialise` as the engine does."""
        return self._data.address

    @property
    def is_encrypted(self) -> bool:
        return self.cli.engine.is_tofu and (self.facts.has_encryption or "TF_ENCRYPTION" in self.cli.env)

    def modules(self) -> str:
        """Bring the remote modules up to date, once a folder. Gives a digest of those that can move."""
        if not self.facts.has_remote_modules:
            return ""
        folder, known = self.cli.folder, self._drivers.modules
        with file_lock(self._home / "locks" / digest(str(folder))):
            if folder not in known:
                known[folder] = refresh_modules(self.cli, self._home, self._drivers.work)
            return known[folder]

    def initialise(self, force: bool = False) -> None:
        assert self.stage.stack
        stage, data, only_reads = self.stage.id, self._data, not self._drivers.will_apply
        backend_config = [str(item) for item in self.stage.stack.backend_config]
        self.modules()
        with data.lock, file_lock(data.path.with_name(f"{data.path.name}.lock")):
            is_due = force or not is_current(self.cli, stamp_of(self.cli, self.facts, backend_config))
            if is_due and not data.lacks_state:
                init = partial(initialise, self.cli, self._drivers.project, stage, backend_config, self._home)
                if not only_reads:
                    init()
                elif not init_without_writing(self.cli, self.facts.backend, init):
                    data.lacks_state = True
                data.is_fresh = True
            if not data.lacks_state:
                data.address = self._confirmed_address()
            if data.lacks_state is None:
                data.lacks_state = only_reads and is_new_workspace(self.cli, self.facts.backend)
        other = self._drivers.writers.setdefault(data.address.label, stage) if data.address.known else stage
        if other != stage:
            raise TfgateError(f"it would write {data.address.label}, which is the state of {other}")

    def runs_remotely(self) -> bool:
        return self.facts.backend in HCP_BACKENDS and self._after_init(
            partial(has_remote_execution, self.cli)
        )

    def _lock_flag(self) -> str:
        drivers = self._drivers
        return lock_flag(self.facts.backend, drivers.lock_timeout) if drivers.will_apply else "-lock=false"

    def _confirmed_address(self) -> StateAddress:
        """The engine's record of its backend must agree with what the code was read to say."""
        cli, expected = self.cli, self.facts.address
        record = cli.data / "terraform.tfstate"
        backend = (json.loads(record.read_bytes()).get("backend") if record.exists() else None) or {}
        config = from_python(backend.get("config") or {})
        assert isinstance(config, dict)
        kind, folder = backend.get("type") or "local", self.stage.path or "."
        actual = state_address(kind, config, cli.workspace or "default", folder, self._drivers.root, cli.env)
        if compare(actual, expected) == "no":
            raise TfgateError(
                f"the engine uses the state {actual.label}, where tfgate expected {expected.label}"
            )
        return expected if expected.known else actual

    def _after_init(self, action: Callable[[], T]) -> T:
        self.initialise()
        try:
            return action()
        except EngineFailed as error:
            if self._data.is_fresh or error.exit.cause or not NEEDS_INIT.search(error.errors):
                raise
        self.initialise(force=True)
        return action()

    def state(self, after_apply: bool = False) -> Snapshot:
        """The state is read once, and again after an apply."""
        data = self._data
        with data.lock:
            if data.state is None or after_apply:
                data.state = local_snapshot(data.address, self._drivers.root) or self._pull(after_apply)
                self._drivers.secrets.add(*data.state.secrets)
            return data.state

    def _pull(self, after_apply: bool) -> Snapshot:
        pulled = self._drivers.work / f"{self.cli.data.name}.tfstate"

        def pull() -> None:
            pulled.touch()
            if not self._data.lacks_state:
                self.cli.run("state pull", stdout=pulled, finishing=after_apply)

        try:
            pull() if after_apply else self._after_init(pull)
            snapshot = parse_snapshot(pulled.read_bytes())
        finally:
            pulled.unlink(missing_ok=True)
        if snapshot is None:
            raise TfgateError("its state has a format that this tfgate does not know")
        return snapshot

    def plan(self, destroy: bool = False, always_parse: bool = False) -> SavedPlan:
        file = self._folder / "plan.tfplan"
        flags = self._lock_flag(), *["-destroy"] * destroy
        planned = self._after_init(lambda: None if self._data.lacks_state else _plan(self.cli, file, *flags))
        if planned is None:
            # Nothing is applied in such a run, so no file is needed.
            return SavedPlan(**vars(self.preview(Differences())), file=file)
        code, text = planned
        # With no changes, the state inside the plan file answers all that is asked, and saves a process.
        snapshot, json_file = snapshot_in_plan(file), file.with_suffix(".json")
        if is_parsed := code == _HAS_CHANGES or snapshot is None or always_parse:
            self.cli.run("show", "-json", str(file), stdout=json_file)
        snapshot, parsed = self._read_plan(snapshot, json_file if is_parsed else None)
        has_changes = code == _HAS_CHANGES and not (parsed and parsed.only_looks)
        return SavedPlan(self, has_changes, _without_advice(text), snapshot, parsed, json_file, file)

    def preview(self, differences: Differences) -> Planned:
        """The plan of a private copy, which is gone when this returns."""
        assert self.stage.stack and self.stage.path
        project, json_file = self._drivers.project, self._folder / "preview.json"
        written = project.inspector.file_inputs(self.stage.path, self.stage.stack, self.stage.env).written

        def preview() -> tuple[str, Snapshot | None]:
            with tempfile.TemporaryDirectory(dir=self._folder) as name:
                place, own = Path(name).resolve(), [project.tree.root / path for path in written]
                wanted = replace(differences, has_no_state=bool(self._data.lacks_state))
                cli, rewriter = make_copy(self.cli, place, wanted, project.tree.top, own, self.is_encrypted)
                plain = partial(plain_text, rewriter=rewriter, folder=self.cli.folder.resolve())
                try:
                    _, text = _plan(cli, place / "plan", "-lock=false")
                    cli.run("show", "-json", str(place / "plan"), stdout=place / "json")
                except EngineFailed as error:
                    raise EngineFailed(error.command, error.exit, plain(error.errors)) from None
                finally:
                    self.cli.budget = cli.budget
                    logs.note(self.cli.log, f"A preview:\n{plain(logs.read_from(cli.log))}")
                json_file.write_bytes(plain_json((place / "json").read_bytes(), rewriter))
                return plain(text), snapshot_in_plan(place / "plan")

        text, in_plan = self._after_init(preview)
        snapshot, parsed = self._read_plan(in_plan, json_file)
        return Planned(
            self, bool(parsed and parsed.changes), _without_advice(text), snapshot, parsed, json_file
        )

    def _read_plan(self, snapshot: Snapshot | None, json_file: Path | None) -> tuple[Snapshot, Plan | None]:
        if self.facts.has_remote_modules:
            confirm_modules(self.cli)
        parsed = parse_plan(json_file.read_bytes(), "The engine's plan") if json_file else None
        snapshot = snapshot or self.state()
        self._drivers.secrets.add(*snapshot.secrets, *parsed.secrets if parsed else ())
        for old, new in replaced_texts(parsed) if parsed and self._drivers.secrets else ():
            self._drivers.secrets.add_replaced(old, new)
        return snapshot, parsed

    def apply(self, saved: SavedPlan) -> str:
        """Gives its output. Raises StateNotSaved, or EngineFailed when the state says how far it got."""
        offset = logs.size_of(self.cli.log)
        try:
            flags = "-input=false", self._lock_flag(), str(saved.file)
            return self.cli.run(
                "apply", *flags, env=self._encryption_environment(), reserve=room_for_state(saved.file)
            )[1]
        except EngineFailed as error:
            output = rescue_state(self.cli.log, offset, rescued_state(self._home, self.stage.id))
            reason = recovery_steps(self._drivers.root, self.stage)
            # An engine exits 1 once it has saved its state. SIGINT kills it only before it has begun.
            if not reason and error.exit.code not in (0, 1, -signal.SIGINT):
                reason = f"the engine {Exit(error.exit.code)}, and may have lost state"
            if not reason and may_be_unsaved(output, error.exit):
                reason = "the engine may not have saved its state. See what it made, then run tfgate resolve"
            if reason:
                raise StateNotSaved(reason, error.exit, output) from None
            raise

    def _encryption_environment(self) -> dict[str, str]:
        """Before OpenTofu 1.11, an apply takes the variables that decrypt its plan only from there."""
        if not self.is_encrypted or self.cli.engine.takes_variables("apply"):
            return {}
        assert self.stage.stack and self.stage.path
        inspector = self._drivers.project.inspector
        with inspector.root_arguments(self.stage.path, self.stage.stack, self.stage.env) as arguments:
            values = {n: arguments.top.named(f"var.{n}") for n in self.facts.variables if arguments.sets(n)}
        known = {name: value for name, value in values.items() if is_known(value) and value is not None}
        return {f"TF_VAR_{n}": v if isinstance(v, str) else to_json(v) for n, v in known.items()}


def _plan(cli: Cli, file: Path, *flags: str) -> tuple[int, str]:
    # The engine keeps the mode of a file that is already there.
    file.touch()
    return cli.run(
        "plan", "-input=false", "-detailed-exitcode", f"-out={file}", *flags, accept=(0, _HAS_CHANGES)
    )


def _without_advice(text: str) -> str:
    """The engine ends by saying how to apply the file, which only tfgate does."""
    return text.partition("\nSaved the plan to:")[0].rstrip("─\n ")
