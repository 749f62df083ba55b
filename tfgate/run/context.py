"""What the stages of one run share."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from tfgate.files.tree import WorkTree
from tfgate.model.platform import Stage
from tfgate.model.reviewed import TargetState
from tfgate.model.secrets import Secrets
from tfgate.model.values import Unknown
from tfgate.platform.arguments import Arguments
from tfgate.platform.evaluation import Moment, Published
from tfgate.platform.project import Project
from tfgate.platform.secrets import learn_derived
from tfgate.platform.sources import Sources
from tfgate.platform.stages import read_stage
from tfgate.platform.variables import ENVIRONMENT_PREFIX
from tfgate.run.ledger import Ledger
from tfgate.run.loop import Loop
from tfgate.run.options import Observer, Options
from tfgate.run.processes import Stopped, Supervisor
from tfgate.run.selection import SELECTED, Role
from tfgate.store.claims import Claim, Claimed
from tfgate.store.store import Store
from tfgate.terraform.states import StateIndex

NOT_YET = Published(Unknown("a stage that has not run"), artifacts=Unknown("a stage that has not run"))


@dataclass(frozen=True)
class Seen:
    """What the gate saw of a stage at its turn, before the slow digests of a review file."""

    sources: Sources
    state: TargetState | None = None
    plan_digest: str | None = None


@dataclass
class Run:
    id: str
    project: Project
    options: Options
    environ: Mapping[str, str]
    roles: Mapping[str, Role]
    home: Path
    # Private, and removed when the run ends.
    work: Path
    store: Store
    claim: Claim
    ledger: Ledger
    supervisor: Supervisor
    observer: Observer
    loop: Loop
    # Stages with reviewed work that `when` would now skip.
    dropped: frozenset[str] = frozenset()
    secrets: Secrets = field(default_factory=Secrets)
    published: dict[str, Published] = field(default_factory=dict)
    seen: dict[str, Seen] = field(default_factory=dict)
    # The sources that an approval stood for when it let these stages through.
    approved: dict[str, Sources] = field(default_factory=dict)
    # The approvals that let each stage through.
    approvals: dict[str, set[str]] = field(default_factory=dict)
    # Below a stack that has changes or did not succeed.
    disturbed: set[str] = field(default_factory=set)
    # In a plan: at or below something that an apply has yet to do.
    unsettled: set[str] = field(default_factory=set)
    error: str = ""
    lock: threading.RLock = field(default_factory=threading.RLock)

    @property
    def root(self) -> Path:
        return self.project.tree.root

    @cached_property
    def writers(self) -> StateIndex:
        return StateIndex({stage: facts.address for stage, facts in self.project.stacks.items()})

    def is_selected(self, stage: str) -> bool:
        return self.roles.get(stage) in SELECTED

    def abort(self, message: str) -> None:
        """Start nothing more. What is running goes on undisturbed."""
        self.error = self.error or message
        self.supervisor.stopping.set()
        self.loop.post(self.loop.frontier.stop)

    def disturb_below(self, stage: str) -> None:
        with self.lock:
            pending = [stage]
            while pending:
                fresh = [s for s in self.ledger.below[pending.pop()] if s not in self.disturbed]
                self.disturbed.update(fresh)
                pending += fresh

    def resolve(
        self, stage: str, published: Mapping[str, Published] | None = None
    ) -> tuple[Stage, Arguments]:
        """The stage with the results of its prerequisites filled in."""
        results = self.published if published is None else published
        visible = {source: results.get(source, NOT_YET) for source in self.ledger.above[stage]}
        moment = Moment(WorkTree(self.root), visible, {**self.options.context, "id": self.id})
        arguments = self.project.manifest.arguments(stage, moment)
        if arguments.flag("when") is False and not self.options.destroying:
            # Its other arguments may have no value now, as `run.interval_start` has none outside a schedule.
            return replace(self.project.platform.stages[stage], when=False), arguments
        learn_derived(self.secrets, arguments)
        return read_stage(self.project.manifest.instances[stage], arguments), arguments

    def environment(self, stage: Stage) -> dict[str, str]:
        """A stage gets a variable only by naming it, so that the review sees each use."""
        own = (
            {}
            if isinstance(stage.env, Unknown)
            else {k: v for k, v in stage.env.items() if isinstance(v, str)}
        )
        return {k: v for k, v in self.environ.items() if not k.startswith(ENVIRONMENT_PREFIX)} | own

    @contextmanager
    def alone(self, stage: Stage) -> Iterator[None]:
        """Keep other runs and jobs out: off this `exclusive` name, and off a stage that they verify too."""
        names = [f"exclusive {stage.exclusive}"] if stage.exclusive is not None else []
        if not self.is_selected(stage.id):
            names.append(f"the verification of {stage.id}")
        try:
            with self.claim.also(names, self.supervisor.stopping.wait):
                yield
        except Claimed:
            raise Stopped from None
