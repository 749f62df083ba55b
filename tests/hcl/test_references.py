import pytest

from tfgate.hcl.parser import parse_expression
from tfgate.hcl.references import references


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("data.x.y[each.key].outputs.z", [("data", "x", "y", None, "outputs", "z"), ("each", "key")]),
        ('a["k"].0[*].b', [("a", "k", 0, None, "b")]),
        ("[for a, b in a.c : b.d if a == e]", [("a", "c"), ("e",)]),
        ('"%{for a in b}${a}${c}%{endfor}"', [("b",), ("c",)]),
        ("{ a = b, (c) = true }", [("b",), ("c",)]),
        ('lookup(a.b, "k", d).e', [("a", "b", "k", "e", "guarded"), ("d",)]),
        ("lookup(a, k)", [("a", None), ("k",)]),
        ('lookup(f(a), "k", 1)', [("a",)]),
        ("try(a.b, f(c), d)", [("a", "b", "guarded"), ("c", "guarded"), ("d",)]),
        ("can(try(a, b))", [("a", "guarded"), ("b", "guarded")]),
    ],
)
def test_each_free_traversal_is_found_as_far_as_it_goes(source, expected):
    found = references(parse_expression(source, "main.tf"))
    assert [item.parts + ("guarded",) * item.guarded for item in found] == expected
