"""Findings as text, JSON, SARIF and GitHub annotations."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from urllib.parse import quote

from tfgate import __version__
from tfgate.audit.codes import CODES, NO_STAGE
from tfgate.files.tree import locate
from tfgate.model.diagnostics import Finding
from tfgate.model.digests import digest
from tfgate.project.baseline import identity
from tfgate.report.text import printable

FORMAT_VERSION = 1


def findings_text(findings: Sequence[Finding]) -> str:
    """One paragraph for each finding, with no line break at the end."""
    return printable("\n\n".join(map(_paragraph, findings)))


def _paragraph(finding: Finding) -> str:
    lines = [f"{finding.file}:{finding.line}: {finding.severity} [{finding.code}]: {finding.message}"]
    if finding.excerpt:
        lines.append(f"  {finding.line} | {finding.excerpt}")
    if finding.remedy:
        lines.append(f"  {finding.remedy}")
    return "\n".join(lines)


def finding_fields(finding: Finding) -> dict[str, object]:
    fields = {name: getattr(finding, name) for name in finding.__struct_fields__}
    return fields | {"stages": [stage for stage in finding.stages if stage != NO_STAGE]}


def findings_json(findings: Sequence[Finding], **more: object) -> str:
    listed = [finding_fields(finding) for finding in findings]
    return json.dumps({"format_version": FORMAT_VERSION, "findings": listed, **more}, indent=2)


def findings_sarif(findings: Sequence[Finding], folder: str = ".") -> str:
    """`folder` is the project's path in its repository, from which code scanning counts paths."""
    codes = sorted({finding.code for finding in findings})
    rules = [{"id": code, "shortDescription": {"text": CODES.get(code, code)}} for code in codes]
    seen: Counter[tuple[str, ...]] = Counter()
    results = []
    for finding in findings:
        seen[key := identity(finding)] += 1
        region: dict[str, object] = {"startLine": max(finding.line, 1)}
        if finding.excerpt:
            region["snippet"] = {"text": finding.excerpt}
        uri = quote(locate(folder, finding.file), errors="surrogateescape")
        results.append(
            {
                "ruleId": finding.code,
                "ruleIndex": codes.index(finding.code),
                "level": finding.severity,
                # In SARIF, brackets can make a link.
                "message": {"text": re.sub(r"\](?=\()", r"\\]", _with_remedy(finding))},
                "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}],
                "partialFingerprints": {"tfgate/v1": digest(ascii((key, seen[key])))},
            }
        )
    run = {"tool": {"driver": {"name": "tfgate", "version": __version__, "rules": rules}}, "results": results}
    document = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
    return json.dumps(document, indent=2)


def findings_github(findings: Sequence[Finding], folder: str = ".") -> str:
    """Workflow commands, which GitHub shows beside the lines of a pull request."""

    def escaped(text: str, signs: str = "%\n") -> str:
        return printable(re.sub(f"[{signs}]", lambda sign: f"%{ord(sign[0]):02X}", text))

    def command(finding: Finding) -> str:
        level = "notice" if finding.severity == "note" else finding.severity
        file = escaped(locate(folder, finding.file), "%\n:,")
        text = escaped(_with_remedy(finding))
        return f"::{level} file={file},line={finding.line},title={finding.code}::{text}"

    return "\n".join(map(command, findings))


def _with_remedy(finding: Finding) -> str:
    return f"{finding.message}\n{finding.remedy}".rstrip()
