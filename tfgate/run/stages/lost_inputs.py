"""In a destroy: the inputs that come from outputs which are gone, or which were secret and not kept."""

from contextlib import suppress

from msgspec.structs import replace

from tfgate.hcl.convert import to_json
from tfgate.hcl.types import ANY, Type, is_primitive, parse_type
from tfgate.model.diagnostics import InvalidInput, TfgateError
from tfgate.model.graphs import reachable, reverse
from tfgate.model.platform import Stage
from tfgate.model.values import Unknown, Value, is_known
from tfgate.run.turn import Turn
from tfgate.terraform.source.arguments import parsed_value
from tfgate.terraform.source.modules import Module

_STAND_IN = "unused-by-destroy"
_GONE = "comes from a stage whose outputs are gone, or were secret and not kept"
_PREFIX = "TF_VAR_"


def with_lost_inputs(turn: Turn, stage: Stage) -> Stage:
    """Each is taken from the environment, or else gets a stand-in.

    A destroy goes by the state, so any value will do for a variable that only resources and outputs use.
    """
    assert stage.stack
    inputs, env = stage.stack.inputs, stage.env
    if isinstance(inputs, Unknown) or isinstance(env, Unknown):
        raise TfgateError(f"its {'env' if isinstance(env, Unknown) else 'inputs argument'} {_GONE}")
    root, given = turn.run.project.inspector.module(stage.path or "."), turn.run.environ

    def text(key: str, value: Value) -> str:
        name = key.removeprefix(_PREFIX)
        if key in given:
            turn.services.secrets.add({name: given[key]})
            return given[key]
        if name == key or _decides_a_destroy(turn, root, name):
            raise TfgateError(f"{name} {_GONE}, and a destroy needs it. Set {key}, and run again")
        note = f"var.{name} {_GONE}. It gets a stand-in, unless you set {key}."
        turn.details.evidence = tuple(dict.fromkeys([*turn.details.evidence, note]))
        filled = _filled(value, _type(root, name))
        return filled if isinstance(filled, str) else to_json(filled)

    def typed(name: str, value: Value) -> Value:
        """It stays an input, so that it beats the stack's variable files as it did in the apply."""
        found, type_ = text(_PREFIX + name, value), _type(root, name)
        is_text = is_primitive(type_) or (type_ == ANY and isinstance(value, Unknown))
        if not is_known(parsed := found if is_text else parsed_value(found, _PREFIX + name)):
            raise TfgateError(f"{_PREFIX}{name} does not hold a valid value")
        return parsed

    inputs = {name: value if is_known(value) else typed(name, value) for name, value in inputs.items()}
    env = {key: value if is_known(value) else text(key, value) for key, value in env.items()}
    return replace(stage, stack=replace(stage.stack, inputs=inputs), env=env)


def _type(root: Module, variable: str) -> Type:
    declared = root.named.get(f"var.{variable}")
    with suppress(InvalidInput):
        if declared and (written := declared.expr("type")):
            return parse_type(written, declared.file)
    return ANY


def _decides_a_destroy(turn: Turn, root: Module, variable: str) -> bool:
    """Whether the backend, a provider, a data source or code that is not here could use it."""
    graph, node = turn.run.project.inspector.resource_graph(root.folder), f"var.{variable}"
    reached = reachable(reverse(graph.prerequisites()), [node] if node in graph.nodes else [])
    settings = [d for d in root.unnamed if d.block.type == "terraform"]
    if graph.faults or any(d.may_mention(name) for d in settings for name in (node, *reached)):
        return True
    kinds = ("provider", "data", "ephemeral", "action")
    return any(graph.nodes[name].opaque or graph.nodes[name].kind in kinds for name in reached)


def _filled(value: Value, type_: Type) -> Value:
    inner = type_.elements[0] if type_.elements else ANY
    if isinstance(value, dict):
        return {key: _filled(item, type_.attributes.get(key, inner)) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, inner) for item in value]
    if not isinstance(value, Unknown):
        return value
    if type_.kind == "object":
        return {key: _filled(value, part) for key, part in type_.attributes.items()}
    if type_.kind == "tuple":
        return [_filled(value, part) for part in type_.elements]
    empty: dict[str, Value] = {"number": 0, "bool": False, "list": [], "set": [], "map": {}}
    return empty.get(type_.kind, _STAND_IN)
