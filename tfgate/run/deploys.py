"""Deploys: a command that changes things, and so passes the gate."""

from tfgate.model.outcomes import Outcome
from tfgate.model.work import Work
from tfgate.run.commands import command_line, verify_artifacts
from tfgate.run.retries import run_with_retries
from tfgate.run.reviewing import Reviewer
from tfgate.run.turn import Turn
from tfgate.store.records import Receipt


def deploy_turn(turn: Turn, work: Work, draft: Receipt, reviewer: Reviewer) -> Outcome:
    run, stage = turn.run, turn.stage
    with run.alone(stage):
        # Another run's hold on `exclusive` can take any time, so the gate comes after it.
        if held := reviewer.admit(turn, (), f"$ {command_line(turn)}"):
            return held
        verify_artifacts(turn)
        turn.begin()
        turn.risk(receipt=run.ledger.complete(draft, {}, turn.entry.turn), live=reviewer.going_live(stage))
        return run_with_retries(turn, work, draft, "deployed")
