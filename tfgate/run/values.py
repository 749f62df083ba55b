"""The parts of a report that can hold a value. They go into a private file beside the logs, and no further.

The store and a review file get a run's outcomes before anything here is added to them.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tfgate.files.home import HOME
from tfgate.model.diagnostics import TfgateError
from tfgate.model.digests import digest
from tfgate.model.documents import decode
from tfgate.model.outcomes import Change, EngineWarning, Outcome, Report
from tfgate.model.reviewed import ReviewedStage, ReviewFile
from tfgate.model.secrets import Secrets
from tfgate.terraform.formats.differences import value_lines
from tfgate.terraform.formats.plans import PlannedChange


class StageValues(Struct, frozen=True):
    """What is behind a stage's changes, drift and warnings, in their order."""

    changes: Sequence[PlannedChange] = ()
    drift: Sequence[PlannedChange] = ()
    warnings: Sequence[EngineWarning] = ()


def with_values(report: Report, behind: Mapping[str, StageValues], secrets: Secrets) -> Report:
    """At the end of a run, when every secret is known."""

    def filled(changes: Sequence[Change], planned: Sequence[PlannedChange]) -> tuple[Change, ...]:
        if len(changes) != len(planned):
            return tuple(changes)
        return tuple(
            replace(c, values=value_lines(p, secrets.mask)) for c, p in zip(changes, planned, strict=True)
        )

    def stage(outcome: Outcome, found: StageValues) -> Outcome:
        # An applied change needs no review any more, and the log has it.
        is_applied = report.operation in ("apply", "destroy") and outcome.status == "succeeded"
        return replace(
            outcome,
            changes=outcome.changes if is_applied else filled(outcome.changes, found.changes),
            drift=filled(outcome.drift, found.drift),
            warnings=tuple(map(secrets.mask_warning, found.warnings)),
        )

    stages = (stage(o, behind[o.id]) if o.id in behind else o for o in report.stages)
    return replace(report, stages=tuple(stages), shows_values=True)


def keep(root: Path, report: Report, review: ReviewFile | None) -> None:
    """A review file's id covers the values of its plan, so the name ties the two together."""
    name = review.id if review else digest(report.started)
    path = root / HOME / "logs" / report.run_id / f"report-{name}.json"
    # What is only for reading must not change how a run ends.
    with suppress(OSError, UnicodeError):
        path.touch(0o600)
        path.write_bytes(msgspec.json.encode(report))


def _kept(root: Path, pattern: str) -> Iterator[Report]:
    for path in sorted((root / HOME / "logs").glob(pattern)):
        with suppress(OSError, TfgateError):
            yield decode(path.read_bytes(), Report, path.name)


def recorded_with_errors(root: Path, report: Report, values: bool) -> Report:
    """A run from the store, with the errors and next steps that this machine has of it."""
    kept = sorted(_kept(root, f"{report.run_id}/report-*.json"), key=lambda other: other.started)
    turns = {(o.id, o.started, o.status): o for other in kept for o in other.stages}

    def stage(outcome: Outcome) -> Outcome:
        full = turns.get((outcome.id, outcome.started, outcome.status), outcome)
        if values:
            outcome = replace(outcome, changes=full.changes, drift=full.drift, warnings=full.warnings)
        return replace(outcome, error=full.error)

    is_same = kept and all(report[o.id].status == o.status for o in kept[-1].stages if o.id in report.needs)
    return replace(
        report,
        stages=tuple(map(stage, report.stages)),
        next_steps=kept[-1].next_steps if is_same else (),
        shows_values=values and bool(kept),
    )


def reviewed_with_values(root: Path, review: ReviewFile) -> ReviewFile | None:
    """None on any machine but the one that made the plan."""
    kept = list(_kept(root, f"*/report-{review.id}.json"))
    if not kept:
        return None
    # A stage that a held run never showed has the values of the review that the run went on from.
    earlier = (name for name in reversed(review.continues) if name.isalnum())
    kept += (report for name in earlier for report in _kept(root, f"*/report-{name}.json"))

    def stage(entry: ReviewedStage) -> ReviewedStage:
        for full in (o for report in kept for o in report.stages if o.id == entry.id):
            if full.changes or not entry.changes:
                is_same = tuple(replace(change, values=()) for change in full.changes) == entry.changes
                return replace(entry, changes=full.changes, warnings=full.warnings) if is_same else entry
        return entry

    return replace(review, stages=tuple(map(stage, review.stages)))
