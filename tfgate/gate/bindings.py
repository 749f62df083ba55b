"""What a review binds of a stage, as the salted digests that its file holds."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tfgate.changes.fingerprint import (
    CODE,
    REVIEW,
    VERSION,
    Difference,
    Fingerprint,
    Kinds,
    Part,
    PartKind,
    by_label,
    diff,
    from_stored,
    in_version,
    label,
    pick,
)
from tfgate.changes.stages import Fingerprints
from tfgate.gate.fit import Outlines
from tfgate.hcl.convert import to_json
from tfgate.model.digests import digest, encode, slow_digest
from tfgate.model.graphs import in_order, reachable
from tfgate.model.platform import Evidence, Stage, StageGraph
from tfgate.model.reviewed import Preview, ReviewedStage, TargetState
from tfgate.model.values import Unknown, Value, is_known
from tfgate.platform.manifest.evaluation import Published
from tfgate.store.records import Receipt
from tfgate.terraform.formats.effects import differing, moved_values, stored_values, to_text
from tfgate.terraform.formats.filenames import CONFIG_SUFFIXES
from tfgate.terraform.formats.lock_files import LOCK_FILE
from tfgate.terraform.formats.plans import DESTRUCTIVE, Plan, PlannedChange

# What stands for the digest of a plan with no changes. Review files hold a digest of this text.
NO_CHANGES = "no changes"
_MAX_NAMED_FILES = 8
_FILE_LISTS: Mapping[PartKind, PartKind] = {
    "file": "other files",
    "referenced file": "other referenced files",
}
_NEVER_SECRET = ("prerequisites", "states above", "limits", "engine setting", "remote modules")


class StageAtTurn(Struct, frozen=True):
    """What the gate saw of a stage at its turn."""

    code: Fingerprint
    state: TargetState | None = None
    # None for a deploy, and for a stack that was deferred or previewed.
    plan_digest: str | None = None
    modules: str = ""
    preview: Preview | None = None
    # How its plan goes beyond the preview in the review file.
    misfits: tuple[str, ...] = ()


def plan_digest(
    plan: Plan,
    ephemeral: Iterable[str],
    taken: Iterable[Mapping[str, Value] | None],
    root: Path,
    version: int,
) -> str:
    """What the changes set, and the inputs that only a provisioner might use.

    `taken` has the outputs that it uses from each state, or None for a read that is postponed. Version 1 of a
    reviewed stage has all the values of each change.
    """
    moved, stored = moved_values(plan), stored_values(plan)
    changes = [
        [c.summary.address, c.summary.previous_address, c.deposed, c.difference if version == 1 else effect]
        for c in plan.changes
        if (effect := _effect(c, moved, stored)) or version == 1
    ]
    if not changes and plan.changes:
        return NO_CHANGES
    variables = {name: plan.variables[name] for name in plan.variables.keys() - ephemeral}
    outputs = sorted("" if used is None else to_json(dict(used)) for used in taken)
    text = encode([sorted(encode(change).decode() for change in changes), variables, outputs]).decode()
    # The same change from another clone, or at another time, differs only in where and when that is.
    text = text.replace(plan.timestamp, "") if plan.timestamp and version > 1 else text
    return digest(text.replace(str(root), "."))


def _effect(
    change: PlannedChange, moved: Collection[tuple[str, str]], stored: Callable[[PlannedChange], object]
) -> list[object]:
    """Which object a change is about, and what it sets. What it leaves alone may move by itself."""
    values, action = change.difference, change.summary.action
    # A part that is to become unknown is one that the provider looks after, so its old value may move too.
    sets = [
        (path, None if isinstance(after, Unknown) else to_text(before), to_text(after))
        for path, before, after in differing(values)
        if not (action == "output" and (to_text(before), to_text(after)) in moved)
    ]
    if action == "output" and values.actions == ("update",) and not sets and values.before != values.after:
        return []
    before = values.before if isinstance(values.before, dict) else {}
    identity = {name: before[name] for name in ("id", "arn") if before.get(name)}
    effect: list[object] = [values.actions, values.importing, values.replace_paths, identity]
    # An id need not tell one object from the next, so one that goes is bound whole.
    effect += [stored(change)] if action in DESTRUCTIVE else []
    # A new object gets all of its values, also those that the old one had.
    return [
        *effect,
        sets if values.after is not None else None,
        values.after if action == "replace" else None,
    ]


class Bindings:
    def __init__(
        self,
        salt: str,
        root: Path,
        graph: StageGraph,
        fingerprints: Fingerprints,
        results: Callable[[str], tuple[Published, Receipt | None]],
    ) -> None:
        """`results` gives what a stage has handed on in this run, and the receipt of that success."""
        self.salt, self._root, self._graph = salt, root, graph
        self._fingerprints, self._results = fingerprints, results
        self.outlines = Outlines(salt, str(root))
        self._slow = cache(lambda text: slow_digest(text, salt))
        self._source_digest = cache(self._digest_with_sources)
        self._data_sources = {
            stage: [e.source for e in edges if e.carries_data and graph.must_succeed(e.source, stage)]
            for stage, edges in graph.edges_into.items()
        }

    def of(
        self, stage: Stage, seen: StageAtTurn, then: ReviewedStage | None = None, by_value_only: bool = False
    ) -> ReviewedStage:
        """`then` is the entry to compare with. `by_value_only` leaves out the source of a known input."""
        version = then.version if then else VERSION
        kinds = in_version(REVIEW, version)
        parts = _shortened(self._fingerprints.of(stage.id, kinds, seen.code))
        is_planned = seen.plan_digest is not None and not (then and then.digest is None)
        parts |= self._inputs(stage, is_planned, version, by_value_only)
        if seen.modules and "remote modules" in kinds:
            parts[Part("remote modules")] = seen.modules
        binding = {
            label(part): digest(content, self.salt) if _cannot_be_secret(part) else self._slow(content)
            for part, content in sorted(parts.items())
        }
        planned = None if seen.plan_digest is None else self._slow(seen.plan_digest)
        entry = ReviewedStage(stage.id, stage.kind, "held", binding=binding, state=seen.state, digest=planned)
        return replace(entry, version=version, previewed=bool(seen.preview), preview=seen.preview)

    def _inputs(
        self, stage: Stage, is_planned: bool, version: int, by_value_only: bool
    ) -> Iterator[tuple[Part, str]]:
        """What it takes from other stages: by value where that is known, else by the code that it comes from.

        The gate compares those that the review has. A plan's own digest covers all but `env`.
        """
        for edge in self._graph.edges_into[stage.id]:
            uses = [
                u for u in edge.evidence if u.carries_data and (u.via.startswith("env") or not is_planned)
            ]
            if uses and self._graph.must_succeed(edge.source, stage.id):
                values = dict(self.values(edge.source, uses))
                yield from ((part, found) for part, found in values.items() if found)
                if not (by_value_only and values and all(values.values())):
                    yield Part("input source", edge.source), self._origin(edge.source, version)

    def values(self, source_id: str, evidence: Iterable[Evidence]) -> Iterator[tuple[Part, str | None]]:
        """A digest of each result that is used. None for one that is unknown, or new in every run."""
        source, (published, receipt) = self._graph.stages[source_id], self._results(source_id)
        if source.kind not in ("stack", "check") or isinstance(published.outputs, Unknown):
            return
        uses = [use for use in evidence if use.carries_data]
        used = {use.output for use in uses if use.reason != "artifacts"}
        for name, value in published.outputs.items():
            if used & {name, None}:
                is_credential = source.kind == "check" and name in published.sensitive
                text = to_json(value) if is_known(value) and not is_credential else None
                yield (
                    Part("input", f"{source_id}.outputs.{name}"),
                    text and digest(text.replace(str(self._root), ".")),
                )
        if any(use.reason == "artifacts" for use in uses):
            files = receipt.artifacts.files if receipt and receipt.artifacts else {}
            # A build is seldom the same twice. `watch` says what it is made from.
            yield (
                Part("input", f"{source_id}.artifacts"),
                digest(files) if receipt and not source.watch else None,
            )

    def _origin(self, source: str, version: int) -> str:
        """A digest of the code of a stage that hands on data, and of all the stages that feed it."""
        feeding = {source, *reachable(self._data_sources, [source])}
        # In run order, so that a long chain needs no deep recursion.
        order = in_order({stage: self._data_sources[stage] for stage in feeding})
        return {stage: self._source_digest(stage, version) for stage in order}[source]

    def _digest_with_sources(self, stage: str, version: int) -> str:
        code = by_label(self._fingerprints.of(stage, in_version(CODE, version)))
        return digest(
            [code, sorted(self._source_digest(source, version) for source in self._data_sources[stage])]
        )


def _shortened(parts: dict[Part, object]) -> dict[Part, object]:
    """A long list of files that each need a slow digest gets one for all."""
    for kind, whole in _FILE_LISTS.items():
        files = {part: parts[part] for part in parts if part.kind == kind and not _cannot_be_secret(part)}
        if len(files) > _MAX_NAMED_FILES:
            parts = {part: parts[part] for part in parts.keys() - files.keys()}
            parts[Part(whole)] = digest(by_label(files))
    return parts


def edits_since(
    entry: ReviewedStage, salt: str, fingerprints: Fingerprints, kinds: Kinds
) -> list[Difference]:
    """How a stage's parts of these kinds differ from those that a review file binds. It needs no run."""
    kinds = in_version(kinds, entry.version)
    now = {
        part: digest(content, salt) if _cannot_be_secret(part) else slow_digest(content, salt)
        for part, content in _shortened(fingerprints.of(entry.id, kinds)).items()
    }
    return diff(pick(from_stored(entry.binding), {*kinds, *_FILE_LISTS.values()}), now)


def _cannot_be_secret(part: Part) -> bool:
    """Code is as open to a reader of the review as the repository is, so it needs no slow digest."""
    is_code = part.kind == "file" and part.name.endswith((*CONFIG_SUFFIXES, LOCK_FILE))
    return is_code or part.kind in _NEVER_SECRET
