"""The graph of a destroy: each stack after those that depend on it, and after the checks that admit it."""

from collections.abc import Collection

from tfgate.model.diagnostics import WrongUsage
from tfgate.model.graphs import in_order, reachable, reverse
from tfgate.model.nodes import Need, Node
from tfgate.model.platform import Platform
from tfgate.project.load import Project
from tfgate.run.selection import Role, forward_nodes


def destroy_graph(project: Project, chosen: Collection[str]) -> tuple[dict[str, Role], list[Node]]:
    stages = project.platform.stages
    named = {stage for stage in chosen if stages[stage].kind == "stack"}
    if not named:
        raise WrongUsage("The selection holds no stack to destroy.")
    doomed = {stage for stage in named if stages[stage].when is not False}
    dependents = _dependents(project, doomed)
    # An unselected dependent is only looked at: it must hold nothing.
    looked_at = {other for found in dependents.values() for other in found} - doomed
    gates = {edge.source for edge in project.platform.edges if edge.has("gates")}
    admitting = _admission_checks(project.platform, gates)
    checks = {check for stage in doomed | looked_at for check in admitting[stage]}
    checks |= reachable(project.platform.prerequisites(), checks)
    nodes = {node.id: node for node in forward_nodes(project, dict.fromkeys(checks, "run"), False)}
    for stage in doomed | looked_at:
        needs = [Need(other, data=True) for other in dependents.get(stage, ())]
        needs += (Need(check, gate=check in gates) for check in sorted(admitting[stage]))
        # A check that is skipped and gates nothing must not skip the destroy.
        exclusive, selected = stages[stage].exclusive, stage in doomed
        nodes[stage] = Node(
            stage, tuple(needs), "stack", "none_failed", exclusive=exclusive, selected=selected
        )
    nodes |= {stage: Node(stage, kind="stack", enabled=False) for stage in named - nodes.keys()}
    roles: dict[str, Role] = {stage: "verified" if stage in looked_at else "run" for stage in nodes}
    order = in_order({s: [need.source for need in nodes[s].needs] for s in stages if s in nodes})
    return roles, [nodes[stage] for stage in order]


def _dependents(project: Project, doomed: set[str]) -> dict[str, list[str]]:
    """For each doomed stack: the nearest doomed stacks below it, and all that stay and rest on it."""
    stages = project.platform.stages
    below = reverse(project.platform.prerequisites())
    onward = {stage: [] if stage in doomed else others for stage, others in below.items()}
    # An approval orders a promotion. Prod does not rest on staging for that alone.
    resting = {s: [] if stages[s].kind == "approval" else list(others) for s, others in onward.items()}
    readers: dict[str, list[str]] = {}
    for edge in project.edges:
        if not edge.declared and edge.target not in doomed:
            readers.setdefault(edge.source, []).append(edge.target)
    found = {}
    for stage in doomed:
        first = {*below[stage], *reachable(onward, below[stage])} & doomed
        direct = [*below[stage], *readers.get(stage, ())]
        staying = {*direct, *reachable(resting, direct)} - doomed
        found[stage] = sorted(other for other in first | staying if stages[other].kind == "stack")
    return found


def _admission_checks(platform: Platform, gates: Collection[str]) -> dict[str, frozenset[str]]:
    """For each stage, the nearest checks and gating probes above it that have only such above them.

    A check that waits for infrastructure admits nothing, and would fail once that is half gone.
    """
    above = platform.prerequisites()
    admission: set[str] = set()
    found: dict[str, frozenset[str]] = {}
    for stage in in_order(above):
        kind = platform.stages[stage].kind
        if (kind == "check" or (kind == "probe" and stage in gates)) and admission.issuperset(above[stage]):
            admission.add(stage)
        found[stage] = frozenset().union(*({s} if s in admission else found[s] for s in above[stage]))
    return found
