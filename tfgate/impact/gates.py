"""What a change takes away from the gates. An edit whose direction cannot be told is called out."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property, reduce
from operator import or_

from tfgate.changes.fingerprint import changed_files
from tfgate.changes.stages import policy_fingerprint
from tfgate.files.tree import locate
from tfgate.hcl.references import references
from tfgate.hcl.syntax import Expr, canonical
from tfgate.impact.blocks import moved_to
from tfgate.impact.model import Weakening
from tfgate.impact.unattended import unattended_work
from tfgate.impact.versions import Version, differing, state_moved
from tfgate.model.digests import digest
from tfgate.model.globs import covers_address, matches, without_keys
from tfgate.model.graphs import Ancestry, Graph, components
from tfgate.model.platform import GATE_KINDS, MANIFEST, Allow, PolicyBlock, Stage
from tfgate.model.values import Unknown, Value, is_known
from tfgate.model.wording import some
from tfgate.platform.manifest.arguments import BlockArguments, settle
from tfgate.platform.manifest.definitions import definition_of
from tfgate.platform.manifest.stages import read_work
from tfgate.terraform.formats.filenames import CONFIG_SUFFIXES
from tfgate.terraform.source.resources import is_resource

# These cannot change what passes, or their direction is judged on its own.
_NOT_THE_TEST = {
    *("trigger", "when", "timeout", "exclusive", "watch", "retries", "backoff", "interval"),
    *("successes", "on_timeout", "sensitive", "error_message"),
}


def weakened_gates(
    base: Version, head: Version, was: Mapping[str, str], changed: Collection[str]
) -> Iterator[Weakening]:
    """`was` gives each stage's id in the base, and `changed` holds the stages whose sources differ."""
    gates = _Gates(base, head, was)
    yield from gates.removed()
    yield from gates.lost_edges()
    for stage in was:
        if head.stages[stage].stack:
            yield from gates.of_stack(stage)
            if stage in changed:
                yield from gates.of_moves(stage)
        yield from gates.of_stage(stage, stage in changed)
        if stage in changed and head.stages[stage].kind in GATE_KINDS:
            yield from gates.of_test(stage)
    yield from gates.of_guards()
    yield from gates.of_allows()
    yield from gates.of_settings()
    yield from unattended_work(base, head, was)


