"""One version of a project, with what a comparison asks of it worked out once."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from tfgate.changes.stages import Fingerprints
from tfgate.impact.blocks import moves
from tfgate.model.diagnostics import TfgateError
from tfgate.model.digests import encode
from tfgate.model.platform import Stack, Stage
from tfgate.platform.manifest.arguments import BlockArguments
from tfgate.platform.manifest.evaluation import KnownValues
from tfgate.project.load import Project
from tfgate.terraform.source.arguments import RootArguments
from tfgate.terraform.source.inspector import TrackedReads
from tfgate.terraform.source.module_graphs import ModuleGraph
from tfgate.terraform.source.modules import Module
from tfgate.terraform.source.resources import ResourceGraph, resource_graph


class Version:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.platform = project.platform
        self.stages: Mapping[str, Stage] = project.platform.stages
        self.fingerprints = Fingerprints(project)
        self._graphs: dict[str, ResourceGraph | None] = {}

    @cached_property
    def needs(self) -> dict[str, list[str]]:
        return self.platform.prerequisites()

    def block(self, stage: str) -> BlockArguments:
        return self.project.manifest.arguments(stage, KnownValues(self.project.tree))

    def definition(self, stage: str) -> dict[str, object]:
        return self.project.source.definition(stage, self.project.tree).arguments

    def module(self, stage: str) -> Module:
        """A folder that cannot be read is an empty module. The findings say why."""
        folder = self.stages[stage].path or "."
        try:
            return self.project.inspector.reader.read(folder)
        except TfgateError:
            return Module(folder)

    def graph(self, stage: str) -> ResourceGraph | None:
        """None for one that is past the limits."""
        module = self.module(stage)
        if module.folder not in self._graphs:
            try:
                self._graphs[module.folder] = resource_graph(self.project.inspector.module_graphs, module)
            except TfgateError:
                self._graphs[module.folder] = None
        return self._graphs[module.folder]

    def outlines(self, stage: str) -> Iterator[tuple[str, ModuleGraph]]:
        """The root module and each call of a local one, with the prefix of its addresses."""
        outlines = self.project.inspector.module_graphs
        pending = [("", outlines.of(self.module(stage)))] if self.graph(stage) else []
        while pending:
            prefix, outline = pending.pop()
            yield prefix, outline
            pending += ((f"{prefix}{call}.", child) for call, child in outline.children.items())

    def moves(self, stage: str) -> dict[str, str]:
        return dict(pair for prefix, found in self.outlines(stage) for pair in moves(prefix, found.module))

    def root_arguments(self, stage: str) -> RootArguments:
        found = self.stages[stage]
        return RootArguments(
            TrackedReads(self.project.inspector), self.module(stage), found.stack or Stack(), found.env
        )


def differing(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    """The keys whose plain data differs. Python alone would take true for 1."""
    return [
        key
        for key in sorted(before.keys() | after.keys())
        if key not in before or key not in after or encode(before[key]) != encode(after[key])
    ]


def state_moved(base: Version, was: str, head: Version, stage: str) -> bool:
    before, after = base.project.stacks[was].address, head.project.stacks[stage].address
    # A stack whose folder is missing has no state, and a finding says so.
    if "none" in (before.backend, after.backend):
        return False
    return (before.service, before.server, before.parts) != (after.service, after.server, after.parts)
