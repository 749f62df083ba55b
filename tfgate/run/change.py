"""The plan and the apply of one change, as for a pull request: what it reaches, and what it leaves undone."""

from collections.abc import Collection, Iterator, Mapping

from tfgate.changes.stages import Fingerprints
from tfgate.engine.program import lazy_engine
from tfgate.gate.decision import expected_work
from tfgate.model.graphs import grouped, in_order, reachable
from tfgate.model.outcomes import Outcome
from tfgate.model.platform import READ_ONLY_KINDS, TEST_KINDS, Platform, StageGraph
from tfgate.model.reviewed import ReviewFile
from tfgate.model.wording import some
from tfgate.project.load import Project
from tfgate.run.context import Progress, Run
from tfgate.run.receipts import Receipts
from tfgate.run.recovery import unfinished_by_stage
from tfgate.store.store import Store

NOT_REACHED = "the change does not reach it"
# These differ from one run or machine to the next, with no work left undone.
_NOT_WORK = ("interval", "engine version", "encryption", "unordered state")


def with_consumers(platform: Platform, edited: Collection[str]) -> frozenset[str]:
    """Nothing shows whether an edited command will publish the same results, so its consumers count too."""
    edges = (e for e in platform.edges if e.carries_data and not platform.stages[e.source].stack)
    return frozenset(
        {*edited, *reachable(grouped(((e.source, e.target) for e in edges), platform.stages), edited)}
    )


def is_reached(run: Run, progress: Progress, stage: str) -> bool:
    """In a plan, at the stage's turn. Any plan but that of one change reaches every stage."""
    if run.edited is None or stage in run.edited:
        return True
    if not run.graph.stages[stage].stack:
        return progress.rests_on_changes(stage)
    return progress.rests_on_changes(stage) and run.project.looks_things_up(stage)


def reached_stages(run: Run, outcomes: Mapping[str, Outcome]) -> tuple[str, ...] | None:
    """The selection of a review file: what its plan has reached, and the approvals above that."""
    if run.edited is None:
        return run.options.review.selection if run.options.review else None
    reached = {o.id for o in outcomes.values() if o.selected and o.kind != "approval"}
    above = reachable(run.graph.above, reached)
    return tuple(
        o.id for o in outcomes.values() if o.id in reached or (o.id in above and o.kind == "approval")
    )


def is_needed(graph: StageGraph, review: ReviewFile | None, approval: str) -> bool:
    """Whether anything new stands behind an approval."""
    if review is None or review.selection is None:
        return True
    behind, expected = graph.all_below(approval).intersection(review.selection), expected_work(review)
    return any(stage in expected or graph.stages[stage].kind in TEST_KINDS for stage in behind)


def work_outside(graph: StageGraph, taken: Collection[str]) -> set[str]:
    """The other stacks and deploys, without those that a `when` may skip."""
    optional = [stage.id for stage in graph.stages.values() if stage.when is not True]
    working = {stage.id for stage in graph.stages.values() if stage.kind not in READ_ONLY_KINDS}
    return working.difference(taken, optional, reachable(graph.below, optional))


def undone_work(
    project: Project, store: Store, environ: Mapping[str, str], taken: Collection[str]
) -> list[str]:
    """A note on each stack or deploy outside `taken` that the record shows not to be up to date."""
    graph = StageGraph(project.platform, project.edges)
    engine = lazy_engine(project.platform.settings.engine, environ, project.tree.root)
    receipts = Receipts(store, graph, Fingerprints(project, environ), engine, environ, graph.stages, project)
    # The store of a fresh clone knows nothing of earlier runs.
    if not store.is_shared and receipts.stored.keys() <= set(taken):
        return []
    others = work_outside(graph, taken)
    unknown, notes = unfinished_by_stage(project, store), []
    for stage in map(graph.stages.__getitem__, in_order(graph.above)):
        if stage.id in others:
            reasons = ["it is unknown"] if stage.id in unknown else list(_reasons(receipts, graph, stage.id))
            notes += [f"{stage.id} is outside this change, and is not up to date: {some(reasons)}."] * bool(
                reasons
            )
        if stage.id in receipts.stored:
            receipts.assume(stage.id)
        receipts.close(stage.id)
    return notes


def _reasons(receipts: Receipts, graph: StageGraph, stage: str) -> Iterator[str]:
    # What a check or a probe finds can differ each time.
    tests = tuple(f"{name}." for name in graph.above[stage] if graph.stages[name].kind in TEST_KINDS)
    edits = receipts.edits(graph.stages[stage]) if stage in receipts.stored else ()
    ignored = [
        e.part
        for e in edits
        if e.part.kind in _NOT_WORK or (e.part.kind == "result" and e.part.name.startswith(tests))
    ]
    yield from receipts.staleness(graph.stages[stage], ignored).own
