"""Type constraints, such as `map(object({ size = optional(number, 1) }))`."""

from collections.abc import Mapping

from msgspec import Struct

from tfgate.hcl.convert import (
    mismatch,
    set_or_unknown,
    to_bool,
    to_dict,
    to_list,
    to_number,
    to_string,
    unify,
)
from tfgate.hcl.evaluator import Scope, evaluate
from tfgate.hcl.limits import PastLimit
from tfgate.hcl.syntax import Call, Expr, Literal, ObjectExpr, Traversal, TupleExpr
from tfgate.model.diagnostics import did_you_mean, invalid
from tfgate.model.values import BadValue, Unknown, Value

_PRIMITIVES = {"string": to_string, "number": to_number, "bool": to_bool}
_COLLECTIONS = ("list", "set", "map")


class Type(Struct, frozen=True):
    # "any", "string", "number", "bool", "list", "set", "map", "tuple" or "object".
    kind: str
    # One for a list, set or map, and one for each place in a tuple.
    elements: "tuple[Type, ...]" = ()
    attributes: "Mapping[str, Type]" = {}
    # Every optional attribute, with its default or None.
    defaults: Mapping[str, Value] = {}


ANY = Type("any")


def is_primitive(constraint: Type) -> bool:
    return constraint.kind in _PRIMITIVES


def parse_type(expr: Expr, file: str) -> Type:
    match expr:
        case Traversal(root=name, steps=()) if name in (*_PRIMITIVES, "any"):
            return Type(name)
        case Traversal(root="list" | "map" as name, steps=()):
            return Type(name, (ANY,))
        case Call(name=name, arguments=(element,)) if name in _COLLECTIONS:
            return Type(name, (parse_type(element, file),))
        case Call(name="tuple", arguments=(TupleExpr(items=items),)):
            return Type("tuple", tuple(parse_type(item, file) for item in items))
        case Call(name="object", arguments=(ObjectExpr() as shape,)):
            return _object_type(shape, file)
    hint = did_you_mean(expr.root, _PRIMITIVES) if isinstance(expr, Traversal) else ""
    raise invalid(
        "invalid-value",
        f"Expected a type, with no quotes, such as string, list(string) or object({{ a = number }}).{hint}",
        file,
        expr.line,
    )


def _object_type(shape: ObjectExpr, file: str) -> Type:
    attributes: dict[str, Type] = {}
    defaults: dict[str, Value] = {}
    for key, item in shape.items:
        if not (isinstance(key, Literal) and isinstance(name := key.value, str)):
            raise invalid("invalid-value", "An object type's keys are plain names.", file, key.line)
        if isinstance(item, Call) and item.name == "optional" and len(item.arguments) in (1, 2):
            attributes[name] = parse_type(item.arguments[0], file)
            default = evaluate(item.arguments[1], Scope({}, file)) if item.arguments[1:] else None
            try:
                defaults[name] = convert(default, attributes[name])
            except BadValue as error:
                message = f"The default of {name} does not fit its type. {error}"
                raise invalid("invalid-value", message, file, item.line) from None
        else:
            attributes[name] = parse_type(item, file)
    return Type("object", (), attributes, defaults)


def convert(value: Value, constraint: Type) -> Value:
    """Null and unknown values fit every type."""
    kind = constraint.kind
    if kind == "any" or value is None or isinstance(value, Unknown):
        return value
    if kind in _PRIMITIVES:
        return _PRIMITIVES[kind](value)
    if kind == "object":
        return _convert_object(to_dict(value), constraint)
    if kind == "tuple":
        if len(items := to_list(value)) != len(constraint.elements):
            raise mismatch(f"exactly {len(constraint.elements)} elements", value)
        return [_part(n, item, constraint.elements[n]) for n, item in enumerate(items)]
    pairs: list[tuple[str | int, Value]]
    pairs = list(to_dict(value).items()) if kind == "map" else list(enumerate(to_list(value)))
    items = [_part(place, item, constraint.elements[0]) for place, item in pairs]
    if constraint.elements[0] == ANY:
        items = unify(items)
    if kind == "map":
        return {str(name): item for (name, _), item in zip(pairs, items, strict=True)}
    return items if kind == "list" else set_or_unknown(items)


def _convert_object(given: dict[str, Value], constraint: Type) -> Value:
    result: dict[str, Value] = {}
    for name, inner in constraint.attributes.items():
        if given.get(name) is None and name in constraint.defaults:
            result[name] = constraint.defaults[name]
        elif name in given:
            result[name] = _part(name, given[name], inner)
        else:
            raise BadValue(f'The attribute "{name}" is required.')
    return result


def _part(place: str | int, value: Value, constraint: Type) -> Value:
    try:
        return convert(value, constraint)
    except PastLimit:
        raise
    except BadValue as error:
        raise BadValue(f"At [{place!r}]: {error}".replace("'", '"')) from None
