"""A run as a JUnit report: one test case for each stage."""

from collections import Counter
from xml.etree import ElementTree

from tfgate.model.outcomes import Outcome, Report
from tfgate.report.text import printable


def _element(outcome: Outcome) -> str | None:
    if outcome.status == "failed":
        return "failure"
    if outcome.status == "unknown" or outcome.unmet:
        return "error"
    return None if outcome.status == "succeeded" else "skipped"


def run_junit(report: Report) -> str:
    counts = Counter(map(_element, report.stages))
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        suites,
        "testsuite",
        name=f"tfgate {report.operation}",
        id=report.run_id,
        tests=str(len(report.stages)),
        failures=str(counts["failure"]),
        errors=str(counts["error"]),
        skipped=str(counts["skipped"]),
        time=f"{report.seconds:.3f}",
    )
    for outcome in report.stages:
        case = ElementTree.SubElement(
            suite,
            "testcase",
            classname=outcome.kind,
            name=printable(outcome.id),
            time=f"{outcome.seconds:.3f}",
        )
        if element := _element(outcome):
            detail = ElementTree.SubElement(
                case, element, type=outcome.status, message=printable(outcome.reason)
            )
            detail.text = "\n".join(map(printable, [*outcome.evidence, *outcome.error.splitlines()]))
    if report.notes:
        ElementTree.SubElement(suite, "system-out").text = "\n".join(map(printable, report.notes))
    ElementTree.indent(suites)
    return ElementTree.tostring(suites, encoding="unicode", xml_declaration=True)
