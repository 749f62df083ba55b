"""Takes a released stage through its turn, whatever its kind, and never lets an error pass as success."""

import errno
import shutil
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from tfgate.engine.program import EngineFailed
from tfgate.model.diagnostics import TfgateError
from tfgate.model.outcomes import Change, Outcome
from tfgate.model.platform import Stage
from tfgate.platform.manifest.arguments import BlockArguments
from tfgate.platform.manifest.stages import read_work
from tfgate.process import logs
from tfgate.process.supervisor import Stopped
from tfgate.run.ahead import ahead_folder
from tfgate.run.approvals import approval_turn
from tfgate.run.checks import check_turn
from tfgate.run.commands import republish, verify_artifacts
from tfgate.run.context import Run, Seen
from tfgate.run.deferral import awaited_inputs, defer, require_inputs
from tfgate.run.deploys import deploy_turn
from tfgate.run.destroying import destroy_turn
from tfgate.run.reuse import credentials, rebuilt_artifacts, staleness
from tfgate.run.reviewing import Reviewer
from tfgate.run.stacks import engine_error, stack_turn
from tfgate.run.turn import Turn
from tfgate.run.workspaces import Workspaces
from tfgate.scheduler.triggers import WHEN_IS_FALSE
from tfgate.store import artifacts, journal
from tfgate.store.storage import StoreError

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG)


@dataclass(frozen=True)
class Dispatcher:
    run: Run
    spaces: Workspaces
    reviewer: Reviewer

    def take_turn(self, stage: str) -> Outcome:
        run = self.run
        turn = Turn(run, run.project.platform.stages[stage], journal.new_entry(stage))
        outcome = run.secrets.mask_outcome(self._guarded(turn))
        with suppress(OSError):
            if logs.seal(turn.log, run.secrets.mask):
                outcome = replace(outcome, log=turn.log.relative_to(run.root).as_posix())
        for folder in (turn.work, ahead_folder(run, stage)):
            shutil.rmtree(folder, ignore_errors=True)
        run.turns[stage] = outcome
        try:
            turn.end(outcome)
            # Another job may still be reading the files of the success before this one.
            kept = [r.artifacts for r in (run.ledger.earned.get(stage), run.ledger.stored.get(stage)) if r]
            if turn.attempts and any(kept):
                artifacts.drop_others(run.store, stage, kept)
        except StoreError as error:
            run.abort(str(error))
            if turn.attempts:
                return replace(
                    outcome, status="unknown", reason="it ran, and its result could not be recorded"
                )
        return outcome

    def _guarded(self, turn: Turn) -> Outcome:
        try:
            return self._by_kind(turn)
        except Stopped:
            turn.attempts = 0
            return turn.outcome("not_started", "the run stopped first")
        except StoreError as error:
            self.run.abort(str(error))
            if turn.at_risk:
                return turn.outcome("unknown", "the store failed while it ran")
            return turn.outcome("not_started", "the store could not record its start")
        except EngineFailed as error:
            return turn.outcome("failed", str(error), error=engine_error(self.run, error))
        except UnicodeError:
            return turn.outcome("failed", "one of its variables or file names is not valid UTF-8")
        except (TfgateError, OSError) as error:
            if isinstance(error, OSError) and error.errno in _DISK_FAULTS:
                self.run.abort(f"Cannot write below {self.run.home}: {error.strerror}.")
            return turn.outcome("failed", str(error))

    def _by_kind(self, turn: Turn) -> Outcome:
        run, kind = self.run, turn.stage.kind
        if run.supervisor.stopping.is_set():
            raise Stopped
        if run.options.destroying and kind == "stack":
            return destroy_turn(turn, self.spaces, self.reviewer)
        if turn.role == "joined" and kind != "approval" and (recorded := _unless_succeeded(turn)):
            return recorded
        run.ledger.fingerprints.take(turn.stage.id)
        turn.stage, arguments = run.resolve(turn.stage.id)
        if turn.stage.when is False:
            return turn.outcome("skipped", WHEN_IS_FALSE)
        if turn.stage.when is None:
            run.undecided.add(turn.stage.id)
        if not run.unsettled.isdisjoint(run.ledger.above[turn.stage.id]):
            run.unsettled.add(turn.stage.id)
        if kind == "approval":
            return _not_run(turn) if run.options.planning else approval_turn(turn)
        if kind != "deploy":
            verify_artifacts(turn)
        if kind == "stack":
            return stack_turn(turn, self.spaces[turn.stage.id], self.reviewer)
        return self._command_turn(turn, arguments)

    def _command_turn(self, turn: Turn, arguments: BlockArguments) -> Outcome:
        run, stage = self.run, turn.stage
        run.seen[stage.id] = Seen(run.ledger.fingerprints.code(stage.id))
        if stage.kind == "check":
            run.ledger.checked.note(stage.id)
        draft = run.ledger.draft(stage)
        found = staleness(run, run.ledger, stage)
        stale = found.reasons
        if not stale and stage.id not in run.rerun:
            receipt = run.ledger.stored[stage.id]
            try:
                if published := republish(run, receipt):
                    return turn.reuse(receipt, published)
                stale = ["its sensitive outputs are needed, and are never stored"]
                turn.doing(f"its earlier success cannot stand in: {stale[0]}")
            except artifacts.BadArtifact as error:
                stale = [str(error)]
        elif not found.own and turn.role == "changed":
            # It is unchanged itself, and runs as the prerequisite of what has.
            turn.details["selected"] = False
        elif not stale and _results_are_in_use(run, stage.id):
            turn.earlier = run.ledger.stored[stage.id]
        if run.options.planning:
            if stage.kind != "check":
                return _not_run(turn)
            above = [source for source in run.ledger.above[stage.id] if source in run.unsettled]
            if waits := awaited_inputs(run, stage.id) or above:
                _stands(run, stage)
                return defer(turn, waits)
        if turn.role == "joined" and awaited_inputs(run, stage.id):
            return turn.unmet(", ".join(stale[:3]))
        require_inputs(run, stage.id)
        work = read_work(arguments)
        if stage.kind == "deploy":
            if not run.is_selected(stage.id):
                return turn.unmet(", ".join(stale[:3]))
            return deploy_turn(turn, work, draft, self.reviewer)
        with run.alone(stage):
            if stage.kind == "check":
                return check_turn(turn, work, draft)
            # Its HTTP and TLS libraries are slow to load.
            from tfgate.run.probes import probe_turn

            return probe_turn(turn, work, draft)


