"""A block of the manifest as plain data, in which comments and layout leave no trace."""

from tfgate.hcl.syntax import Expr, ObjectExpr, TupleExpr, canonical
from tfgate.model.values import Value, is_known
from tfgate.platform.manifest.arguments import BlockArguments, settle

# Edges are bound on their own, and the others change nothing about what a stage does.
_NOT_DEFINITION = frozenset({"needs", "gates", "for_each", "tags", "description", "stacks"})


def definition_of(block: BlockArguments, names: set[str] | None = None) -> dict[str, object]:
    """By argument. It can hold secrets. The names that its expressions use are added to `names`."""
    return _describe_block(block, set() if names is None else names)


def _describe_block(block: BlockArguments, names: set[str]) -> dict[str, object]:
    own: dict[str, object] = {
        name: _describe(block, attribute.expr, names, verbatim=name == "condition")
        for name, attribute in block.attributes.items()
        if name not in _NOT_DEFINITION
    }
    types = sorted({inner.type for inner in block.block.body.blocks})
    return own | {type_: [_describe_block(inner, names) for inner in block.nested(type_)] for type_ in types}


def _describe(block: BlockArguments, expr: Expr, names: set[str], verbatim: bool = False) -> object:
    """The value where it is known, so that an edit which leaves it alone changes nothing.

    Otherwise it is the expression, with everything that the expression used.
    """
    value, trace = block.traced(expr)
    names |= trace.names
    if not verbatim:
        if is_known(value := settle(value)):
            return ["value", value]
        if isinstance(expr, TupleExpr):
            return ["list", [_describe(block, item, names) for item in expr.items]]
        if isinstance(expr, ObjectExpr):
            return ["object", [[_describe(block, part, names) for part in item] for item in expr.items]]
    used: dict[str, object] = {"each": _outline((block.names or {}).get("each"))}
    for name in trace.names:
        root, _, rest = name.partition(".")
        if root == "var":
            used[name] = _outline(block.evaluation.variables[rest].value)
        elif root == "local":
            local = block.evaluation.locals[rest].expr
            found = settle(block.traced(local)[0])
            used[name] = found if is_known(found) else canonical(local)
    return ["expression", canonical(expr), used]


def _outline(value: Value) -> object:
    value = settle(value)
    return value if is_known(value) else None
