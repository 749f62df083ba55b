"""A stack's turn: plan at release, judge that plan, and apply that very file."""

from collections.abc import Collection
from contextlib import suppress

from msgspec.structs import replace

from tfgate.engine.driver import SavedPlan, StackDriver, StateNotSaved
from tfgate.engine.program import EngineFailed
from tfgate.gate.bindings import NO_CHANGES, StageAtTurn, plan_digest
from tfgate.gate.decision import hold_for_state
from tfgate.gate.policies import command_verdicts, denial, manifest_verdicts, policy_commands
from tfgate.model.diagnostics import TfgateError
from tfgate.model.outcomes import Change, Outcome, count_changes
from tfgate.model.values import Unknown, Value
from tfgate.platform.manifest.evaluation import Published
from tfgate.process import logs
from tfgate.run.reuse import staleness, state_staleness
from tfgate.run.stages.commands import verify_artifacts
from tfgate.run.stages.deferral import awaited_inputs, defer, missing_data, pending_outputs, require_inputs
from tfgate.run.stages.planning import has_known_env, is_state_current, plan_now, published_by
from tfgate.run.turn import Turn
from tfgate.store import journal
from tfgate.terraform.formats.plans import unapplied
from tfgate.terraform.formats.snapshots import Snapshot


def plan(turn: Turn) -> Outcome:
    saved = _plan_or_defer(turn)
    if isinstance(saved, Outcome):
        return saved
    counted = count_changes(turn.details.changes)
    if saved.has_changes and not turn.is_selected:
        return turn.unmet(f"its plan has changes: {counted}")
    _void_if_drifted(turn, saved)
    if turn.is_selected and (denied := judge(turn, saved)):
        return denied
    if not (saved.has_changes and saved.parsed):
        return _succeed(turn, saved, saved.snapshot, counted, store=False)
    turn.progress.note_pending(turn.stage.id)
    pending: dict[str, Value] = {
        n: Unknown(f"{turn.stage.id}.outputs.{n}") for n in saved.parsed.changed_outputs
    }
    _publish(turn, saved.driver, saved.snapshot, pending)
    return turn.outcome("succeeded", counted)


def drift(turn: Turn) -> Outcome:
    saved = _plan_or_defer(turn)
    if isinstance(saved, Outcome):
        return saved
    assert saved.parsed
    details, mask = turn.details, turn.services.secrets.mask_change
    details.drift = tuple(mask(change.summary) for change in saved.parsed.drift)
    details.changes = tuple(map(mask, unapplied(saved.parsed, _void_if_drifted(turn, saved))))
    found = [f"{len(details.drift)} drifted"] * bool(details.drift)
    found += [f"unapplied code: {count_changes(details.changes)}"] * bool(details.changes)
    reason = "; ".join(found) or "no drift"
    if not saved.has_changes:
        return _succeed(turn, saved, saved.snapshot, reason, store=False)
    # What is below is checked against what is really there.
    _publish(turn, saved.driver, saved.driver.state())
    return turn.outcome("succeeded", reason)


def apply(turn: Turn) -> Outcome:
    stage, gate = turn.stage, turn.services.gate
    verify_artifacts(turn)
    driver = turn.driver()
    if reused := _reuse(turn, driver):
        if reused.reused:
            gate.states.remember(stage.id, driver.address, driver.state())
        return reused
    require_inputs(turn)
    with turn.exclusively():
        turn.begin()
        saved = plan_now(turn, driver, may_use_early=not turn.progress.is_below_changes(stage.id))
        gate.reads.audit(stage, saved.reads)
        note_plan(turn, saved)
        counted = count_changes(turn.details.changes)
        lost = gate.states.verify(stage.id, driver.address, saved.snapshot)

        if turn.is_selected:
            if stopped := pass_gate(turn, saved, lost):
                return stopped
        elif lost:
            return turn.held(hold_for_state(stage.id, lost))
        elif saved.has_changes:
            return turn.unmet(f"its plan has changes: {counted}")

        if not saved.has_changes and is_state_current(turn.services, saved):
            gate.states.remember(stage.id, driver.address, saved.snapshot)
            return _succeed(turn, saved, saved.snapshot, counted)
        if not turn.is_selected:
            return _succeed(turn, saved, saved.snapshot, counted, store=False)
        snapshot = apply_plan(turn, saved)
        # A read that the engine postponed has an address only now.
        gate.reads.audit(stage, snapshot.reads)
        return _succeed(turn, saved, snapshot, f"applied: {counted}" if saved.has_changes else counted)


