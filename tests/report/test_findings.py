import json

from tfgate.model.diagnostics import Finding
from tfgate.report.findings import findings_github, findings_json, findings_sarif, findings_text

ODD = Finding("syntax", "error", "100%\n::warning::x \x1b[2J", "a b,c:\udcff.tf", 3, "Mend it.", "x =")


def test_an_annotation_is_one_line_whatever_the_text():
    assert findings_github([ODD], "infra") == (
        "::error file=infra/a b%2Cc%3A\ufffd.tf,line=3,title=syntax::"
        "100%25%0A::warning::x \ufffd[2J%0AMend it."
    )


def test_text_cannot_command_a_terminal_or_a_runner():
    text = findings_text([ODD])
    assert "\x1b" not in text and "\n::" not in text and "3 | x =" in text.encode().decode()


def test_json_keeps_the_text_as_it_is():
    assert json.loads(findings_json([ODD]))["findings"][0]["message"] == ODD.message


def test_sarif_has_uris_from_the_top_and_fingerprints_that_ignore_lines():
    moved = Finding(ODD.code, ODD.severity, ODD.message, ODD.file, 9)
    first, second = (json.loads(findings_sarif([f], "infra"))["runs"][0]["results"][0] for f in (ODD, moved))
    assert first["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "infra/a%20b%2Cc%3A%FF.tf"
    assert first["partialFingerprints"] == second["partialFingerprints"]


def test_the_text_groups_a_line_counts_notes_and_ends_with_the_errors():
    error = Finding("syntax", "error", "Broken.", "a.tf", 1)
    stages = [f'stack.a["{key}"]' for key in ("dev", "prod")]
    warnings = [Finding("self-read", "warning", f"{s} reads.", "a.tf", 2, stages=(s,)) for s in stages]
    notes = [Finding("broad-depends-on", "note", "Broad.", "a.tf", line) for line in range(3, 43)]
    note, count, warning, last = findings_text([error, *warnings, *notes]).split("\n\n")
    assert "note" in note and "39 more broad-depends-on notes" in count and "error" in last
    assert warning.endswith('The same goes for stack.a["prod"].')
    assert len(findings_text([error, *warnings, *notes], in_full=True).split("\n\n")) == 43
