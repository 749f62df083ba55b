"""The names that an expression refers to, found with no evaluation."""

from collections.abc import Iterator

from msgspec import Struct

from tfgate.hcl.syntax import (
    Access,
    Call,
    Conditional,
    Expr,
    For,
    Literal,
    ObjectExpr,
    Operation,
    Splat,
    Step,
    Template,
    Traversal,
    TupleExpr,
)

# None is a splat, or an index that only evaluation can tell.
PathStep = str | int | None


class Reference(Struct, frozen=True, gc=False):
    parts: tuple[PathStep, ...]
    line: int
    # Inside try() or can(), or read by lookup() with a default, so that its absence is no error.
    guarded: bool = False


def references(expr: Expr) -> list[Reference]:
    """Each traversal from a name that no `for` binds, as far as it goes."""
    found: list[Reference] = []
    _collect(expr, frozenset(), False, found)
    return found


def tries_with_no_fallback(expr: Expr) -> Iterator[Call]:
    """The calls of try() that choose among references, always run, and are not themselves caught."""
    if isinstance(expr, Call) and expr.name in ("try", "can"):
        if len(expr.arguments) > 1 and all(type(argument) is Traversal for argument in expr.arguments):
            yield expr
    elif not isinstance(expr, Literal | Traversal | Conditional | For | Operation):
        for child in expr.children:
            yield from tries_with_no_fallback(child)


def _collect(expr: Expr, bound: frozenset[str | None], guarded: bool, found: list[Reference]) -> None:
    inner: list[Expr] | tuple[Expr, ...]
    if type(expr) is Literal:
        return
    if type(expr) is Traversal or (isinstance(expr, Access | Call) and _starts_at_name(expr)):
        inner = []
        parts, has_default = _path(expr, inner)
        if parts[0] not in bound:
            found.append(Reference(parts, expr.line, guarded or has_default))
    elif type(expr) is Call:
        for place, argument in enumerate(expr.arguments, 1):
            caught = expr.name == "can" or (expr.name == "try" and place < len(expr.arguments))
            _collect(argument, bound, guarded or caught, found)
        return
    elif type(expr) is For:
        _collect(expr.collection, bound, guarded, found)
        bound = bound | {expr.key_name, expr.value_name}
        inner = [part for part in (expr.key, expr.value, expr.condition) if part]
    elif type(expr) is ObjectExpr:
        inner = [part for item in expr.items for part in item if type(part) is not Literal]
    elif type(expr) is TupleExpr:
        inner = expr.items
    elif type(expr) is Template:
        inner = expr.parts
    else:
        inner = expr.children
    for child in inner:
        _collect(child, bound, guarded, found)


def _starts_at_name(expr: Expr) -> bool:
    if type(expr) is Call:
        return expr.name == "lookup" and len(expr.arguments) > 1 and _starts_at_name(expr.arguments[0])
    return _starts_at_name(expr.target) if type(expr) is Access else type(expr) is Traversal


def _path(expr: Expr, inner: list[Expr]) -> tuple[tuple[PathStep, ...], bool]:
    """The parts, and whether a lookup() on the way has a default. Other expressions go to `inner`."""
    if type(expr) is Traversal:
        return (expr.root, *_parts(expr.steps, inner)), False
    if type(expr) is Access:
        parts, has_default = _path(expr.target, inner)
        return (*parts, *_parts(expr.steps, inner)), has_default
    assert type(expr) is Call
    target, key, *default = expr.arguments
    parts, has_default = _path(target, inner)
    parts = (*parts, *_parts((key,), inner))
    inner.extend(default)
    return parts, has_default or bool(default)


def _parts(steps: tuple[Step, ...], inner: list[Expr]) -> Iterator[PathStep]:
    for step in steps:
        if isinstance(step, str):
            yield step
        elif isinstance(step, Splat):
            yield None
            yield from _parts(step.steps, inner)
        elif type(step) is Literal and isinstance(step.value, str | int):
            yield step.value
        else:
            inner.append(step)
            yield None
