"""A stack's turn in a destroy, and in the plan of one."""

from tfgate.engine.driver import SavedPlan
from tfgate.engine.program import EngineFailed
from tfgate.gate.decision import hold_for_state, wrong_state
from tfgate.model.diagnostics import TfgateError
from tfgate.model.outcomes import Outcome, count_changes
from tfgate.model.wording import counted
from tfgate.run.current import has_known_env, has_known_inputs
from tfgate.run.stages.lost_inputs import with_lost_inputs
from tfgate.run.stages.planning import from_current_states, plan_now
from tfgate.run.stages.stack import apply_plan, judge, note_plan, pass_gate
from tfgate.run.turn import Turn


def plan(turn: Turn) -> Outcome:
    if ended := _look_at_state(turn, remember=False):
        return ended
    with turn.exclusively():
        return judge(turn, _plan(turn)) or turn.outcome("succeeded", count_changes(turn.details.changes))


def apply(turn: Turn) -> Outcome:
    stage = turn.stage.id
    if ended := _look_at_state(turn, remember=True) or _unapproved(turn):
        return ended
    with turn.exclusively():
        saved = _plan(turn)
        if stopped := pass_gate(turn, saved):
            return stopped
        destroys = [stage, *turn.run.graph.all_below(stage)]
        snapshot = apply_plan(turn, saved, destroys) if saved.has_changes else saved.driver.state()
        if snapshot.resources:
            raise TfgateError(f"its state still holds {snapshot.resources} resources after the destroy")
        return turn.outcome("succeeded", f"destroyed: {count_changes(turn.details.changes)}")


def _look_at_state(turn: Turn, remember: bool) -> Outcome | None:
    """None when there is something to destroy. The stage then has its inputs."""
    stage, gate = turn.stage.id, turn.services.gate
    turn.stage = from_current_states(turn, stage, env_only=True)
    if not has_known_env(turn.stage) and turn.run.project.stacks[stage].address.local_path is None:
        turn.stage = with_lost_inputs(turn, from_current_states(turn, stage))
    try:
        snapshot = (driver := turn.driver()).state()
    except EngineFailed as error:
        if error.exit.cause or has_known_inputs(turn.stage):
            raise
        # An input can hold the state's passphrase, or choose a module.
        turn.stage = with_lost_inputs(turn, from_current_states(turn, stage))
        snapshot = (driver := turn.driver()).state()
    if wrong := wrong_state(gate.reviews.stages.get(stage), gate.states.target(driver.address, snapshot)):
        return turn.held(wrong)
    if lost := gate.states.verify(stage, driver.address, snapshot):
        return turn.held(hold_for_state(stage, lost))
    if remember:
        gate.states.remember(stage, driver.address, snapshot)
    if not turn.is_selected and snapshot.resources:
        return turn.unmet(f"it still holds {counted(snapshot.resources, 'resource')}")
    if not (turn.is_selected and (snapshot.resources or snapshot.outputs)):
        return turn.outcome("succeeded", "nothing to destroy" if turn.is_selected else "it holds nothing")
    turn.stage = with_lost_inputs(turn, from_current_states(turn, stage))
    return None


def _plan(turn: Turn) -> SavedPlan:
    turn.begin(keep_receipt=True)
    saved = plan_now(turn, turn.driver(), may_use_early=False)
    note_plan(turn, saved)
    return saved


def _unapproved(turn: Turn) -> Outcome | None:
    """A destroy needs every approval above the stack."""
    graph = turn.run.graph
    for name in (
        name for name in sorted(graph.all_above(turn.stage.id)) if graph.stages[name].kind == "approval"
    ):
        stands, reason = turn.services.gate.approvals.stands(name)
        if not stands:
            return turn.outcome("held", f"it needs {name}, and {reason}", (name,))
    return None
