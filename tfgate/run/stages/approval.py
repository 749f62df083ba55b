"""An approval is held until a person has given it for this code."""

from functools import partial

from tfgate.gate.decision import Ruling
from tfgate.model.outcomes import Outcome
from tfgate.run.stages.deferral import not_run
from tfgate.run.turn import Turn

plan = drift = not_run


def apply(turn: Turn) -> Outcome:
    gate = turn.services.gate
    stands, reason = gate.approvals.stands(turn.stage.id, partial(gate.builds.is_built, turn.stage.id))
    return turn.outcome("succeeded", reason) if stands else turn.held(Ruling("hold", reason))
