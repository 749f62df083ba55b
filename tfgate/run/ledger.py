"""Receipts: what a success is bound to, and whether an earlier one still stands."""

import threading
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from tfgate.changes.fingerprint import (
    RECEIPT,
    VERSION,
    Difference,
    Part,
    diff,
    from_stored,
    in_version,
    pick,
    to_stored,
)
from tfgate.changes.stages import Fingerprints
from tfgate.engine.program import Engine, find_engine, identify
from tfgate.hcl.convert import to_json
from tfgate.model.graphs import Ancestry, reverse
from tfgate.model.platform import Edge, Stage
from tfgate.model.values import Value
from tfgate.process.environment import child_environment
from tfgate.project.load import Project
from tfgate.run.checked import CheckedCode
from tfgate.store.records import Receipt
from tfgate.store.store import Store


class Staleness(NamedTuple):
    """Why a stored receipt does not stand."""

    own: list[str]
    # For a check or a probe: the code that it lets through has changed.
    below: bool = False

    @property
    def reasons(self) -> list[str]:
        return self.own + ["the code below it has changed"] * self.below


@dataclass
class Ledger:
    """Fill it in run order: a stage's receipt rests on those of its prerequisites."""

    project: Project
    store: Store
    environ: Mapping[str, str]
    run_id: str = ""
    context: Mapping[str, str | None] = field(default_factory=dict)
    # As the store had them when the run began.
    stored: dict[str, Receipt] = field(default_factory=dict)
    # Of the stages that have succeeded, whether now or earlier.
    earned: dict[str, Receipt] = field(default_factory=dict)
    # Of the stages that a plan does not run, and whose last success would stand.
    standing: dict[str, Receipt] = field(default_factory=dict)
    tokens: dict[str, str] = field(default_factory=dict)
    _engine: Engine | None = None
    _finding_engine: threading.Lock = field(default_factory=threading.Lock)

    def engine(self) -> Engine:
        """No engine starts, even to give its version, until a stack needs it."""
        with self._finding_engine:
            if self._engine is None:
                root = self.project.tree.root
                program = find_engine(self.project.platform.settings.engine, self.environ, root)
                self._engine = identify(program, self.environ, root)
            return self._engine

    @cached_property
    def above(self) -> dict[str, list[str]]:
        return self.project.platform.prerequisites()

    @cached_property
    def below(self) -> dict[str, list[str]]:
        return reverse(self.above)

    @cached_property
    def guaranteed(self) -> Ancestry:
        return Ancestry(self.project.platform.guarantees())

    @cached_property
    def edges_into(self) -> dict[str, list[Edge]]:
        found: dict[str, list[Edge]] = {stage: [] for stage in self.project.platform.stages}
        for edge in self.project.edges:
            found[edge.target].append(edge)
        return found

    @cached_property
    def gated_by(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for edge in self.project.platform.edges:
            if edge.has("gates"):
                found.setdefault(edge.source, []).append(edge.target)
        return found

    @cached_property
    def fingerprints(self) -> Fingerprints:
        return Fingerprints(self.project, self.environ, self.context)

    @cached_property
    def checked(self) -> CheckedCode:
        return CheckedCode(self.project, self.fingerprints, self.below, self.gated_by)

    def draft(self, stage: Stage, version: int = VERSION) -> Receipt:
        """The receipt that the stage would earn with its code as it was last taken, before its results."""
        kinds = in_version(RECEIPT, version)
        parts = self.fingerprints.of(stage.id, kinds)
        if stage.kind == "stack":
            parts[Part("engine version")] = self.engine().label
            loaded = self.project.platform.stages[stage.id]
            if settings := child_environment(self.environ, loaded.env).get("TF_ENCRYPTION"):
                parts[Part("encryption")] = settings
        for edge in self.edges_into[stage.id]:
            parts |= self._consumed(edge)
        gated = self.checked.code_below(stage, version)
        return Receipt(
            stage=stage.id,
            run_id=self.run_id,
            fingerprint=to_stored(pick(parts, kinds), self.store.digest),
            upstream=self._upstream(stage.id),
            gated=self.store.digest(gated) if gated else "",
            version=version,
        )

    def _consumed(self, edge: Edge) -> dict[Part, object]:
        if not (edge.declared or self.guaranteed.is_above(edge.source, edge.target)):
            # With no edge to order them, the last recorded write is all there is to compare.
            written = self.stored.get(edge.source) if edge.source != edge.target else None
            return {Part("unordered state", edge.source): written and written.digests}
        receipt = self._receipt(edge.source)
        found: dict[str, object] = {}
        for item in edge.evidence:
            if item.reason == "artifacts":
                found["artifacts"] = receipt and receipt.artifacts and receipt.artifacts.files
            elif item.reason in ("outputs", "state") and item.output is None:
                found["outputs"] = receipt and receipt.digests
            elif item.output is not None:
                found[f"outputs.{item.output}"] = receipt and receipt.digests.get(item.output, "")
        return {Part("result", f"{edge.source}.{name}"): content for name, content in found.items()}

    def _receipt(self, stage: str) -> Receipt | None:
        return self.earned.get(stage) or self.standing.get(stage)

    def _upstream(self, stage: str) -> dict[str, str]:
        return {source: self.tokens.get(source, "") for source in self.above[stage]}

    def complete(self, draft: Receipt, outputs: Mapping[str, Value], effect: object) -> Receipt:
        """`effect` tells this success from an earlier one with the same fingerprint, where it matters."""
        digests = {name: self.store.digest(to_json(value)) for name, value in outputs.items()}
        token = self.store.digest([draft.fingerprint, draft.upstream, effect])
        return replace(draft, digests=digests, token=token)

    def close(self, stage: str) -> None:
        """A stage that earned nothing still hands on the news of what changed above it."""
        receipt = self._receipt(stage)
        self.tokens[stage] = receipt.token if receipt else self.store.digest(self._upstream(stage))

    def edits(self, stage: Stage, ignoring: Collection[Part] = ()) -> list[Difference]:
        """How the stage and what it takes differ from its last success on record."""
        receipt = self.stored[stage.id]
        found = diff(
            from_stored(receipt.fingerprint), from_stored(self.draft(stage, receipt.version).fingerprint)
        )
        return [difference for difference in found if difference.part not in ignoring]

    def staleness(self, stage: Stage, ignoring: Collection[Part] = ()) -> Staleness:
        receipt = self.stored.get(stage.id)
        if receipt is None:
            return Staleness(["no success is on record"])
        reasons = [receipt.void] if receipt.void else []
        reasons += map(str, self.edits(stage, ignoring))
        below = self.checked.code_below(stage, receipt.version)
        gated_changed = receipt.gated != (self.store.digest(below) if below else "")
        if not reasons:
            reasons += (f"its prerequisite {change}" for change in self.moved_prerequisites(stage.id))
        return Staleness(reasons, gated_changed)

    def moved_prerequisites(self, stage: str) -> list[Difference]:
        sides = self.stored[stage].upstream, self._upstream(stage)
        return diff(*({Part("result", name): token for name, token in side.items()} for side in sides))
