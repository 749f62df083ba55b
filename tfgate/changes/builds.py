"""Tells the files that a run's own stages generate from those that a person edits meanwhile."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tfgate.changes.fingerprint import FILES, Difference, Fingerprint, diff
from tfgate.changes.stages import Fingerprints
from tfgate.files.tree import WorkTree
from tfgate.model.platform import StageGraph
from tfgate.terraform.formats.filenames import is_terraform_file

# A file's time comes from a coarser clock than the process's.
_CLOCK_TICK = 0.02


class Builds:
    def __init__(self, root: Path, graph: StageGraph, fingerprints: Fingerprints) -> None:
        self._root, self._graph, self._fingerprints = root, graph, fingerprints
        self._spans: dict[str, list[tuple[float, float]]] = {}

    @contextmanager
    def working(self, stage: str) -> Iterator[None]:
        began = time.time() - _CLOCK_TICK
        try:
            yield
        finally:
            # A probe only looks.
            if self._graph.stages[stage].kind != "probe":
                self._spans.setdefault(stage, []).append((began, time.time()))

    def edits(self, stage: str, before: Fingerprint, after: Fingerprint) -> list[Difference]:
        """The differences that no build explains."""
        return [found for found in diff(before, after) if not self.is_built(stage, found)]

    def is_built(self, stage: str, difference: Difference, by_checks: bool = True) -> bool:
        """Whether the file was written while the stage or one above it worked, and is no source.

        It is no source if git ignores it, or if the code of one of those stacks writes it.
        """
        (kind, name), how = difference
        # People keep variable files out of git too, so only a new one can count as generated.
        if kind not in FILES or (is_terraform_file(name) and how != "is new"):
            return False
        above = (stage, *self._graph.all_above(stage))
        makers = [
            m for m in above if m in self._spans and (by_checks or self._graph.stages[m].kind != "check")
        ]
        if not (makers and (self._root / name).exists()):
            return bool(makers) and name in self._fingerprints.ignored
        written = (self._root / name).stat().st_ctime
        working = [m for m in makers if any(start <= written <= end for start, end in self._spans[m])]
        is_declared = any(name in self._fingerprints.written_by(maker) for maker in working)
        return is_declared or (bool(working) and WorkTree(self._root).is_ignored(name))
