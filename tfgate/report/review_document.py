"""A review in sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tfgate.impact.model import (
    GAP,
    Attention,
    CriticalPath,
    EdgeReview,
    Reached,
    Review,
    StageReview,
    Step,
)
from tfgate.impact.settled import settled
from tfgate.impact.verdict import is_real
from tfgate.model.diagnostics import Finding
from tfgate.model.graphs import grouped
from tfgate.model.platform import Evidence
from tfgate.model.wording import counted, some
from tfgate.report.document import Document, Item, Section, shortened
from tfgate.report.review_plan import plan_sections
from tfgate.report.run_text import took

_LABELS = {"high": "High risk", "medium": "Crosses stages", "low": "Contained", "none": "Nothing at risk"}


def review_document(review: Review) -> Document:
    base, findings, known = review.base, review.findings, settled(review)
    tangles = _tangles(review)
    in_tangles = {finding for found in tangles.values() for finding in found}
    by_severity = grouped((str(f.severity), _finding(f)) for f in findings.new if f not in in_tangles)
    by_change = grouped((str(stage.change), stage) for stage in review.stages)
    weakened = [
        Item(item.message, [_location(item.file, item.line, item.at_base)], item.subject)
        for item in review.weakened
    ]
    direct = [s for s in review.stages if s.change in ("changed", "added", "removed")]
    reach = grouped((item.stage, item) for item in review.reach)
    first = {item.stage: place for place, item in enumerate(review.attention)}
    affected = [stage for stage in by_change.get("affected", ()) if stage.id not in known]
    affected.sort(key=lambda s: (first.get(s.id, len(first)), -_size(reach.get(s.id, ())), len(s.route)))
    guessed = grouped(
        (r.stage, r.address) for r in review.reach if r.subject == "data" and r.stage not in known
    )
    # The section adds nothing where each of them is among the first things.
    guessed = {} if guessed.keys() <= first.keys() else guessed
    new = "New " if base else ""
    urgent, changes, planned, passed = plan_sections(review)
    sections = [
        Section(
            "Look at first",
            review.risk,
            list(map(_attention, review.attention)),
            counts=False,
            unfolded=True,
            whole=True,
        ),
        *urgent,
        Section("Weakened gates", "high", weakened),
        Section(
            "Tangles",
            "high",
            [_tangle(*found) for found in sorted(tangles.items(), key=lambda found: -len(found[0]))],
            f"{counted(len(in_tangles), 'error')} for cycles. The stages of a tangle wait for each other, so "
            "the platform has no run order.",
        ),
        Section(f"{'Other ' * bool(tangles)}{new}errors".capitalize(), "high", by_severity.get("error", [])),
        changes,
        Section("Left behind", "medium", [Item(note) for note in review.notes], unfolded=True),
        Section(
            "Stages changed",
            "medium",
            [_direct(stage, reach.get(stage.id, ()), stage.id in known) for stage in direct],
            unfolded=not known,
        ),
        Section(
            "Data within reach",
            "medium",
            [Item(f"{stage}: {some(addresses, 4)}", stage=stage) for stage, addresses in guessed.items()],
            unfolded=True,
        ),
        *planned,
        Section(
            "Stages affected",
            "medium",
            [_affected(stage, reach.get(stage.id, ())) for stage in affected],
            "A changed value can arrive in these. The reach may name more than an apply will change.",
        ),
        Section(
            "Where the reach cannot see",
            "medium",
            list(map(Item, review.limits)) if affected or not known else [],
            "Everything behind these counts as reached, and its resources cannot be named.",
        ),
        Section(
            "Edges added and removed", "medium", [_edge(e) for e in review.edges if e.change != "unchanged"]
        ),
        Section(f"{new}warnings".capitalize(), "low", by_severity.get("warning", [])),
        Section(f"{new}notes".capitalize(), "none", by_severity.get("note", [])),
        Section("Resource dependencies", "low", list(_dependencies(review))),
        Section("Findings fixed", "none", [_finding(finding, fixed=True) for finding in findings.fixed]),
        Section("Edges", "none", [] if base else list(map(_edge, review.edges))),
        *_order_sections(review),
    ]
    context = f"Compared with {base.ref} at {base.commit[:10]}." if base else "The platform as it stands."
    if waiting := [stage.id for stage in by_change.get("downstream", ()) if stage.id not in known]:
        context += f" Only waiting for the change, with no changed value: {some(waiting)}."
    context += f" {passed}" * bool(passed)
    if findings.unchanged:
        context += f" Not listed: {counted(findings.unchanged, 'older finding')}."
    label = _LABELS[review.risk]
    if review.risk != "high" and not base:
        label = "Platform"
    elif review.risk == "medium" and not affected:
        label = "Needs a look"
    title = "tfgate review" + ("" if review.project == "." else f" of {review.project}")
    return Document(title, review.risk, label, review.verdict, context, [s for s in sections if s.items])


def _attention(item: Attention) -> Item:
    is_named = item.reason.startswith(f"{item.stage} ")
    return Item(item.reason if is_named else f"{item.stage}: {item.reason}", stage=item.stage)


def _size(reach: Sequence[Reached]) -> int:
    return sum(is_real(item) and not item.by_lookup for item in reach)


def _order_sections(review: Review) -> list[Section]:
    """With a base, each is shown only if the change alters it."""
    if review.tangles or (review.base and review.base.fault):
        return []
    steps = [Item(f"Step {number}: {some(step, 20)}") for number, step in enumerate(review.order, 1)]
    note = "A stage starts as soon as its own prerequisites have succeeded."
    return [
        Section("Critical path", "none", _critical_paths(review), counts=False),
        Section("Run order", "none", steps * (review.order != review.order_before), note, counts=False),
    ]


def _location(file: str, line: int, at_base: bool = False) -> str:
    return f"{file}:{line}{' in the base' * at_base}"


def _path_text(path: Sequence[Step]) -> str:
    """Names each stage once, where the path enters it."""
    words, current = [], None
    for step in path:
        words.append(
            step.address if step.stage == current else ": ".join(filter(None, (step.stage, step.address)))
        )
        current = step.stage
    return " → ".join(words)


def _reach_lines(reach: Sequence[Reached]) -> list[str]:
    """One path for each way in, to the first thing that an apply could change, and then what follows it."""
    by_entry = grouped((tuple(s for s in r.path if s.stage != r.stage), r) for r in reach if is_real(r))
    lines = []
    for first, *rest in by_entry.values():
        onward = f". It also reaches {some((item.address for item in rest), 20)}" if rest else ""
        lines.append(_path_text(first.path) + onward)
    return lines


def _direct(stage: StageReview, reach: Sequence[Reached], is_planned: bool) -> Item:
    if stage.change == "removed" and not stage.how:
        note = ", and nothing destroys its resources" if stage.kind == "stack" else ""
        return Item(f"{stage.id} is no longer in the platform{note}", stage=stage.id)
    edited = [item for item in reach if item.edit and item.address]
    # An edit to the whole stack is said once.
    wide = {edit for edit, count in Counter(item.edit for item in edited).items() if count > 3}
    lines = [
        f"{i.address}: {i.edit}" + (f" ({_location(i.file, i.line)})" if i.file else "")
        for i in edited
        if i.edit not in wide
    ]
    lines += (f"{some((i.address for i in edited if i.edit == edit), 12)}: {edit}" for edit in sorted(wide))
    # A plan says what follows from the edits.
    inside = [
        item for item in reach if not (is_planned or item.edit) and (is_real(item) or item.kind == "output")
    ]
    inside.sort(key=lambda item: not is_real(item))
    if local := [item.address for item in inside if item.path[0].stage == stage.id]:
        lines.append(f"Within the stack it reaches {some(local, 12)}")
    paths = _reach_lines([item for item in inside if item.path[0].stage != stage.id])
    names = [item.address for item in inside if is_real(item)]
    brief = [f"Edited: {some((i.address for i in edited), 4)}"] * bool(edited) + [
        f"May reach {some(names, 4)}"
    ] * bool(names)
    return Item(
        f"{stage.id}: {'; '.join(shortened(stage.how, 5))}", lines + paths, stage.id, ". ".join(brief)
    )


def _reached_from(stage: StageReview) -> str:
    return f"{stage.id}, from {' → '.join(stage.route[:-1])}"


def _affected(stage: StageReview, reach: Sequence[Reached]) -> Item:
    names = [item.address for item in reach if is_real(item) and item.address]
    if names:
        return Item(_reached_from(stage), _reach_lines(reach), stage.id, some(names, 4))
    # Only the last steps are shown: the earlier ones are listed under the stage that sends the value.
    ends = [item for item in reach if item.kind == "output"] or reach
    return Item(_reached_from(stage), [_path_text(item.path[-2:]) for item in ends[:3]], stage.id)


def evidence_text(item: Evidence, at_base: bool = False) -> str:
    taken = f"the output {item.output}" if item.output else "outputs"
    what = {
        "needs": "Named in needs",
        "gates": "Named in gates",
        "dependency": f"Takes {taken} into {item.via}" if item.via else "Declared as a dependency",
        "outputs": f"Takes {taken} into {item.via}",
        "artifacts": f"Takes artifacts into {item.via}",
        "state": f"Reads {taken} through {item.via}",
        "lookup": f"Looks up {item.object}, from {item.creator} at "
        f"{_location(item.creator_file, item.creator_line, at_base)}, through {item.via}",
    }[item.reason]
    return f"{what}, at {_location(item.file, item.line, at_base)}"


def _edge(edge: EdgeReview) -> Item:
    change = "" if edge.change == "unchanged" else f"{edge.change.capitalize()}: "
    kind = "lookup" if all(item.reason == "lookup" for item in edge.evidence) else "read"
    notes = f", a {kind} that no edge declares" * (not edge.declared) + ", on a cycle" * edge.cycle
    details = [evidence_text(item, edge.change == "removed") for item in edge.evidence]
    return Item(f"{change}{edge.source} → {edge.target}{notes}", details, edge.target)


def _finding(finding: Finding, fixed: bool = False) -> Item:
    first, *rest = finding.message.split("\n")
    details = [f"{finding.code} at {_location(finding.file, finding.line, fixed)}"]
    if not fixed:
        details += filter(None, (*map(str.strip, rest), finding.remedy))
    return Item(
        first, details, finding.stages[-1] if finding.stages else "", f"{details[0]}. {finding.remedy}"
    )


def _tangles(review: Review) -> dict[tuple[str, ...], list[Finding]]:
    """The new cycles, by the tangle that they run through. A cycle is reported at one of its edges."""
    tangle = {stage: tuple(stages) for stages in review.tangles for stage in stages}
    at = {(e.file, e.line): edge.target for edge in review.edges if edge.cycle for e in edge.evidence}
    cycles = (f for f in review.findings.new if f.code == "cycle" and at.get((f.file, f.line)) in tangle)
    return grouped((tangle[at[finding.file, finding.line]], finding) for finding in cycles)


def _tangle(stages: Sequence[str], cycles: Sequence[Finding]) -> Item:
    text = f"{counted(len(cycles), 'cycle')} among {len(stages):,} stages: {some(stages)}"
    details = [line for item in map(_finding, cycles) for line in (item.text, *item.details[1:])]
    return Item(text, details, stages[0], details[0], stages=stages)


def _dependencies(review: Review) -> Iterator[Item]:
    for item in review.dependencies:
        place = _location(item.file, item.line, item.change == "removed") if item.file else "saved graph"
        verb = "now depends" if item.change == "added" else "no longer depends"
        yield Item(f"{item.stage}: {item.target} {verb} on {item.source} ({place})", stage=item.stage)


def _critical_paths(review: Review) -> list[Item]:
    def item(when: str, path: CriticalPath) -> Item:
        time = "no recorded time" if path.seconds is None else f"{took(path.seconds)} recorded"
        if path.seconds is not None and path.unrecorded:
            time += f", {path.unrecorded:,} with no record"
        stages = path.stages if len(path.stages) < 30 else [*path.stages[:14], GAP, *path.stages[-14:]]
        return Item(
            f"{when}: {counted(len(path.stages), 'stage')}, {time}", [" → ".join(stages)] if stages else []
        )

    before, after = review.critical_path_before, review.critical_path
    if before is None:
        return [item("Now", after)] if after.stages else []
    return [item("Before", before), item("After", after)] if before != after else []
