"""The Python API: functions as stages, on the same scheduler as the command line."""

import inspect
import time
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType

from tfgate.model.diagnostics import did_you_mean
from tfgate.model.graphs import cycles
from tfgate.model.nodes import Need, Node
from tfgate.model.outcomes import Outcome, Report, Status, new_run_id
from tfgate.scheduler.frontier import Frontier, report_of
from tfgate.scheduler.loop import Loop
from tfgate.scheduler.triggers import exit_code


class GraphError(ValueError):
    """The graph was rejected, and nothing was started."""


def run_stages(
    predecessors: Mapping[str, Iterable[str]],
    actions: Mapping[str, Callable[[], object]],
    *,
    max_workers: int = 8,
    fail_fast: bool = False,
) -> Report:
    """Call each action once all of its predecessors have succeeded.

    An action succeeds by returning None, True or a mapping of outputs. Anything else is a failure.
    """
    if type(max_workers) is not int or max_workers < 1:
        raise ValueError(f"max_workers must be a whole number of at least 1, not {max_workers!r}")
    actions = dict(actions)
    needs = _checked_copy(predecessors, actions)
    outputs: dict[str, Mapping[str, object]] = {}

    def start(stage: str) -> Outcome:
        began = time.time()
        try:
            result = actions[stage]()
            failure = _failure(result)
            if result is not None and isinstance(result, Mapping):
                outputs[stage] = MappingProxyType(dict(result))
        except (Exception, SystemExit) as error:
            failure = f"{type(error).__name__}: {error}"
        status: Status = "failed" if failure else "succeeded"
        return Outcome(stage, status, failure, started=began, seconds=time.time() - began, attempts=1)

    began = time.time()
    nodes = [Node(stage, tuple(map(Need, sources))) for stage, sources in needs.items()]
    outcomes = Loop(Frontier(nodes, max_workers, fail_fast=fail_fast)).run(start)
    return report_of(
        nodes,
        outcomes,
        run_id=new_run_id(),
        operation="apply",
        exit_code=exit_code(outcomes.values()),
        started=began,
        seconds=time.time() - began,
        outputs=outputs,
    )


def _failure(result: object) -> str:
    if result is None or result is True or isinstance(result, Mapping):
        return ""
    if inspect.iscoroutine(result):
        result.close()
    if inspect.isawaitable(result):
        return "it returned an awaitable, whose work has not been done"
    return "it returned False" if result is False else f"it returned a {type(result).__name__}"


def _checked_copy(
    predecessors: Mapping[str, Iterable[str]], actions: Mapping[str, object]
) -> dict[str, tuple[str, ...]]:
    needs: dict[str, tuple[str, ...]] = {}
    for stage, sources in predecessors.items():
        if not isinstance(stage, str) or isinstance(sources, str):
            raise GraphError(f"{stage!r}: a stage is a name with a collection of names")
        needs[stage] = tuple(dict.fromkeys(sources))
    faults = [
        f"{stage} needs {source}, which is not a stage.{did_you_mean(str(source), needs)}"
        for stage, sources in needs.items()
        for source in sources
        if source not in needs
    ]
    faults += (f"{stage} has no callable action." for stage in needs if not callable(actions.get(stage)))
    faults += (f"The action {stage} belongs to no stage." for stage in actions if stage not in needs)
    faults = faults or [f"These stages wait for each other: {' → '.join(path)}" for path in cycles(needs)]
    if faults:
        raise GraphError("\n".join(faults))
    return needs
