"""One attempt of a command, and what it publishes."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tfgate.hcl.convert import from_json, to_json
from tfgate.model.diagnostics import TfgateError, did_you_mean
from tfgate.model.digests import digest
from tfgate.model.documents import read_document
from tfgate.model.outcomes import Outcome
from tfgate.model.values import BadValue, Unknown, Value
from tfgate.platform.manifest.evaluation import Published
from tfgate.process import logs
from tfgate.process.supervisor import Exit
from tfgate.run.context import Run
from tfgate.run.turn import Turn
from tfgate.store import artifacts, journal
from tfgate.store.records import Receipt

MAX_OUTPUT_BYTES = 2**20


class Attempt(Struct, frozen=True):
    exit: Exit
    folder: Path
    # Where its part of the log begins.
    offset: int


def command_line(turn: Turn) -> str:
    return shlex.join(turn.run.secrets.mask(str(word)) for word in turn.stage.command)


def attempt_command(turn: Turn, timeout: float | None) -> Attempt:
    run, stage = turn.run, turn.stage
    folder = turn.work / f"attempt-{turn.attempts}"
    (folder / "artifacts").mkdir(parents=True)
    env = run.environment(stage) | {
        "TFGATE_OUTPUT": str(folder / "output.json"),
        "TFGATE_ARTIFACTS": str(folder / "artifacts"),
        "TFGATE_RUN_ID": run.id,
        "TFGATE_STAGE": stage.id,
        "TFGATE_ATTEMPT": str(turn.attempts),
        "TFGATE_IDEMPOTENCY_KEY": digest([run.id, stage.id]),
    }
    logs.note(turn.raw, f"$ {command_line(turn)}")
    offset = logs.size_of(turn.raw)
    words = [str(word) for word in stage.command]
    with run.working(stage):
        exit_ = run.supervisor.run(words, run.root / (stage.path or "."), env, turn.raw, timeout=timeout)
    attempt = Attempt(exit_, folder, offset)
    # A failed attempt can have printed its secret too.
    with suppress(TfgateError):
        run.secrets.add({name: value for name, value in _outputs(attempt).items() if name in stage.sensitive})
    return attempt


def own_error(turn: Turn, attempt: Attempt) -> str:
    return logs.excerpt(turn.run.secrets.mask(logs.read_from(turn.raw, attempt.offset)))


def _outputs(attempt: Attempt) -> dict[str, Value]:
    path = attempt.folder / "output.json"
    if not path.exists():
        return {}
    if not path.is_file() or path.stat().st_size > MAX_OUTPUT_BYTES:
        raise TfgateError(f"$TFGATE_OUTPUT must be a file of at most {MAX_OUTPUT_BYTES >> 20} MiB")
    text = read_document(path)
    try:
        outputs = from_json(text) if text.strip() else {}
    except BadValue:
        outputs = None
    if not isinstance(outputs, dict):
        raise TfgateError('$TFGATE_OUTPUT must hold one JSON object, such as {"name": "value"}')
    return outputs


def publish(turn: Turn, draft: Receipt, attempt: Attempt | None, reason: str) -> Outcome:
    """The commit point of a check, deploy or probe that has passed."""
    run, stage = turn.run, turn.stage
    outputs = _outputs(attempt) if attempt else {}
    for name in stage.sensitive:
        if name not in outputs and (close := did_you_mean(name, set(outputs) - set(stage.sensitive))):
            raise TfgateError(f"sensitive names {name}, which it did not publish.{close}")
    if turn.earlier and (earlier := republish(run, turn.earlier)):
        kept = ", and keeps the results of its earlier pass" if outputs or turn.earlier.artifacts else ""
        return turn.succeed(reason + kept, turn.earlier, earlier)
    # A deploy does something each time. A check or probe that passes again has changed nothing.
    receipt = run.ledger.complete(draft, outputs, turn.entry.turn if stage.kind == "deploy" else None)
    stored = run.ledger.stored.get(stage.id)
    if (
        stored
        and stage.kind != "deploy"
        and not (run.ledger.edits(stage) or run.ledger.moved_prerequisites(stage.id))
    ):
        receipt = replace(receipt, token=stored.token)
    secret = {
        name for name, value in outputs.items() if name in stage.sensitive or run.secrets.appear_in(value)
    }
    receipt = replace(receipt, outputs={n: to_json(value) for n, value in outputs.items() if n not in secret})
    if unmarked := sorted(secret.difference(stage.sensitive)):
        reason += f"; its output {unmarked[0]} holds a secret, so it is not stored"
    if attempt and os.listdir(attempt.folder / "artifacts"):
        files = artifacts.publish(run.store, stage.id, turn.entry.turn, attempt.folder / "artifacts")
        receipt = replace(receipt, artifacts=files)
    return turn.succeed(reason, receipt, Published(outputs, frozenset(secret), _folder(run, receipt)))


def needs_its_secret(run: Run, receipt: Receipt) -> bool:
    """Whether a stage of this run needs an output that was secret, and so was not kept."""
    withheld = receipt.digests.keys() - receipt.outputs.keys()
    for stage in run.ledger.below[receipt.stage] if withheld else ():
        edges = (edge for edge in run.ledger.edges_into[stage] if edge.source == receipt.stage)
        used = {item.output for edge in edges for item in edge.evidence if item.reason == "outputs"}
        if stage in run.roles and used & {None, *withheld} and not _has_been_served(run, receipt, stage):
            return True
    return False


def republish(run: Run, receipt: Receipt) -> Published | None:
    """What an earlier success hands on. None if a stage here needs a secret, which was not kept."""
    if needs_its_secret(run, receipt):
        return None
    withheld = receipt.digests.keys() - receipt.outputs.keys()
    outputs: dict[str, Value] = {name: Unknown(f"{receipt.stage}.outputs.{name}") for name in withheld}
    outputs |= {name: from_json(text) for name, text in receipt.outputs.items()}
    return Published(outputs, artifacts=_folder(run, receipt))


def _has_been_served(run: Run, receipt: Receipt, reader: str) -> bool:
    """A deploy does not run again for a reader that this same run has already taken through."""
    role = run.roles[reader]
    if run.project.platform.stages[receipt.stage].kind != "deploy" or role not in ("joined", "resumed"):
        return False
    entry = journal.entry_of(run.store, run.id, reader)
    return role == "joined" or bool(entry and entry.token)


def _folder(run: Run, receipt: Receipt) -> str | None:
    below = (edge for stage in run.ledger.below[receipt.stage] for edge in run.ledger.edges_into[stage])
    if not any(edge.source == receipt.stage and edge.has("artifacts") for edge in below):
        return None
    return str(artifacts.fetch(run.store, receipt.stage, receipt.artifacts or artifacts.NONE, run.home))


def verify_artifacts(turn: Turn) -> None:
    """Again for each consumer, since an earlier one can have changed the files."""
    run = turn.run
    for edge in run.ledger.edges_into[turn.stage.id]:
        if edge.has("artifacts") and (receipt := run.ledger.earned.get(edge.source)):
            artifacts.fetch(run.store, edge.source, receipt.artifacts or artifacts.NONE, run.home)
