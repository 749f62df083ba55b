"""One stage's turn: its files, and the journal entries around its work."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tfgate.model.outcomes import Outcome, Status
from tfgate.model.platform import Stage
from tfgate.platform.evaluation import Published
from tfgate.run import logs
from tfgate.run.context import Run
from tfgate.run.processes import Stopped
from tfgate.run.selection import Role
from tfgate.store import journal
from tfgate.store.records import Doubt, Entry, Receipt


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
        self, state: str | None = None, receipt: Receipt | None = None, voids: Collection[str] = ()
    ) -> None:
        """From here, a crash leaves the stage unknown until a person resolves it."""
        run = self.run
        self._confirm()
        doubt = Doubt(self.stage.id, run.id, self.entry.turn, state and run.store.digest(state), receipt)
        why = f"run {run.id} began to destroy {self.stage.id}"
        run.store.write(journal.voiding(run.store.receipts(voids).values(), why) | journal.doubting(doubt))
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

    def staleness(self, draft: Receipt) -> list[str]:
        """Why no earlier success stands in for this turn. Empty when one does."""
        run, stage = self.run, self.stage
        if self.role == "run" or (self.role == "verified" and stage.kind in ("check", "probe")):
            return ["it runs every time"]
        if self.role in ("resumed", "joined") and (stored := run.ledger.stored.get(stage.id)):
            kept = {
                part: stored.fingerprint[part] for part in self._credentials() & stored.fingerprint.keys()
            }
            draft = replace(draft, fingerprint={**draft.fingerprint, **kept})
        reasons = run.ledger.staleness(draft)
        if not reasons and self.role in ("resumed", "joined"):
            entry, receipt = journal.entry_of(run.store, run.id, stage.id), run.ledger.stored[stage.id]
            foreign = self.role == "joined" and stage.kind != "stack" and receipt.run_id != run.id
            if entry is None or entry.token != receipt.token or foreign:
                return [f"its last success is not that of run {run.id}"]
        return reasons

    def _credentials(self) -> set[str]:
        """The parts of its fingerprint that hold a check's secret, which is made anew when needed."""
        sources = (
            self.run.project.platform.stages[source] for source in self.run.ledger.above[self.stage.id]
        )
        return {
            f"{source.id}.outputs{name}"
            for source in sources
            if source.kind == "check" and source.sensitive
            for name in ("", *(f".{output}" for output in source.sensitive))
        }
