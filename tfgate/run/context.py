"""What the stages of one run share."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from tfgate.changes.fingerprint import FILES, Difference, Fingerprint
from tfgate.files.tree import WorkTree
from tfgate.model.graphs import reachable
from tfgate.model.outcomes import Outcome
from tfgate.model.platform import Stage
from tfgate.model.reviewed import TargetState
from tfgate.model.secrets import Secrets
from tfgate.model.values import Unknown
from tfgate.platform.manifest.arguments import BlockArguments
from tfgate.platform.manifest.evaluation import KnownValues, Published
from tfgate.platform.manifest.stages import read_stage
from tfgate.process.environment import child_environment
from tfgate.process.supervisor import Stopped, Supervisor
from tfgate.project.load import Project
from tfgate.project.secrets import learn_derived
from tfgate.run.known_states import StateRecord
from tfgate.run.ledger import Ledger
from tfgate.run.options import Observer, Options
from tfgate.run.selection import SELECTED, Role
from tfgate.scheduler.loop import Loop
from tfgate.store.claims import Claim, Claimed
from tfgate.store.store import Store
from tfgate.terraform.formats.addresses import StateIndex
from tfgate.terraform.formats.filenames import is_terraform_file

NOT_YET = Published(Unknown("a stage that has not run"), artifacts=Unknown("a stage that has not run"))


@dataclass(frozen=True)
class Seen:
    """What the gate saw of a stage at its turn, before the slow digests of a review file."""

    code: Fingerprint
    state: TargetState | None = None
    plan_digest: str | None = None
    modules: str = ""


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
    states: StateRecord
    # Its place in the store's order of runs.
    place: int = 0
    # The checks and probes that may not stand on an earlier pass, since something below them may change.
    rerun: frozenset[str] = frozenset()
    # The outcome of each stage that has had its turn.
    turns: dict[str, Outcome] = field(default_factory=dict)
    # When each stage that can write files was at work, in seconds since the epoch.
    worked: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    # In a plan: the stages whose `when` is not known yet.
    undecided: set[str] = field(default_factory=set)
    secrets: Secrets = field(default_factory=Secrets)
    published: dict[str, Published] = field(default_factory=dict)
    seen: dict[str, Seen] = field(default_factory=dict)
    # The code that an approval stood for when it let these stages through.
    approved: dict[str, Fingerprint] = field(default_factory=dict)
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

    @cached_property
    def reviewed_changes(self) -> set[str]:
        stages = self.options.review.stages if self.options.review else ()
        return {stage.id for stage in stages if stage.kind == "stack" and stage.changes}

    @cached_property
    def guards(self) -> dict[str, list[str]]:
        """For each stage, the prerequisites whose outcome matters to it. A cleanup starts regardless."""
        return {
            node.id: [n.source for n in node.needs if node.trigger != "all_done" or n.gate or n.data]
            for node in self.loop.frontier.nodes.values()
        }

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
    ) -> tuple[Stage, BlockArguments]:
        """The stage with the results of its prerequisites filled in."""
        results = self.published if published is None else published
        visible = {source: results.get(source, NOT_YET) for source in self.ledger.above[stage]}
        known_values = KnownValues(WorkTree(self.root), visible, {**self.options.context, "id": self.id})
        arguments = self.project.manifest.arguments(stage, known_values)
        if arguments.flag("when") is False and not self.options.destroying:
            # Its other arguments may have no value now, as `run.interval_start` has none outside a schedule.
            return replace(self.project.platform.stages[stage], when=False), arguments
        learn_derived(self.secrets, arguments)
        return read_stage(self.project.manifest.instances[stage], arguments), arguments

    def environment(self, stage: Stage) -> dict[str, str]:
        return child_environment(self.environ, stage.env)

    @contextmanager
    def working(self, stage: Stage) -> Iterator[None]:
        began = time.time()
        try:
            yield
        finally:
            # A probe only looks.
            if stage.kind != "probe":
                self.worked.setdefault(stage.id, []).append((began, time.time()))

    def is_built(self, stage: str, difference: Difference, by_checks: bool = True) -> bool:
        """Whether it is a file that git ignores, written while the stage or one above it worked."""
        (kind, name), how = difference
        # People keep variable files out of git too, so only a new one can count as generated.
        if kind not in FILES or (is_terraform_file(name) and how != "is new"):
            return False
        stages = self.project.platform.stages
        makers = [
            s
            for s in (stage, *reachable(self.ledger.above, [stage]))
            if by_checks or stages[s].kind != "check"
        ]
        spans = [span for maker in makers for span in self.worked.get(maker, ())]
        if not (spans and (self.root / name).exists()):
            return bool(spans) and name in self.ledger.fingerprints.ignored
        written = (self.root / name).stat().st_ctime
        # A file's time comes from a coarser clock.
        return any(start - 0.02 <= written <= end for start, end in spans) and WorkTree(self.root).is_ignored(
            name
        )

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
