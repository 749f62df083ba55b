"""Our parser against python-hcl2, which shares no code with it. FUZZ_SCALE=50 makes a longer run."""

import random
from decimal import Decimal

import hcl2
import pytest
from lark import LarkError

from tests.hcl.helpers import SCALE
from tests.sandbox import FIXTURES
from tfgate.hcl.parser import parse_file
from tfgate.hcl.syntax import Literal, ObjectExpr, Traversal, TupleExpr, Unary

AS_VALUES = hcl2.SerializationOptions(
    with_comments=False,
    with_meta=True,
    strip_string_quotes=True,
    preserve_heredocs=False,
    preserve_scientific_notation=False,
)
NOT_COMPARABLE = {
    # python-hcl2 keeps a literal in parentheses as text.
    "expressions.hcl",
    "parens_literal.tf",
    # It reads "$${" on to the next "}", and loses an argument that Terraform sees.
    "escape_unclosed_swallows_attr.tf",
}
FILES = sorted(
    path
    for suffix in ("tf", "hcl", "tfvars")
    for path in FIXTURES.rglob(f"*.{suffix}")
    if not {"invalid", ".terraform", ".tfgate", *NOT_COMPARABLE} & set(path.relative_to(FIXTURES).parts)
)

NAMES = ["a", "name", "with-dash", "_under", "x1", "count", "format", "input"]
TEXT = [*"ab #/{}=é😀", "//", "/*", r"\n", r"\t", r"\"", "\\\\", r"\u00e9", "$${a}", "%%{b}", "$ ", "% "]
SCALARS = ["true", "false", "null", "0", "7", "-3", "1.5", "-0.25", "1e3", "12345678901234567890"]
EXPRESSIONS = [
    "var.a",
    "a.b[0].c",
    "a[*].id",
    'f(1, "}", b...)',
    "a ? 1 : 2",
    "(1 + 2) * a",
    "!a && b",
    '"x${a["k"]}y"',
    '"%{ if a }b%{ endif }"',
    "[for x in a : x if x]",
    "{ for k, v in a : k => v }",
]
LINE_ENDS = ["\n", "\n", "\n\n", " # a = {\n", ' // "\n', "\n/* b {\n */\n"]


def assert_same_body(ours, theirs):
    blocks = {}
    for block in ours.blocks:
        blocks.setdefault(block.type, []).append(block)
    assert {*ours.attributes, *blocks} == theirs.keys() - {"__is_block__", "__start_line__", "__end_line__"}
    for name, attribute in ours.attributes.items():
        assert_same_value(attribute.expr, theirs[name])
    for kind, alike in blocks.items():
        for block, other in zip(alike, theirs[kind], strict=True):
            labels = []
            while "__is_block__" not in other:
                ((label, other),) = other.items()
                labels.append(label)
            assert list(block.labels) == labels
            assert (block.line, block.end_line) == (other["__start_line__"], other["__end_line__"])
            assert_same_body(block.body, other)


def assert_same_value(ours, theirs):
    match ours:
        case Literal(str() | bool() | None as value):
            assert (type(value), value) == (type(theirs), theirs)
        case Literal(number):
            assert number == Decimal(str(theirs))
        case Unary("-", Literal(int() | Decimal() as number)):
            assert -number == Decimal(str(theirs))
        case TupleExpr(items):
            assert isinstance(theirs, list)
            for item, other in zip(items, theirs, strict=True):
                assert_same_value(item, other)
        case ObjectExpr(items) if all(isinstance(key, Literal) for key, _ in items):
            named = {str(key.value): item for key, item in items}
            assert list(named) == list(theirs)
            for name, item in named.items():
                assert_same_value(item, theirs[name])
        case ObjectExpr(items):
            assert isinstance(theirs, dict) and len(items) == len(theirs)
        case Traversal(root, ()):
            assert theirs in (root, f"${{{root}}}")
        case _:
            # python-hcl2 gives any other expression as a template.
            assert isinstance(theirs, str) and ("${" in theirs or "%{" in theirs)


def string(chance):
    return '"' + "".join(chance.choices(TEXT, k=chance.randint(0, 4))) + '"'


def value(chance, depth):
    kind = chance.choice(["string", "scalar", "expression", *["tuple", "object"] * bool(depth)])
    if kind == "tuple":
        items = [value(chance, depth - 1) for _ in range(chance.randint(0, 3))]
        comma = chance.choice([", ", ",\n", ", # ]\n"])
        return f"[{comma.join(items)}{chance.choice(['', comma]) if items else ''}]"
    if kind == "object":
        keys = chance.sample([*NAMES, '"a b"', '"é"'], chance.randint(0, 3))
        items = [f"{key} {chance.choice('=:')} {value(chance, depth - 1)}" for key in keys]
        return "{ " + chance.choice([", ", "\n", ",\n"]).join(items) + " }"
    return string(chance) if kind == "string" else chance.choice(SCALARS if kind == "scalar" else EXPRESSIONS)


def heredoc(chance):
    lines = chance.choices(["a", "  b", '    "c" # }', "  EOT2", r"  \n"], k=chance.randint(1, 3))
    return "\n".join([chance.choice(["<<EOT", "<<-EOT"]), *lines, "EOT\n"])


def body(chance, depth):
    items = []
    for name in chance.sample(NAMES, chance.randint(0, 4)):
        written = heredoc(chance) if chance.random() < 0.1 else value(chance, 2) + chance.choice(LINE_ENDS)
        items.append(name + chance.choice([" = ", "=", "\t=  "]) + written)
    for _ in range(chance.randint(0, depth)):
        labels = [chance.choice([string(chance), *NAMES[:3]]) for _ in range(chance.randint(0, 2))]
        inside = chance.choice(["", f" a = {string(chance)} ", *["\n" + body(chance, depth - 1)] * 4])
        head = " ".join([chance.choice(["resource", "dynamic", "b-1"]), *labels])
        items.append(f"{head} {{{inside}}}{chance.choice(LINE_ENDS)}")
    chance.shuffle(items)
    return "".join(items)


def test_generated_files_read_the_same():
    chance = random.Random(5)
    for _ in range(200 * SCALE):
        text = body(chance, 3)
        assert_same_body(
            parse_file(text.encode(), "main.tf"), hcl2.loads(text, serialization_options=AS_VALUES)
        )


def test_the_fixtures_read_the_same_where_python_hcl2_accepts_them():
    compared = 0
    for path in FILES:
        ours = parse_file(path.read_bytes(), path.name)
        try:
            theirs = hcl2.loads(path.read_bytes().decode(), serialization_options=AS_VALUES)
        except (LarkError, UnicodeError):
            assert path.is_relative_to(FIXTURES / "hcl") or not path.read_bytes().isascii(), path
            continue
        assert_same_body(ours, theirs)
        compared += 1
    assert compared > 80


@pytest.mark.parametrize(
    "other", ['b "l" { x = 1 }', 'b "m" { x = [1] }', 'b "l" { y = [1] }', 'b "l" { x = [2] }', "c {}", ""]
)
def test_the_comparison_sees_a_difference(other):
    with pytest.raises((AssertionError, ValueError)):
        theirs = hcl2.loads(other, serialization_options=AS_VALUES)
        assert_same_body(parse_file(b'b "l" { x = [1] }', "main.tf"), theirs)
