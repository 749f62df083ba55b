"""Stages that an earlier run left unknown, and a person's decision on them."""

import shlex
from collections.abc import Collection

from tfgate.model.diagnostics import TfgateError
from tfgate.model.outcomes import Outcome, Status
from tfgate.platform.project import Project
from tfgate.run.stacks import ERRORED_STATE, recovery_steps
from tfgate.store import journal
from tfgate.store.claims import live_holders
from tfgate.store.records import Doubt
from tfgate.store.store import Store


def doubts_by_stage(project: Project, store: Store) -> dict[str, Doubt]:
    """A stack answers for its state, under whatever name an earlier run knew it."""
    doubts = journal.doubts(store)
    by_state = {doubt.state: doubt for doubt in doubts.values() if doubt.state}
    states = {stage: store.digest(facts.address.label) for stage, facts in project.stacks.items() if by_state}
    renamed = {stage: by_state[state] for stage, state in states.items() if state in by_state}
    return renamed | doubts


def doubt_reason(stage: str, doubt: Doubt) -> str:
    return (
        f"run {doubt.run_id} started it and recorded no result. "
        f"See what it did, then run: tfgate resolve {shlex.quote(stage)}"
    )


def errored_state(project: Project, stage: str) -> str:
    """The steps to take when the stack's folder holds a state that was never saved."""
    folder = project.platform.stages[stage].path if stage in project.stacks else None
    return recovery_steps(folder) if folder and (project.tree.root / folder / ERRORED_STATE).exists() else ""


def open_doubts(project: Project, store: Store, stages: Collection[str]) -> dict[str, str]:
    """Why each of these stages is unknown. The caller holds their claim, so none of them is running."""
    doubts = doubts_by_stage(project, store)
    journal.drop_settled_doubts(store, stages, doubts)
    reasons = {s: errored_state(project, s) or (s in doubts and doubt_reason(s, doubts[s])) for s in stages}
    return {stage: reason for stage, reason in reasons.items() if reason}


def resolve(project: Project, store: Store, stage: str, succeeded: bool, by: str) -> None:
    doubt = doubts_by_stage(project, store).get(stage)
    if steps := errored_state(project, stage):
        raise TfgateError(f"{stage} cannot be resolved yet: {steps} again.")
    if doubt is None:
        raise TfgateError(f"{stage} is not unknown, so there is nothing to resolve.")
    for holder in live_holders(store):
        if doubt.stage in holder.exclusive:
            raise TfgateError(
                f"Run {holder.run_id} ({holder.who}) is still running {stage}, or its engine is."
            )
    users = [e.target for e in project.platform.edges if e.source == stage and e.has("outputs", "artifacts")]
    if succeeded and doubt.receipt and users:
        raise TfgateError(
            f"{users[0]} uses the outputs or artifacts of {stage}, and those were never recorded. "
            "Resolve it as failed, so that it runs again."
        )
    # A stack has no receipt to hand out: only its next plan can show that it succeeded.
    receipt = doubt.receipt if succeeded else None
    status: Status = "succeeded" if succeeded else "failed"
    reason = f"{by} resolved it as {status}, after run {doubt.run_id} left it unknown"
    kind = doubt.stage.partition(".")[0]
    journal.resolve_doubt(store, doubt, Outcome(doubt.stage, status, reason, kind=kind), receipt)
