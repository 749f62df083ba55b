"""Runs a check's or a deploy's command until it passes, or its retries are spent."""

import shutil

from tfgate.model.outcomes import Outcome
from tfgate.model.work import Work
from tfgate.run.commands import attempt_command, own_error, publish
from tfgate.run.turn import Turn
from tfgate.store.records import Receipt

MAX_BACKOFF = 300.0


def run_with_retries(turn: Turn, work: Work, draft: Receipt, reason: str) -> Outcome:
    stopping = turn.run.supervisor.stopping
    turn.doing("running")
    while True:
        attempt = attempt_command(turn, turn.stage.timeout)
        if attempt.exit.ok:
            return publish(
                turn, draft, attempt, reason if turn.attempts == 1 else f"{reason} on try {turn.attempts}"
            )
        shutil.rmtree(attempt.folder, ignore_errors=True)
        if turn.attempts > turn.stage.retries or stopping.is_set():
            break
        pause = min(work.backoff * 2 ** (turn.attempts - 1), max(MAX_BACKOFF, work.backoff))
        turn.doing(f"{attempt.exit}; trying again in {pause:g}s")
        if stopping.wait(pause):
            break
        turn.run.claim.confirm()
        if turn.stage.kind == "deploy" and (edits := turn.edits_since(turn.run.seen[turn.stage.id].code)):
            reason = f"its command {attempt.exit}, and it was edited before its next try"
            return turn.outcome(
                "failed", reason, evidence=tuple(map(str, edits)), error=own_error(turn, attempt)
            )
        turn.attempts += 1
    tries = f" on the last of {turn.attempts} tries" if turn.attempts > 1 else ""
    return turn.outcome("failed", f"its command {attempt.exit}{tries}", error=own_error(turn, attempt))
