"""Holds the declared graph against what the code does."""

from collections.abc import Collection, Iterator, Mapping
from functools import cache, cached_property

from msgspec.structs import replace

from tfgate.audit.codes import NO_STAGE
from tfgate.audit.cycles import cycle_findings
from tfgate.audit.patterns import unmatched_patterns
from tfgate.audit.unused_edges import idle_edges
from tfgate.audit.waivers import StageFinding, Waivers
from tfgate.files.command_files import watched_files
from tfgate.files.tree import Tree
from tfgate.hcl.printing import reference
from tfgate.model.diagnostics import Finding, Severity, TfgateError, did_you_mean
from tfgate.model.graphs import Ancestry, components
from tfgate.model.platform import MANIFEST, Edge, Evidence, Platform
from tfgate.terraform.formats.texts import telling_words
from tfgate.terraform.source.facts import FolderSummary, Inspection, Read
from tfgate.terraform.source.inspector import Inspector
from tfgate.terraform.source.writers import Writers

# Past this many, a misspelt name gets no suggestion.
_MAX_COMPARISONS = 20_000


class Audit:
    def __init__(self, platform: Platform, inspections: Mapping[str, Inspection]) -> None:
        self._platform = platform
        self._inspections = inspections
        self._idle = {stage for stage in inspections if platform.stages[stage].when is False}
        self._writers = Writers(inspections, self._idle)
        self._waivers = Waivers(platform.allows)
        self._guarantees = platform.guarantees()
        self._comparisons = 0
        self.reads = self._writers.reads
        # The reads that no edge covers and no block allows, as (writer, reader), less those in a cycle.
        self.missing_edges: list[tuple[str, str]] = []

    @cached_property
    def _ancestry(self) -> Ancestry:
        return Ancestry(self._guarantees)

    @cached_property
    def edges(self) -> tuple[Edge, ...]:
        """The declared edges with the reads that explain them, then the reads that have no edge."""
        observed: dict[tuple[str, str], dict[Evidence, None]] = {}
        for reader, read, writer in self._links():
            for output in (None,) if not read.outputs else read.outputs:
                guarded = output is not None and all(use.name != output for use in read.demands)
                evidence = Evidence("state", read.file, read.line, output, read.resource, guarded)
                observed.setdefault((writer, reader), {})[evidence] = None
        declared = [
            Edge(e.source, e.target, True, (*e.evidence, *observed.pop((e.source, e.target), ())))
            for e in self._platform.edges
        ]
        return (*declared, *(Edge(*pair, False, tuple(found)) for pair, found in observed.items()))

    def _links(self) -> Iterator[tuple[str, Read, str]]:
        for reader, reads in self.reads.items():
            for read in reads:
                if read.writer and read.writer != reader:
                    yield reader, read, read.writer

    def findings(
        self, inspector: Inspector, others: Mapping[str, FolderSummary], unmanaged: list[str], drafted: bool
    ) -> list[Finding]:
        """`others` holds the folders that no stack uses, and `unmanaged` the root modules among them."""
        graph = self._graph_of_reads() if drafted else self._platform
        charges = [
            *(StageFinding(finding, waivable=False) for finding in cycle_findings(graph)),
            *self._of_code(),
            *self._shared_states(),
            *self._undeclared_reads(),
            *self._of_reads(),
            *self._of_wiring(),
            *self._idle_gates(),
            *self._idle_watches(inspector.tree),
            *unmatched_patterns(self._platform, cache(inspector.addresses)),
            *idle_edges(self._platform, self._inspections, self.reads),
            *_of_other_folders(others, unmanaged),
        ]
        return self._waivers.standing(charges)

    def _graph_of_reads(self) -> Platform:
        """With no manifest on disk, a cycle is shown at the reads that make it."""
        edges = (replace(e, evidence=tuple(i for i in e.evidence if i.reason == "state")) for e in self.edges)
        return replace(self._platform, edges=tuple(edge for edge in edges if edge.evidence))

    def _line(self, stage: str, argument: str) -> int:
        block = self._platform.stages[stage]
        return block.lines.get(argument, block.line)

    def _hint(self, name: str, known: Collection[str]) -> str:
        self._comparisons += len(known)
        return did_you_mean(name, known).lstrip() if self._comparisons <= _MAX_COMPARISONS else ""

    def _of_code(self) -> Iterator[StageFinding]:
        for stage, inspection in self._inspections.items():
            for finding in inspection.findings:
                yield StageFinding(replace(finding, stages=(stage,)), stage)
            for fault in inspection.faults:
                place = MANIFEST, self._line(stage, fault.argument)
                yield _charge(fault.code, "error", fault.message, place, fault.remedy, stage)

    def _idle_watches(self, tree: Tree) -> Iterator[StageFinding]:
        @cache
        def is_idle(glob: str) -> bool:
            try:
                return not any(map(tree.is_file, watched_files(tree, [glob])))
            except TfgateError:
                # It lies outside the repository, where only a run looks.
                return False

        for stage in self._platform.stages.values():
            for glob in filter(is_idle, stage.watch):
                message = f"{stage.id} watches {glob}, which matches no file."
                remedy = (
                    "Correct it: paths start at the manifest's folder. Allow it if a run makes the files."
                )
                place = MANIFEST, self._line(stage.id, "watch")
                yield _charge("unmatched-watch", "warning", message, place, remedy, stage.id)

    def _shared_states(self) -> Iterator[StageFinding]:
        for address, stages in self._writers.index.groups:
            name = address.parts[-1]
            if len(stages) < 2 or not (address.known or (len(name) == 1 and telling_words(name))):
                continue
            first = next((stage for stage in stages if stage not in self._idle), stages[0])
            for stage in stages:
                if stage == first:
                    continue
                found = self._inspections[stage]
                same_code = found.folders[0] == self._inspections[first].folders[0]
                place = (
                    (MANIFEST, self._line(stage, "backend_config")) if same_code else (found.file, found.line)
                )
                message = f"{first} and {stage} both write the state {address.label}."
                if not address.known:
                    message = f"{first} and {stage} may both write the state {address.label}: {address.why}."
                remedy = (
                    "Each would destroy what the other made. Give each its own key or workspace. "
                    "If one is retired, remove it, or set when = false on it and allow this finding."
                )
                severity: Severity = "error" if address.known else "warning"
                finding = Finding("shared-state", severity, message, *place, remedy, stages=(first, stage))
                yield StageFinding(
                    finding, stage, first, stage in self._idle or not address.known, mutual=True
                )

    def _undeclared_reads(self) -> Iterator[StageFinding]:
        direct = {(writer, reader) for reader, writers in self._guarantees.items() for writer in writers}
        charges = [
            _undeclared(reader, read, writer)
            for reader, read, writer in self._links()
            if (writer, reader) not in direct and not self._ancestry.is_above(writer, reader)
        ]
        open_ = [charge for charge in charges if not self._waivers.waive(charge)]
        if not open_:
            return
        graph = self._platform.prerequisites()
        for charge in open_:
            graph[charge.stage or ""].append(charge.target or "")
        knot = {stage: number for number, members in enumerate(components(graph)) for stage in members}
        for charge in open_:
            reader, writer = charge.stage or "", charge.target or ""
            trigger = self._platform.stages[reader].trigger
            if knot[reader] == knot[writer]:
                remedy = (
                    "An edge here would close a cycle. Remove one of the reads, or accept the values of the "
                    f'previous run: allow "undeclared-read" with stage = {reference(reader)}, '
                    f"target = {reference(writer)} and a reason."
                )
            elif trigger != "all_success":
                remedy = (
                    f'With trigger = "{trigger}", needs does not wait for success. '
                    f"Remove the trigger, or add {reference(reader)} to the gates of {writer}."
                )
            else:
                remedy = f"Add {reference(writer)} to the needs of {reader}, or run tfgate check --fix."
                self.missing_edges.append((writer, reader))
            yield replace(charge, finding=replace(charge.finding, remedy=remedy))

    def _of_reads(self) -> Iterator[StageFinding]:
        for reader, reads in self.reads.items():
            for read in reads:
                if read.writer is None or read.writer == reader:
                    yield _unlinked(reader, read)
                upstream = self._inspections.get(read.writer or "")
                for use in read.demands if upstream and upstream.complete else ():
                    if upstream and use.name not in upstream.outputs:
                        # A match that rests on part of a name is too weak to stop a commit.
                        is_named = len(read.address.parts[-1]) == len(upstream.address.parts[-1]) == 1
                        yield self._missing_output(
                            reader, read.writer or "", use.name, (use.file, use.line), is_named
                        )

    def _missing_output(
        self, user: str, source: str, output: str, place: tuple[str, int], is_sure: bool = True
    ) -> StageFinding:
        upstream = self._inspections[source]
        message = f"{user} uses the output {output} of {source}, which does not declare it."
        hint = self._hint(output, upstream.outputs)
        remedy = f'{hint} Declare output "{output}" in {upstream.folders[0]}, or give a fallback with try().'
        severity: Severity = "error" if is_sure else "warning"
        return _charge("missing-output", severity, message, place, remedy.lstrip(), user, source)

    def _of_wiring(self) -> Iterator[StageFinding]:
        for edge in self._platform.edges:
            for item in edge.evidence:
                if item.reason == "outputs" and item.output is not None and not item.guarded:
                    upstream = self._inspections.get(edge.source)
                    if upstream and upstream.complete and item.output not in upstream.outputs:
                        yield self._missing_output(
                            edge.target, edge.source, item.output, (item.file, item.line)
                        )
        for stage, inspection in self._inspections.items():
            stack = self._platform.stages[stage].stack
            inputs = stack.inputs if stack and inspection.complete else ()
            for name in inputs if isinstance(inputs, dict) else ():
                if name not in inspection.variables:
                    folder = inspection.folders[0]
                    message = f"{stage} is given the input {name}, and {folder} declares no such variable."
                    hint = self._hint(name, inspection.variables)
                    remedy = hint or f'Declare variable "{name}" there, or remove the input.'
                    place = MANIFEST, self._line(stage, "inputs")
                    yield _charge("unknown-input", "error", message, place, remedy, stage)

    def _idle_gates(self) -> Iterator[StageFinding]:
        awaited = {edge.source for edge in self._platform.edges}
        for stage in self._platform.stages.values():
            if stage.kind in ("check", "approval") and stage.id not in awaited:
                message = f"No stage waits for {stage.id}, so it holds nothing back."
                remedy = "Give it gates, or add it to the needs of the stages that it should guard."
                yield _charge("gates-nothing", "warning", message, (MANIFEST, stage.line), remedy, stage.id)


