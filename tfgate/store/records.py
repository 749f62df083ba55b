"""What the store holds. A change to these that an older tfgate would misread needs a new FORMAT_VERSION."""

from collections.abc import Mapping

from msgspec import Struct

from tfgate.model.nodes import Node
from tfgate.model.outcomes import Operation, Outcome

FORMAT_VERSION = 1


class Format(Struct, frozen=True):
    format_version: int
    # Mixed into every stored digest of a value.
    salt: str


class RunHead(Struct, frozen=True):
    run_id: str
    operation: Operation
    started: float
    by: str
    nodes: tuple[Node, ...]
    planning: bool = False
    # Whether it was started with --changed.
    changed: bool = False
    # Whether it selected only some stages.
    partial: bool = False
    ended: float | None = None
    exit_code: int | None = None
    # What stages see as `run`, kept for --resume.
    context: Mapping[str, str | None] = {}


class Entry(Struct, frozen=True):
    """One stage in one run: written before it starts, and again with its outcome."""

    stage: str
    # Tells this turn of the stage from any other.
    turn: str
    started: float
    outcome: Outcome | None = None
    # Of the receipt that it earned or reused.
    token: str = ""


class ArtifactFile(Struct, frozen=True):
    sha256: str
    size: int
    executable: bool


class Artifacts(Struct, frozen=True):
    # The folder in the store that holds their contents.
    folder: str
    files: Mapping[str, ArtifactFile]


class Receipt(Struct, frozen=True, omit_defaults=True):
    """A success, and all that it rested on."""

    stage: str
    run_id: str
    # A salted digest for each part: "definition", "file main.tf", "the engine version" and so on.
    fingerprint: Mapping[str, str]
    # Changes whenever the stages below must look again.
    token: str = ""
    # The token of each direct prerequisite.
    upstream: Mapping[str, str] = {}
    # A check's or probe's digest of the code that it lets through.
    gated: str = ""
    lineage: str | None = None
    serial: int | None = None
    # A salted digest of every output.
    digests: Mapping[str, str] = {}
    # A command's outputs that are not secret, each as JSON text. A stack's are read from its state.
    outputs: Mapping[str, str] = {}
    artifacts: Artifacts | None = None
    # Why it no longer counts.
    void: str = ""


class Doubt(Struct, frozen=True):
    """Written before an apply or a deploy starts, and removed once its result is recorded."""

    stage: str
    run_id: str
    turn: str
    # A digest of its address, so that renaming a stack does not hide it.
    state: str | None = None
    # What a deploy would have earned, for `resolve --succeeded`.
    receipt: Receipt | None = None


class Approval(Struct, frozen=True):
    stage: str
    by: str
    at: float
    note: str
    # A salted digest of each stage that it covers.
    binding: Mapping[str, str]


class Holder(Struct, frozen=True):
    run_id: str
    who: str
    # The folder of lock files that tells, on the holder's machine, whether its processes live.
    locks: str
    expires: float
    exclusive: frozenset[str] = frozenset()
    shared: frozenset[str] = frozenset()
