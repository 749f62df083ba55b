"""What a run's report says besides its outcomes, where silence would mislead."""

from collections.abc import Collection, Iterator, Mapping

from tfgate.gate.decision import expected_work
from tfgate.model.outcomes import Outcome
from tfgate.run.context import NOT_YET, Run


def left_alone(run: Run, held: Collection[str]) -> Iterator[str]:
    platform = run.project.platform
    for stage in expected_work(run.options.review):
        if stage not in platform.stages and stage not in held:
            yield f"{stage} was reviewed, and is no longer in the manifest."
    if run.options.destroying:
        for stage in run.roles:
            if stage in run.project.stacks and platform.stages[stage].when is False:
                yield f"{stage} has when = false, so whatever it holds is not destroyed."
        unrun = (e.source for e in platform.edges if e.has("gates") and run.is_selected(e.target))
        for gate in dict.fromkeys(unrun):
            if gate not in run.roles and platform.stages[gate].kind != "approval":
                yield f"{gate} waits for other stages, so a destroy does not run it."


def repeats_on_resume(run: Run, outcomes: Mapping[str, Outcome]) -> Iterator[str]:
    """A secret output is never stored, so the deploy that makes one runs again for a stage that waits."""
    for edge in run.project.platform.edges if any(o.status == "held" for o in outcomes.values()) else ():
        secret = run.published.get(edge.source, NOT_YET).sensitive
        uses_secret = any(use.reason == "outputs" and use.output in (None, *secret) for use in edge.evidence)
        waiting = edge.target in outcomes and outcomes[edge.target].status in ("held", "blocked")
        if secret and uses_secret and waiting and outcomes[edge.source].kind == "deploy":
            yield (
                f"Going on runs {edge.source} again, for the secret that {edge.target} takes from it. "
                "If that differs each time, no review of a stack can match: use the prompt or --auto-approve."
            )


def skipped_after_review(run: Run, outcomes: Mapping[str, Outcome]) -> Iterator[str]:
    for stage in expected_work(run.options.review):
        if stage in outcomes and outcomes[stage].status == "skipped":
            yield f"{stage} was reviewed, and did not run: {outcomes[stage].reason}."
