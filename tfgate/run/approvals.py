"""Approvals: a person's yes, valid only for the inputs that were approved."""

import time
from collections.abc import Callable, Mapping
from functools import partial

from msgspec.structs import replace

from tfgate.changes.fingerprint import (
    APPROVAL,
    VERSION,
    Difference,
    Fingerprint,
    Part,
    by_label,
    diff,
    from_stored,
    in_version,
    to_stored,
)
from tfgate.model.diagnostics import TfgateError
from tfgate.model.graphs import reachable
from tfgate.model.outcomes import Outcome
from tfgate.run.ledger import Ledger
from tfgate.run.turn import Turn
from tfgate.store.records import Approval
from tfgate.store.revisions import revise
from tfgate.store.store import Store, key_of


def covered_code(ledger: Ledger, approval: str) -> dict[str, Fingerprint]:
    """The code of the approval itself, and of every stage above or below it, as it is now."""
    covered = {approval, *reachable(ledger.above, [approval]), *reachable(ledger.below, [approval])}
    return ledger.fingerprints.look(sorted(covered))


def _digest(ledger: Ledger, stage: str, code: Fingerprint, version: int) -> str:
    parts = ledger.fingerprints.of(stage, in_version(APPROVAL, version), code)
    place = parts.pop(Part("prerequisites")), parts.pop(Part("state address"), False)
    return ledger.store.digest([by_label(parts), *place])


def _split(ledger: Ledger, code: Fingerprint) -> tuple[Fingerprint, dict[str, str]]:
    """The files that git ignores are bound one by one, so that a run may build them again."""
    ignored = {part: found for part, found in code.items() if part.name in ledger.fingerprints.ignored}
    return {p: found for p, found in code.items() if p not in ignored}, to_stored(
        ignored, ledger.store.digest
    )


def approve(ledger: Ledger, stage: str, by: str, note: str) -> Approval:
    covered = {name: _split(ledger, code) for name, code in covered_code(ledger, stage).items()}
    binding = {name: _digest(ledger, name, sources, VERSION) for name, (sources, _) in covered.items()}
    ignored = {name: files for name, (_, files) in covered.items() if files}
    approval = Approval(stage, by, time.time(), note, binding, VERSION, ignored)
    ledger.store.write({key_of("approvals", stage): approval})
    return approval


def _is_approved(
    ledger: Ledger, approval: Approval, stage: str, code: Fingerprint, is_built: Callable[[Difference], bool]
) -> bool:
    sources, ignored = _split(ledger, code) if approval.version > 1 else (code, {})
    rebuilt = diff(from_stored(approval.ignored.get(stage, {})), from_stored(ignored))
    if not all(found.how == "was removed" or is_built(found) for found in rebuilt):
        return False
    if _digest(ledger, stage, sources, approval.version) == approval.binding[stage]:
        return True
    # What this run has built from the approved code may not have existed when it was approved.
    older = {part: found for part, found in sources.items() if not is_built(Difference(part, "is new"))}
    return _digest(ledger, stage, older, approval.version) == approval.binding[stage]


def lapsed(store: Store, name: str, stage: str, modules: str) -> str:
    """Why an approval that let a stage through earlier in the run no longer does. Empty when it does.

    `approve` fetches nothing, so remote modules are bound when the approval is first used.
    """
    approval = store.approval(name)
    if approval and modules and stage not in approval.modules:

        def with_modules(found: Approval | None) -> Approval:
            if found is None:
                raise TfgateError(f"{name} has been revoked")
            return replace(found, modules={stage: modules, **found.modules})

        approval = revise(store, key_of("approvals", name), Approval, with_modules)
    if approval is None:
        return f"{name} has been revoked"
    moved = approval.modules.get(stage, modules) != modules
    return f"one of its remote modules has changed since {name} was given" if moved else ""


def revoke(ledger: Ledger, stage: str) -> None:
    ledger.store.write({key_of("approvals", stage): None})


def standing(
    ledger: Ledger,
    stage: str,
    covered: Mapping[str, Fingerprint],
    is_built: Callable[[Difference], bool] = lambda difference: False,
) -> tuple[bool, str]:
    """Whether it stands, with who gave it or why it does not."""
    approval = ledger.store.approval(stage)
    if approval is None:
        return False, "nobody has approved it"
    given = f"{approval.by} approved it at {time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime(approval.at))}"
    edits = [f"{name} was removed" for name in approval.binding if name not in covered]
    for name, code in covered.items():
        if name not in approval.binding or not _is_approved(ledger, approval, name, code, is_built):
            edits.append(f"{name} {'changed' if name in approval.binding else 'is new'}")
    more = f" and {len(edits) - 3} more" if len(edits) > 3 else ""
    return not edits, f"{given}, but since then {', '.join(edits[:3])}{more}" if edits else given


def approval_turn(turn: Turn) -> Outcome:
    run = turn.run
    covered = covered_code(run.ledger, turn.stage.id)
    stands, reason = standing(run.ledger, turn.stage.id, covered, partial(run.is_built, turn.stage.id))
    if not stands:
        return turn.outcome("held", reason) if run.is_selected(turn.stage.id) else turn.unmet(reason)
    for stage in reachable(run.ledger.below, [turn.stage.id]):
        run.approved[stage] = covered[stage]
        run.approvals.setdefault(stage, set()).add(turn.stage.id)
    return turn.outcome("succeeded", reason)
