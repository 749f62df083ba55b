"""A stack's turn: plan at release, judge that plan, and apply that file."""

import signal
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from tfgate.engine.program import Driver, EngineFailed
from tfgate.engine.unsaved import may_be_unsaved, recovery_steps, rescue_state, rescued_state, room_for_state
from tfgate.gate.decision import hold_for_state
from tfgate.gate.drift import unapplied
from tfgate.gate.policies import command_verdicts, denial, manifest_verdicts, policy_commands
from tfgate.hcl.convert import to_json
from tfgate.model.diagnostics import TfgateError
from tfgate.model.digests import digest, encode
from tfgate.model.outcomes import Change, Outcome, count_changes
from tfgate.model.platform import Stage
from tfgate.model.values import Unknown, Value
from tfgate.platform.manifest.evaluation import Published
from tfgate.process import logs
from tfgate.process.supervisor import Exit
from tfgate.run.ahead import has_known_env
from tfgate.run.context import Run, Seen
from tfgate.run.deferral import awaited_inputs, awaited_reads, defer, missing_data, require_inputs
from tfgate.run.reuse import staleness, state_staleness
from tfgate.run.reviewing import Reviewer
from tfgate.run.state_reads import audit_reads, used_outputs
from tfgate.run.turn import Turn
from tfgate.run.workspaces import LOCK_WAIT, Planned, Workspace
from tfgate.store import journal
from tfgate.terraform.formats.snapshots import Snapshot

NO_CHANGES = "no changes"


def stack_turn(turn: Turn, space: Workspace, reviewer: Reviewer) -> Outcome:
    run, stage = turn.run, turn.stage
    driver = space.driver(stage, turn.work, turn.raw)
    if run.options.planning and (waits := awaited_inputs(run, stage.id)):
        return _deferred(turn, space, driver, waits)
    stale = staleness(run, run.ledger, stage).reasons
    if not stale:
        if not (moved := state_staleness(run, space, stage, driver)):
            return _reuse(turn, space, space.state(stage, driver))
        stale = [moved]
    if turn.role == "joined":
        return turn.unmet(f"its success no longer stands: {', '.join(stale[:3])}")
    require_inputs(run, stage.id)
    with run.alone(stage):
        turn.begin(voids=not run.options.planning)
        try:
            planned = _plan(turn, space, driver)
        except EngineFailed as error:
            waits = missing_data(error.errors) if run.options.planning and stage.id in run.disturbed else []
            if not waits:
                raise
            return _deferred(turn, space, driver, waits, engine_error(run, error))
        reads = audit_reads(run, stage, planned.reads)
        if run.options.planning and (waits := awaited_reads(run, stage.id, reads)):
            return _deferred(turn, space, driver, waits)
        note_plan(turn, space, planned)
        lost = run.states.problem(stage.id, space.described(planned.snapshot))
        if lost and (run.options.planning or not run.is_selected(stage.id)):
            return held_for_state(turn, lost)
        if planned.has_changes and not run.is_selected(stage.id) and run.options.operation != "drift":
            return turn.unmet(f"its plan has changes: {count_changes(turn.details['changes'])}")
        if run.options.planning:
            return _planned_outcome(turn, space, planned)
        return _apply_turn(turn, space, planned, reviewer, lost)


def _reuse(turn: Turn, space: Workspace, snapshot: Snapshot) -> Outcome:
    run, stage = turn.run, turn.stage
    receipt = run.ledger.stored[stage.id]
    code = run.ledger.fingerprints.code(stage.id)
    run.seen[stage.id] = Seen(code, space.target(snapshot), NO_CHANGES, receipt.modules)
    if not run.options.planning:
        run.states.remember(stage.id, space.described(snapshot))
    return turn.reuse(receipt, space.published(snapshot))


def held_for_state(turn: Turn, reason: str) -> Outcome:
    ruling = hold_for_state(turn.stage.id, reason)
    if turn.run.is_selected(turn.stage.id):
        return turn.outcome("held", reason, evidence=ruling.evidence, waits_for=ruling.waits_for)
    return replace(turn.unmet(reason), evidence=ruling.evidence)


def _plan(turn: Turn, space: Workspace, driver: Driver) -> Planned:
    run, stage = turn.run, turn.stage
    early, space.early = space.early, None
    # A plan applies nothing, so there an upstream with changes has still left every state as it was.
    undisturbed = stage.id not in run.disturbed or run.options.planning
    code = run.ledger.fingerprints.code(stage.id)
    if early and undisturbed and (_arguments(early.stage), early.code) == (_arguments(stage), code):
        logs.note(turn.raw, logs.read_from(early.driver.log))
        early.driver.log = turn.raw
        return early
    turn.doing("planning")
    return space.plan(stage, driver, turn.work)


def _arguments(stage: Stage) -> str:
    """As text, since Python holds 1 and true to be equal."""
    assert stage.stack
    return repr([stage.env, stage.stack.inputs])