def _charge(
    code: str,
    severity: Severity,
    message: str,
    place: tuple[str, int],
    remedy: str,
    stage: str,
    target: str | None = None,
) -> StageFinding:
    return StageFinding(Finding(code, severity, message, *place, remedy, stages=(stage,)), stage, target)


def _undeclared(reader: str, read: Read, writer: str) -> StageFinding:
    message = f"{reader} reads the state of {writer} in {read.resource}, and does not wait for its success."
    message += (
        f"\n  The match on {read.address.label} is {read.match}{': ' if read.doubt else ''}{read.doubt}."
    )
    return _charge("undeclared-read", "error", message, (read.file, read.line), "", reader, writer)


def _unlinked(reader: str, read: Read) -> StageFinding:
    label, place = read.address.label, (read.file, read.line)
    if read.writer:
        message = f"{reader} reads its own state in {read.resource}."
        remedy = (
            "It gets the values of the previous run, and fails on the first. Refer to the resources instead."
        )
        return _charge("self-read", "warning", message, place, remedy, reader, reader)
    if read.match == "no":
        message = f"{reader} reads {label} in {read.resource}, and no stack here writes that state."
        remedy = "Correct the address, or add the stack that writes it. If that is elsewhere, allow this."
        return _charge("dangling-read", "warning", message, place, remedy, reader)
    message = f"It is not known which stack writes {label}, which {reader} reads in {read.resource}."
    remedy = (
        "Give the stacks the missing value with inputs, var_files, backend_config or workspace. "
        "Or add the writer to needs yourself, and allow this finding."
    )
    message += f"\n  Why: {read.doubt}."
    return _charge("unresolved-read", "warning", message, place, remedy, reader)


def _of_other_folders(others: Mapping[str, FolderSummary], unmanaged: list[str]) -> Iterator[StageFinding]:
    for outline in others.values():
        for fault in outline.faults:
            yield StageFinding(replace(fault, stages=(NO_STAGE,)))
    for folder in unmanaged:
        message = f"{folder} is a root module that no stack in {MANIFEST} runs."
        remedy = "Add a stack block for it, or name it in settings.exclude."
        place = others[folder].file, others[folder].line
        yield StageFinding(Finding("unmanaged-stack", "warning", message, *place, remedy, stages=(NO_STAGE,)))
