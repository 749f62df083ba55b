"""What a job tells its CI system: folded logs, annotations, a summary and outputs."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress

from tfgate.model.diagnostics import Finding, Severity
from tfgate.model.digests import digest
from tfgate.model.outcomes import Outcome, Report
from tfgate.project.load import Project
from tfgate.report.findings import findings_github
from tfgate.report.text import printable

# GitHub drops a step's whole summary once it is larger.
MAX_SUMMARY_BYTES = 2**20
MAX_LOG_CHARACTERS = 200_000


def on_github(environ: Mapping[str, str]) -> bool:
    return environ.get("GITHUB_ACTIONS") == "true"


def on_gitlab(environ: Mapping[str, str]) -> bool:
    return environ.get("GITLAB_CI") == "true"


def log_group(title: str, log: str, environ: Mapping[str, str]) -> str:
    """A log that the CI system folds, and in which it finds no command."""
    title = printable(" ".join(title.split()))
    if len(log) > MAX_LOG_CHARACTERS:
        log = "[earlier output was dropped]\n" + log[-MAX_LOG_CHARACTERS:]
    log = printable(log.rstrip())
    if on_github(environ):
        return f"::group::{title.replace('%', '%25')}\n{log}\n::endgroup::\n"
    name = f"{int(time.time())}:tfgate_{digest(title)[:8]}"
    start = f"\x1b[0Ksection_start:{name}[collapsed=true]\r\x1b[0K{title}"
    return f"{start}\n{log}\n\x1b[0Ksection_end:{name}\r\x1b[0K\n"


def annotations(report: Report, project: Project) -> str:
    """One for each stage that needs a person, at its block in the manifest."""

    def finding(outcome: Outcome, severity: Severity, title: str) -> Finding:
        # A reviewed stage can be held because the platform no longer has it.
        stage = project.platform.stages.get(outcome.id)
        place = stage.place() if stage else (project.source.files[0], 1)
        # The pull request shows it, and an engine's error can quote a value.
        error = "" if outcome.kind == "stack" else outcome.error
        return Finding(title, severity, f"{outcome.id}: {outcome.reason}", *place, error)

    findings = []
    for outcome in report.stages:
        if outcome.unmet or outcome.status in ("failed", "unknown"):
            findings.append(finding(outcome, "error", "unmet" if outcome.unmet else outcome.status))
        elif outcome.status in ("held", "assumed"):
            findings.append(finding(outcome, "warning", outcome.status))
        elif report.operation == "drift" and (outcome.drift or outcome.changes):
            findings.append(finding(outcome, "warning", "drift"))
    return findings_github(findings, project.tree.folder)


def add_summary(markdown: str, environ: Mapping[str, str]) -> None:
    """The log has the same, so a summary that cannot be written must not change what the job exits with."""
    if path := environ.get("GITHUB_STEP_SUMMARY"):
        data = f"{markdown}\n\n".encode(errors="replace")
        with suppress(OSError), open(path, "ab") as file:
            if os.fstat(file.fileno()).st_size + len(data) <= MAX_SUMMARY_BYTES:
                file.write(data)


def set_output(name: str, value: str, environ: Mapping[str, str]) -> None:
    """For later steps and jobs. The value is one line."""
    if path := environ.get("GITHUB_OUTPUT"):
        with open(path, "a", encoding="utf-8") as file:
            print(f"{name}={value}", file=file)
