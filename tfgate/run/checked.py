"""The code that a check vouches for: that of the stages below it, as it was when the check began."""

import threading
from collections.abc import Mapping, Sequence
from functools import cache

from tfgate.changes.fingerprint import CODE, Fingerprint, by_label, in_version, pick
from tfgate.changes.stages import Fingerprints
from tfgate.model.digests import Fold, digest
from tfgate.model.platform import Stage
from tfgate.project.load import Project


class CheckedCode:
    def __init__(
        self,
        project: Project,
        fingerprints: Fingerprints,
        below: Mapping[str, Sequence[str]],
        gated_by: Mapping[str, Sequence[str]],
    ) -> None:
        self._stages, self._fingerprints = project.platform.stages, fingerprints
        self._below, self._gated_by = below, gated_by
        self._lock = threading.Lock()
        # For each stage: the first check above it to begin, and its code at that time.
        self.seen: dict[str, tuple[str, Fingerprint]] = {}
        self._fold = cache(lambda version: Fold(below, lambda stage: self._own(stage, version)))

    def note(self, check: str) -> None:
        """If a stage is still the same at its turn, every later check has seen that code too."""
        with self._lock:
            new: dict[str, None] = {}
            pending = [check]
            while pending:
                found = [
                    stage
                    for stage in self._below[pending.pop()]
                    if stage not in self.seen and stage not in new
                ]
                new |= dict.fromkeys(found)
                pending += found
            self.seen |= {stage: (check, code) for stage, code in self._fingerprints.look(new).items()}

    def code_below(self, stage: Stage, version: int) -> dict[str, object]:
        """What the receipt of a check or a probe is good for."""
        gates = self._gated_by.get(stage.id, ()) if stage.kind in ("check", "probe") else ()
        found: dict[str, object] = {other: by_label(self._code(other, version)) for other in gates}
        if stage.kind == "check" and (below := self._fold(version)[stage.id]):
            found["the stacks below"] = below
        return found

    def _code(self, stage: str, version: int) -> Fingerprint:
        code = self.seen[stage][1] if stage in self.seen else self._fingerprints.code(stage)
        return pick(code, in_version(CODE, version))

    def _own(self, stage: str, version: int) -> str:
        kind = self._stages[stage].kind
        if kind == "deploy" and version > 1:
            # What git ignores can be what this very check builds.
            parts = self._code(stage, version).items()
            return digest(by_label({p: d for p, d in parts if p.name not in self._fingerprints.ignored}))
        return digest(by_label(self._code(stage, version))) if kind == "stack" else ""
