"""An approval is held until a person has given it for this code."""

from functools import partial

from tfgate.gate.decision import Ruling
from tfgate.model.outcomes import Outcome
from tfgate.run.change import is_needed
from tfgate.run.stages.deferral import not_run
from tfgate.run.turn import Turn

plan = drift = not_run


def apply(turn: Turn) -> Outcome:
    gate, name = turn.services.gate, turn.stage.id
    stands, reason = gate.approvals.stands(name, partial(gate.builds.is_built, name))
    if not (stands or is_needed(turn.run.graph, turn.run.options.review, name)):
        gate.approvals.leave_unasked(name)
        turn.details.selected = False
        return turn.outcome("succeeded", "nobody is asked, as nothing behind it is to change")
    return turn.outcome("succeeded", reason) if stands else turn.held(Ruling("hold", reason))
