import pytest

from tests.hcl.helpers import value_of
from tfgate.hcl.parser import parse_expression
from tfgate.hcl.types import convert, is_primitive, parse_type
from tfgate.model.diagnostics import InvalidInput
from tfgate.model.values import BadValue, Unknown


def type_of(text):
    return parse_type(parse_expression(text, "main.tf"), "main.tf")


@pytest.mark.parametrize(
    ("constraint", "given", "expected"),
    [
        ("number", '"3"', 3),
        ("string", "null", None),
        ("set(string)", '["b", 1, "b"]', ["1", "b"]),
        ("list(any)", '[1, "a"]', ["1", "a"]),
        ("map(bool)", '{ a = "true" }', {"a": True}),
        ("tuple([string, any])", "[1, 2]", ["1", 2]),
        (
            "object({ a = optional(string), b = optional(string, 1) })",
            "{ b = null, c = 2 }",
            {"a": None, "b": "1"},
        ),
        ("object({ a = optional(object({ b = optional(number, 1) }), {}) })", "{}", {"a": {"b": 1}}),
    ],
)
def test_values_are_converted_and_defaults_filled(constraint, given, expected):
    assert convert(value_of(given), type_of(constraint)) == expected


def test_unknown_parts_survive():
    unknown = Unknown("var.x")
    assert convert({"a": unknown, "b": 1}, type_of("map(string)")) == {"a": unknown, "b": "1"}


def test_a_misfit_says_where_it_is():
    with pytest.raises(BadValue, match=r'At \[0\]: The attribute "a" is required'):
        convert([{}], type_of("list(object({ a = string }))"))


@pytest.mark.parametrize("text", ['"string"', "strng", "list(1)", "optional(string)", "set"])
def test_what_is_no_type_is_refused(text):
    with pytest.raises(InvalidInput, match="Expected a type"):
        type_of(text)


def test_any_is_not_primitive():
    assert [is_primitive(type_of(text)) for text in ("bool", "any", "list(string)")] == [True, False, False]