def _deferred(turn: Turn, space: Workspace, driver: Driver, waits: list[str], error: str = "") -> Outcome:
    run, stage = turn.run, turn.stage
    # The review must notice if this state vanishes before the apply, and the plan if it has already.
    is_wanted = run.options.write_review or run.states.has_resources(stage.id)
    snapshot = space.state(stage, driver) if is_wanted and has_known_env(stage) else None
    target = space.target(snapshot) if space.address.known else None
    run.seen[stage.id] = Seen(run.ledger.fingerprints.code(stage.id), target)
    if snapshot and (lost := run.states.problem(stage.id, space.described(snapshot))):
        return held_for_state(turn, lost)
    return defer(turn, waits, error)


def note_plan(turn: Turn, space: Workspace, planned: Planned) -> None:
    run = turn.run
    changes = planned.plan.changes if planned.plan and planned.has_changes else ()
    turn.details["changes"] = tuple(run.secrets.mask_change(change.summary) for change in changes)
    if planned.has_changes:
        # The engine has the last word on whether there is something to apply.
        turn.details["changes"] = turn.details["changes"] or (Change("the state", "update"),)
    if planned.has_changes or planned.snapshot.lineage is None:
        run.disturb_below(turn.stage.id)
    plan_digest = _plan_digest(run, planned) if planned.has_changes else NO_CHANGES
    run.seen[turn.stage.id] = Seen(planned.code, space.target(planned.snapshot), plan_digest, planned.modules)


def _plan_digest(run: Run, planned: Planned) -> str:
    """The effective changes with their values, and the inputs that only a provisioner might use."""
    assert planned.plan
    stage = planned.stage.id
    changes = [
        [c.summary.address, c.summary.previous_address, c.deposed, c.difference] for c in planned.plan.changes
    ]
    declared = run.project.stacks[stage].variables
    variables = {
        n: v for n, v in planned.plan.variables.items() if not (n in declared and declared[n].ephemeral)
    }
    taken = []
    for read in planned.reads:
        names = used_outputs(run, stage, read.resource)
        used = {name: value for name, value in read.outputs.items() if names is None or name in names}
        taken.append("" if read.postponed else to_json(used))
    text = encode([sorted(encode(change).decode() for change in changes), variables, sorted(taken)])
    # The same change from another clone differs only in where that clone is.
    return digest(text.decode().replace(str(run.root), "."))


def judge(turn: Turn, planned: Planned) -> Outcome | None:
    """None when every policy passes the plan."""
    run, stage = turn.run, turn.stage
    if planned.plan is None:
        return None
    verdicts = list(manifest_verdicts(planned.plan, run.project.manifest, [stage]))
    commands = list(policy_commands(run.project.manifest, [stage], run.root))
    env = dict(run.environ) | {"TFGATE_STAGE": stage.id}
    outside, said = command_verdicts(commands, planned.json_file, run.supervisor, env, turn.raw)
    turn.details["verdicts"] = (*verdicts, *outside)
    if reason := denial([*verdicts, *outside]):
        return turn.outcome("failed", reason, error=logs.excerpt(run.secrets.mask(said)))
    return None


def _earn(
    turn: Turn, space: Workspace, planned: Planned, snapshot: Snapshot, reason: str, keep: bool = True
) -> Outcome:
    ledger, stage = turn.run.ledger, turn.stage
    draft = replace(
        ledger.draft(stage), lineage=snapshot.lineage, serial=snapshot.serial, modules=planned.modules
    )
    receipt = ledger.complete(draft, snapshot.outputs, [snapshot.lineage, snapshot.serial])
    stored, before = ledger.stored.get(stage.id), planned.snapshot
    is_same = (
        stored
        and not planned.has_changes
        and (stored.lineage, stored.serial) == (before.lineage, before.serial)
    )
    if stored and is_same and not (ledger.edits(stage) or ledger.moved_prerequisites(stage.id)):
        # Nothing below has to look again for a state that was only refreshed.
        receipt = replace(receipt, token=stored.token)
        if turn.role == "changed" and not stored.void:
            turn.details["selected"] = False
    return turn.succeed(reason, receipt, space.published(snapshot), keep)


