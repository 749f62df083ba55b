"""What a stage is made of: its definition, its files and its variables."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from tfgate.files.tree import Tree, WorkTree, locate
from tfgate.hcl.syntax import Expr, ObjectExpr, TupleExpr, canonical
from tfgate.model.diagnostics import TfgateError
from tfgate.model.digests import digest
from tfgate.model.platform import Guard
from tfgate.model.values import Unknown, Value, is_known
from tfgate.platform.arguments import Arguments, settle
from tfgate.platform.command_files import named_files, watched_files
from tfgate.platform.evaluation import Moment
from tfgate.platform.lockfiles import LOCK_FILE, authored_digest
from tfgate.platform.project import Project

# Edges are bound on their own, and the others change nothing about what a stage does.
_NOT_DEFINITION = frozenset({"needs", "gates", "for_each", "tags", "description", "stacks"})

FileDigest = Callable[[str], str | None]


class Sources(Struct, frozen=True):
    # A digest for each part: "definition", "variables" and "file PATH". The first two can cover secrets.
    parts: Mapping[str, str]
    # Whether it refers to `run`, such as a schedule's interval.
    uses_run: bool = False


def stage_sources(
    project: Project, stage_id: str, environ: Mapping[str, str], fresh: bool = False
) -> Sources:
    """`fresh` looks at the disk again, since the project's view of it is as old as its load."""
    stage = project.platform.stages[stage_id]
    names: set[str] = set()
    block = project.manifest.arguments(stage_id, Moment(project.tree, hide_ephemeral=True))
    parts = {"definition": digest([stage.kind, _describe_block(block, names)])}
    files = named_files(project.tree, stage.path or ".", stage.command)
    if stage.watch:
        files.update(watched_files(project.tree, stage.watch, WorkTree(project.tree.root) if fresh else None))
    if stage.stack:
        facts = project.stacks[stage_id]
        files.update(facts.files)
        given = {
            name: environ[key]
            for name, variable in facts.variables.items()
            if not variable.ephemeral and (key := f"TF_VAR_{name}") in environ
        }
        if given:
            parts["variables"] = digest(given)
    digest_of = disk_digests(project.tree.root) if fresh else _digests_in(project.tree)
    parts |= _file_parts(files, names, digest_of)
    lock = locate(stage.path or ".", LOCK_FILE)
    if stage.stack and (locked := authored_digest(project.tree, lock, digest_of(lock))):
        parts[f"file {lock}"] = locked
    return Sources(parts, "run" in names)


def guard_sources(project: Project, guard: Guard) -> Sources:
    names: set[str] = set()
    block = project.manifest.guard(guard, {"change": Unknown(), "stage": Unknown()})
    block.moment = Moment(project.tree, hide_ephemeral=True)
    parts = {"definition": digest(_describe_block(block, names))}
    named = named_files(project.tree, block.text("dir", "."), block.words("run"), any_file=True)
    files = {*watched_files(project.tree, block.texts("watch")), *named}
    return Sources(parts | _file_parts(files, names, _digests_in(project.tree)))


def definition_of(block: Arguments) -> dict[str, object]:
    """What the digest of a definition covers, by argument. It can hold secrets."""
    return _describe_block(block, set())


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """Such as "definition changed" and "file main.tf was removed"."""
    return [
        f"{part} {'is new' if part not in before else 'was removed' if part not in after else 'changed'}"
        for part in sorted(before.keys() | after.keys())
        if before.get(part) != after.get(part)
    ]


def changed_stages(base: Project, head: Project) -> dict[str, list[str]]:
    """The stages of `head` that differ from `base` in their own sources or edges, each with how."""
    before, after = base.platform.prerequisites(), head.platform.prerequisites()
    changed = {}
    for stage in head.platform.stages:
        if stage not in before:
            changed[stage] = ["it is new"]
            continue
        found = differences(stage_sources(base, stage, {}).parts, stage_sources(head, stage, {}).parts)
        if set(before[stage]) != set(after[stage]):
            found.append("prerequisites changed")
        if found:
            changed[stage] = found
    return changed


def disk_digests(root: Path) -> FileDigest:
    """Files as they are right now. A run may read outside the repository, as its engine does."""

    def digest_of(path: str) -> str | None:
        try:
            with (root / path).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            return None

    return digest_of


def _digests_in(tree: Tree) -> FileDigest:
    def digest_of(path: str) -> str | None:
        with suppress(TfgateError):
            return tree.digest(path)
        return None

    return digest_of


def _file_parts(files: set[str], names: set[str], digest_of: FileDigest) -> dict[str, str]:
    files = files | {name.removeprefix("file ") for name in names if name.startswith("file ")}
    return {f"file {path}": found for path in sorted(files) if (found := digest_of(path))}


def _describe_block(block: Arguments, names: set[str]) -> dict[str, object]:
    own: dict[str, object] = {
        name: _describe(block, attribute.expr, names, verbatim=name == "condition")
        for name, attribute in block.attributes.items()
        if name not in _NOT_DEFINITION
    }
    types = sorted({inner.type for inner in block.block.body.blocks})
    return own | {type_: [_describe_block(inner, names) for inner in block.nested(type_)] for type_ in types}


def _describe(block: Arguments, expr: Expr, names: set[str], verbatim: bool = False) -> object:
    """The value where it is known, so that an edit which leaves it alone changes nothing.

    Otherwise it is the expression, with everything that the expression used.
    """
    value, trace = block.traced(expr)
    names |= trace.names
    if not verbatim:
        if is_known(value := settle(value)):
            return ["value", value]
        if isinstance(expr, TupleExpr):
            return ["list", [_describe(block, item, names) for item in expr.items]]
        if isinstance(expr, ObjectExpr):
            return ["object", [[_describe(block, part, names) for part in item] for item in expr.items]]
    used: dict[str, object] = {"each": _outline((block.names or {}).get("each"))}
    for name in trace.names:
        root, _, rest = name.partition(".")
        if root == "var":
            used[name] = _outline(block.evaluation.variables[rest].value)
        elif root == "local":
            local = block.evaluation.locals[rest].expr
            found = settle(block.traced(local)[0])
            used[name] = found if is_known(found) else canonical(local)
    return ["expression", canonical(expr), used]


def _outline(value: Value) -> object:
    value = settle(value)
    return value if is_known(value) else None
