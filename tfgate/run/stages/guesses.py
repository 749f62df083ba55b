"""Which parts of a preview rest on a value that is unknown only because no plan could say what it will be.

It comes from a deploy, a deferred stage or a data source that is read at apply, and may well not change.
"""

from collections.abc import Collection, Iterator

from tfgate.model.diagnostics import TfgateError
from tfgate.model.globs import without_keys
from tfgate.model.graphs import reachable, reverse
from tfgate.run.stages.deferral import pending_outputs
from tfgate.run.turn import Turn


def guessed_blocks(turn: Turn) -> Collection[str] | None:
    """The addresses of the blocks that such a value can reach. None where that may be any block."""
    waits = [name for name in turn.details.waits_for if not turn.progress.is_planned_output(name)]
    if not waits:
        return ()
    entries = list(_entries(turn))
    try:
        graph = turn.run.project.inspector.resource_graph(turn.stage.path or ".")
    except TfgateError:
        return None
    starts = [[block for source, block in entries if source == name] or [name] for name in waits]
    blocks = {block for found in starts for block in found}
    if graph.faults or not blocks <= graph.nodes.keys():
        return None
    reached = blocks | reachable(reverse(graph.prerequisites()), blocks)
    return {block for block in reached if graph.nodes[block].kind != "module" or graph.nodes[block].opaque}


def _entries(turn: Turn) -> Iterator[tuple[str, str]]:
    """Each output that is to change, with the variable or data source through which the stack takes it."""
    for edge in turn.run.graph.edges_into[turn.stage.id]:
        for use in (use for use in edge.evidence if use.reason in ("outputs", "state")):
            block = use.via if use.reason == "state" else use.via.replace("inputs.", "var.", 1)
            names = pending_outputs(turn.progress, edge.source, None if use.output is None else [use.output])
            yield from ((name, block) for name in names)


def is_guessed(blocks: Collection[str] | None, address: str) -> bool:
    """A remote module stands for everything inside it."""
    parts = without_keys(address).split(".")
    return blocks is None or any(".".join(parts[:end]) in blocks for end in range(2, len(parts) + 1))
