"""What a run leaves alone, where silence could be taken for having dealt with it."""

from collections.abc import Iterator

from tfgate.policy.gate import expected_work
from tfgate.run.context import Run
from tfgate.store import journal


def left_alone(run: Run) -> Iterator[str]:
    platform = run.project.platform
    for stage in expected_work(run.options.review):
        if stage not in platform.stages:
            yield f"{stage} was reviewed, and is no longer in the manifest."
    last = next(journal.heads(run.store), None)
    for node in last.nodes if last else ():
        if node.kind == "stack" and node.id not in platform.stages:
            yield f"{node.id} has left the manifest. Unless renamed or destroyed, its resources remain."
    if run.options.destroying:
        for stage in run.roles:
            if stage in run.project.stacks and platform.stages[stage].when is False:
                yield f"{stage} has when = false, so whatever it holds is not destroyed."
        unrun = (e.source for e in platform.edges if e.has("gates") and run.is_selected(e.target))
        for gate in dict.fromkeys(unrun):
            if gate not in run.roles and platform.stages[gate].kind != "approval":
                yield f"{gate} waits for other stages, so a destroy does not run it."
