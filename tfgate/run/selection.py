"""Which stages take part in a run, in what role, and in what order."""

from collections.abc import Collection, Mapping
from typing import Literal

from tfgate.model.diagnostics import InvalidInput
from tfgate.model.graphs import in_order, reachable, reverse
from tfgate.model.nodes import Need, Node
from tfgate.model.platform import Platform
from tfgate.platform.selectors import select_stages
from tfgate.project.load import Project
from tfgate.run.options import Options

Role = Literal[
    "run",
    # Runs unless its receipt is valid.
    "changed",
    # Runs unless it succeeded earlier in this same run, and that receipt is valid.
    "resumed",
    # Outside the selection: it must be shown to hold, and is never applied or deployed.
    "verified",
    # Another job's work: it counts only by what this run has recorded.
    "joined",
]
SELECTED: tuple[Role, ...] = ("run", "changed", "resumed")


def select(platform: Platform, options: Options, edited: Collection[str] | None) -> set[str]:
    """`edited` are the stages that git shows to have changed, when the selection is by git."""
    above = platform.prerequisites()
    below = reverse(above)
    chosen = select_stages(platform.stages, options.only) if options.only else set(platform.stages)
    if edited is not None:
        chosen &= {*edited, *reachable(below, edited)}
    upstream = reachable(above, chosen) if options.with_upstream else ()
    downstream = reachable(below, chosen) if options.with_downstream else ()
    return chosen.union(upstream, downstream)


def forward_roles(platform: Platform, chosen: Collection[str], options: Options) -> dict[str, Role]:
    ancestors = reachable(platform.prerequisites(), chosen)
    own: Role = "run"
    if options.changed and not options.base:
        own = "changed"
    elif options.resume or options.job:
        own = "resumed"
    roles: dict[str, Role] = {}
    for stage in platform.stages.values():
        if stage.id in chosen:
            roles[stage.id] = own if options.apply_stacks or stage.kind != "stack" else "verified"
        elif stage.id in ancestors:
            roles[stage.id] = "joined" if options.job else "verified"
    return roles


def forward_nodes(project: Project, roles: Mapping[str, Role], planning: bool) -> list[Node]:
    platform = project.platform
    needs: dict[str, list[Need]] = {stage: [] for stage in roles}
    for edge in project.edges:
        if edge.declared and edge.target in roles:
            data = edge.has("outputs", "artifacts", "state")
            needs[edge.target].append(Need(edge.source, platform.is_gate(edge), data))
    order = in_order({stage: [need.source for need in found] for stage, found in needs.items()})
    return [
        Node(
            id=stage.id,
            needs=tuple(needs[stage.id]),
            kind=stage.kind,
            trigger=stage.trigger,
            enabled=stage.when is not False,
            exclusive=stage.exclusive,
            selected=roles[stage.id] in SELECTED,
            ahead=stage.kind == "stack" and stage.when is True,
            transparent=stage.kind == "stack" or (planning and stage.kind != "check"),
        )
        for stage in map(platform.stages.__getitem__, order)
    ]


def refuse_errors(project: Project, stages: Collection[str] | None = None) -> None:
    """Raise the error findings that concern the whole platform, or one of these stages."""
    errors = [
        finding
        for finding in project.findings
        if finding.severity == "error"
        and (not finding.stages or any(stage in (stages or ()) for stage in finding.stages))
    ]
    if errors:
        raise InvalidInput(*errors)