class _Gates:
    def __init__(self, base: Version, head: Version, was: Mapping[str, str]) -> None:
        self.base, self.head, self.was = base, head, was
        self.now = {old: new for new, old in was.items()}

    def _at(self, code: str, stage: str, argument: str, message: str) -> Weakening:
        found = self.head.stages[stage]
        return Weakening(code, stage, message, MANIFEST, found.lines.get(argument, found.line))

    def removed(self) -> Iterator[Weakening]:
        for stage in self.base.stages.values():
            if stage.id in self.now:
                continue
            if stage.kind in GATE_KINDS:
                yield Weakening(
                    "gate-removed", stage.id, f"{stage.id} was removed.", MANIFEST, stage.line, True
                )
            elif stage.stack and stage.stack.protect:
                message = f"{stage.id} was removed, and with it protect on {some(stage.stack.protect)}."
                yield Weakening("protect", stage.id, message, MANIFEST, stage.line, True)

    def lost_edges(self) -> Iterator[Weakening]:
        """Judged by what is above a stage, so that an edge which others imply can go unremarked."""
        before, after = self.base.platform.guarantees(), self.head.platform.guarantees()
        gates = [s.id for s in self.base.stages.values() if s.kind in GATE_KINDS and s.id in self.now]
        above_then, above_now = _bits_above(before, gates), _bits_above(after, gates)
        freed: dict[str, list[str]] = {}
        for stage, old in self.was.items():
            lost = above_then[old] & ~above_now[stage]
            # What follows from a loss further up is reported there.
            for prerequisite in after[stage] if lost else ():
                if prerequisite in self.was:
                    lost &= ~above_then[self.was[prerequisite]]
            while lost:
                freed.setdefault(gates[lost.bit_length() - 1], []).append(stage)
                lost ^= 1 << lost.bit_length() - 1
        for gate, stages in freed.items():
            message = f"{gate} no longer has to succeed before {some(stages)}."
            yield self._at("gate-bypassed", gate, "gates", message)
        yield from self._replacements(gates, above_then, above_now)
        reported = {(gate, stage) for gate, stages in freed.items() for stage in stages}
        yield from self._lost_order(reported)

    def _replacements(
        self, gates: list[str], then: Mapping[str, int], now: Mapping[str, int]
    ) -> Iterator[Weakening]:
        """A stage that goes while another of its kind comes may be the same work under a new name."""
        for kind in ("stack", "deploy"):
            gone = [s.id for s in self.base.stages.values() if s.kind == kind and s.id not in self.now]
            new = [s.id for s in self.head.stages.values() if s.kind == kind and s.id not in self.was]
            lost = reduce(or_, map(then.__getitem__, gone), 0) & ~reduce(or_, map(now.__getitem__, new), 0)
            for place, gate in enumerate(gates if new and lost else ()):
                if lost >> place & 1:
                    held = some(stage for stage in gone if then[stage] >> place & 1)
                    message = f"{gate} held the removed {held}, and does not hold the new {some(new)}."
                    yield self._at("gate-bypassed", new[0], "needs", message)

    def _lost_order(self, reported: Collection[tuple[str, str]]) -> Iterator[Weakening]:
        edges = {(edge.source, edge.target): edge for edge in self.head.platform.edges}
        fed = {
            (e.source, e.target) for e in self.base.project.edges if e.has("outputs", "artifacts", "state")
        }
        undeclared = {(e.source, e.target) for e in self.head.project.edges if not e.declared}
        ungated: dict[str, list[str]] = {}
        for old in self.base.platform.edges:
            source, target = self.now.get(old.source), self.now.get(old.target)
            if not (source and target) or (source, target) in reported:
                continue
            new = edges.get((source, target))
            # An edge that goes together with the value that it carried guarded nothing else.
            was_order = (old.source, old.target) not in fed or (source, target) in undeclared
            if self.base.platform.is_gate(old):
                if not (new and self.head.platform.is_gate(new)) and not self._gates_above(source, target):
                    ungated.setdefault(source, []).append(target)
            elif new is None and was_order and not self._order.is_above(source, target):
                yield self._at("edge-removed", target, "needs", f"{target} no longer waits for {source}.")
        for gate, stages in ungated.items():
            yield self._at("gate-bypassed", gate, "gates", f"{gate} no longer gates {some(stages)}.")

    def _gates_above(self, gate: str, stage: str) -> bool:
        """Whether the gate still holds something that the stage waits for."""
        return any(self._order.is_above(held, stage) for held in self._gated.get(gate, ()))

    @cached_property
    def _gated(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for edge in filter(self.head.platform.is_gate, self.head.platform.edges):
            found.setdefault(edge.source, []).append(edge.target)
        return found

    @cached_property
    def _order(self) -> Ancestry:
        return Ancestry(self.head.needs)

    def of_stage(self, stage: str, changed: bool) -> Iterator[Weakening]:
        old, new = self.base.stages[self.was[stage]], self.head.stages[stage]
        if new.trigger not in (old.trigger, "all_success") and old.trigger != "all_done":
            message = f"{stage} now starts on {new.trigger}, and not on {old.trigger}."
            yield self._at("trigger", stage, "trigger", message)
        elif new.trigger == "one_success":
            known = {self.now.get(name) for name in self.base.needs[old.id]}
            known |= {name for name in self.head.needs[stage] if stage in self._gated.get(name, ())}
            if more := [name for name in self.head.needs[stage] if name not in known]:
                yield self._at("trigger", stage, "needs", f"{some(more)} alone can now start {stage}.")
        if changed and "when" in differing(self.base.definition(old.id), self.head.definition(stage)):
            if new.kind in GATE_KINDS and new.when is not True and old.when is not False:
                how = "is now switched off by when" if new.when is False else "may now be skipped by when"
                yield self._at("when", stage, "when", f"{stage} {how}.")
            elif new.kind not in GATE_KINDS and old.when is not True and new.when is not False:
                yield self._at("when", stage, "when", f"{stage} may now run where when kept it from running.")
        if old.exclusive and old.exclusive != new.exclusive:
            message = f"{stage} no longer holds the exclusive name {old.exclusive}."
            yield self._at("exclusive", stage, "exclusive", message)
        if lost := [glob for glob in old.watch if glob not in new.watch]:
            message = f"{stage} no longer watches {some(lost)}, so a review does not bind those files."
            yield self._at("watch", stage, "watch", message)
        if lost := [name for name in old.sensitive if name not in new.sensitive]:
            yield self._at("sensitive", stage, "sensitive", f"{stage} no longer masks {some(lost)}.")

    def of_stack(self, stage: str) -> Iterator[Weakening]:
        was = self.was[stage]
        old, new = self.base.stages[was], self.head.stages[stage]
        assert old.stack and new.stack
        if lost := [p for p in old.stack.protect if not any(_covers(q, p) for q in new.stack.protect)]:
            yield self._at("protect", stage, "protect", f"{stage} no longer protects {some(lost)}.")
        before, after = _max_destroy(self.base, old), _max_destroy(self.head, new)
        has_own = old.stack.max_destroy is not None or new.stack.max_destroy is not None
        if has_own and (how := _raised(before, after)):
            yield self._at("max-destroy", stage, "max_destroy", f"The max_destroy of {stage} {how}.")
        then, now = self.base.project.stacks[was], self.head.project.stacks[stage]
        if state_moved(self.base, was, self.head, stage):
            message = (
                f"The state of {stage} moves from {then.address.label} to {now.address.label}. "
                "Unless it is migrated first, the plan creates everything again."
            )
            backend = self.head.module(stage).backend
            if backend and "backend_config" not in new.lines and "workspace" not in new.lines:
                yield Weakening("state-address", stage, message, backend.file, backend.block.line)
            else:
                yield self._at("state-address", stage, "backend_config", message)
        for name, output in now.outputs.items():
            if not output.sensitive and name in then.outputs and then.outputs[name].sensitive:
                message = f"The output {name} of {stage} is no longer sensitive."
                yield Weakening("sensitive", stage, message, output.file, output.line)

    def of_moves(self, stage: str) -> Iterator[Weakening]:
        """Patterns match addresses, so a `moved` block can carry a resource out from under one."""
        stack, graph = self.head.stages[stage].stack, self.base.graph(self.was[stage])
        if not (stack and graph and (moves := self.head.moves(stage))):
            return
        scopes = [("protect", "protect", stack.protect)] + [
            ("policy-narrowed", f"rule.{guard.name}", _guard_block(self.head, guard).texts("resources"))
            for guard in self.head.platform.guards
            if guard.kind == "rule" and stage in guard.stages
        ]
        for old in (address for address, node in graph.nodes.items() if is_resource(node)):
            new = moved_to(old, moves)
            for code, name, patterns in scopes if new != old else ():
                plain = list(map(without_keys, patterns))
                if covers_address(plain, old) and not covers_address(plain, new):
                    message = f"{old} in {stage} moves to {new}, which {name} does not cover."
                    yield self._at(code, stage, "protect", message)

    def of_test(self, stage: str) -> Iterator[Weakening]:
        before, after = self.base.block(stage), self.head.block(stage)
        old, new = read_work(before), read_work(after)
        if new.skip_on_timeout and not old.skip_on_timeout:
            yield self._at("on-timeout", stage, "on_timeout", f"A timeout of {stage} is now a skip.")
        elif new.skip_on_timeout and _is_shorter(
            self.head.stages[stage].timeout, self.base.stages[stage].timeout
        ):
            yield self._at("on-timeout", stage, "timeout", f"{stage} is now skipped after a shorter wait.")
        if new.successes < old.successes:
            message = f"The successes that {stage} needs fall from {old.successes} to {new.successes}."
            yield self._at("successes", stage, "successes", message)
        if self.head.stages[stage].retries > self.base.stages[stage].retries:
            yield self._at("retries", stage, "retries", f"{stage} gets more attempts to pass.")
        files = changed_files(self.base.fingerprints.code(stage), self.head.fingerprints.code(stage))
        program = self._program(stage)
        tests = (file for file in files if file in program or file not in self._tested)
        edits = [*self._edited(before, after, True), *tests]
        if edits:
            message = f"What {stage} tests has changed: {some(edits)}."
            yield self._at("gate-changed", stage, edits[0], message)

    def _program(self, stage: str) -> set[str]:
        """The script that a gate runs is its test, even if a deploy runs it too."""
        found = self.head.stages[stage]
        words = [word for word in found.command if isinstance(word, str) and not word.startswith("-")]
        # A program from outside the repository may be an interpreter, and then the next word is the script.
        names = " ".join(
            words[: 1 if words and "/" in words[0] and not words[0].startswith("/") else 2]
        ).split()
        return {locate(found.path or ".", name) for name in names if not name.endswith(CONFIG_SUFFIXES)}

    @cached_property
    def _tested(self) -> set[str]:
        """The files and variables of stacks and deploys. They are the subject of a check, not its test."""
        found: set[str] = set()
        for version in (self.base, self.head):
            for stage in (s.id for s in version.stages.values() if s.kind not in GATE_KINDS):
                found.update(part.name for part in version.fingerprints.code(stage))
                block = version.block(stage)
                for name in {"inputs", "env", "run"}.intersection(block.attributes):
                    found |= block.traced(block.attributes[name].expr)[1].names
        return found

    def _edited(self, before: BlockArguments, after: BlockArguments, has_subject: bool) -> Iterator[str]:
        """The arguments and nested blocks that differ both in value and in how they are written."""
        for name in differing(definition_of(before).arguments, definition_of(after).arguments):
            if name in _NOT_THE_TEST:
                continue
            old, new = (self._written(block, name, has_subject) for block in (before, after))
            # One more assertion only makes a check stricter.
            if not (old <= new if name == "assert" else old == new):
                yield name

    def _written(self, block: BlockArguments, name: str, has_subject: bool) -> set[str]:
        if name in block.attributes:
            return {digest(self._spelling(block, block.attributes[name].expr, has_subject))}
        return {
            digest({a: self._written(inner, a, has_subject) for a in inner.attributes.keys() - _NOT_THE_TEST})
            for inner in block.nested(name)
        }

    def _spelling(self, block: BlockArguments, expr: Expr, has_subject: bool) -> object:
        used: dict[str, Value] = {}
        if any(reference.parts[0] == "each" for reference in references(expr)):
            used["each"] = settle((block.names or {}).get("each"))
        for name in block.traced(expr)[1].names:
            root, _, rest = name.partition(".")
            if root == "local":
                used[name] = canonical(block.evaluation.locals[rest].expr)
            elif root == "var" and not (has_subject and name in self._tested):
                used[name] = block.evaluation.variables[rest].value
        return canonical(expr), {name: value if is_known(value) else None for name, value in used.items()}

    def of_guards(self) -> Iterator[Weakening]:
        guards = {(guard.kind, guard.name): guard for guard in self.head.platform.guards}
        for old in self.base.platform.guards:
            name, new = f"{old.kind}.{old.name}", guards.get((old.kind, old.name))
            if new is None:
                yield Weakening("policy-removed", name, f"{name} was removed.", MANIFEST, old.line, True)
                continue
            judged = set(new.stages)
            if lost := [self.now[s] for s in old.stages if s in self.now and self.now[s] not in judged]:
                message = f"{name} no longer judges {some(lost)}."
                yield Weakening("policy-narrowed", name, message, MANIFEST, new.line)
            sides = (self.base.project, old), (self.head.project, new)
            parts = [policy_fingerprint(project, guard, project.tree) for project, guard in sides]
            edited = self._edited(_guard_block(self.base, old), _guard_block(self.head, new), False)
            if edits := [*edited, *changed_files(*parts)]:
                message = f"What {name} lets through may have changed: {some(edits)}."
                yield Weakening("policy-changed", name, message, MANIFEST, new.line)

    def of_allows(self) -> Iterator[Weakening]:
        known = {(a.code, a.stages, a.targets, a.paths) for a in self.base.platform.allows}
        for allow in self.head.platform.allows:
            if (allow.code, allow.stages, allow.targets, allow.paths) in known:
                continue
            if not any(self._within(allow, old) for old in self.base.platform.allows):
                scope = (
                    f"for {some([*allow.stages, *allow.paths])}"
                    if allow.stages or allow.paths
                    else "everywhere"
                )
                towards = f" towards {some(allow.targets)}" if allow.targets else ""
                message = f"A new allow waives {allow.code} {scope}{towards}. Its reason: {allow.reason}"
                yield Weakening("allow", f"allow.{allow.code}", message, MANIFEST, allow.line)

    def _within(self, new: Allow, old: Allow) -> bool:
        pairs = ((new.stages, old.stages), (new.targets, old.targets), (new.paths, old.paths))
        return new.code == old.code and all(
            not then or (now and {self.was.get(name, name) for name in now} <= set(then))
            for now, then in pairs
        )

    def of_settings(self) -> Iterator[Weakening]:
        old, new = self.base.platform.settings, self.head.platform.settings
        blocks = self.head.project.manifest.blocks
        line = next((block.line for block in blocks if block.type == "settings"), 1)
        if how := _raised(old.max_destroy, new.max_destroy):
            yield Weakening("max-destroy", "settings", f"settings.max_destroy {how}.", MANIFEST, line)
        # Patterns apply in order, and one that starts with "!" brings files back.
        hidden = [p for p in new.exclude if p not in old.exclude and not p.startswith("!")]
        hidden += [p[1:] for p in old.exclude if p not in new.exclude and p.startswith("!")]
        if hidden:
            yield Weakening(
                "exclude", "settings", f"The audit now leaves out {some(hidden)}.", MANIFEST, line
            )
        if (old.store or "local") != (new.store or "local"):
            message = (
                "The store changed, so the claims, approvals and unknown stages on record no longer count."
            )
            yield Weakening("store", "settings", message, MANIFEST, line)
        if old.engine != new.engine and self.base.project.source.files and self.head.project.source.files:
            message = f"Plans now come from another program: {new.engine or 'the default engine'}."
            yield Weakening("engine", "settings", message, MANIFEST, line)
        before = self.base.project.manifest.evaluation.variables
        after = self.head.project.manifest.evaluation.variables
        for block in (block for block in blocks if block.type == "variable" and block.labels[0] in before):
            name = block.labels[0]
            if before[name].sensitive and not after[name].sensitive:
                yield Weakening(
                    "sensitive", f"var.{name}", f"var.{name} is no longer sensitive.", MANIFEST, block.line
                )
            if after[name].ephemeral and not before[name].ephemeral:
                message = f"var.{name} is now ephemeral, so a review no longer binds its value."
                yield Weakening("ephemeral", f"var.{name}", message, MANIFEST, block.line)


def _bits_above(graph: Graph, gates: list[str]) -> dict[str, int]:
    """For each stage, one bit for each gate above it."""
    places = {gate: place for place, gate in enumerate(gates)}
    above: dict[str, int] = {}
    for component in components(graph):
        bits = 0
        for prerequisite in (name for stage in component for name in graph[stage]):
            bits |= above.get(prerequisite, 0) | (1 << places[prerequisite] if prerequisite in places else 0)
        above.update(dict.fromkeys(component, bits))
    return above


def _is_shorter(new: float | None, old: float | None) -> bool:
    return new != old and (new is None or old is None or new < old)


def _covers(pattern: str, other: str) -> bool:
    """A `?` would match the other pattern's `*` as one character."""
    return pattern == other or ("?" not in pattern and matches(pattern, other))


def _max_destroy(version: Version, stage: Stage) -> int | None:
    own = stage.stack.max_destroy if stage.stack else None
    return version.platform.settings.max_destroy if own is None else own


def _raised(before: int | None, after: int | None) -> str:
    if before is None or (after is not None and after <= before):
        return ""
    return "was removed" if after is None else f"rises from {before} to {after}"


def _guard_block(version: Version, guard: PolicyBlock) -> BlockArguments:
    return version.project.manifest.guard(guard, {"change": Unknown(), "stage": Unknown()})