def _planned_outcome(turn: Turn, space: Workspace, planned: Planned) -> Outcome:
    run, stage = turn.run, turn.stage
    drifting = run.options.operation == "drift"
    stored = run.ledger.stored.get(stage.id)
    same_code = stored is not None and not run.ledger.edits(stage) and stored.modules in ("", planned.modules)
    if stored and same_code and planned.has_changes:
        why = f"run {run.id} found that it no longer matches its code"
        run.store.write(journal.voiding([stored], why))
    if not drifting and run.is_selected(stage.id) and (denied := judge(turn, planned)):
        return denied
    reason = count_changes(turn.details["changes"])
    if drifting and planned.plan:
        drift = tuple(run.secrets.mask_change(change.summary) for change in planned.plan.drift)
        code = tuple(run.secrets.mask_change(change) for change in unapplied(planned.plan, same_code))
        turn.details |= {"drift": drift, "changes": code}
        found = (drift and f"{len(drift)} drifted", code and f"unapplied code: {count_changes(code)}")
        reason = "; ".join(text for text in found if text) or "no drift"
    if planned.snapshot.lineage is None and not planned.has_changes:
        # Those that read its state wait for the apply that writes one.
        run.published[stage.id] = Published(Unknown(stage.id))
        return turn.outcome("succeeded", reason)
    if not planned.has_changes:
        return _earn(turn, space, planned, planned.snapshot, reason)
    assert planned.plan
    pending: dict[str, Value] = {}
    if drifting:
        # What is below is checked against what is really there.
        snapshot = space.state(stage, planned.driver)
    else:
        run.unsettled.add(stage.id)
        snapshot = planned.snapshot
        pending = {name: Unknown(f"{stage.id}.outputs.{name}") for name in planned.plan.changed_outputs}
    run.published[stage.id] = (
        space.published(snapshot, pending) if snapshot.lineage else Published(Unknown(stage.id))
    )
    return turn.outcome("succeeded", reason)


def _apply_turn(turn: Turn, space: Workspace, planned: Planned, reviewer: Reviewer, lost: str) -> Outcome:
    run, stage = turn.run, turn.stage
    if run.is_selected(stage.id) and (stopped := pass_gate(turn, planned, reviewer, lost)):
        return stopped
    if not planned.has_changes:
        is_current = space.is_up_to_date(planned)
        if is_current:
            run.states.remember(stage.id, space.described(planned.snapshot))
        if is_current or not run.is_selected(stage.id):
            return _earn(turn, space, planned, planned.snapshot, NO_CHANGES, keep=is_current)
    if unknown := apply_plan(turn, space, planned, reviewer):
        return unknown
    snapshot = state_after_apply(turn, space, planned)
    # A read that the engine postponed has an address only now.
    audit_reads(run, stage, snapshot.reads)
    counted = count_changes(turn.details["changes"])
    return _earn(turn, space, planned, snapshot, f"applied: {counted}" if planned.has_changes else counted)


def pass_gate(turn: Turn, planned: Planned, reviewer: Reviewer, lost: str = "") -> Outcome | None:
    shown = planned.text.partition("\nSaved the plan to:")[0]
    return judge(turn, planned) or reviewer.admit(turn, turn.details["changes"], shown, lost)


def apply_plan(
    turn: Turn, space: Workspace, planned: Planned, reviewer: Reviewer, voids: Iterable[str] = ()
) -> Outcome | None:
    """None when it was applied. Raises when it failed, and the state says how far it got."""
    run, stage, driver = turn.run, turn.stage, planned.driver
    live = reviewer.going_live(stage) if planned.has_changes else None
    turn.risk(state=space.address.label if space.address.known else None, voids=list(voids), live=live)
    turn.doing(
        f"applying: {count_changes(turn.details['changes'])}" if planned.has_changes else "saving its state"
    )
    offset = logs.size_of(driver.log)
    try:
        with run.working(stage):
            driver.run(
                "apply", "-input=false", LOCK_WAIT, str(planned.file), reserve=room_for_state(planned.file)
            )
    except EngineFailed as error:
        output = rescue_state(driver.log, offset, rescued_state(run.home, stage.id))
        shown = engine_error(run, EngineFailed("apply", error.exit, output))
        if steps := recovery_steps(run.root, stage):
            return turn.outcome("unknown", steps, error=shown)
        # An engine exits 1 once it has saved its state. SIGINT kills it only before it has begun.
        if error.exit.code not in (0, 1, -signal.SIGINT):
            reason = f"the engine {Exit(error.exit.code)}, and may have lost state"
        elif may_be_unsaved(output, error.exit):
            reason = "the engine may not have saved its state. See what it made, then run tfgate resolve"
        else:
            with suppress(TfgateError):
                state_after_apply(turn, space, planned)
            raise
        return turn.outcome("unknown", reason, error=shown)
    return None


def state_after_apply(turn: Turn, space: Workspace, planned: Planned) -> Snapshot:
    try:
        snapshot = space.state(turn.stage, planned.driver, after_apply=True)
    except EngineFailed as error:
        turn.details["error"] = engine_error(turn.run, error)
        raise TfgateError("it was applied, but its state could not be read back") from error
    turn.run.states.remember(turn.stage.id, space.described(snapshot))
    return snapshot


def engine_error(run: Run, error: EngineFailed) -> str:
    return logs.excerpt(run.secrets.mask(error.errors), 30, from_end=not error.errors.startswith("Error: "))
