"""The second net: the states that a plan really read, against the edges that are declared."""

from collections.abc import Iterable, Iterator

from tfgate.audit.waivers import StageFinding, Waivers
from tfgate.hcl.convert import to_json
from tfgate.model.diagnostics import Finding, TfgateError
from tfgate.model.platform import Stage
from tfgate.run.context import Run
from tfgate.terraform.formats.addresses import read_address
from tfgate.terraform.formats.snapshots import StateRead, local_snapshot


def audit_reads(run: Run, stage: Stage, reads: Iterable[StateRead]) -> list[tuple[str, StateRead]]:
    """Gives each read of a prerequisite, with its writer. Raises for a read that nothing orders."""
    ordered, faults = [], []
    for read in reads:
        for writer, is_sure, label in _writers(run, stage, read):
            if run.ledger.guaranteed.is_above(writer, stage.id):
                ordered.append((writer, read))
            elif not _is_allowed(run, stage, writer, is_sure, read.resource):
                faults.append((read.resource, writer, is_sure, label))
    if faults:
        raise TfgateError(_explain(stage, faults))
    return ordered


def learn_read_secrets(run: Run, stage: Stage, reads: Iterable[StateRead]) -> None:
    """The engine hands over another state's secrets with no mark on them."""
    for read in reads:
        for writer, _, _ in _writers(run, stage, read):
            outputs = run.project.stacks[writer].outputs
            run.secrets.add({n: read.outputs.get(n) for n, output in outputs.items() if output.sensitive})


def outside_change(run: Run, stage: Stage, reads: Iterable[StateRead]) -> str:
    """How a state that no prerequisite writes may have changed since the stack last read it."""
    for read in reads:
        address = read_address(
            read.type, read.attributes, stage.path or ".", run.root, run.environment(stage)
        )
        writers = run.writers.certain(address) or [
            r.writer
            for r in run.project.stacks[stage.id].reads
            if r.writer and r.address.label == address.label
        ]
        if any(w == stage.id or run.ledger.guaranteed.is_above(w, stage.id) for w in writers):
            continue
        now = local_snapshot(address, run.root)
        if now is None:
            return f"it reads {address.label}, which no prerequisite writes"
        defaults = read.attributes.get("defaults")
        outputs = {**(defaults if isinstance(defaults, dict) else {}), **now.outputs}
        names = used_outputs(run, stage.id, read.resource) or {*outputs, *read.outputs}
        if now.lineage is None or any(to_json(outputs.get(n)) != to_json(read.outputs.get(n)) for n in names):
            return f"an output of {address.label} has changed"
    return ""


def _writers(run: Run, stage: Stage, read: StateRead) -> Iterator[tuple[str, bool, str]]:
    address = read_address(read.type, read.attributes, stage.path or ".", run.root, run.environment(stage))
    certain = run.writers.certain(address)
    for writer in certain or [name for name, _ in run.writers.candidates(address)]:
        # Until the address is known, a stack that comes later is no suspect: the audit after apply covers it.
        later = not address.known and run.ledger.guaranteed.is_above(stage.id, writer)
        if writer != stage.id and not later:
            yield writer, bool(certain), address.label


def _is_allowed(run: Run, stage: Stage, writer: str, is_sure: bool, resource: str) -> bool:
    codes = ("undeclared-read",) if is_sure else ("undeclared-read", "unresolved-read")
    files = (read.file for read in run.project.stacks[stage.id].reads if read.resource == resource)
    file = next(files, stage.path or ".")
    waivers = Waivers(run.project.platform.allows)
    return any(
        waivers.waive(StageFinding(Finding(code, "error", "", file, 1), stage.id, writer)) for code in codes
    )


def _explain(stage: Stage, faults: list[tuple[str, str, bool, str]]) -> str:
    resource, _, is_sure, label = faults[0]
    writers = list(dict.fromkeys(writer for _, writer, sure, _ in faults if sure == is_sure))
    listed = ", ".join(writers[:8]) + (", …" if len(writers) > 8 else "")
    if is_sure:
        return (
            f"undeclared-read: {resource} reads the state of {writers[0]}, and no edge makes that succeed "
            f"first. Add needs = [{listed}] to {stage.id}"
        )
    return (
        f"undeclared-read: {resource} reads {label}, which may be the state of {listed}, and no edge makes "
        f"that succeed first. Add the one that it reads to the needs of {stage.id}, "
        'with allow "unresolved-read" for the rest'
    )


def used_outputs(run: Run, stage: str, resource: str) -> set[str] | None:
    """The outputs that the code takes from one data source. None when it may take any."""
    found = [read.outputs for read in run.project.stacks[stage].reads if read.resource == resource]
    if not found or None in found:
        return None
    return {name for names in found for name in names or ()}
