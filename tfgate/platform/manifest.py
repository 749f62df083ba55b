"""From tfgate.hcl to the platform graph."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from tfgate.files.tree import Tree
from tfgate.hcl.parser import parse_file
from tfgate.hcl.syntax import Block, Literal
from tfgate.model.diagnostics import Finding, InvalidInput, TfgateError, did_you_mean, invalid
from tfgate.model.pipelines import CiSettings
from tfgate.model.platform import (
    MANIFEST,
    NO_MANIFEST,
    Allow,
    Edge,
    Evidence,
    Guard,
    Platform,
    Reason,
    Settings,
    Stage,
)
from tfgate.model.schedules import Schedule
from tfgate.model.values import Unknown, Value
from tfgate.platform.arguments import Arguments, leaves, settle
from tfgate.platform.evaluation import Evaluation, Instance, Moment, Trace
from tfgate.platform.pipelines import read_ci
from tfgate.platform.schedules import read_schedule
from tfgate.platform.schema import name_findings, shape_findings
from tfgate.platform.selectors import no_match, selector_over
from tfgate.platform.stages import data_evidence, read_stage, read_work
from tfgate.platform.variables import Variables, assign_variables, secret_values

MAX_EDGES = 1_000_000
MAX_FINDINGS = 50
ACTIONS = ("create", "update", "replace", "delete", "forget", "read", "move", "import", "invoke", "output")


@dataclass(frozen=True)
class Manifest:
    platform: Platform
    evaluation: Evaluation
    instances: Mapping[str, Instance]
    blocks: list[Block]
    schedules: tuple[Schedule, ...]
    ci: CiSettings

    def arguments(self, stage: str, moment: Moment | None = None) -> Arguments:
        return _arguments(self.evaluation, self.instances[stage], moment)

    def secret_values(self) -> list[Value]:
        return secret_values(self.evaluation.variables)

    def guard(self, guard: Guard, names: Mapping[str, Value] | None = None) -> Arguments:
        block = next(b for b in self.blocks if (b.type, b.labels) == (guard.kind, (guard.name,)))
        return Arguments(self.evaluation, block, names)


def _arguments(evaluation: Evaluation, instance: Instance, moment: Moment | None = None) -> Arguments:
    names: dict[str, Value] | None = {"each": dict(instance.each)} if instance.each else None
    return Arguments(evaluation, instance.block, names, moment)


def load_manifest(tree: Tree, variables: Variables, text: bytes | None = None) -> Manifest:
    text = tree.read(MANIFEST) if text is None else text
    if text is None:
        raise TfgateError(NO_MANIFEST)
    body = parse_file(text, MANIFEST)
    _refuse(shape_findings(body))
    _refuse(name_findings(body.blocks))

    def blocks(type_: str) -> list[Block]:
        return [block for block in body.blocks if block.type == type_]

    evaluation = Evaluation(body.blocks, assign_variables(blocks("variable"), variables, tree), tree)
    instances = {instance.id: instance for instance in evaluation.instances()}
    arguments = {stage: _arguments(evaluation, instance) for stage, instance in instances.items()}
    stages: dict[str, Stage] = {}
    faults: list[Finding] = []
    for stage, instance in instances.items():
        try:
            stages[stage] = read_stage(instance, arguments[stage])
            if instance.block.type != "stack":
                read_work(arguments[stage])
        except InvalidInput as error:
            faults += error.findings
    _refuse(faults)
    select = selector_over(stages)

    def named(block: Arguments, name: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(stage for stage, _ in _named_stages(block, name, stages, select)))

    def each(*types: str) -> list[Arguments]:
        return [Arguments(evaluation, block) for type_ in types for block in blocks(type_)]

    platform = Platform(
        stages=stages,
        edges=_edges(arguments, stages, select),
        settings=next(map(_settings, each("settings")), Settings()),
        allows=tuple(_allow(block, named) for block in each("allow")),
        guards=tuple(_guard(block, named(block, "stacks"), stages) for block in each("rule", "policy")),
    )
    schedules = tuple(read_schedule(block, named(block, "only")) for block in each("schedule"))
    ci = next(map(read_ci, each("ci")), CiSettings())
    return Manifest(platform, evaluation, instances, body.blocks, schedules, ci)


def _refuse(findings: Iterable[Finding]) -> None:
    distinct: dict[Finding, None] = {}
    for finding in findings:
        distinct[finding] = None
        if len(distinct) == MAX_FINDINGS:
            break
    if distinct:
        raise InvalidInput(*sorted(distinct, key=lambda finding: finding.line))


def _edges(
    arguments: Mapping[str, Arguments], stages: Mapping[str, Stage], select: Callable[[str], list[str]]
) -> tuple[Edge, ...]:
    found: dict[tuple[str, str], dict[Evidence, None]] = {}
    faults: list[Finding] = []
    reasons: tuple[Reason, ...] = ("needs", "gates")
    for stage, block in arguments.items():
        try:
            for reason in reasons:
                for other, line in _named_stages(block, reason, stages, select, stage):
                    pair = (other, stage) if reason == "needs" else (stage, other)
                    found.setdefault(pair, {})[Evidence(reason, MANIFEST, line)] = None
            for source, evidence in data_evidence(block):
                found.setdefault((source, stage), {})[evidence] = None
        except InvalidInput as error:
            faults += error.findings
        if len(found) > MAX_EDGES:
            raise invalid("limit", f"A platform has at most {MAX_EDGES:,} edges.", MANIFEST, block.block.line)
        if len(faults) >= MAX_FINDINGS:
            break
    _refuse(faults)
    return tuple(Edge(source, target, True, tuple(items)) for (source, target), items in found.items())


def _named_stages(
    block: Arguments,
    name: str,
    stages: Mapping[str, Stage],
    select: Callable[[str], list[str]],
    owner: str | None = None,
) -> Iterator[tuple[str, int]]:
    """The stages that an argument names by reference or selector, each with its line."""
    if name not in block.attributes:
        return
    for leaf in leaves(block.attributes[name].expr):
        value, trace = (leaf.value, Trace()) if isinstance(leaf, Literal) else block.traced(leaf)
        for selector in _flatten(settle(value)):
            if isinstance(selector, Unknown):
                found = [stage for stage in _mentioned(trace, select) if stage != owner]
            elif isinstance(selector, str):
                # A pattern means the other stages. Naming oneself outright is a cycle.
                found = [stage for stage in select(selector) if stage != owner or stage == selector]
                if not found:
                    raise invalid("unknown-stage", no_match(selector, stages), MANIFEST, leaf.line)
            else:
                raise block.fault(name, "takes stages and selectors.")
            yield from ((stage, leaf.line) for stage in found)


def _flatten(value: Value) -> Iterator[Value]:
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _flatten(item)
    elif value is not None:
        yield value


def _mentioned(trace: Trace, select: Callable[[str], list[str]]) -> list[str]:
    """What an expression could name once a missing variable is given. Only static commands ask."""
    indexed = {name.partition("[")[0] for name in trace.names if "[" in name}
    return [stage for name in sorted(trace.names - indexed) for stage in select(name)]


def _settings(block: Arguments) -> Settings:
    return Settings(
        engine=block.text("engine", None),
        parallelism=block.whole("parallelism", Settings().parallelism, least=1, most=1000),
        store=block.text("store", None),
        exclude=block.texts("exclude"),
        max_destroy=block.whole("max_destroy", None),
    )


def _allow(block: Arguments, named: Callable[[Arguments, str], tuple[str, ...]]) -> Allow:
    reason = block.text("reason", "").strip()
    if not reason:
        raise block.fault("reason", "must say why this is safe.")
    parties = {name: named(block, name) for name in ("stage", "target")}
    for name, found in (*parties.items(), ("paths", block.texts("paths"))):
        # Left empty it would read as absent, and waive the finding everywhere.
        if name in block.attributes and not found:
            raise block.fault(name, "names nothing.")
    code = block.block.labels[0]
    return Allow(code, reason, block.block.line, parties["stage"], parties["target"], block.texts("paths"))


def _guard(block: Arguments, named: tuple[str, ...], stages: Mapping[str, Stage]) -> Guard:
    stacks = tuple(
        s for s in (named if "stacks" in block.attributes else stages) if stages[s].kind == "stack"
    )
    if named and not stacks:
        raise block.fault("stacks", "names no stack.")
    is_rule = block.block.type == "rule"
    if is_rule:
        block.texts("resources")
        for action in block.texts("actions"):
            if action not in ACTIONS:
                raise block.fault("actions", f"are {', '.join(ACTIONS)}.{did_you_mean(action, ACTIONS)}")
    elif not block.words("run"):
        raise block.fault("run", "needs at least the program's name.")
    at_load = Arguments(block.evaluation, block.block, {"change": Unknown(), "stage": Unknown()})
    for _, evidence in data_evidence(at_load, f"{block.block.type}."):
        raise invalid("manifest", "Policy cannot use the results of a stage.", MANIFEST, evidence.line)
    return Guard("rule" if is_rule else "policy", block.block.labels[0], block.block.line, stacks)
