"""A review in one line, with the riskiest item first."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tfgate.impact.model import PlannedStage, Reached, Review
from tfgate.model.graphs import grouped
from tfgate.model.outcomes import count_changes
from tfgate.model.wording import RISKS, Risk, counted, some, tally


def is_real(item: Reached) -> bool:
    """Whether an apply could change it."""
    return item.kind in ("resource", "remote module", "action", "stack")


def with_verdict(review: Review, gone: Sequence[Reached]) -> Review:
    """`gone` holds the blocks that the change removes."""
    clauses = sorted(_clauses(review, gone), key=lambda clause: RISKS.index(clause[0]))
    verdict = " ".join("; ".join(text for _, text in clauses).split()) + "."
    return replace(review, risk=clauses[0][0], verdict=verdict)


def _and_more(items: Sequence[object], noun: str) -> str:
    return f" (and {counted(len(items) - 1, f'more {noun}')})" if len(items) > 1 else ""


def _by_kind(reach: Sequence[Reached]) -> str:
    kinds = Counter({"stack": "whole stack"}.get(item.kind, item.kind) for item in reach)
    return " and ".join(counted(count, kind) for kind, count in kinds.most_common())


def _clauses(review: Review, gone: Sequence[Reached]) -> Iterator[tuple[Risk, str]]:
    if review.base and review.base.fault:
        yield "high", f"nothing was compared, because at the base {review.base.fault}"
    if review.plan is not None:
        yield from _plan_clauses(review.plan)
    if review.weakened:
        first = review.weakened[0].message.partition(". ")[0].rstrip(".")
        yield "high", first + _and_more(review.weakened, "weakened gate")
    new = "new " if review.base else ""
    if errors := [finding for finding in review.findings.new if finding.severity == "error"]:
        yield "high", f"{counted(len(errors), f'{new}error')} ({some(dict.fromkeys(f.code for f in errors))})"
    if review.base is None:
        kinds = Counter(stage.kind for stage in review.stages)
        size = ", ".join(counted(count, kind) for kind, count in kinds.most_common()) or "no stages"
        edges, steps = counted(len(review.edges), "edge"), counted(len(review.order), "step")
        yield "none", f"{size} with {edges}, in {steps}"
    elif not review.base.fault:
        yield from _change_clauses(review, list(filter(is_real, gone)))
    if others := [finding for finding in review.findings.new if finding.severity == "warning"]:
        yield "low", counted(len(others), f"{new}warning")
    if review.findings.fixed:
        yield "none", f"{tally(review.findings.fixed)} fixed"


def _plan_clauses(plan: Sequence[PlannedStage]) -> Iterator[tuple[Risk, str]]:
    if lost := [(stage.id, change) for stage in plan for change in stage.changes if change.destructive]:
        (stage, change), more = lost[0], _and_more(lost, "destructive change")
        yield "high", f"the plan would {change.action} {change.address} in {stage}{more}"
    if denied := [stage.id for stage in plan if any(v.passed is False for v in stage.verdicts)]:
        yield "high", f"policy denies {some(denied)}"
    unfinished = (s.id for s in plan if s.status in ("failed", "unknown", "held", "blocked"))
    if stopped := [stage for stage in unfinished if stage not in denied]:
        yield "high", f"the plan did not get through {some(stopped)}"
    if unrelated := [stage.id for stage in plan if not stage.from_change]:
        yield "medium", f"the plan has changes in {some(unrelated)} that are not from this change"
    if deferred := [stage for stage in plan if stage.status == "deferred" and stage.kind == "stack"]:
        yield "low", f"{counted(len(deferred), 'stack')} cannot be planned yet"
    changes = [change for stage in plan for change in stage.changes]
    if changes or not (deferred or stopped):
        yield "low" if changes else "none", f"planned: {count_changes(changes)}"


def _change_clauses(review: Review, gone: Sequence[Reached]) -> Iterator[tuple[Risk, str]]:
    by_change = grouped((stage.change, stage.id) for stage in review.stages)
    edges = Counter(edge.change for edge in review.edges)
    if removed := by_change.get("removed"):
        yield "medium", f"removes {some(removed, 2)}"
    if gone:
        yield "medium", f"takes {gone[0].address} out of {gone[0].stage}" + _and_more(gone, "removed block")
    real = [item for item in review.reach if item.stage != item.path[0].stage and is_real(item)]
    affected = by_change.get("affected", [])
    touched = [item for item in review.reach if is_real(item)]
    # One edit to a shared module or file changes many stacks, with no value passing between them.
    spread = len({item.stage for item in touched}.intersection(by_change.get("changed", ())))
    risk: Risk = "medium" if affected or real or spread > 1 else "low"
    if changed := by_change.get("changed"):
        yield risk, f"changes {some(changed, 2)}"
    if added := by_change.get("added"):
        yield risk, f"adds {some(added, 2)}"
    if spread > 1 and not real:
        yield risk, f"may change {_by_kind(touched)} in {counted(len({i.stage for i in touched}), 'stack')}"
    if real:
        stacks = counted(len({item.stage for item in real}), "other stack")
        yield risk, f"may reach {_by_kind(real)} in {stacks}"
    elif affected:
        yield risk, f"may reach {counted(len(affected), 'other stage')}"
    elif changed and all(item.stage == item.path[0].stage for item in review.reach):
        yield risk, "reaches no other stage"
    counts = [
        f"{counted(edges[change], 'edge')} {change}" for change in ("added", "removed") if edges[change]
    ]
    if counts:
        yield "low", ", ".join(counts)
    elif not (removed or changed or added):
        yield "none", "no stage or edge changes"
