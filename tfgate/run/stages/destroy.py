"""A stack's turn in a destroy, and in the plan of one."""

from msgspec.structs import replace

from tfgate.engine.driver import SavedPlan
from tfgate.gate.decision import hold_for_state, wrong_state
from tfgate.model.diagnostics import TfgateError
from tfgate.model.graphs import reachable, reverse
from tfgate.model.outcomes import Outcome, count_changes
from tfgate.model.platform import Stage
from tfgate.model.values import Unknown, Value, is_known
from tfgate.model.wording import counted
from tfgate.run.stages.planning import from_current_states, has_known_env, plan_now
from tfgate.run.stages.stack import apply_plan, judge, note_plan, pass_gate
from tfgate.run.turn import Turn
from tfgate.terraform.source.resources import resource_graph

_STAND_IN = "unused-by-destroy"
_GONE = "comes from a stage whose outputs are gone, or were secret and not kept"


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
        raise TfgateError(
            f"its env {_GONE}. Take that value from a variable of the manifest, and pass it with --var"
        )
    driver = turn.driver()
    snapshot = driver.state()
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
    turn.stage = _with_stand_ins(turn, from_current_states(turn, stage))
    return None


def _with_stand_ins(turn: Turn, stage: Stage) -> Stage:
    """A destroy goes by the state, so any value will do for a variable that only resources and outputs use.

    An unknown input is left out of the variable file, so that the environment can give it instead.
    """
    assert stage.stack
    inputs, env = stage.stack.inputs, stage.env
    if isinstance(inputs, Unknown) or isinstance(env, Unknown):
        raise TfgateError(f"its {'env' if isinstance(env, Unknown) else 'inputs argument'} {_GONE}")

    def settled(key: str, variable: str | None, value: Value) -> Value:
        if is_known(value) or key in turn.run.environ:
            return value
        if variable is None or _decides_a_destroy(turn, variable):
            raise TfgateError(
                f"{key.removeprefix('TF_VAR_')} {_GONE}, and a destroy needs it. Set {key}, and run again"
            )
        turn.details.evidence += (f"var.{variable} {_GONE}. It gets a stand-in, unless you set {key}.",)
        return _filled(value)

    inputs = {name: settled(f"TF_VAR_{name}", name, value) for name, value in inputs.items()}
    env = {
        k: settled(k, k.removeprefix("TF_VAR_") if k.startswith("TF_VAR_") else None, v)
        for k, v in env.items()
    }
    return replace(
        stage, stack=replace(stage.stack, inputs=inputs), env={k: v for k, v in env.items() if is_known(v)}
    )


def _decides_a_destroy(turn: Turn, variable: str) -> bool:
    """Whether a provider, a data source or code that is not here could use it."""
    inspector = turn.run.project.inspector
    root = inspector.reader.read(turn.stage.path or ".")
    graph = resource_graph(inspector.module_graphs, root)
    onward = reverse(graph.prerequisites())
    reached = reachable(onward, [f"var.{variable}"] if f"var.{variable}" in onward else [])
    in_settings = any(d.may_mention(f"var.{variable}") for d in root.unnamed if d.block.type == "terraform")
    kinds = ("provider", "data", "ephemeral", "action")
    return (
        bool(graph.faults)
        or in_settings
        or any(graph.nodes[n].opaque or graph.nodes[n].kind in kinds for n in reached)
    )


def _filled(value: Value) -> Value:
    if isinstance(value, dict):
        return {key: _filled(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_filled, value))
    return _STAND_IN if isinstance(value, Unknown) else value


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
