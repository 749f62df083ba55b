import re
from itertools import pairwise
from xml.etree import ElementTree

import pytest

from tfgate.model.diagnostics import TfgateError
from tfgate.report.graph_drawing import MAX_SVG_NODES, Arrow, Box, Drawing, to_dot, to_mermaid, to_svg
from tfgate.terraform.formats.dot import read_dot

NAMES = [
    'a["b:c"]',
    "node",
    "end",
    "tail\\",
    r"\N",
    "<b>&amp;</b>",
    '"] --> x["',
    "é `*a*` #35; %%{init}",
    "a -> b",
]
DRAWING = Drawing(
    [Box(name, groups=(name,)) for name in NAMES],
    [Arrow(NAMES[0], name, name, "cycle") for name in NAMES[1:]],
)


def test_names_come_back_from_dot_as_they_were():
    assert read_dot(to_dot(DRAWING).encode(), "own").needs == {n: [NAMES[0]] * (n != NAMES[0]) for n in NAMES}


def test_names_are_text_in_svg():
    root = ElementTree.fromstring(to_svg(DRAWING))
    assert {element.text for element in root.findall(".//{*}text")} == set(NAMES)


def test_names_are_text_in_mermaid():
    labels = re.findall(r'^  n\d+\["([\w ./,#;-]*)"\]$', to_mermaid(DRAWING), re.MULTILINE)
    decoded = [
        re.sub(r"#(\d+);", lambda m: chr(int(m[1])), text.replace("#quot;", "#34;")) for text in labels
    ]
    assert sorted(decoded) == sorted(NAMES)


@pytest.mark.parametrize("write", [to_dot, to_mermaid, to_svg])
def test_control_characters_are_spelt_out(write):
    assert "\x1b" not in write(Drawing([Box("a\x1b[2J")], []))


def test_a_picture_too_large_to_lay_out_is_refused():
    with pytest.raises(TfgateError, match="--focus"):
        to_svg(Drawing([Box(str(number)) for number in range(MAX_SVG_NODES + 1)], []))


def test_many_long_edges_are_refused_too():
    names = [str(number) for number in range(500)]
    arrows = [Arrow(a, b) for before, b in pairwise(names) for a in (before, "0")]
    with pytest.raises(TfgateError, match="layers"):
        to_svg(Drawing([Box(name) for name in names], arrows))