def _reuse(turn: Turn, driver: StackDriver) -> Outcome | None:
    """None when the stack has to be planned."""
    services, stage = turn.services, turn.stage
    reason = ", ".join(staleness(turn.run, services.store, services.receipts, stage).reasons[:3])
    reason = reason or state_staleness(
        turn.run, services.receipts.stored[stage.id], driver, services.gate.reads
    )
    if reason:
        return turn.unmet(f"its success no longer stands: {reason}") if turn.role == "other_job" else None
    _see(turn, driver, driver.state(), NO_CHANGES, services.receipts.stored[stage.id].modules)
    return turn.reuse(published_by(driver, driver.state()))


def _plan_or_defer(turn: Turn) -> SavedPlan | Outcome:
    """The start of `plan` and `drift`. These apply nothing, so a plan from ahead of the turn still holds."""
    stage, gate = turn.stage, turn.services.gate
    verify_artifacts(turn)
    driver = turn.driver()
    if waits := awaited_inputs(turn):
        return _defer(turn, driver, waits)
    if reused := _reuse(turn, driver):
        return reused
    with turn.exclusively():
        turn.begin(keep_receipt=True)
        try:
            saved = plan_now(turn, driver, may_use_early=True)
        except EngineFailed as error:
            if not (turn.progress.is_below_changes(stage.id) and (waits := missing_data(error.errors))):
                raise
            turn.details.error = error.excerpt(turn.services.secrets.mask)
            return _defer(turn, driver, waits)
        for writer, read in gate.reads.audit(stage, saved.reads):
            waits += pending_outputs(turn.progress, writer, gate.reads.used_outputs(stage.id, read.resource))
        if waits:
            return _defer(turn, driver, waits)
    note_plan(turn, saved)
    lost = gate.states.verify(stage.id, driver.address, saved.snapshot)
    return turn.held(hold_for_state(stage.id, lost)) if lost else saved


def _defer(turn: Turn, driver: StackDriver, waits: list[str]) -> Outcome:
    stage, states = turn.stage, turn.services.gate.states
    # The review must notice if this state vanishes before the apply, and the plan if it has already.
    is_wanted = turn.run.options.write_review or states.has_resources(stage.id)
    snapshot = driver.state() if is_wanted and has_known_env(stage) else None
    _see(turn, driver, snapshot)
    lost = states.verify(stage.id, driver.address, snapshot) if snapshot else ""
    return turn.held(hold_for_state(stage.id, lost)) if lost else defer(turn, waits)


def _see(
    turn: Turn, driver: StackDriver, snapshot: Snapshot | None, planned: str | None = None, modules: str = ""
) -> None:
    gate = turn.services.gate
    state = gate.states.target(driver.address, snapshot) if planned or driver.address.known else None
    turn.progress.seen[turn.stage.id] = StageAtTurn(
        gate.fingerprints.code(turn.stage.id), state, planned, modules
    )


def note_plan(turn: Turn, saved: SavedPlan) -> None:
    stage, services, planned = turn.stage.id, turn.services, NO_CHANGES
    if saved.has_changes and saved.parsed:
        changes = tuple(services.secrets.mask_change(change.summary) for change in saved.parsed.changes)
        # The engine has the last word on whether there is something to apply.
        turn.details.changes = changes or (Change("the state", "update"),)
        taken = []
        for read in saved.reads:
            names = services.gate.reads.used_outputs(stage, read.resource)
            used = {name: value for name, value in read.outputs.items() if names is None or name in names}
            taken.append(None if read.postponed else used)
        ephemeral = [name for name, variable in saved.driver.facts.variables.items() if variable.ephemeral]
        planned = plan_digest(saved.parsed, ephemeral, taken, turn.run.root)
    if saved.has_changes or saved.snapshot.lineage is None:
        turn.progress.note_changes(stage)
    _see(turn, saved.driver, saved.snapshot, planned, saved.driver.modules())


