"""What a review binds, the review file that a run writes, and the gate at a stage's turn."""

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property

from msgspec.structs import replace

from tfgate.changes.fingerprint import (
    CODE,
    REVIEW,
    VERSION,
    Difference,
    Fingerprint,
    Part,
    PartKind,
    by_label,
    diff,
    from_stored,
    in_version,
    label,
)
from tfgate.gate.decision import Facts, Reviewed, decide, expected_work
from tfgate.hcl.convert import to_json
from tfgate.model.digests import digest, slow_digest
from tfgate.model.graphs import in_order, reachable
from tfgate.model.outcomes import Change, Outcome
from tfgate.model.platform import Evidence, Reason, Stage
from tfgate.model.reviewed import ReviewedStage, ReviewFile
from tfgate.model.values import Unknown, is_known
from tfgate.process.supervisor import Stopped
from tfgate.run.approvals import lapsed
from tfgate.run.context import NOT_YET, Run, Seen
from tfgate.run.turn import Turn
from tfgate.scheduler.frontier import replay
from tfgate.store import journal
from tfgate.store.records import LiveCode, ReviewUse
from tfgate.store.revisions import revise
from tfgate.store.store import key_of
from tfgate.terraform.formats.filenames import CONFIG_SUFFIXES
from tfgate.terraform.formats.lock_files import LOCK_FILE

_FILE_LISTS: Mapping[PartKind, PartKind] = {
    "file": "other files",
    "referenced file": "other referenced files",
}
_MAX_NAMED_FILES = 8
_MAX_ENVIRONMENTS = 50
_DATA: tuple[Reason, ...] = ("outputs", "artifacts", "state")


