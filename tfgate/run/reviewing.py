"""What a review binds, the review file that a run writes, and the gate at a stage's turn."""

import os
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property

from msgspec.structs import replace

from tfgate.hcl.convert import to_json
from tfgate.model.digests import digest, fold, slow_digest
from tfgate.model.graphs import in_order
from tfgate.model.outcomes import Change, Outcome
from tfgate.model.platform import GATE_KINDS, Evidence, Reason, Stage
from tfgate.model.reviewed import ReviewedStage, ReviewFile
from tfgate.model.values import Unknown, is_known
from tfgate.platform.sources import differences, guard_sources
from tfgate.policy.gate import Ruling, rule_on_reviewed, rule_on_unreviewed
from tfgate.run.context import NOT_YET, Run, Seen
from tfgate.run.processes import Stopped
from tfgate.run.turn import Turn

# Code is as open to a reader of the review as the repository is. Any other file may hold a secret.
_CODE = re.compile(r"file .*(\.(tf|tofu)(\.json)?|\.terraform\.lock\.hcl)")
_MAX_NAMED_FILES = 8
_DATA: tuple[Reason, ...] = ("outputs", "artifacts", "state")


class Reviewer:
    def __init__(self, run: Run) -> None:
        self._run = run
        review = run.options.review
        self.salt = review.salt if review else os.urandom(16).hex()
        self.reviewed = {stage.id: stage for stage in review.stages} if review else {}
        self._slow = cache(lambda text: slow_digest(text, self.salt))
        self._guard = cache(lambda guard: digest(guard_sources(run.project, guard).parts))

    def admit(self, turn: Turn, changes: tuple[Change, ...], shown: str) -> Outcome | None:
        """None lets a deploy, or a stack's plan, go ahead."""
        run, stage = self._run, turn.stage
        ruling = self._rule(stage, changes)
        if ruling.action == "ask" and run.observer.can_ask:
            question = f"Run {stage.id}?" if stage.kind == "deploy" else f"Apply this plan to {stage.id}?"
            with run.loop.slot_given_up(stage.id):
                agreed = run.observer.confirm(
                    stage.id, run.secrets.mask(shown), question, run.supervisor.stopping
                )
            if run.supervisor.stopping.is_set():
                raise Stopped
            ruling = Ruling("go" if agreed else "hold", "it was declined at the prompt")
        if ruling.action != "go":
            return turn.outcome("held", ruling.reason, evidence=ruling.difference)
        for approval in sorted(run.approvals.get(stage.id, ())):
            if run.store.approval(approval) is None:
                return turn.outcome("held", f"{approval} has been revoked", waits_for=(approval,))
        return None

    def _rule(self, stage: Stage, changes: tuple[Change, ...]) -> Ruling:
        run = self._run
        seen = run.seen[stage.id]
        if edits := differences(run.approved.get(stage.id, seen.sources).parts, seen.sources.parts):
            return Ruling("hold", "it has changed since its approval let it through", tuple(edits))
        if run.options.review is None:
            what = "a deploy changes things" if stage.kind == "deploy" else "its plan has changes"
            return rule_on_unreviewed(changes, run.options.permission, what)
        reviewed = self.reviewed.get(stage.id)
        now = self._bound(stage, seen, was_deferred=reviewed is not None and reviewed.digest is None)
        return rule_on_reviewed(reviewed, replace(now, changes=changes), run.options.permission)

    def review_file(self, outcomes: Mapping[str, Outcome]) -> ReviewFile:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            stages = tuple(pool.map(self._entry, outcomes.values()))
        destroying = self._run.options.destroying
        return ReviewFile(operation="destroy" if destroying else "apply", salt=self.salt, stages=stages)

    def _entry(self, outcome: Outcome) -> ReviewedStage:
        run = self._run
        stage = run.project.platform.stages[outcome.id]
        entry = ReviewedStage(stage.id, stage.kind, outcome.status)
        seen = run.seen.get(stage.id)
        gated = stage.kind in ("stack", "deploy") and run.is_selected(stage.id)
        if not gated or stage.when is False or outcome.status in ("failed", "unknown", "skipped"):
            pass
        elif seen:
            entry = self._bound(stage, seen)
        elif run.options.review:
            # This run never showed it, so it keeps the review that it had.
            entry = self.reviewed.get(stage.id, entry)
        elif not run.options.planning or outcome.status != "blocked":
            entry = self._bound(stage, Seen(run.ledger.sources(stage.id)))
        applied = outcome.status == "succeeded" and not run.options.planning
        if applied and stage.kind == "stack":
            # Its reviewed changes are made. The same ones again would be new work.
            entry = replace(entry, binding={}, digest=None)
        return replace(
            entry,
            status=outcome.status,
            reason=outcome.reason,
            changes=() if applied else outcome.changes if seen or outcome.changes else entry.changes,
            verdicts=outcome.verdicts,
            waits_for=outcome.waits_for,
        )

    def _bound(self, stage: Stage, seen: Seen, was_deferred: bool = False) -> ReviewedStage:
        parts = dict(seen.sources.parts)
        code = {part: digest(parts.pop(part), self.salt) for part in list(parts) if _CODE.fullmatch(part)}
        files = [part for part in parts if part.startswith("file ")]
        if len(files) > _MAX_NAMED_FILES:
            parts["its other files"] = digest({part: parts.pop(part) for part in files})
        if gates := self._gates[stage.id]:
            parts["its gates"] = gates
        if guards := [self._guard(g) for g in self._run.project.platform.guards if stage.id in g.stages]:
            parts["its policy"] = digest(guards)
        parts |= self._inputs(stage, planned=seen.plan_digest is not None and not was_deferred)
        plain = {"its prerequisites": sorted(self._run.ledger.above[stage.id])}
        if stage.kind == "deploy":
            plain["the states above it"] = [self._states[stage.id]]
        else:
            plain["its limits"] = [str(self._run.project.platform.settings.max_destroy)]
        binding = code | {part: digest(item, self.salt) for part, item in plain.items()}
        binding |= {part: self._slow(item) for part, item in parts.items()}
        planned = None if seen.plan_digest is None else self._slow(seen.plan_digest)
        return ReviewedStage(stage.id, stage.kind, "held", binding=binding, state=seen.state, digest=planned)

    def _inputs(self, stage: Stage, planned: bool) -> Iterator[tuple[str, str]]:
        """What it takes from other stages: by value where that is known, else by all that it is made from.

        The gate compares those that the review has. A plan's own digest covers all but `env`.
        """
        run = self._run
        for edge in run.ledger.edges_into[stage.id]:
            uses = [
                use
                for use in edge.evidence
                if use.reason in _DATA and (use.via.startswith("env") or not planned)
            ]
            if not uses or not run.ledger.guaranteed.is_above(edge.source, stage.id):
                continue
            values = dict(self._values(run.project.platform.stages[edge.source], uses))
            yield from ((f"input {name}", found) for name, found in values.items() if found)
            if not (run.options.planning and values and all(values.values())):
                yield f"input from {edge.source}", self._origins[edge.source]

    def _values(self, source: Stage, uses: list[Evidence]) -> Iterator[tuple[str, str | None]]:
        """None for a value that is not known, or that is new on every run by its nature."""
        run = self._run
        published = run.published.get(source.id, NOT_YET)
        if source.kind not in ("stack", "check") or isinstance(published.outputs, Unknown):
            return
        used = {use.output for use in uses if use.reason != "artifacts"}
        for name, value in published.outputs.items():
            if used & {name, None}:
                is_credential = source.kind == "check" and name in published.sensitive
                text = to_json(value) if is_known(value) and not is_credential else None
                yield f"{source.id}.outputs.{name}", text and digest(text.replace(str(run.root), "."))
        if any(use.reason == "artifacts" for use in uses):
            # A build is seldom the same twice. `watch` says what it is made from.
            receipt = None if source.watch else run.ledger.earned.get(source.id)
            files = receipt.artifacts.files if receipt and receipt.artifacts else {}
            yield f"{source.id}.artifacts", digest(files) if receipt else None

    @cached_property
    def _origins(self) -> dict[str, str]:
        """For each stage that others take data from: its sources, and those of all that feed it."""
        ledger = self._run.ledger
        takes = {
            stage: [e.source for e in edges if e.has(*_DATA) and ledger.guaranteed.is_above(e.source, stage)]
            for stage, edges in ledger.edges_into.items()
        }
        givers = {source for stage in self._run.roles for source in takes[stage]}
        found: dict[str, str] = {}
        for stage in filter(givers.__contains__, in_order(takes)):
            found[stage] = digest(
                [ledger.sources(stage).parts, sorted(found.get(s, "") for s in takes[stage])]
            )
        return found

    @cached_property
    def _gates(self) -> dict[str, str]:
        ledger, stages = self._run.ledger, self._run.project.platform.stages

        def own(stage: str) -> str:
            is_gate = stages[stage].kind in GATE_KINDS
            return digest([stage, ledger.sources(stage).parts]) if is_gate else ""

        return fold(ledger.above, own)

    @cached_property
    def _states(self) -> dict[str, str]:
        stacks = self._run.project.stacks
        return fold(
            self._run.ledger.above, lambda stage: stacks[stage].address.label if stage in stacks else ""
        )
