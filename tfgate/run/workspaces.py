"""The engine's side of one stack instance: init, its state and its plans."""

import json
import shutil
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from tfgate.changes.fingerprint import Fingerprint, diff
from tfgate.engine.init import NEEDS_INIT, initialise, is_current, stamp_of
from tfgate.engine.modules import confirm_modules, refresh_modules
from tfgate.engine.program import Driver, EngineFailed, engine_environment
from tfgate.files.locks import file_lock
from tfgate.gate.policies import guards_of
from tfgate.hcl.convert import from_python, to_json
from tfgate.model.diagnostics import TfgateError
from tfgate.model.digests import digest
from tfgate.model.platform import Stage
from tfgate.model.reviewed import TargetState
from tfgate.model.secrets import Secrets
from tfgate.model.values import Unknown, Value, is_known
from tfgate.platform.manifest.evaluation import Published
from tfgate.process import logs
from tfgate.project.secrets import learn_stack_variables
from tfgate.run.context import Run
from tfgate.run.state_reads import learn_read_secrets
from tfgate.store.records import KnownState
from tfgate.terraform.formats.addresses import StateAddress, compare, state_address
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
# A stack that reads a workspace ahead of its turn can lock it for a moment, to create it.
LOCK_WAIT = "-lock-timeout=10s"


@dataclass(frozen=True)
class Planned:
    # The stage and its files, as they were planned.
    stage: Stage
    code: Fingerprint
    # A digest of its remote modules, where their sources can move.
    modules: str
    driver: Driver
    file: Path
    has_changes: bool
    # The engine's own words.
    text: str
    # Its outputs can already be the planned ones.
    snapshot: Snapshot
    reads: tuple[StateRead, ...]
    # None when there are no changes, and nothing else needed it.
    plan: Plan | None

    @property
    def json_file(self) -> Path:
        return self.file.with_suffix(".json")


