import json
from decimal import Decimal

import pytest

from tests.hcl.helpers import Locals
from tests.sandbox import FIXTURES
from tfgate.hcl.evaluator import Scope, evaluate
from tfgate.hcl.parser import MAX_FILE_BYTES, decode, parse_expression, parse_file
from tfgate.hcl.references import references
from tfgate.hcl.syntax import Call, canonical, walk
from tfgate.model.diagnostics import InvalidInput
from tfgate.model.values import Unknown

CASES = FIXTURES / "hcl"
EXPECTED = json.loads((CASES / "expected.json").read_text(), parse_float=Decimal)


def refusal(data):
    with pytest.raises(InvalidInput) as raised:
        parse_file(data if isinstance(data, bytes) else data.encode(), "main.tf")
    (finding,) = raised.value.findings
    assert (finding.code, finding.file) == ("syntax", "main.tf")
    return finding


@pytest.mark.parametrize("name", sorted(path.stem for path in CASES.glob("valid/*.tf")))
def test_valid_files_give_what_terraform_planned(name):
    blocks = parse_file((CASES / f"valid/{name}.tf").read_bytes(), name).blocks
    resources = {".".join(block.labels): block for block in blocks if block.type == "resource"}
    local = Locals({n: a.expr for b in blocks if b.type == "locals" for n, a in b.body.attributes.items()})
    expr = resources["terraform_data.t"].body.attributes["input"].expr
    value = evaluate(expr, Scope({"local": local}, name, strict=False))

    assert sorted(resources) == EXPECTED[name]["resources"]
    assert sorted({".".join(found.parts[:2]) for found in references(expr)}) == EXPECTED[name]["references"]
    assert isinstance(value, Unknown) if "provider_function" in name else value == EXPECTED[name]["input"]


@pytest.mark.parametrize("path", sorted(CASES.glob("invalid/*.tf")), ids=lambda path: path.stem)
def test_invalid_files_are_refused_at_the_right_line(path):
    lines = {
        "directive_escaped_quotes": 5,
        "unclosed_interp": 5,
        "duplicate_attribute": 3,
        "unclosed_block": 1,
    }
    lines |= dict.fromkeys(("extra_brace", "list_missing_comma", "unclosed_comment"), 4)
    assert refusal(path.read_bytes()).line == lines.get(path.stem, 2)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("a = “b”", "smart"),
        ("a =\xa01", "non-breaking"),
        ("a = 'b'", "single quotes"),
        ("a = 1\rb = 2\n", "carriage return"),
        ("# a\rb = 2\r", "carriage return"),
        ("a = [\n=======\n]", "merge conflict"),
        ("a = \u200b1", "U+200B"),
        ("a = 1".encode("utf-16"), "UTF-16"),
        ("a = 1".encode("utf-16-le"), "UTF-16"),
        ('a = "é"'.encode("latin-1"), "UTF-8"),
        ("a = 1e999999999", "limit"),
        ("a = <<EOT\nb\nEOT", "line break"),
        ("a =\n1", "end of the line"),
        ("a { b = 1\n}", "one line"),
        ('a "${b}" {}', "plain text"),
    ],
)
def test_a_refusal_names_its_cause(data, cause):
    assert cause in refusal(data).message


@pytest.mark.parametrize("opener", ["[", "(", "{a=", "-", "f(", '"${', "a?b:", "a[", "1+2*(", "[for a in "])
def test_deep_nesting_meets_the_limit_and_not_the_stack(opener):
    assert "limit" in refusal("a = " + opener * 5000).message


def test_other_things_that_nest_or_grow_meet_a_limit():
    for data in ("a {\n" * 5000, 'a = "' + "%{if a}" * 5000 + '"', "a = b" + "[*]" * 5000):
        assert "limit" in refusal(data).message
    assert "limit" in refusal(b" " * (MAX_FILE_BYTES + 1)).message


def test_long_chains_are_not_nesting():
    expr = parse_expression("1" + " + a.b[0]" * 5000, "main.tf")
    assert evaluate(expr, Scope({"a": {"b": [1]}}, "main.tf")) == 5001
    assert len(references(expr)) == 5000


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_offsets_and_lines_point_into_the_decoded_text(newline):
    data = '\ufeff# é\nstack "a" {\n  b = c.d # e\n  f = [\n    g,\n  ]  \n}\n'.replace(
        "\n", newline
    ).encode()
    text = decode(data, "main.tf")
    (block,) = parse_file(data, "main.tf").blocks
    short, long = block.body.attributes.values()
    assert (block.line, block.end_line, short.line, long.line, long.expr.items[0].line) == (2, 7, 3, 4, 5)
    assert text[block.start : block.end] == text[text.index("stack") :].rstrip()
    assert text[short.start : short.end] == "b = c.d"
    assert text[long.start : long.end].endswith("]")


def test_canonical_text_ignores_layout_and_nothing_else():
    def text(source):
        return canonical(parse_expression(source, "main.tf"))

    assert text('f( a . b, # c\n{ "k" : 1.0, })') == text("f(a.b, {k = 1})")
    different = ["1", '"1"', "true", "a", '"a"', "a.b", "a[b]", "[[a], b]", "[[a, b]]", "f(a)", "f(a...)"]
    different += ["(a + b) * c", "a + b * c", "a[*].b[0]", "a.*.b[0]", "{ a = 1 }", "{ (a) = 1 }"]
    assert len(set(map(text, different))) == len(different)


def test_walk_reaches_every_part():
    expr = parse_expression('[for x in a() : "%{if b()}${x[*][c()]}%{endif}" if -d() > { (e()) = f() }]', "t")
    assert [node.name for node in walk(expr) if isinstance(node, Call)] == list("abcdef")
