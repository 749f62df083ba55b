"""The tree that the parsers build. Chains are flat, so only real nesting makes it deep."""

from collections.abc import Iterator
from decimal import Decimal
from typing import TYPE_CHECKING, TypeAlias

from msgspec import Struct


class Expr(Struct, frozen=True, gc=False):
    if TYPE_CHECKING:
        # Each node type declares it, after its own fields.
        @property
        def line(self) -> int: ...

    @property
    def children(self) -> "tuple[Expr, ...]":
        return tuple(_expressions_in(tuple(getattr(self, name) for name in self.__struct_fields__)))


class Literal(Expr, frozen=True):
    value: bool | int | Decimal | str | None
    line: int


class Splat(Struct, frozen=True, gc=False):
    """A step that takes its own steps from each element."""

    steps: "tuple[Step, ...]"


# An attribute's name, an index or a splat.
Step: TypeAlias = str | Expr | Splat


class Traversal(Expr, frozen=True):
    """A name and the steps taken from it, as in `var.subnets[0].id`."""

    root: str
    steps: tuple[Step, ...]
    line: int


class Access(Expr, frozen=True):
    """Steps taken from something other than a name."""

    target: Expr
    steps: tuple[Step, ...]
    line: int


class Call(Expr, frozen=True):
    name: str
    arguments: tuple[Expr, ...]
    line: int
    # The last argument is followed by "...".
    expands: bool = False


class TupleExpr(Expr, frozen=True):
    items: tuple[Expr, ...]
    line: int


class ObjectExpr(Expr, frozen=True):
    """A bare key is a string Literal."""

    items: tuple[tuple[Expr, Expr], ...]
    line: int


class Unary(Expr, frozen=True):
    operator: str
    operand: Expr
    line: int


class Operation(Expr, frozen=True):
    """Binary operators, applied from left to right."""

    first: Expr
    rest: tuple[tuple[str, Expr], ...]
    line: int


class Conditional(Expr, frozen=True):
    condition: Expr
    then: Expr
    otherwise: Expr
    line: int


class For(Expr, frozen=True):
    key_name: str | None
    value_name: str
    collection: Expr
    # None when it builds a tuple.
    key: Expr | None
    value: Expr
    condition: Expr | None
    grouped: bool
    line: int


class Template(Expr, frozen=True):
    parts: tuple[Expr, ...]
    line: int


class TemplateFor(Expr, frozen=True):
    """A `%{ for }` directive: the strings that its loop gives, joined."""

    loop: For
    line: int


class Attribute(Struct, frozen=True, gc=False):
    name: str
    expr: Expr
    line: int
    # Offsets in the decoded text, from the name to the end of the expression.
    start: int
    end: int


class Body(Struct, frozen=True, gc=False):
    attributes: dict[str, Attribute]
    blocks: "list[Block]"


class Block(Struct, frozen=True, gc=False):
    type: str
    labels: tuple[str, ...]
    body: Body
    line: int
    end_line: int
    # Offsets in the decoded text, from the type to just past the closing brace.
    start: int
    end: int


def _expressions_in(fields: tuple[object, ...]) -> Iterator[Expr]:
    for field in fields:
        if isinstance(field, Expr):
            yield field
        elif isinstance(field, tuple):
            yield from _expressions_in(field)
        elif isinstance(field, Splat):
            yield from _expressions_in(field.steps)


def walk(expr: Expr) -> Iterator[Expr]:
    """Every node, in the order of the source."""
    pending = [expr]
    while pending:
        node = pending.pop()
        yield node
        if type(node) is not Literal:
            pending.extend(reversed(node.children))


def canonical(expr: Expr) -> str:
    """A text that ignores layout, comments and line numbers."""
    words: list[str] = []
    pending: list[object] = [expr]
    while pending:
        item = pending.pop()
        if isinstance(item, Expr | Splat):
            words.append(type(item).__name__)
            pending.extend(getattr(item, name) for name in item.__struct_fields__[::-1] if name != "line")
        elif isinstance(item, tuple):
            words.append(f"*{len(item)}")
            pending.extend(reversed(item))
        else:
            words.append(repr(item))
    return " ".join(words)
