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
        """Whether it is a file that git ignores, written while the stage or one above it worked."""
        (kind, name), how = difference
        # People keep variable files out of git too, so only a new one can count as generated.
        if kind not in FILES or (is_terraform_file(name) and how != "is new"):
            return False
        makers = (stage, *self._graph.all_above(stage))
        counted = (maker for maker in makers if by_checks or self._graph.stages[maker].kind != "check")
        spans = [span for maker in counted for span in self._spans.get(maker, ())]
        if not (spans and (self._root / name).exists()):
            return bool(spans) and name in self._fingerprints.ignored
        written = (self._root / name).stat().st_ctime
        return any(start <= written <= end for start, end in spans) and WorkTree(self._root).is_ignored(name)
