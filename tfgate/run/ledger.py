"""Receipts: what a success is bound to, and whether an earlier one still stands."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from tfgate.hcl.convert import to_json
from tfgate.model.digests import digest, fold
from tfgate.model.graphs import Ancestry, reachable, reverse
from tfgate.model.platform import Edge, Stage
from tfgate.model.values import Value
from tfgate.platform.project import Project
from tfgate.platform.sources import Sources, differences, stage_sources
from tfgate.run.engine import Engine, find_engine, identify
from tfgate.store.records import Receipt
from tfgate.store.store import Store

GATED_CODE_CHANGED = "the code below it has changed"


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
    def _stack_code_below(self) -> dict[str, str]:
        """A check may be a lint of any stack below it, so its old success does not vouch for new code."""
        stages = self.project.platform.stages
        checks = [stage.id for stage in stages.values() if stage.kind == "check"]
        graph = {stage: self.below[stage] for stage in {*checks, *reachable(self.below, checks)}}
        return fold(graph, lambda s: digest(self.sources(s).parts) if stages[s].kind == "stack" else "")

    def sources(self, stage: str) -> Sources:
        """As the files are now."""
        return stage_sources(self.project, stage, self.environ, fresh=True)

    def draft(self, stage: Stage, sources: Sources) -> Receipt:
        """The receipt that the stage would earn now, before its results are added."""
        parts: dict[str, object] = dict(sources.parts)
        if sources.uses_run:
            parts["the run's interval"] = self.context
        if stage.kind == "stack":
            parts["the engine version"] = self.engine().label
            parts["the state address"] = self.project.stacks[stage.id].address.label
        for edge in self.edges_into[stage.id]:
            parts |= self._consumed(edge)
        gates = self.gated_by.get(stage.id, ()) if stage.kind in ("check", "probe") else ()
        gated: dict[str, object] = {other: self.sources(other).parts for other in gates}
        if stage.kind == "check" and (below := self._stack_code_below[stage.id]):
            gated["the stacks below"] = below
        return Receipt(
            stage=stage.id,
            run_id=self.run_id,
            fingerprint={part: self.store.digest(content) for part, content in parts.items()},
            upstream=self._upstream(stage.id),
            gated=self.store.digest(gated) if gated else "",
        )

    def _consumed(self, edge: Edge) -> dict[str, object]:
        if not (edge.declared or self.guaranteed.is_above(edge.source, edge.target)):
            # With no edge to order them, the last recorded write is all there is to compare.
            written = self.stored.get(edge.source) if edge.source != edge.target else None
            return {f"the state of {edge.source}": written and written.digests}
        receipt = self.earned.get(edge.source)
        parts: dict[str, object] = {}
        for item in edge.evidence:
            if item.reason == "artifacts":
                parts[f"{edge.source}.artifacts"] = receipt and receipt.artifacts and receipt.artifacts.files
            elif item.reason in ("outputs", "state") and item.output is None:
                parts[f"{edge.source}.outputs"] = receipt and receipt.digests
            elif item.output is not None:
                parts[f"{edge.source}.outputs.{item.output}"] = receipt and receipt.digests.get(
                    item.output, ""
                )
        return parts

    def _upstream(self, stage: str) -> dict[str, str]:
        return {source: self.tokens.get(source, "") for source in self.above[stage]}

    def complete(self, draft: Receipt, outputs: Mapping[str, Value], effect: object) -> Receipt:
        """`effect` tells this success from an earlier one with the same fingerprint, where it matters."""
        digests = {name: self.store.digest(to_json(value)) for name, value in outputs.items()}
        token = self.store.digest([draft.fingerprint, draft.upstream, effect])
        return replace(draft, digests=digests, token=token)

    def close(self, stage: str) -> None:
        """A stage that earned nothing still hands on the news of what changed above it."""
        receipt = self.earned.get(stage)
        self.tokens[stage] = receipt.token if receipt else self.store.digest(self._upstream(stage))

    def staleness(self, draft: Receipt) -> list[str]:
        """Why the stored receipt does not stand in for the draft. Empty when it does."""
        receipt = self.stored.get(draft.stage)
        if receipt is None:
            return ["no success is on record"]
        reasons = [receipt.void] if receipt.void else []
        reasons += differences(receipt.fingerprint, draft.fingerprint)
        if receipt.gated != draft.gated:
            reasons.append(GATED_CODE_CHANGED)
        if not reasons:
            reasons += (
                f"its prerequisite {change}" for change in differences(receipt.upstream, draft.upstream)
            )
        return reasons
