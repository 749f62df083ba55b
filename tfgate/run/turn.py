"""One stage's turn: its files, and the journal entries around its work."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tfgate.changes.fingerprint import Difference, Fingerprint, diff
from tfgate.model.outcomes import Outcome, Status
from tfgate.model.platform import Stage
from tfgate.platform.manifest.evaluation import Published
from tfgate.process import logs
from tfgate.process.supervisor import Stopped
from tfgate.run.context import Run
from tfgate.run.selection import Role
from tfgate.store import journal
from tfgate.store.records import Entry, Receipt, Unfinished


@dataclass
class Turn:
    run: Run
    # Replaced by the resolved stage once its prerequisites' results are filled in.
    stage: Stage
    entry: Entry
    attempts: int = 0
    # A receipt to store with the outcome.
    receipt: Receipt | None = None
    at_risk: bool = False
    # The earlier pass of a check or probe that runs again only to confirm it. Its results are handed on.
    earlier: Receipt | None = None
    # What the outcome says whatever its status, such as the plan's changes.
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def role(self) -> Role:
        return self.run.roles[self.stage.id]

    @cached_property
    def log(self) -> Path:
        return logs.log_path(self.run.home, self.run.id, self.stage.id)

    @cached_property
    def raw(self) -> Path:
        return logs.raw_path(self.log)

    @cached_property
    def work(self) -> Path:
        return self.run.work / logs.file_name(self.stage.id)

    def doing(self, activity: str) -> None:
        self.run.observer.doing(self.stage.id, self.run.secrets.mask(activity))

    def edits_since(self, code: Fingerprint) -> list[Difference]:
        """What a person has changed in the stage's code since it was `code`."""
        run, stage = self.run, self.stage.id
        found = diff(code, run.ledger.fingerprints.look([stage])[stage])
        return [difference for difference in found if not run.is_built(stage, difference)]

    def begin(self, voids: bool = True) -> None:
        """Make the start durable. Nothing of the stage may run before this returns."""
        run = self.run
        self._confirm()
        stored = run.ledger.stored.get(self.stage.id)
        why = f"run {run.id} started it again, and recorded no success"
        run.store.write(
            journal.voiding([stored] if stored and voids else [], why) | self._entering(self.entry)
        )
        self.attempts = 1

    def risk(
        self,
        state: str | None = None,
        receipt: Receipt | None = None,
        voids: Collection[str] = (),
        live: journal.Records | None = None,
    ) -> None:
        """From here, a crash leaves the stage unknown until a person resolves it."""
        run = self.run
        self._confirm()
        doubt = Unfinished(self.stage.id, run.id, self.entry.turn, state and run.store.digest(state), receipt)
        why = f"run {run.id} began to destroy {self.stage.id}"
        run.store.write(
            journal.voiding(run.store.receipts(voids).values(), why) | (live or {}) | journal.doubting(doubt)
        )
        self.at_risk = True

    def end(self, outcome: Outcome) -> None:
        """Make the result durable. No dependent may be released before this returns."""
        earned = self.run.ledger.earned.get(self.stage.id)
        entry = replace(self.entry, outcome=outcome, token=earned.token if earned else "")
        settled = journal.settling(self.stage.id) if self.at_risk and outcome.status != "unknown" else {}
        receipts = journal.keeping(self.receipt)
        stored = self.run.ledger.stored.get(self.stage.id)
        if stored and self.stage.kind == "check" and outcome.status == "failed":
            # A plan leaves a check's receipt alone, unless the check no longer passes.
            receipts = journal.voiding([stored], f"it failed in run {self.run.id}")
        self.run.store.write(receipts | self._entering(entry) | settled)

    def _entering(self, entry: Entry) -> journal.Records:
        # One job never writes over what another recorded.
        return {} if self.role == "joined" else journal.entering(self.run.id, entry)

    def _confirm(self) -> None:
        if self.run.supervisor.stopping.is_set():
            raise Stopped
        self.run.claim.confirm()

    def succeed(self, reason: str, receipt: Receipt, published: Published, keep: bool = True) -> Outcome:
        self.run.ledger.earned[self.stage.id] = receipt
        self.run.published[self.stage.id] = published
        self.receipt = receipt if keep and not self.run.options.planning else None
        return self.outcome("succeeded", reason)

    def reuse(self, receipt: Receipt, published: Published) -> Outcome:
        self.details |= {"reused": True, "selected": self.role == "resumed"}
        return self.succeed(f"unchanged since run {receipt.run_id}", receipt, published, keep=False)

    def unmet(self, reason: str) -> Outcome:
        return self.outcome("not_started", f"not selected, and {reason}", unmet=True)

    def outcome(self, status: Status, reason: str = "", **details: Any) -> Outcome:
        fields = {"selected": self.run.is_selected(self.stage.id), **self.details, **details}
        return Outcome(
            self.stage.id,
            status,
            reason,
            kind=self.stage.kind,
            started=self.entry.started,
            seconds=round(time.time() - self.entry.started, 3),
            attempts=self.attempts,
            **fields,
        )
