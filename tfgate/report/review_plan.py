"""The sections of a review that come from its plan."""

from collections.abc import Iterator, Sequence

from tfgate.impact.model import PlannedStage, Review
from tfgate.impact.settled import is_stopped
from tfgate.model.outcomes import Change, count_changes
from tfgate.model.wording import some
from tfgate.report.changes import (
    NO_VALUES,
    change_items,
    denials,
    destructive_items,
    has_values_to_show,
    warning_items,
)
from tfgate.report.document import Item, Section
from tfgate.report.run_text import status_word

_ABOUT_VALUES = {
    "shown": "",
    "hidden": NO_VALUES,
    "missing": "Values are not shown, because only the machine that made the plan has them.",
}


def plan_sections(review: Review) -> tuple[list[Section], Section, list[Section], str]:
    """What is of high risk, the changes, the other sections, and a sentence on the policies that passed."""
    plan, first = review.plan or (), {item.stage: place for place, item in enumerate(review.attention)}
    ordered = sorted(
        plan, key=lambda s: (first.get(s.id, len(first)), not any(c.destructive for c in s.changes))
    )
    stale = [Item(s.id, s.out_of_date, s.id) for s in plan if s.out_of_date]
    stopped = [
        *(
            Item(f"{s.id}, {status_word(s.status)}: {s.reason}", stage=s.id)
            for s in plan
            if is_stopped(s) and not denials(s.verdicts)
        ),
        *(
            Item(f"{stage} is edited, and the plan does not cover it", stage=stage)
            for stage in review.unplanned
        ),
    ]
    destructive = [item for s in ordered for item in destructive_items(s.id, s.changes, _note(s))]
    # A single one is among the things to look at first.
    is_listed = len(destructive) == 1 and destructive[0].stage in first and not destructive[0].details
    about_values = _ABOUT_VALUES[review.values] * any(has_values_to_show(s.changes) for s in plan)
    deferred = [
        Item(f"{s.id}: {s.reason}", [f"Waits for {name}" for name in s.waits_for], s.id)
        for s in plan
        if s.status == "deferred" and s.kind == "stack"
    ]
    urgent = [
        Section(
            "Plans that are out of date",
            "high",
            stale,
            "These were edited after the plan was made, or it had other variables. Plan again.",
        ),
        Section(
            "Denied by policy",
            "high",
            [Item(s.id, found, s.id) for s in plan if (found := denials(s.verdicts))],
        ),
        Section("Not planned", "high", stopped),
        Section("Destructive changes", "high", [] if is_listed else destructive),
        Section(
            "Assumed stages",
            "medium",
            [Item(f"{s.id}: {s.reason}", stage=s.id) for s in plan if s.status == "assumed"],
            "These were not checked, and may be out of date.",
            unfolded=True,
        ),
        Section(
            "Protected resources that move",
            "medium",
            [
                Item(f"{s.id}: {v.address} {v.message}", stage=s.id)
                for s in plan
                for v in s.verdicts
                if v.passed and v.address
            ],
            unfolded=True,
        ),
    ]
    changes = Section(
        "Planned changes", "medium", list(_changes(ordered)), about_values, unfolded=True, whole=True
    )
    others = [
        Section("Engine warnings", "medium", [i for s in plan for i in warning_items(s.id, s.warnings)]),
        Section(
            "Policy undecided",
            "medium",
            [Item(s.id, found, s.id) for s in plan if (found := denials(s.verdicts, passed=None))],
        ),
        Section(
            "Deferred stacks",
            "medium",
            deferred,
            "They are planned, and gated, once what they wait for has applied.",
        ),
    ]
    verdicts = [verdict for stage in plan for verdict in stage.verdicts]
    passed = sorted({v.policy for v in verdicts} - {v.policy for v in verdicts if not v.passed})
    return urgent, changes, others, f"Policy passed: {some(passed, 10)}." * bool(passed)


def _changes(plan: Sequence[PlannedStage]) -> Iterator[Item]:
    """Stacks with the very same changes and values show them once."""
    shown: dict[tuple[Change, ...], str] = {}
    for stage in plan:
        first = shown.setdefault(tuple(stage.changes), stage.id)
        if first != stage.id and any(change.values for change in stage.changes):
            yield Item(
                f"{stage.id}{_note(stage)}: {count_changes(stage.changes)}, the same as in {first}",
                stage=stage.id,
            )
        else:
            yield from change_items(stage.id, stage.changes, _note(stage))


def _note(stage: PlannedStage) -> str:
    notes = {
        "previewed": stage.previewed,
        "not from this change": not stage.from_change,
        "out of date": stage.out_of_date,
        "in part": stage.is_partial,
    }
    return "".join(f", {note}" for note in notes if notes[note])
