"""A stack's turn in a destroy."""

from tfgate.gate.decision import wrong_state
from tfgate.model.diagnostics import TfgateError
from tfgate.model.graphs import reachable
from tfgate.model.outcomes import Outcome, count_changes
from tfgate.run.ahead import from_current_state, has_known_env, has_known_inputs
from tfgate.run.approvals import covered_code, standing
from tfgate.run.reviewing import Reviewer
from tfgate.run.stacks import apply_plan, held_for_state, judge, note_plan, pass_gate, state_after_apply
from tfgate.run.turn import Turn
from tfgate.run.workspaces import Workspaces

_NO_INPUTS = "its {} come from a stage whose outputs are gone, or were secret and not kept. Apply that first"


def destroy_turn(turn: Turn, spaces: Workspaces, reviewer: Reviewer) -> Outcome:
    run, space = turn.run, spaces[turn.stage.id]
    stage = from_current_state(run, spaces, turn.stage.id, env_only=True)
    if not has_known_env(stage) and space.address.local_path is None:
        raise TfgateError(_NO_INPUTS.format("env values"))
    snapshot = space.state(stage, space.driver(stage, turn.work, turn.raw))
    if wrong := wrong_state(reviewer.reviewed.get(stage.id), space.target(snapshot)):
        return turn.outcome("held", wrong.reason, evidence=wrong.evidence)
    if lost := run.states.problem(stage.id, space.described(snapshot)):
        return held_for_state(turn, lost)
    if not run.options.planning:
        run.states.remember(stage.id, space.described(snapshot))
    if not run.is_selected(stage.id):
        if snapshot.resources:
            return turn.unmet(f"it still holds {snapshot.resources} resource{'s' * (snapshot.resources > 1)}")
        return turn.outcome("succeeded", "it holds nothing")
    if not snapshot.resources and not snapshot.outputs:
        return turn.outcome("succeeded", "nothing to destroy")
    stage = turn.stage = from_current_state(run, spaces, stage.id)
    if not has_known_inputs(stage):
        raise TfgateError(_NO_INPUTS.format("inputs"))
    if not run.options.planning and (held := _unapproved(turn)):
        return held
    with run.alone(stage):
        turn.begin(voids=False)
        turn.doing("planning")
        driver = space.driver(stage, turn.work, turn.raw)
        planned = space.plan(stage, driver, turn.work)
        note_plan(turn, space, planned)
        counted = count_changes(turn.details["changes"])
        if run.options.planning:
            return judge(turn, planned) or turn.outcome("succeeded", counted)
        voids = [stage.id, *reachable(run.ledger.below, [stage.id])]
        stopped = pass_gate(turn, planned, reviewer)
        if stopped := stopped or (
            apply_plan(turn, space, planned, reviewer, voids) if planned.has_changes else None
        ):
            return stopped
        if left := state_after_apply(turn, space, planned).resources:
            raise TfgateError(f"its state still holds {left} resources after the destroy")
        return turn.outcome("succeeded", f"destroyed: {counted}")


def _unapproved(turn: Turn) -> Outcome | None:
    """What needs an approval to change needs it to be destroyed."""
    ledger, stages = turn.run.ledger, turn.run.project.platform.stages
    for stage in sorted(reachable(ledger.above, [turn.stage.id])):
        if stages[stage].kind == "approval":
            stands, reason = standing(ledger, stage, covered_code(ledger, stage))
            if not stands:
                return turn.outcome("held", f"it needs {stage}, and {reason}", waits_for=(stage,))
    return None