class Reviewer:
    def __init__(self, run: Run) -> None:
        self._run = run
        review = run.options.review
        self.salt = review.salt if review else os.urandom(16).hex()
        self.reviewed = {stage.id: stage for stage in review.stages} if review else {}
        self._slow = cache(lambda text: slow_digest(text, self.salt))
        self._origins = cache(self._origin_of)
        self._use = ReviewUse(run.place)
        if review and not run.options.planning:
            self._use = revise(run.store, key_of("reviews", review.id), ReviewUse, self._used)

    def _used(self, use: ReviewUse | None) -> ReviewUse:
        run, use = self._run, use or self._use
        head = journal.read_head(run.store, use.jobs_of) if use.jobs_of != run.id else None
        if head and not use.applied_by:
            recorded = {s: e.outcome for s, e in journal.entries(run.store, head.run_id).items() if e.outcome}
            if {o.status for o in replay(head.nodes, recorded, False).values()} <= {"succeeded", "skipped"}:
                return replace(use, applied_by=head.run_id)
        return replace(use, jobs_of=run.id) if run.options.job else use

    def admit(
        self, turn: Turn, changes: tuple[Change, ...], shown: str, lost_state: str = ""
    ) -> Outcome | None:
        """None lets a deploy, or a stack's plan, go ahead."""
        run, stage = self._run, turn.stage
        facts = self._facts(turn, changes, lost_state)
        ruling = decide(facts)
        if ruling.action == "ask" and run.observer.can_ask:
            question = f"Run {stage.id}?" if stage.kind == "deploy" else f"Apply this plan to {stage.id}?"
            with run.loop.slot_given_up(stage.id):
                agreed = run.observer.confirm(
                    stage.id, run.secrets.mask(shown), question, run.supervisor.stopping
                )
            if run.supervisor.stopping.is_set():
                raise Stopped
            ruling = decide(replace(self._facts(turn, changes, lost_state), answer=agreed))
        if ruling.action == "go":
            return None
        if facts.old_passes:
            why = f"{stage.id} below it has changes"
            run.store.write(journal.voiding((run.ledger.stored[s] for s in facts.old_passes), why))
        return turn.outcome("held", ruling.reason, evidence=ruling.evidence, waits_for=ruling.waits_for)

    def _facts(self, turn: Turn, changes: tuple[Change, ...], lost_state: str) -> Facts:
        run, stage = self._run, turn.stage
        seen, acts = run.seen[stage.id], bool(changes) or stage.kind == "deploy"

        def since(code: Fingerprint) -> list[Difference]:
            return [found for found in diff(code, seen.code) if not run.is_built(stage.id, found)]

        check, checked = run.ledger.checked.seen.get(stage.id, ("", seen.code))
        above = sorted(reachable(run.guards, [stage.id])) if acts and run.roles[stage.id] != "run" else ()
        approvals = sorted(run.approvals.get(stage.id, ())) if acts else ()
        return Facts(
            stage=stage.id,
            is_deploy=stage.kind == "deploy",
            changes=changes,
            lost_state=lost_state,
            since_shown=diff(seen.code, run.ledger.fingerprints.look([stage.id])[stage.id]) if acts else (),
            since_check=since(checked),
            check=check,
            since_approval=since(run.approved.get(stage.id, seen.code)),
            lapsed={
                name: why for name in approvals if (why := lapsed(run.store, name, stage.id, seen.modules))
            },
            old_passes=[s for s in above if self._is_old_pass(s)],
            review=self._review(stage, changes, acts) if run.options.review else None,
            permission=run.options.permission,
        )

    def _is_old_pass(self, stage: str) -> bool:
        outcome = self._run.turns.get(stage)
        is_test = outcome and outcome.kind in ("check", "probe")
        return bool(outcome and is_test and outcome.reused and self._run.is_selected(stage))

    def _review(self, stage: Stage, changes: tuple[Change, ...], acts: bool) -> Reviewed:
        run, then = self._run, self.reviewed.get(stage.id)
        seen = run.seen[stage.id]
        if not (then and acts):
            return Reviewed(then, ReviewedStage(stage.id, stage.kind, "held", state=seen.state))
        now = replace(self._bound(stage, seen, then.digest is None, then.version), changes=changes)
        mine, live, _ = self._live(stage)
        is_newer = live and live.code != mine.code and live.since > mine.since
        applied_by = "" if self._use.applied_by == run.id else self._use.applied_by
        edits = diff(from_stored(then.binding), from_stored(now.binding))
        generated = [found.part for found in edits if run.is_built(stage.id, found, by_checks=False)]
        return Reviewed(then, now, applied_by, live.run_id if live and is_newer else "", generated)

    def _shown_at(self, stage: str) -> int:
        """A review from another store was placed by another clock. It was made before its first use here."""
        then = self.reviewed.get(stage)
        # One of format 1 is older than all that the store has placed.
        return min(self._use.first_used, then.shown_at or 1) if then else self._use.first_used

    def _live(self, stage: Stage) -> tuple[LiveCode, LiveCode | None, list[LiveCode]]:
        """What the stage would make live, what is live in this environment, and what is in others."""
        run, stages = self._run, self._run.project.platform.stages
        parts = run.ledger.fingerprints.of(stage.id, CODE | {"gates"}, run.seen[stage.id].code)
        for edge in (e for e in run.ledger.edges_into[stage.id] if stages[e.source].kind == "check"):
            values = self._values(stages[edge.source], [use for use in edge.evidence if use.reason in _DATA])
            parts |= {Part("input", name): value for name, value in values if value}
        stacks = run.project.stacks.keys() & {stage.id, *reachable(run.ledger.above, [stage.id])}
        states = frozenset(run.store.digest(run.project.stacks[s].address.label)[:8] for s in stacks)
        code = run.store.digest([run.options.destroying, by_label(parts)])
        known = run.store.read(key_of("live", stage.id), list[LiveCode]) or []
        here = [live for live in known if live.states <= states or live.states >= states]
        mine = LiveCode(code, run.id, self._shown_at(stage.id), states)
        return mine, here[-1] if here else None, [live for live in known if live not in here]

    def going_live(self, stage: Stage) -> journal.Records:
        """What to record before a stage changes anything, so that no older review can undo it."""
        run, (mine, live, others) = self._run, self._live(stage)
        if live and live.code == mine.code:
            return {}
        if not live and stage.id in run.ledger.stored and not run.ledger.edits(stage):
            # With a receipt and no such record, this code went live before the record was kept.
            mine = replace(mine, since=0)
        return {key_of("live", stage.id): [*others[-_MAX_ENVIRONMENTS:], mine]}

    def dropped(self) -> list[Outcome]:
        """Reviewed work whose block is still there, and whose for_each no longer has its key."""
        run, stages = self._run, self._run.project.platform.stages
        blocks = {f"{block.type}.{block.labels[0]}" for block in run.project.manifest.blocks if block.labels}
        gone = [
            s for s in expected_work(run.options.review) if s not in stages and s.partition("[")[0] in blocks
        ]
        reason = "the review expects it to run, and now its for_each does not have it"
        return [Outcome(s, "held", reason, kind=self.reviewed[s].kind) for s in gone if not run.options.only]

    def finish(self, exit_code: int) -> None:
        """A review file is spent once a run has carried out all of it."""
        run, review = self._run, self._run.options.review
        expected = (stage for stage in expected_work(review) if stage in run.project.platform.stages)
        is_whole = exit_code == 0 and not run.options.job and all(map(run.is_selected, expected))
        if review and is_whole and not self._use.applied_by:
            spent = replace(self._use, applied_by=run.id)
            run.store.write({key_of("reviews", name): spent for name in (*review.continues, review.id)})

    def review_file(self, outcomes: Mapping[str, Outcome], notes: tuple[str, ...]) -> ReviewFile:
        run, earlier = self._run, self._run.options.review
        # Going on from a hold for a skip accepts that skip, with all that it skips in turn.
        nodes = (replace(node, reviewed=False) for node in run.loop.frontier.nodes.values())
        plain = replay(nodes, run.turns, run.options.planning)
        skipped = {stage for stage, outcome in plain.items() if outcome.status == "skipped"}
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            stages = tuple(pool.map(lambda o: self._entry(o, o.id in skipped), outcomes.values()))
        return ReviewFile(
            operation="destroy" if run.options.destroying else "apply",
            salt=self.salt,
            stages=stages,
            continues=(*earlier.continues, earlier.id) if earlier and not self._use.applied_by else (),
            notes=notes,
        )

    def _entry(self, outcome: Outcome, is_skipped: bool) -> ReviewedStage:
        run = self._run
        stage = run.project.platform.stages.get(outcome.id)
        if stage is None:
            return ReviewedStage(outcome.id, outcome.kind, outcome.status, outcome.reason)
        entry = ReviewedStage(stage.id, stage.kind, outcome.status)
        seen, earlier = run.seen.get(stage.id), self.reviewed.get(stage.id)
        gated = stage.kind in ("stack", "deploy") and run.is_selected(stage.id)
        if not gated or is_skipped or stage.when is False or outcome.status in ("failed", "unknown"):
            pass
        elif seen:
            entry = self._bound(stage, seen)
        elif earlier:
            # This run never showed it, so it keeps the review that it had.
            entry = replace(earlier, shown_at=self._shown_at(stage.id))
        elif not run.options.review and (not run.options.planning or outcome.status != "blocked"):
            entry = self._bound(stage, Seen(run.ledger.fingerprints.code(stage.id)))
        applied = outcome.status == "succeeded" and not run.options.planning
        if applied and stage.kind == "stack":
            # Its reviewed changes are made. The same ones again would be new work.
            entry = replace(entry, binding={}, digest=None)
        when_known = stage.id not in run.undecided if stage.id in run.turns else stage.when is not None
        return replace(
            entry,
            status=outcome.status,
            reason=outcome.reason,
            changes=() if applied else outcome.changes if seen or outcome.changes else entry.changes,
            verdicts=outcome.verdicts,
            waits_for=outcome.waits_for,
            when_known=earlier.when_known if earlier and stage.id not in run.turns else when_known,
        )

    def _bound(
        self, stage: Stage, seen: Seen, was_deferred: bool = False, version: int = VERSION
    ) -> ReviewedStage:
        kinds = in_version(REVIEW, version)
        parts = self._run.ledger.fingerprints.of(stage.id, kinds, seen.code)
        for kind, whole in _FILE_LISTS.items():
            files = {part: parts[part] for part in parts if part.kind == kind and not _is_open(part)}
            if len(files) > _MAX_NAMED_FILES:
                parts = {part: parts[part] for part in parts.keys() - files.keys()}
                parts[Part(whole)] = digest(by_label(files))
        parts |= self._inputs(stage, seen.plan_digest is not None and not was_deferred, version)
        if seen.modules and "remote modules" in kinds:
            parts[Part("remote modules")] = seen.modules
        binding = {
            label(part): digest(content, self.salt) if _is_open(part) else self._slow(content)
            for part, content in sorted(parts.items())
        }
        return ReviewedStage(
            *(stage.id, stage.kind, "held"),
            binding=binding,
            state=seen.state,
            digest=None if seen.plan_digest is None else self._slow(seen.plan_digest),
            version=version,
            shown_at=self._run.place,
        )

    def _inputs(self, stage: Stage, planned: bool, version: int) -> Iterator[tuple[Part, str]]:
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
            yield from ((Part("input", name), found) for name, found in values.items() if found)
            if not (run.options.planning and values and all(values.values())):
                yield Part("input source", edge.source), self._origin(edge.source, version)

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

    def _origin(self, source: str, version: int) -> str:
        """A digest of the code of a stage that hands on data, and of all the stages that feed it."""
        feeding = {source, *reachable(self._takes, [source])}
        for stage in in_order({stage: self._takes[stage] for stage in feeding}):
            self._origins(stage, version)
        return self._origins(source, version)

    def _origin_of(self, stage: str, version: int) -> str:
        code = self._run.ledger.fingerprints.of(stage, in_version(CODE, version))
        return digest([by_label(code), sorted(self._origins(s, version) for s in self._takes[stage])])

    @cached_property
    def _takes(self) -> dict[str, list[str]]:
        ledger = self._run.ledger
        return {
            stage: [e.source for e in edges if e.has(*_DATA) and ledger.guaranteed.is_above(e.source, stage)]
            for stage, edges in ledger.edges_into.items()
        }


def _is_open(part: Part) -> bool:
    """Code is as open to a reader of the review as the repository is. Any other part may hold a secret."""
    is_code = part.kind == "file" and part.name.endswith((*CONFIG_SUFFIXES, LOCK_FILE))
    return is_code or part.kind in (
        "prerequisites",
        "states above",
        "limits",
        "engine setting",
        "remote modules",
    )
