"""Which findings are new since another version of the project, and which are gone."""

import re
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from tfgate.files.tree import Tree, parent
from tfgate.model.diagnostics import Finding, InvalidInput, WrongUsage
from tfgate.platform.source import Variables
from tfgate.project.load import load_project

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


def base_findings(tree: Tree, variables: Variables) -> tuple[Finding, ...]:
    """The findings of an earlier version. One whose manifest does not load excuses nothing."""
    try:
        return load_project(tree, variables).findings
    except InvalidInput:
        return ()
    except WrongUsage:
        # The command line sets a variable that the earlier manifest does not have.
        return base_findings(tree, Variables(environ=variables.environ))
