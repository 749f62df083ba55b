"""`output`: what stages have published, as their states and receipts have it now."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct

from tfgate.gate.state_reads import StateReads
from tfgate.model.diagnostics import TfgateError
from tfgate.model.values import Unknown, Value, is_known
from tfgate.project.load import Project
from tfgate.run.current import CurrentResults
from tfgate.run.session import failure_text, session


class StageOutputs(Struct, frozen=True):
    # None when it has no state, or no success on record. A command's secret is an Unknown.
    values: Mapping[str, Value] | None = None
    sensitive: frozenset[str] = frozenset()
    # Why they could not be read.
    error: str = ""


def read_outputs(
    project: Project, environ: Mapping[str, str], stages: Sequence[str]
) -> dict[str, StageOutputs]:
    with session(project, environ, only_reads=True) as current:
        reads, secrets = StateReads(project, current.graph, environ), current.drivers.secrets
        with ThreadPoolExecutor(project.platform.settings.parallelism) as pool:
            found = dict(zip(stages, pool.map(lambda s: _read(current, reads, s), stages), strict=True))

    def with_copies(own: StageOutputs) -> StageOutputs:
        """A secret loses its mark on its way from one stack to another."""
        copies = (
            n for n, value in (own.values or {}).items() if not is_known(value) or secrets.appear_in(value)
        )
        return StageOutputs(own.values, own.sensitive.union(copies), own.error)

    return {stage: with_copies(own) for stage, own in found.items()}


def _read(current: CurrentResults, reads: StateReads, stage: str) -> StageOutputs:
    drivers = current.drivers
    try:
        published = current.of(stage)
        if stage in drivers.project.stacks and not isinstance(published.outputs, Unknown):
            driver = current.driver(stage)
            drivers.secrets.add(*reads.secrets(driver.stage, driver.state().reads))
            # The inputs that it takes from a secret output are learnt as that state is read.
            for edge in current.graph.edges_into[stage]:
                outputs = (
                    drivers.project.stacks[edge.source].outputs
                    if edge.source in drivers.project.stacks
                    else {}
                )
                used = {item.output for item in edge.evidence if item.reason == "outputs"}
                if any(found.sensitive and used & {name, None} for name, found in outputs.items()):
                    current.of(edge.source)
    except TfgateError as error:
        return StageOutputs(error=failure_text(error, drivers.secrets))
    values = None if isinstance(published.outputs, Unknown) else published.outputs
    return StageOutputs(values, published.sensitive)