def _void_if_drifted(turn: Turn, saved: SavedPlan) -> bool:
    """Gives whether the last success had this same code. If so, a plan with changes ends its receipt."""
    receipts = turn.services.receipts
    stored = receipts.stored.get(turn.stage.id)
    if stored is None or receipts.edits(turn.stage) or stored.modules not in ("", saved.driver.modules()):
        return False
    if saved.has_changes:
        why = f"run {turn.run.id} found that it no longer matches its code"
        turn.services.store.write(journal.void_receipts([stored], why))
    return True


def judge(turn: Turn, saved: SavedPlan) -> Outcome | None:
    """None when every policy passes the plan."""
    run, services, stage = turn.run, turn.services, turn.stage
    if saved.parsed is None:
        return None
    verdicts = list(manifest_verdicts(saved.parsed, run.project.manifest, [stage]))
    commands = list(policy_commands(run.project.manifest, [stage], run.root))
    env = {**run.environ, "TFGATE_STAGE": stage.id}
    outside, said = command_verdicts(commands, saved.json_file, services.supervisor, env, turn.raw_log)
    turn.details.verdicts = (*verdicts, *outside)
    reason = denial(turn.details.verdicts)
    return turn.outcome("failed", reason, error=logs.excerpt(services.secrets.mask(said))) if reason else None


def pass_gate(turn: Turn, saved: SavedPlan, lost_state: str = "") -> Outcome | None:
    return judge(turn, saved) or turn.pass_gate(saved.text.partition("\nSaved the plan to:")[0], lost_state)


def apply_plan(turn: Turn, saved: SavedPlan, destroys: Collection[str] = ()) -> Snapshot:
    """Gives the state afterwards, which goes on record even if the apply fails."""
    driver = saved.driver
    turn.begin_change(state=driver.address.label if driver.address.known else None, destroys=destroys)
    turn.doing(
        f"applying: {count_changes(turn.details.changes)}" if saved.has_changes else "saving its state"
    )
    try:
        with turn.services.gate.builds.working(turn.stage.id):
            driver.apply(saved)
    except EngineFailed as error:
        if not isinstance(error, StateNotSaved):
            with suppress(TfgateError):
                _read_back(turn, driver)
        raise
    return _read_back(turn, driver)


def _read_back(turn: Turn, driver: StackDriver) -> Snapshot:
    try:
        snapshot = driver.state(after_apply=True)
    except EngineFailed as error:
        turn.details.error = error.excerpt(turn.services.secrets.mask)
        raise TfgateError("it was applied, but its state could not be read back") from error
    turn.services.gate.states.remember(turn.stage.id, driver.address, snapshot)
    return snapshot


def _publish(
    turn: Turn, driver: StackDriver, snapshot: Snapshot, pending: dict[str, Value] | None = None
) -> None:
    """With no state, those that read it wait for the apply that writes one."""
    known = published_by(driver, snapshot, pending) if snapshot.lineage else Published(Unknown(turn.stage.id))
    turn.progress.publish(turn.stage.id, known)


def _succeed(turn: Turn, saved: SavedPlan, snapshot: Snapshot, reason: str, store: bool = True) -> Outcome:
    receipts, stage = turn.services.receipts, turn.stage
    if snapshot.lineage is None and turn.run.options.operation != "apply":
        _publish(turn, saved.driver, snapshot)
        return turn.outcome("succeeded", reason)
    receipt = receipts.new(stage, turn.run.id, snapshot.outputs, [snapshot.lineage, snapshot.serial])
    receipt = replace(
        receipt, lineage=snapshot.lineage, serial=snapshot.serial, modules=saved.driver.modules()
    )
    stored, before = receipts.stored.get(stage.id), saved.snapshot
    is_same_state = stored and (stored.lineage, stored.serial) == (before.lineage, before.serial)
    if stored and is_same_state and not saved.has_changes:
        receipt = receipts.renewed(stage, receipt)
        turn.details.selected &= not (
            turn.role == "changed" and receipt.token == stored.token and not stored.void
        )
    return turn.succeed(reason, receipt, published_by(saved.driver, snapshot), store)
