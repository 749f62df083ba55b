"""In a plan: what a stage would have to wait for, before it could be planned truthfully."""

import re
from collections.abc import Collection, Iterable

from tfgate.model.diagnostics import TfgateError
from tfgate.model.outcomes import Outcome
from tfgate.model.values import Unknown, is_known
from tfgate.run.context import NOT_YET, Run
from tfgate.run.state_reads import used_outputs
from tfgate.run.turn import Turn
from tfgate.terraform.formats.snapshots import StateRead

_DATA_SOURCE = re.compile(
    r"^\s+with ((?:module\.\S+\.)?data\.\S+?),|│ (data\.terraform_remote_state\.[\w-]+)", re.M
)


def pending_outputs(run: Run, writer: str, names: Collection[str] | None) -> list[str]:
    """Of these outputs, those that will change or do not exist yet. None asks about all."""
    outputs = run.published.get(writer, NOT_YET).outputs
    if isinstance(outputs, Unknown):
        return [f"{writer}.outputs.{name}" for name in sorted(names or ())] or [f"{writer}.outputs"]
    pending = (name for name, value in outputs.items() if not is_known(value))
    return [f"{writer}.outputs.{name}" for name in pending if names is None or name in names]


def awaited_inputs(run: Run, stage: str) -> list[str]:
    """From the manifest and the code, before any plan."""
    found: list[str] = []
    for edge in run.ledger.edges_into[stage]:
        for item in edge.evidence if edge.declared else ():
            if item.reason == "outputs":
                found += pending_outputs(run, edge.source, None if item.output is None else [item.output])
            elif item.reason == "artifacts" and edge.source not in run.ledger.earned:
                found.append(f"{edge.source}.artifacts")
    for read in run.project.stacks[stage].reads if stage in run.project.stacks else ():
        if read.writer and read.writer != stage and run.ledger.guaranteed.is_above(read.writer, stage):
            found += pending_outputs(run, read.writer, read.outputs)
    return found


def require_inputs(run: Run, stage: str) -> None:
    """The last guard: nothing runs with a hole where an input should be."""
    if missing := awaited_inputs(run, stage):
        raise TfgateError(f"it must run again, and {missing[0]} was secret and not kept. Start a new run")


def awaited_reads(run: Run, stage: str, reads: Iterable[tuple[str, StateRead]]) -> list[str]:
    """From the reads that the plan itself made."""
    return [
        name
        for writer, read in reads
        for name in pending_outputs(run, writer, used_outputs(run, stage, read.resource))
    ]


def missing_data(errors: str) -> list[str]:
    """The data sources that a plan could not read, if nothing else went wrong."""
    found = [_DATA_SOURCE.search(error) for error in re.split(r"^Error: ", errors, flags=re.M)[1:]]
    return [match[1] or match[2] for match in found if match] if all(found) else []


def defer(turn: Turn, waits_for: Iterable[str], error: str = "") -> Outcome:
    waits = tuple(dict.fromkeys(waits_for))
    turn.run.unsettled.add(turn.stage.id)
    turn.run.disturb_below(turn.stage.id)
    listed = ", ".join(waits[:3]) + (f" and {len(waits) - 3} more" if len(waits) > 3 else "")
    if turn.run.options.operation == "drift":
        return turn.outcome("not_started", f"it cannot be checked without {listed}", waits_for=waits)
    return turn.outcome("deferred", f"waits for {listed}", waits_for=waits, error=error)
