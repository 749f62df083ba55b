"""Checks: assert blocks and a command."""

from tfgate.model.outcomes import Outcome
from tfgate.model.work import Work
from tfgate.process import logs
from tfgate.run.commands import publish
from tfgate.run.retries import run_with_retries
from tfgate.run.turn import Turn
from tfgate.store.records import Receipt


def check_turn(turn: Turn, work: Work, draft: Receipt) -> Outcome:
    turn.begin(voids=not turn.run.options.planning)
    if broken := [assertion.message for assertion in work.assertions if not assertion.holds]:
        logs.note(turn.raw, "\n".join(broken))
        return turn.outcome("failed", " ".join(broken))
    if turn.stage.command:
        return run_with_retries(turn, work, draft, "passed")
    return publish(turn, draft, None, "passed")
