"""The change that retires a stack often takes away the edges to it. Only the receipts still have those."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from tfgate.model.graphs import in_order
from tfgate.model.nodes import Need, Node
from tfgate.model.platform import Stage
from tfgate.run.context import Run
from tfgate.store.records import Receipt


def former_dependents(stages: Mapping[str, Stage], receipts: Mapping[str, Receipt], stack: str) -> list[str]:
    """The live stacks that were last applied while they needed this one."""
    live = (s.id for s in stages.values() if s.stack and not s.is_retired and s.when is not False)
    return [s for s in live if s in receipts and stack in receipts[s].upstream and not receipts[s].destroyed]


def after_former_dependents(run: Run, receipts: Mapping[str, Receipt]) -> Sequence[Node]:
    """The run's nodes, in which a retired stack also waits for each selected stack that has yet to let go."""
    stages, nodes = run.graph.stages, {node.id: node for node in run.nodes}
    retired = [stage for stage in nodes if stages[stage].is_retired and not run.options.destroying]
    for stack in retired:
        own = nodes[stack].needs
        former = set(filter(run.is_selected, former_dependents(stages, receipts, stack)))
        more = map(Need, sorted(former.difference(need.source for need in own)))
        nodes[stack] = replace(nodes[stack], needs=(*own, *more))
    order = (
        in_order({s: [need.source for need in node.needs] for s, node in nodes.items()}) if retired else nodes
    )
    return [nodes[stage] for stage in order]
