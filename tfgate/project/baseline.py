"""Which findings are new since another version of the project, and which are gone."""

import re
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from tfgate.files.tree import Tree, parent
from tfgate.model.diagnostics import Finding, InvalidInput
from tfgate.platform.source import Variables
from tfgate.project.load import Project, load_project

_LINE_NUMBER = re.compile(r"(?<=\.tf:)\d+|(?<=\.tofu:)\d+|(?<=\.json:)\d+|(?<=\.hcl:)\d+|(?<=line )\d+")


class FindingsDiff(Struct, frozen=True):
    new: tuple[Finding, ...]
    # As they stand now.
    unchanged: tuple[Finding, ...]
    fixed: tuple[Finding, ...]


def identity(finding: Finding) -> tuple[str, ...]:
    """What stays the same when lines shift, or a block moves to another file of its folder.

    Only a message's first line says what is wrong. The rest explains, and changes with other things.
    """
    summary = _LINE_NUMBER.sub("", finding.message.partition("\n")[0])
    if finding.code in ("cycle", "shared-state"):
        return finding.code, finding.severity, *sorted(set(summary.rstrip(".").split()))
    return finding.code, finding.severity, parent(finding.file), summary


def compare_findings(before: Sequence[Finding], after: Sequence[Finding]) -> FindingsDiff:
    new, unchanged = _unmatched(after, before)
    return FindingsDiff(new, unchanged, _unmatched(before, after)[0])


def _unmatched(
    findings: Sequence[Finding], others: Sequence[Finding]
) -> tuple[tuple[Finding, ...], tuple[Finding, ...]]:
    """Those with no counterpart, and those with one. Among equals, the same source line pairs first."""
    unpaired = Counter(map(identity, others))
    same_source = {(identity(other), other.excerpt) for other in others}
    keys = [identity(finding) for finding in findings]
    matched = set()
    for number in sorted(range(len(keys)), key=lambda n: (keys[n], findings[n].excerpt) not in same_source):
        if unpaired[keys[number]] > 0:
            unpaired[keys[number]] -= 1
            matched.add(number)
    return (
        tuple(finding for number, finding in enumerate(findings) if number not in matched),
        tuple(finding for number, finding in enumerate(findings) if number in matched),
    )


def findings_since(base: Project | None, project: Project) -> FindingsDiff:
    """With those that only a comparison can give. A base whose manifest does not load excuses nothing."""
    if base is None:
        return compare_findings((), project.findings)
    return compare_findings(base.findings, (*project.broken_lookups(base), *project.findings))


def base_project(tree: Tree, variables: Variables, other: Project | None) -> Project | None:
    """An earlier version of `other`. None if its manifest does not load."""
    try:
        return load_project(tree, replace(variables, at_base=True), other)
    except InvalidInput:
        return None
