"""A stack's turn: plan at release, judge that plan, and apply that file."""

import signal
from collections.abc import Iterable

from msgspec.structs import replace

from tfgate.hcl.convert import to_json
from tfgate.model.diagnostics import TfgateError
from tfgate.model.digests import digest, encode
from tfgate.model.outcomes import Change, Outcome, count_changes
from tfgate.model.platform import Stage
from tfgate.model.values import Unknown, Value
from tfgate.platform.evaluation import Published
from tfgate.platform.sources import Sources
from tfgate.policy.drift import unapplied
from tfgate.policy.gate import wrong_state
from tfgate.run import logs
from tfgate.run.ahead import has_known_env
from tfgate.run.context import Run, Seen
from tfgate.run.deferral import awaited_inputs, awaited_reads, defer, missing_data, require_inputs
from tfgate.run.engine import Driver, EngineFailed
from tfgate.run.policies import command_verdicts, denial, manifest_verdicts, policy_commands
from tfgate.run.processes import Exit
from tfgate.run.reviewing import Reviewer
from tfgate.run.state_reads import audit_reads, used_outputs
from tfgate.run.turn import Turn
from tfgate.run.workspaces import LOCK_WAIT, Planned, Workspace
from tfgate.store import journal
from tfgate.store.records import Receipt
from tfgate.terraform.snapshots import Snapshot

ERRORED_STATE = "errored.tfstate"
NO_CHANGES = "no changes"


def recovery_steps(folder: str) -> str:
    return (
        f"the engine could not save its state, and left it in {folder}/{ERRORED_STATE}. In that folder, "
        f"init with this stage's backend and run `state push {ERRORED_STATE}`; then delete the file, "
        "and run tfgate resolve"
    )


def stack_turn(turn: Turn, space: Workspace, reviewer: Reviewer) -> Outcome:
    run, stage = turn.run, turn.stage
    sources = run.ledger.sources(stage.id)
    driver = space.driver(stage, turn.work, turn.raw)
    if run.options.planning and (waits := awaited_inputs(run, stage.id)):
        return _deferred(turn, space, driver, sources, waits)
    draft = run.ledger.draft(stage, sources)
    stale = turn.staleness(draft)
    if not stale and not _has_reviewed_changes(turn, reviewer):
        receipt, snapshot = run.ledger.stored[stage.id], space.state(stage, driver)
        if (snapshot.lineage, snapshot.serial) == (receipt.lineage, receipt.serial):
            run.seen[stage.id] = Seen(sources, space.target(snapshot), NO_CHANGES)
            return turn.reuse(receipt, space.published(snapshot))
        stale = ["its state has changed"]
    if turn.role == "joined":
        return turn.unmet(f"its success no longer stands: {', '.join(stale[:3])}")
    require_inputs(run, stage.id)
    with run.alone(stage):
        turn.begin(voids=not run.options.planning)
        try:
            planned = _plan(turn, space, driver, sources)
        except EngineFailed as error:
            waits = missing_data(error.errors) if run.options.planning and stage.id in run.disturbed else []
            if not waits:
                raise
            return _deferred(turn, space, driver, sources, waits, engine_error(run, error))
        reads = audit_reads(run, stage, planned.reads)
        if run.options.planning and (waits := awaited_reads(run, stage.id, reads)):
            return _deferred(turn, space, driver, sources, waits)
        note_plan(turn, space, planned)
        if planned.has_changes and not run.is_selected(stage.id) and run.options.operation != "drift":
            return turn.unmet(f"its plan has changes: {count_changes(turn.details['changes'])}")
        if run.options.planning:
            return _planned_outcome(turn, space, planned, draft)
        return _apply_turn(turn, space, planned, draft, reviewer)


def _has_reviewed_changes(turn: Turn, reviewer: Reviewer) -> bool:
    """A plan can see what a receipt cannot, such as drift."""
    run, reviewed = turn.run, reviewer.reviewed.get(turn.stage.id)
    is_older = run.ledger.stored[turn.stage.id].run_id != run.id
    return bool(reviewed and reviewed.changes) and is_older and run.is_selected(turn.stage.id)


def _plan(turn: Turn, space: Workspace, driver: Driver, sources: Sources) -> Planned:
    run, stage = turn.run, turn.stage
    early, space.early = space.early, None
    # A plan applies nothing, so there an upstream with changes has still left every state as it was.
    undisturbed = stage.id not in run.disturbed or run.options.planning
    if early and undisturbed and (_arguments(early.stage), early.sources) == (_arguments(stage), sources):
        logs.note(turn.raw, logs.read_from(early.driver.log))
        early.driver.log = turn.raw
        return early
    turn.doing("planning")
    return space.plan(stage, sources, driver, turn.work)


def _arguments(stage: Stage) -> str:
    """As text, since Python holds 1 and true to be equal."""
    assert stage.stack
    return repr([stage.env, stage.stack.inputs])