def _not_run(turn: Turn) -> Outcome:
    run, stage = turn.run, turn.stage
    run.unsettled.add(stage.id)
    receipt = run.ledger.stored.get(stage.id)
    if run.options.operation == "drift" and receipt and (published := republish(run, receipt)):
        # What is there now was built with the outputs of its last success.
        run.published[stage.id] = published
    reason = f"{run.options.operation} runs no {stage.kind}"
    if stage.kind == "approval":
        return turn.outcome("not_started", reason)
    stale = _stands(run, stage)
    if stale and stage.kind == "deploy" and run.options.operation == "plan" and run.is_selected(stage.id):
        more = f" and {len(stale) - 3} more" if len(stale) > 3 else ""
        reason = f"it has something to deploy: {', '.join(stale[:3])}{more}"
        return turn.outcome("not_started", reason, changes=(Change(stage.id, "deploy"),))
    return turn.outcome("not_started", reason)


def _stands(run: Run, stage: Stage) -> list[str]:
    """For a stage that a plan does not run: why its last success would not stand."""
    stale = run.ledger.staleness(stage, credentials(run, stage.id) | rebuilt_artifacts(run, stage.id)).own
    if not stale:
        run.ledger.standing[stage.id] = run.ledger.stored[stage.id]
    return stale


def _results_are_in_use(run: Run, stage: str) -> bool:
    """Whether a resumed run has reviewed or shipped what this check built. It goes on with that build."""
    readers = (
        e.target for e in run.project.platform.edges if e.source == stage and e.has("outputs", "artifacts")
    )
    entries = (journal.entry_of(run.store, run.id, reader) for reader in readers)
    return any(run.options.review or (entry and entry.token) for entry in entries)


def _unless_succeeded(turn: Turn) -> Outcome | None:
    """What another job of this run recorded for the stage, unless that was a success."""
    entry = journal.entry_of(turn.run.store, turn.run.id, turn.stage.id)
    if entry is None or entry.outcome is None or entry.outcome.status == "not_started":
        return turn.unmet(f"run {turn.run.id} has no result for it")
    return None if entry.outcome.status == "succeeded" else replace(entry.outcome, selected=False, log=None)
