"""How outcomes travel along edges: whether a stage whose prerequisites have ended may start."""

from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec import Struct

from tfgate.model.nodes import Need, Node
from tfgate.model.outcomes import Outcome, Status

Effect = Literal[
    "success",
    "skip",
    "failure",
    # A hold, an unknown or an unmet prerequisite. It has not ended, so no trigger gets past it.
    "halt",
    # The run stopped before it.
    "stop",
]


class Ending(Struct, frozen=True):
    """What a stage passes to those below it."""

    effect: Effect
    causes: frozenset[str] = frozenset()
    # Skipped gates that only skipped stages have stood behind so far.
    open_gates: frozenset[str] = frozenset()


class Decision(Struct, frozen=True):
    # None lets the stage start.
    status: Status | None
    reason: str = ""
    ending: Ending = Ending("success")


START = Decision(None)
SUCCESS = Ending("success")


def decide(node: Node, endings: Mapping[str, Ending]) -> Decision:
    if node.doubt:
        return Decision("unknown", node.doubt, Ending("halt", frozenset([node.id])))
    bad = [need for need in node.needs if endings[need.source].effect != "success"]
    if not bad and node.enabled:
        return START

    def having(effect: Effect, needs: Iterable[Need]) -> list[str]:
        return [need.source for need in needs if endings[need.source].effect == effect]

    def causes(sources: Iterable[str]) -> frozenset[str]:
        return frozenset().union(*(endings[source].causes for source in sources))

    fatal = _fatal(node, bad, endings)
    halts, failures = having("halt", bad), having("failure", fatal)
    if halts or failures:
        roots = causes(halts + failures)
        if node.unproven and halts:
            roots |= {node.id}
        return Decision("blocked", "", Ending("halt" if halts else "failure", roots))
    if having("stop", fatal):
        return Decision("not_started", "the run stopped first", Ending("stop"))
    # A cleanup runs after a failure, and passes that failure on.
    carried = causes(having("failure", bad)) if node.trigger == "all_done" else frozenset()
    own_gates = having("skip", (need for need in bad if need.gate))
    gates = frozenset(own_gates).union(*(endings[need.source].open_gates for need in bad))
    skip = Ending("failure", carried) if carried else Ending("skip", open_gates=gates)
    if not node.enabled:
        return Decision("skipped", "when is false", skip)
    skips = having("skip", (need for need in fatal if need.data or node.trigger != "none_failed"))
    if skips and not own_gates:
        return Decision("skipped", f"{', '.join(skips)} was skipped", skip)
    if gates:
        reason = f"its gate {', '.join(sorted(gates))} was skipped"
        return Decision("held", reason, Ending("halt", frozenset([node.id])))
    return Decision(None, ending=Ending("failure", carried)) if carried else START


def _fatal(node: Node, bad: list[Need], endings: Mapping[str, Ending]) -> list[Need]:
    """Of the prerequisites that did not succeed, those that the trigger does not forgive."""
    if node.trigger == "one_success":
        # A gate that passes is no stand-in for the work that the stage waits for.
        options = [need for need in node.needs if not need.gate]
        forgiving = any(endings[need.source].effect == "success" for need in options)
    else:
        forgiving = node.trigger == "all_done"
    return [need for need in bad if need.gate or need.data] if forgiving else bad


def ending_of(outcome: Outcome, carried: frozenset[str], planning: bool) -> Ending:
    """What a stage that had its turn passes on. `carried` are the failures above a cleanup."""
    status = outcome.status
    if outcome.unmet or status in ("held", "unknown"):
        return Ending("halt", carried | {outcome.id})
    if status in ("failed", "blocked"):
        return Ending("failure", carried | {outcome.id})
    if carried:
        return Ending("failure", carried)
    if status == "succeeded" or (planning and status in ("deferred", "not_started")):
        return SUCCESS
    return Ending("skip" if status == "skipped" else "stop")


def exit_code(outcomes: Iterable[Outcome]) -> int:
    statuses = {"failed" if outcome.unmet else outcome.status for outcome in outcomes}
    if statuses & {"failed", "unknown"}:
        return 1
    return 3 if statuses & {"held", "blocked"} else 0
