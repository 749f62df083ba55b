import pytest

from tests.hcl.helpers import locals_of, value_of
from tfgate.hcl.evaluator import Scope, evaluate
from tfgate.hcl.files import file_functions
from tfgate.hcl.parser import parse_expression
from tfgate.model.diagnostics import InvalidInput, invalid
from tfgate.model.values import Namespace, Unknown

X = Unknown("var.x")


class Outputs(Unknown):
    def __init__(self):
        super().__init__("outputs")
        self.read = []

    def select(self, key, guarded):
        self.read.append((key if isinstance(key, str) else None, guarded))
        return Unknown(self.why)


class Failing(Namespace):
    def get(self, name):
        raise invalid(name, "It failed.", "other.hcl", 7)


def failure(text, **names):
    with pytest.raises(InvalidInput) as raised:
        value_of(text, **names)
    return raised.value.findings[0]


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ('"a-${x}${x}-b"', ("a-", "-b")),
        ('format("%s/%s.%d", "a", "b-${x}", 1)', ("a/b-", ".1")),
        ('upper(join("/", ["a", x, "b"]))', ("A/", "/B")),
        ('replace("a_${x}", "_", "-")', ("a-", "")),
        ('"%{for v in [1, x]}<${v}>%{endfor}"', ("<1><", ">")),
        ('replace("ab${x}", "bc", "")', ()),
        ('try("a${x.y}", "b")', ()),
        *[
            (text, ())
            for text in ("x + 1", "!x", "x ? 1 : 1", "[1][x]", "{ (x) = 1 }", "[x] == [1]", "x[*].a")
        ],
        *[(text, ()) for text in ("true && x", "can(x.a)", "try([x.a], 1)", "[for v in [1] : v if x]")],
        *[(text, ()) for text in ("toset([x, 1])", "flatten([x])", "jsonencode([x])", 'contains([x], "a")')],
    ],
)
def test_an_unknown_result_keeps_its_reason_and_only_true_pieces(text, pieces):
    value = value_of(text, x=X)
    assert (value.why, value.pieces) == ("var.x", pieces)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[false && x, x && false, true || x, x || true]", [False, False, True, True]),
        ('lookup(merge({ a = x }, { b = 1 }), "b")', 1),
        ("keys({ a = x })", ["a"]),
        ("length(concat([x], [for v in [x, x] : v]))", 3),
        ('[contains([x, "a"], "a"), anytrue([x, true]), coalesce("a", x)]', [True, True, "a"]),
        ("try(held.inner, {}).known", 1),
    ],
)
def test_what_is_known_stays_usable_beside_what_is_not(text, expected):
    assert value_of(text, x=X, held={"inner": {"known": 1, "other": X}}) == expected


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ('[o.a, try(o["b"], o.c), can(o.d)]', [("a", False), ("b", True), ("c", True), ("d", True)]),
        ('[lookup(o, "a", 1), lookup(o, "b")]', [("a", True), ("b", False)]),
        ("true ? 1 : o.a", []),
        ("x ? o.a : [o.b][5]", [("a", False), ("b", False)]),
        ("[for v in x : o.a if o.b]", [("b", False), ("a", False)]),
        ("[for v in o : v]", [(None, False)]),
    ],
)
def test_reads_of_an_unknown_are_reported_to_it(text, read):
    outputs = Outputs()
    value_of(text, o=outputs, x=X)
    assert outputs.read == read


def test_namespaces_are_lazy_and_pass_through_collections():
    local = locals_of(a="1", b="[][0]")
    text = "compact(distinct(flatten([concat([local], values({ a = true ? local : null }))])))"
    assert value_of(text, local=local) == [local]
    assert value_of('[keys(local), length(local), lookup(local, "a", 0)]', local=local) == [["a", "b"], 2, 1]
    assert local.asked == ["a"]


def test_a_namespace_is_an_object_to_whatever_needs_its_values():
    text = '[jsonencode([n]), merge(n, { b = 2 }), n == { a = 1 }, lookup(n, "b", 3)]'
    assert value_of(text, n=locals_of(a="1")) == ['[{"a":1}]', {"a": 1, "b": 2}, True, 3]
    assert isinstance(value_of("jsonencode(n)", n=locals_of(a="var.x")), Unknown)


@pytest.mark.parametrize(
    ("text", "code", "line", "words"),
    [
        ("[\nvra.a]", "unknown-name", 2, "Did you mean var?"),
        ("var.regoin", "unknown-name", 1, "Did you mean region?"),
        ('can(regx("a", "a"))', "unknown-name", 1, "Did you mean regex?"),
        ("try(vra.a, 1)", "unknown-name", 1, "vra"),
        ("timestamp()", "unknown-name", 1, "new result each time"),
        ("[\n\nupper([])]", "invalid-value", 3, "upper(): Expected a string, but found a list."),
        ("1 / 0", "invalid-value", 1, "zero"),
    ],
)
def test_an_error_has_a_code_a_line_and_a_hint(text, code, line, words):
    finding = failure(text, var={"region": "a"})
    assert (finding.code, finding.line) == (code, line)
    assert words in finding.message


def test_an_error_does_not_quote_the_value():
    for text in ("tonumber(s)", "jsondecode(s)", "cidrhost(s, 1)", 'regex("^x", s)', 'yamldecode("[${s}")'):
        assert "hunter2" not in failure(text, s="hunter2").message


def test_try_catches_errors_from_a_namespace_but_for_those_that_must_stop_the_work():
    assert failure("n.other", n=Failing()).line == 7
    assert value_of("try(n.other, 1)", n=Failing()) == 1
    for code in ("unknown-stage", "limit", "syntax"):
        assert failure(f"try(n.{code}, 1)", n=Failing()).code == code


def test_inspection_takes_missing_names_and_functions_as_unknown():
    values = value_of("[aws_vpc.a.id, timestamp(), provider::aws::arn(1)]", strict=False)
    assert [value.why for value in values] == ["aws_vpc.a", "timestamp()", "provider::aws::arn()"]


@pytest.mark.parametrize("step", ["[A, A]", '"${A}${A}"', "{ a = A, b = A }", "[A]", "jsonencode([A])"])
def test_locals_that_double_or_deepen_meet_a_limit(step):
    local = locals_of(l0='"ab"', **{f"l{n + 1}": step.replace("A", f"local.l{n}") for n in range(200)})
    with pytest.raises(InvalidInput) as raised:
        for name in local.names():
            local.get(name)
    assert raised.value.findings[0].code == "limit"


@pytest.mark.parametrize(
    "text",
    [
        "range(1e9)",
        "setproduct(range(1000), range(1000), range(1000))",
        'format("%999999999s", "")',
        'indent(1e12, "a")',
        'replace(format("%99999s", ""), " ", format("%99999s", ""))',
        "try([for a in range(999) : [for b in range(999) : length(concat(big, big))]], 1)",
        'regex("((a{1000}){1000}){1000}", "")',
        'yamldecode(replace(format("%999s", ""), " ", "["))',
        "local.a",
    ],
)
def test_work_past_a_limit_is_refused(text):
    assert failure(text, big=list(range(10_000)), local=locals_of(a="local.a")).code == "limit"


def test_a_template_that_includes_itself_ends():
    functions = file_functions(lambda path: b'${templatefile("t", {})}', lambda folder: [])
    with pytest.raises(InvalidInput):
        evaluate(parse_expression('templatefile("t", {})', "main.tf"), Scope({}, "main.tf", functions))
