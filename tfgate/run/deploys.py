"""Deploys: a command that changes things, and so passes the gate."""

from tfgate.model.outcomes import Outcome
from tfgate.model.work import Work
from tfgate.platform.sources import differences
from tfgate.run.commands import command_line, verify_artifacts
from tfgate.run.retries import run_with_retries
from tfgate.run.reviewing import Reviewer
from tfgate.run.turn import Turn
from tfgate.store.records import Receipt


def deploy_turn(turn: Turn, work: Work, draft: Receipt, reviewer: Reviewer) -> Outcome:
    run, stage = turn.run, turn.stage
    if held := reviewer.admit(turn, (), f"$ {command_line(turn)}"):
        return held
    with run.alone(stage):
        # A prompt, or another run's hold on `exclusive`, can have taken any time.
        if edits := differences(run.seen[stage.id].sources.parts, run.ledger.sources(stage.id).parts):
            return turn.outcome("held", "it changed while it waited to start", evidence=tuple(edits))
        verify_artifacts(turn)
        turn.begin()
        turn.risk(receipt=run.ledger.complete(draft, {}, turn.entry.turn))
        return run_with_retries(turn, work, draft, "deployed")