@dataclass
class Workspace:
    """Shared by the stack's own turn, its work ahead, and the stacks that read it ahead of theirs."""

    run: Run
    stage_id: str
    # Which stage writes each state, of those initialised in this run.
    writers: dict[str, str]
    # The digest of the remote modules of each folder.
    fetched: dict[Path, str]
    early: Planned | None = None
    _data: Path | None = None
    _address: StateAddress | None = None
    _fresh: bool = False
    _state: Snapshot | None = None
    _lock: threading.RLock = field(default_factory=threading.RLock)

    @property
    def address(self) -> StateAddress:
        return self._address or self.run.project.stacks[self.stage_id].address

    def target(self, snapshot: Snapshot | None) -> TargetState:
        # Only the manifest's own secrets, which are the same in the plan and the apply.
        secrets = Secrets()
        secrets.add(self.run.project.manifest.secret_values())
        snapshot = snapshot or Snapshot()
        empty = not (snapshot.resources or snapshot.outputs)
        return TargetState(secrets.mask(self.address.label), self.address.workspace, snapshot.lineage, empty)

    def described(self, snapshot: Snapshot) -> KnownState:
        return self.run.states.describe(
            self.stage_id, self.address.label, self.target(None).address, snapshot
        )

    def is_up_to_date(self, planned: Planned) -> bool:
        """Whether applying a plan with no changes would leave the stored state as it is."""
        is_encrypted = (
            self.run.project.stacks[self.stage_id].has_encryption or "TF_ENCRYPTION" in planned.driver.env
        )
        # Only the engine can tell whether a state has the encryption and the key that it should have.
        if planned.snapshot.lineage is None or (is_encrypted and planned.driver.engine.is_tofu):
            return False
        if self.run.states.knows(self.stage_id, self.described(planned.snapshot)):
            return True
        return self.state(planned.stage, planned.driver).content == planned.snapshot.content

    def modules(self, driver: Driver) -> str:
        """Bring the remote modules up to date, once in a run. Gives a digest of those that can move."""
        if not self.run.project.stacks[self.stage_id].has_remote_modules:
            return ""
        with file_lock(self.run.home / "locks" / digest(str(driver.folder))):
            if driver.folder not in self.fetched:
                self.fetched[driver.folder] = refresh_modules(driver, self.run.home, self.run.work)
            return self.fetched[driver.folder]

    def driver(self, stage: Stage, work: Path, log: Path) -> Driver:
        """Inputs that are not known are left out, which is enough for all but a plan."""
        assert stage.stack and stage.path
        run, stack = self.run, stage.stack
        facts = run.project.stacks[stage.id]
        if stack.backend_config and facts.backend is None:
            raise TfgateError("it has backend_config and no backend block, so the engine would ignore it")
        env = engine_environment(run.environment(stage))
        inputs = {} if isinstance(stack.inputs, Unknown) else stack.inputs
        learn_stack_variables(run.secrets, run.project, stage, env)
        work.mkdir(parents=True, exist_ok=True)
        var_files = [str(path) for path in stack.var_files]
        if inputs:
            var_files.append(str(work / "inputs.tfvars.json"))
            # One to a line, since an engine quotes the line of a value that it refuses.
            known = (
                f"{to_json(name)}: {to_json(value)}" for name, value in inputs.items() if is_known(value)
            )
            Path(var_files[-1]).write_text("{\n" + ",\n".join(known) + "\n}\n", encoding="utf-8")
        data = self._data = self._data or self._data_folder(stage)
        folder, workspace = run.root / stage.path, str(stack.workspace)
        return Driver(
            run.ledger.engine(), run.supervisor, folder, data, env, workspace, var_files, log, stage.timeout
        )

    def _data_folder(self, stage: Stage) -> Path:
        """The engine keeps the backend's settings there, so with a secret among them it goes with the run."""
        assert stage.stack
        kept = self.run.home / "data" / logs.file_name(stage.id)
        settings = [item for item in stage.stack.backend_config if isinstance(item, str)]
        if not self.run.secrets.would_mask([settings, [item.partition("=")[2] for item in settings]]):
            return kept
        shutil.rmtree(kept, ignore_errors=True)
        return self.run.work / "data" / kept.name

    def initialise(self, stage: Stage, driver: Driver, force: bool = False) -> None:
        assert stage.stack
        run, facts = self.run, self.run.project.stacks[stage.id]
        backend_config = [str(item) for item in stage.stack.backend_config]
        self.modules(driver)
        with self._lock, file_lock(driver.data.with_name(f"{driver.data.name}.lock")):
            if force or not is_current(driver, stamp_of(driver, facts, backend_config)):
                initialise(driver, run.project, stage.id, backend_config, run.home)
                self._fresh = True
            self._address = self._confirmed_address(stage, driver)
        other = self.writers.setdefault(self.address.label, stage.id) if self.address.known else stage.id
        if other != stage.id:
            raise TfgateError(f"it would write {self.address.label}, which is the state of {other}")

    def _confirmed_address(self, stage: Stage, driver: Driver) -> StateAddress:
        """The engine's record of its backend is the truth that inspection tried to foresee."""
        record = driver.data / "terraform.tfstate"
        backend = (json.loads(record.read_bytes()).get("backend") if record.exists() else None) or {}
        config = from_python(backend.get("config") or {})
        assert isinstance(config, dict)
        kind, folder = backend.get("type") or "local", stage.path or "."
        actual = state_address(kind, config, driver.workspace, folder, self.run.root, driver.env)
        foreseen = self.run.project.stacks[stage.id].address
        if compare(actual, foreseen) == "no":
            raise TfgateError(
                f"the engine uses the state {actual.label}, where tfgate expected {foreseen.label}"
            )
        return foreseen if foreseen.known else actual

    def _initialised(self, stage: Stage, driver: Driver, action: Callable[[], T]) -> T:
        self.initialise(stage, driver)
        try:
            return action()
        except EngineFailed as error:
            if self._fresh or error.exit.cause or not NEEDS_INIT.search(error.errors):
                raise
        self.initialise(stage, driver, force=True)
        return action()

    def state(self, stage: Stage, driver: Driver, after_apply: bool = False) -> Snapshot:
        """Read once in a run, and again after an apply."""
        with self._lock:
            if self._state is None or after_apply:
                local = local_snapshot(self.address, self.run.root)
                self._state = local or self._pulled_state(stage, driver, after_apply)
                self.run.secrets.add(*self._state.secrets)
            return self._state

    def _pulled_state(self, stage: Stage, driver: Driver, after_apply: bool) -> Snapshot:
        pulled = self.run.work / f"{driver.data.name}.tfstate"

        def pull() -> object:
            return driver.run("state pull", stdout=pulled, finishing=after_apply)

        try:
            pull() if after_apply else self._initialised(stage, driver, pull)
            snapshot = parse_snapshot(pulled.read_bytes())
        finally:
            pulled.unlink(missing_ok=True)
        if snapshot is None:
            raise TfgateError("its state has a format that this tfgate does not know")
        return snapshot

    def published(self, snapshot: Snapshot, pending: Mapping[str, Value] | None = None) -> Published:
        """A declared output that is null is absent from the state."""
        declared = self.run.project.stacks[self.stage_id].outputs if snapshot.lineage or pending else ()
        outputs = {**dict.fromkeys(declared), **snapshot.outputs, **(pending or {})}
        return Published(outputs, snapshot.sensitive)

    def plan(self, stage: Stage, driver: Driver, work: Path) -> Planned:
        run = self.run
        file = work / "plan.tfplan"
        flags = [
            "-input=false",
            LOCK_WAIT,
            "-detailed-exitcode",
            f"-out={file}",
            *["-destroy"] * run.options.destroying,
        ]

        def plan() -> tuple[int, str]:
            # The engine keeps the mode of a file that is already there.
            file.touch()
            return driver.run("plan", *flags, accept=(0, _HAS_CHANGES))

        fingerprints = run.ledger.fingerprints
        files = fingerprints.take(stage.id)
        # A data source can write a file that the stack reads, so one more plan may find the files at rest.
        for is_last in (False, True):
            with run.working(stage):
                code, text = self._initialised(stage, driver, plan)
            before, files = files, fingerprints.take(stage.id)
            edits = diff(before, files)
            if not edits:
                break
            if is_last:
                raise TfgateError(f"it was edited while it was planned: {', '.join(map(str, edits[:3]))}")
        if run.project.stacks[stage.id].has_remote_modules:
            confirm_modules(driver)
        # With no changes, the state inside the plan file answers all that is asked, and saves a process.
        snapshot, parsed = snapshot_in_plan(file), None
        has_command = any(guard.kind == "policy" for guard in guards_of(run.project.manifest, [stage]))
        if code == _HAS_CHANGES or snapshot is None or has_command or run.options.operation == "drift":
            driver.run("show", "-json", str(file), stdout=file.with_suffix(".json"))
            parsed = parse_plan(file.with_suffix(".json").read_bytes(), "The engine's plan")
            run.secrets.add(*parsed.secrets)
        snapshot = snapshot or self.state(stage, driver)
        run.secrets.add(*snapshot.secrets)
        reads = parsed.reads if parsed else snapshot.reads
        learn_read_secrets(run, stage, reads)
        return Planned(
            stage,
            files,
            self.modules(driver),
            driver,
            file,
            code == _HAS_CHANGES,
            text,
            snapshot,
            reads,
            parsed,
        )


class Workspaces(dict[str, Workspace]):
    def __init__(self, run: Run) -> None:
        writers: dict[str, str] = {}
        fetched: dict[Path, str] = {}
        super().__init__({stage: Workspace(run, stage, writers, fetched) for stage in run.project.stacks})
