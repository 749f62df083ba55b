from xml.etree import ElementTree
from xml.sax.saxutils import escape

from hypothesis import given
from hypothesis import strategies as st

from tfgate.report.text import printable

TEXTS = st.lists(st.sampled_from([*":#[ \t\n\r\0\x1b\x85\u202e\udcff\uffffaé", "::", "##["])).map("".join)


@given(TEXTS, st.booleans())
def test_no_terminal_runner_or_xml_parser_acts_on_the_result(text, one_line):
    shown = printable(text, one_line)
    assert shown.isprintable() if one_line else shown.replace("\n", "").replace("\t", "").isprintable()
    assert "##[" not in shown and not any(line.lstrip().startswith("::") for line in shown.split("\n"))
    assert (ElementTree.fromstring(f"<a>{escape(shown)}</a>".encode()).text or "") == shown


def test_ordinary_text_is_kept():
    log = "é\tprovider::aws::arn\n# a [b]\xa0👩\u200d💻\n"
    assert printable(log) == log


def test_one_line_keeps_different_names_apart():
    assert printable("a\n\x1b\u200bé", one_line=True) == r"a\n\x1b\u200bé"
