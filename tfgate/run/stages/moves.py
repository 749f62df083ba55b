"""A forget in one stack and an import of the same object in another are one move, which `protect` allows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

from msgspec.structs import replace

from tfgate.model.diagnostics import TfgateError
from tfgate.model.globs import covers_address, without_keys
from tfgate.model.outcomes import Verdict
from tfgate.model.platform import Stage
from tfgate.run.stages.planning import current_driver, from_current_states
from tfgate.run.turn import Turn
from tfgate.terraform.formats.plans import Plan, PlannedChange
from tfgate.terraform.formats.snapshots import StateObject
from tfgate.terraform.source.imports import imports

_ADVICE = "To move it, import it with its id into a stack of this run that protects it too"


class _Place(NamedTuple):
    stack: str
    address: str
    is_protected: bool


def with_moves(turn: Turn, plan: Plan, verdicts: Sequence[Verdict]) -> list[Verdict]:
    """Marks each forget that is a move, and lifts `protect` from it where the new address is protected."""
    forgotten = [
        c for c in plan.changes if c.summary.action == "forget" and c.difference.actions == ("forget",)
    ]
    denied = {v.address for v in verdicts if v.policy == "protect" and v.passed is False}
    imported, in_state = cache(partial(_imported, turn)), cache(partial(_in_state, turn))
    places: dict[str, _Place | None] = {}
    for change in forgotten:
        found: list[_Place] = []
        for stage in _candidates(turn, change.type):
            assert stage.stack
            objects = imported(stage.id)
            # It may have been imported by an earlier run. That takes a state to tell, so only `protect` asks.
            if change.summary.address in denied and not any(_is_same(change, o) for o in objects):
                objects = in_state(stage.id)
            same = (o.address for o in objects if _is_same(change, o))
            found += (_Place(stage.id, a, covers_address(stage.stack.protect, a)) for a in same)
        places[change.summary.address] = max(found, key=lambda place: place.is_protected, default=None)
    mask = turn.services.secrets.mask_address
    told = {mask(old): f"{mask(new.address)} in {new.stack}" for old, new in places.items() if new}
    turn.details.changes = tuple(replace(c, moves_to=told.get(c.address, "")) for c in turn.details.changes)

    def judged(verdict: Verdict) -> Verdict:
        if verdict.policy != "protect" or verdict.address not in places:
            return verdict
        if (place := places[verdict.address]) is None:
            return replace(verdict, message=f"{verdict.message}. {_ADVICE}")
        moves = f"moves to {place.address} in {place.stack}"
        if place.is_protected:
            return replace(verdict, passed=True, message=f"{moves}, which protects it too")
        return replace(verdict, message=f"is protected, and {moves}, which does not protect it")

    return list(map(judged, verdicts))


def _candidates(turn: Turn, type_: str) -> Iterator[Stage]:
    """The other live stacks that have a resource of this type, or may, the same environment first."""
    project, own = turn.run.project, turn.stage
    stacks = (stage for stage in turn.run.graph.stages.values() if stage.stack and stage.id != own.id)
    for stage in sorted(stacks, key=lambda stage: stage.key != own.key):
        code = project.inspector.addresses(stage.path or ".")
        has_type = any(_type_of(address) == type_ for address in code.addresses)
        if stage.when is not False and not stage.is_retired and (has_type or not code.complete):
            yield stage


def _type_of(address: str) -> str:
    return "".join(without_keys(address).split(".")[-2:-1])


def _is_same(change: PlannedChange, other: StateObject) -> bool:
    """Some types are imported by their ARN. Two ARNs tell objects of one name in two accounts apart."""
    before = change.difference.before if isinstance(change.difference.before, dict) else {}
    if _type_of(other.address) != change.type or not isinstance(other.id, str) or not other.id:
        return False
    if before.get("arn") and other.arn:
        return bool(before["arn"] == other.arn)
    return other.id in (before.get("id"), before.get("arn"))


def _imported(turn: Turn, stack: str) -> Sequence[StateObject]:
    """What a stack is about to import in this run. Its own plan knows best, and otherwise its code tells."""
    run, outcome = turn.run, turn.progress.outcomes.get(stack)
    # The job of another stack is part of the run.
    review = run.options.review if run.options.job else None
    has_job = review and any(stage.id == stack and stage.binding for stage in review.stages)
    if not (run.is_selected(stack) or has_job) or (
        outcome and outcome.status in ("failed", "unknown", "skipped")
    ):
        return []
    if (values := turn.progress.values.get(stack)) and values.changes:
        importing = (c for c in values.changes if c.difference.importing is not None)
        pairs = ((c.summary.address, c.difference.before) for c in importing)
        return [
            StateObject(a, found.get("id"), found.get("arn")) for a, found in pairs if isinstance(found, dict)
        ]
    stage = run.graph.stages[stack]
    if not any(
        found.block.type == "import" for found in run.project.inspector.module(stage.path or ".").unnamed
    ):
        return []
    with suppress(TfgateError):
        stage = from_current_states(turn, stack)
    assert stage.stack and stage.path
    with run.project.inspector.root_arguments(stage.path, stage.stack, stage.env) as arguments:
        return [StateObject(address, found) for address, found in imports(arguments.top)]


def _in_state(turn: Turn, stack: str) -> Sequence[StateObject]:
    """A state that cannot be read shows no move, and so the denial stands."""
    own = turn.run.graph.stages[stack].stack
    with suppress(TfgateError):
        if own and own.protect and (driver := current_driver(turn, stack)):
            return driver.state().instances
    return ()
