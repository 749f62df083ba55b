"""The platform graph, indexed for the questions that a run asks of it."""

from collections.abc import Iterable

from tfgate.model.graphs import Ancestry, reachable, reverse
from tfgate.model.platform import Edge, Platform


class StageGraph:
    def __init__(self, platform: Platform, edges: Iterable[Edge]) -> None:
        """`edges` are the declared ones, and the state reads that have none."""
        self.stages = platform.stages
        # Each stage's direct prerequisites, and its direct dependents.
        self.above = platform.prerequisites()
        self.below = reverse(self.above)
        self.edges_into: dict[str, list[Edge]] = {stage: [] for stage in self.stages}
        self.edges_from: dict[str, list[Edge]] = {stage: [] for stage in self.stages}
        for edge in edges:
            self.edges_into[edge.target].append(edge)
            self.edges_from[edge.source].append(edge)
        self._guaranteed = Ancestry(platform.guarantees())

    def all_above(self, stage: str) -> set[str]:
        return reachable(self.above, [stage])

    def all_below(self, stage: str) -> set[str]:
        return reachable(self.below, [stage])

    def must_succeed(self, prerequisite: str, stage: str) -> bool:
        """Whether the stage cannot start without that success, at any distance."""
        return self._guaranteed.is_above(prerequisite, stage)