def _deferred(
    turn: Turn, space: Workspace, driver: Driver, sources: Sources, waits: list[str], error: str = ""
) -> Outcome:
    run, stage = turn.run, turn.stage
    # The review must notice if this state vanishes before the apply.
    snapshot = space.state(stage, driver) if run.options.write_review and has_known_env(stage) else None
    run.seen[stage.id] = Seen(sources, space.target(snapshot) if space.address.known else None)
    return defer(turn, waits, error)


def note_plan(turn: Turn, space: Workspace, planned: Planned) -> None:
    run = turn.run
    changes = planned.plan.changes if planned.plan and planned.has_changes else ()
    turn.details["changes"] = tuple(run.secrets.mask_change(change.summary) for change in changes)
    if planned.has_changes:
        # The engine has the last word on whether there is something to apply.
        turn.details["changes"] = turn.details["changes"] or (Change("the state", "update"),)
        run.disturb_below(turn.stage.id)
    plan_digest = _plan_digest(run, planned) if planned.has_changes else NO_CHANGES
    run.seen[turn.stage.id] = Seen(planned.sources, space.target(planned.snapshot), plan_digest)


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
    env = run.environment(replace(stage, env={})) | {"TFGATE_STAGE": stage.id}
    outside, said = command_verdicts(commands, planned.json_file, run.supervisor, env, turn.raw)
    turn.details["verdicts"] = (*verdicts, *outside)
    if reason := denial([*verdicts, *outside]):
        return turn.outcome("failed", reason, error=logs.excerpt(run.secrets.mask(said)))
    return None


def _earn(turn: Turn, space: Workspace, draft: Receipt, snapshot: Snapshot, reason: str) -> Outcome:
    published = space.published(snapshot)
    receipt = replace(draft, lineage=snapshot.lineage, serial=snapshot.serial)
    receipt = turn.run.ledger.complete(receipt, snapshot.outputs, [snapshot.lineage, snapshot.serial])
    return turn.succeed(reason, receipt, published)


def _planned_outcome(turn: Turn, space: Workspace, planned: Planned, draft: Receipt) -> Outcome:
    run, stage = turn.run, turn.stage
    drifting = run.options.operation == "drift"
    stored = run.ledger.stored.get(stage.id)
    same_code = stored is not None and stored.fingerprint == draft.fingerprint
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
    if not planned.has_changes:
        return _earn(turn, space, draft, planned.snapshot, reason)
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


def _apply_turn(
    turn: Turn, space: Workspace, planned: Planned, draft: Receipt, reviewer: Reviewer
) -> Outcome:
    if turn.run.is_selected(turn.stage.id) and (stopped := pass_gate(turn, space, planned, reviewer)):
        return stopped
    if not planned.has_changes:
        return _earn(turn, space, draft, planned.snapshot, NO_CHANGES)
    if unknown := apply_plan(turn, space, planned):
        return unknown
    snapshot = state_after_apply(turn, space, planned)
    # A read that the engine postponed has an address only now.
    audit_reads(turn.run, turn.stage, snapshot.reads)
    return _earn(turn, space, draft, snapshot, f"applied: {count_changes(turn.details['changes'])}")


def pass_gate(turn: Turn, space: Workspace, planned: Planned, reviewer: Reviewer) -> Outcome | None:
    if denied := judge(turn, planned):
        return denied
    if planned.has_changes:
        return reviewer.admit(
            turn, turn.details["changes"], planned.text.partition("\nSaved the plan to:")[0]
        )
    # Even with nothing to apply, a review of another state must not release what is below.
    if wrong := wrong_state(reviewer.reviewed.get(turn.stage.id), space.target(planned.snapshot)):
        return turn.outcome("held", wrong.reason, evidence=wrong.difference)
    return None


def apply_plan(turn: Turn, space: Workspace, planned: Planned, voids: Iterable[str] = ()) -> Outcome | None:
    """None when it was applied. Raises when it failed, and the state says how far it got."""
    turn.risk(state=space.address.label if space.address.known else None, voids=list(voids))
    turn.doing(f"applying: {count_changes(turn.details['changes'])}")
    try:
        planned.driver.run("apply", "-input=false", LOCK_WAIT, str(planned.file))
    except EngineFailed as error:
        shown = engine_error(turn.run, error)
        if (planned.driver.folder / ERRORED_STATE).exists():
            return turn.outcome("unknown", recovery_steps(turn.stage.path or "."), error=shown)
        # An engine exits 1 once it has saved its state. SIGINT kills it only before it has begun.
        if error.exit.code not in (0, 1, -signal.SIGINT):
            return turn.outcome(
                "unknown", f"the engine {Exit(error.exit.code)}, and may have lost state", error=shown
            )
        raise
    return None


def state_after_apply(turn: Turn, space: Workspace, planned: Planned) -> Snapshot:
    try:
        return space.state(turn.stage, planned.driver, after_apply=True)
    except EngineFailed as error:
        turn.details["error"] = engine_error(turn.run, error)
        raise TfgateError("it was applied, but its state could not be read back") from error


def engine_error(run: Run, error: EngineFailed) -> str:
    return logs.excerpt(run.secrets.mask(error.errors), 30, from_end=not error.errors.startswith("Error: "))
