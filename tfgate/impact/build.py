"""Compares two versions of a project."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from tfgate.changes.commits import counterparts, stage_diff
from tfgate.changes.fingerprint import FILES
from tfgate.files.git import GitTree
from tfgate.impact.edits import Edits, stack_edits
from tfgate.impact.gates import weakened_gates
from tfgate.impact.model import (
    GAP,
    Base,
    Dependency,
    EdgeChange,
    EdgeReview,
    Findings,
    PlannedStage,
    Reached,
    Review,
    StageChange,
    StageReview,
    extended,
)
from tfgate.impact.reach import Reach
from tfgate.impact.secrets import known_secrets
from tfgate.impact.timing import longest_chain, recorded_durations, run_order
from tfgate.impact.verdict import with_verdict
from tfgate.impact.versions import Version, differing, state_moved
from tfgate.model.diagnostics import Finding, InvalidInput, TfgateError
from tfgate.model.graphs import components, cycles, reverse
from tfgate.model.platform import Edge
from tfgate.model.reviewed import ReviewedStage, ReviewFile
from tfgate.model.wording import some
from tfgate.platform.variables import Variables
from tfgate.project.baseline import compare_findings
from tfgate.project.load import Project, load_project
from tfgate.terraform.formats.dependencies import Dependencies, compare
from tfgate.terraform.source.resources import fold_to_resources

# For a stack, what `terraform graph` printed before and after.
SavedGraphs = Mapping[str, tuple[Dependencies, Dependencies]]


def build_review(
    head: Version,
    variables: Variables,
    since: tuple[str, GitTree] | None = None,
    plan: ReviewFile | None = None,
    saved: SavedGraphs | None = None,
) -> Review:
    """`since` is a ref with the tree of its merge base. Without it, nothing is compared."""
    tree = head.project.tree
    durations = recorded_durations(tree.root)
    order = run_order(head.needs)
    edges, loops = _edges(head.project)
    ordered = (head.stages[stage] for step in order for stage in step)
    review = Review(
        project=tree.root.relative_to(tree.top).as_posix(),
        base=None,
        stages=[StageReview(stage.id, stage.kind, stage.path, "unchanged") for stage in ordered],
        edges=edges,
        cycles=loops,
        dependencies=list(_saved_dependencies(saved or {})),
        findings=Findings(head.project.findings),
        order=order,
        critical_path=longest_chain(head.needs, durations),
        plan=list(map(_planned, plan.stages)) if plan else None,
        notes=plan.notes if plan else (),
    )
    versions = [head]
    if since:
        ref, old = since
        # The base then reads and works out only what differs.
        for stage in head.stages:
            head.fingerprints.code(stage)
        old.borrow(tree)
        try:
            versions.append(
                base := Version(load_project(old, replace(variables, at_base=True), head.project))
            )
        except InvalidInput as error:
            fault = f"{error.findings[0].file}:{error.findings[0].line} has an error"
            stages = [replace(stage, change="changed", how=["not compared"]) for stage in review.stages]
            review = replace(review, base=Base(ref, old.commit, fault), stages=stages)
        else:
            review = replace(
                _compared(review, base, head, saved or {}),
                base=Base(ref, old.commit),
                critical_path_before=longest_chain(base.needs, durations),
            )
    return with_verdict(_masked(review, versions, variables.environ))


def _planned(stage: ReviewedStage) -> PlannedStage:
    """Without its digests, which mean nothing to a reader."""
    return PlannedStage(
        stage.id, stage.kind, stage.status, stage.reason, stage.changes, stage.verdicts, stage.waits_for
    )


def _edges(project: Project) -> tuple[list[EdgeReview], list[list[str]]]:
    needs: dict[str, list[str]] = {stage: [] for stage in project.platform.stages}
    for edge in project.edges:
        if edge.declared:
            needs[edge.target].append(edge.source)
    knot = {stage: number for number, members in enumerate(components(needs)) for stage in members}

    def reviewed(edge: Edge) -> EdgeReview:
        on_cycle = knot[edge.source] == knot[edge.target]
        return EdgeReview(edge.source, edge.target, edge.declared, "unchanged", edge.evidence, on_cycle)

    return sorted(map(reviewed, project.edges), key=lambda e: (e.source, e.target)), cycles(needs, 5)


def _compared(review: Review, base: Version, head: Version, saved: SavedGraphs) -> Review:
    was = counterparts(base.project, head.project)
    how: dict[str, list[str]] = {}
    edits: dict[str, Edits] = {}
    for stage in (stage.id for stage in review.stages):
        changes, found = _stage_edits(base, head, was, stage)
        if changes:
            how[stage] = changes
        if found.nodes or found.everything or found.weakened:
            edits[stage] = found
    reach = Reach(base, head, was, edits)
    weakened = list(weakened_gates(base, head, was, how))
    if not (base.project.source.files or head.project.source.files):
        # Both manifests follow from the code, so nobody has taken anything out of one.
        weakened = [item for item in weakened if item.code in ("state-address", "sensitive")]
    weakened += (item for found in edits.values() for item in found.weakened)
    findings = compare_findings(base.project.findings, head.project.findings)
    from_source = (
        stage for stage in edits if stage in was and stage not in saved and head.stages[stage].stack
    )
    renamed = {old: [f"it is now {new}"] for new, old in was.items() if old != new}
    removed = [
        StageReview(stage.id, stage.kind, stage.path, "removed", renamed.get(stage.id, ()))
        for stage in base.stages.values()
        if stage.id not in head.stages
    ]
    return replace(
        review,
        stages=[*_stages(review.stages, base, head, how, reach.entered), *removed],
        edges=_edge_changes(_edges(base.project)[0], review.edges),
        weakened=weakened,
        reach=reach.found,
        limits=list(_limits(head, reach.found)),
        dependencies=[
            *(item for stage in from_source for item in _dependencies(base, was[stage], head, stage)),
            *review.dependencies,
        ],
        findings=Findings(findings.new, findings.fixed, len(findings.unchanged)),
    )


def _stage_edits(base: Version, head: Version, was: Mapping[str, str], stage: str) -> tuple[list[str], Edits]:
    """How a stage differs from its base, in words and as the places where its reach starts."""
    if stage not in was:
        return ["it is new"], Edits(everything="the stage is new")
    old = was[stage]
    differences = stage_diff(base.fingerprints, head.fingerprints, was, stage)
    kinds = {found.part.kind for found in differences}
    files = [found for found in differences if found.part.kind in FILES]
    how = [f"it was {old}"] if old != stage else []
    if "definition" in kinds:
        how.append(
            f"{some(differing(base.definition(old), head.definition(stage)), 5) or 'its block'} changed"
        )
    how += (f"{found.part.name} {found.how}" for found in files)
    if not head.stages[stage].stack:
        edits = Edits(everything=some(how))
    else:
        if "state address" in kinds and state_moved(base, old, head, stage):
            how.append("its state address changed")
        edits = stack_edits(base, old, head, stage, [found.part for found in files]) if how else Edits()
        if "engine setting" in kinds:
            how.append("the engine changed")
            edits.widen(how[-1])
        for node, edit in _rewired_reads(base, head, was, stage).items():
            if node not in edits.nodes:
                edits.add([node], edit)
                how.append(f"{node} {edit}")
    if "prerequisites" in kinds:
        how.append("its prerequisites changed")
    return how, edits


def _rewired_reads(base: Version, head: Version, was: Mapping[str, str], stage: str) -> dict[str, str]:
    """The reads whose state has gained, lost or changed its writer."""
    before = {(r.resource, r.address.label): r.writer for r in base.project.stacks[was[stage]].reads}
    return {
        read.resource: "reads a state whose writer changed"
        for read in head.project.stacks[stage].reads
        if (key := (read.resource, read.address.label)) in before
        and before[key] != (read.writer and was.get(read.writer, read.writer))
    }


def _stages(
    stages: Sequence[StageReview],
    base: Version,
    head: Version,
    how: Mapping[str, list[str]],
    entered: Mapping[str, str],
) -> Iterator[StageReview]:
    routes: dict[str, tuple[str, ...]] = {stage: (stage,) for stage in how}
    via: dict[str, str] = {}
    for stage, source in entered.items():
        if stage not in routes:
            via[stage], routes[stage] = source, extended(routes[source], stage, GAP)
    onward, pending = reverse(head.needs), deque(routes)
    while pending:
        source = pending.popleft()
        for stage in onward[source]:
            if stage not in routes:
                via[stage], routes[stage] = source, extended(routes[source], stage, GAP)
                pending.append(stage)
    for item in stages:
        change: StageChange = "affected" if item.id in entered else "downstream"
        if item.id in how:
            change = "changed" if item.id in base.stages else "added"
        if item.id in routes:
            item = replace(
                item, change=change, how=how.get(item.id, ()), via=via.get(item.id), route=routes[item.id]
            )
        yield item


def _edge_changes(before: Sequence[EdgeReview], after: Sequence[EdgeReview]) -> list[EdgeReview]:
    """An edge that is no longer declared, and whose read remains, is one removed and one added."""
    old, new = ({(e.source, e.target, e.declared): e for e in side} for side in (before, after))
    return [
        *(edge if key in old else replace(edge, change="added") for key, edge in new.items()),
        *(replace(edge, change="removed", cycle=False) for key, edge in old.items() if key not in new),
    ]


def _limits(head: Version, reach: Sequence[Reached]) -> Iterator[str]:
    remote: dict[str, list[str]] = {}
    for item in reach:
        if item.kind == "remote module":
            remote.setdefault(item.stage, []).append(item.address)
        elif item.kind == "stack":
            yield f"The code of {item.stage} could not be read in full, so all of it counts as reached."
    for stage, calls in remote.items():
        noun = "module" if len(calls) == 1 else "modules"
        yield f"{stage}: the reach stops at the remote {noun} {some(calls, 5)}."
    reached = {(item.stage, item.address.partition(".outputs.")[0]) for item in reach}
    for stage, facts in head.project.stacks.items() if reach else ():
        for name in dict.fromkeys(read.resource for read in facts.reads if read.match == "possible"):
            if (stage, name) in reached:
                yield f"The writer of {name} in {stage} is not known, so each stack that could be it counts."


def _dependencies(base: Version, was: str, head: Version, stage: str) -> Iterator[Dependency]:
    graphs = base.graph(was), head.graph(stage)
    before, after = ({(link.prerequisite, link.dependent) for link in g.links} if g else () for g in graphs)
    if before == after:
        return
    try:
        sides = [fold_to_resources(graph) for graph in graphs if graph and not graph.faults]
    except TfgateError:
        return
    if len(sides) < 2:
        return
    changes: tuple[tuple[EdgeChange, Dependencies, Dependencies], ...] = (
        ("added", sides[1], sides[0]),
        ("removed", sides[0], sides[1]),
    )
    for change, own, other in changes:
        for target, needed in own.needs.items():
            place = own.resources[target]
            for source in sorted(set(needed).difference(other.needs.get(target, ()))):
                yield Dependency(stage, source, target, change, place.file, place.line)


def _saved_dependencies(saved: SavedGraphs) -> Iterator[Dependency]:
    for stage, (before, after) in saved.items():
        only_in = compare(before, after).only_in
        for edge in sorted(key for key in only_in if isinstance(key, tuple)):
            yield Dependency(stage, *edge, "removed" if only_in[edge] == "stack" else "added")


def _masked(review: Review, versions: Sequence[Version], environ: Mapping[str, str]) -> Review:
    findings = review.findings
    if not (findings.new or findings.fixed or review.weakened):
        return review
    about = {stage for finding in (*findings.new, *findings.fixed) for stage in finding.stages}
    mask = known_secrets(versions, about.union(item.subject for item in review.weakened), environ).mask

    def masked(listed: Sequence[Finding]) -> list[Finding]:
        # A line of source can hold the default of a sensitive variable.
        return [replace(f, message=mask(f.message), remedy=mask(f.remedy), excerpt="") for f in listed]

    return replace(
        review,
        weakened=[replace(item, message=mask(item.message)) for item in review.weakened],
        findings=Findings(masked(findings.new), masked(findings.fixed), findings.unchanged),
    )
