"""The manifest that `init` writes, from the root modules and state reads that it finds."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from tfgate.adopt.needs import listed, needs_items
from tfgate.hcl.printing import quoted
from tfgate.model.diagnostics import TfgateError
from tfgate.model.graphs import cycles, reachable
from tfgate.model.platform import Edge, Stack, instance_id
from tfgate.model.values import Unknown
from tfgate.platform.discovered.layout import Layout
from tfgate.platform.discovered.roots import only_tofu_can_read, outlines, root_modules
from tfgate.terraform.source.facts import Inspection
from tfgate.terraform.source.inspector import Inspector
from tfgate.terraform.source.writers import Writers

_HEADER = (
    "# The stages of this platform, and what each waits for. `tfgate check` audits it against the code.\n"
)
_WORKSPACE = (
    '# A stand-in: give each stack that uses it the workspaces that it runs in.\nvariable "workspace" {}\n'
)
_CONTAINERS = re.compile(
    r"((terraform|tofu|tf|infra|infrastructure|live|stacks|deployments|layers|envs|environments)/)*"
)
_NAME_COLUMNS = len("  backend_config = ")

Stacks = Mapping[str | None, Stack]


class Draft(Struct, frozen=True):
    text: str
    # What could not be worked out.
    notes: tuple[str, ...]


def draft_manifest(inspector: Inspector, folders: Mapping[str, list[str]]) -> Draft:
    found = outlines(inspector, folders, ())
    roots = root_modules(inspector.tree, found)
    for folder in roots:
        if re.search(r"[\\\ud800-\udfff]", folder) or not unicodedata.is_normalized("NFC", folder):
            raise TfgateError(
                f"A manifest cannot name the folder {folder!a}. Rename it with no backslash, "
                "in UTF-8 with composed accents (NFC)."
            )
    layout = Layout(inspector.tree, found, roots)
    names = _names(roots)
    stacks = {folder: layout.stacks(folder, found[folder]) for folder in roots}
    ids = {
        folder: {key: instance_id(f"stack.{names[folder]}", key) for key in stacks[folder]}
        for folder in roots
    }
    inspections = {
        ids[folder][key]: inspector.inspect(folder, stack, {})
        for folder in roots
        for key, stack in stacks[folder].items()
    }
    in_workspaces = _told_apart_by_workspace(inspector, stacks, ids, inspections)
    for folder in in_workspaces:
        stack = replace(stacks[folder][None], workspace=Unknown("var.workspace"))
        stacks[folder] = {None: stack}
        inspections[ids[folder][None]] = inspector.inspect(folder, stack, {})
    reads = Writers(inspections).reads
    blocks = [_HEADER, *([_WORKSPACE] if in_workspaces else [])]
    if only_tofu_can_read(folders) and inspector.flavour == "tofu":
        blocks.append('settings {\n  engine = "tofu"\n}\n')
    for folder in sorted(roots, key=names.__getitem__):
        wanted = {
            key: {read.writer for read in reads[stage] if read.writer and read.writer != stage}
            for key, stage in ids[folder].items()
        }
        blocks.append(_block(names[folder], folder, stacks[folder], needs_items(wanted)))
    partial = [
        f"The state of {stage} is not fully known: {inspection.address.why}."
        for stage, inspection in inspections.items()
        if not inspection.address.known and inspection.complete and inspection.folders[0] not in in_workspaces
    ]
    unnamed = [
        f"{folder} shares its key with another stack and has its own workspace_key_prefix, so it is taken "
        "to run in named workspaces. Replace var.workspace with their names."
        for folder in in_workspaces
    ]
    return Draft("\n".join(blocks), (*layout.notes, *unnamed, *partial))


def _told_apart_by_workspace(
    inspector: Inspector,
    stacks: Mapping[str, Stacks],
    ids: Mapping[str, Mapping[str | None, str]],
    inspections: Mapping[str, Inspection],
) -> Collection[str]:
    """The folders that would share a state in the default workspace, and in no other."""
    writers = Counter(found.address for found in inspections.values())
    addresses = {folder: inspections[ids[folder][None]].address for folder in stacks if None in ids[folder]}
    named = {
        folder: inspector.inspect(folder, replace(stacks[folder][None], workspace="any"), {}).address
        for folder, address in addresses.items()
        if address.backend == "s3" and writers[address] > 1
    }
    # Stacks whose prefixes are equal too do share a state, and are left for the audit to say so.
    sharing = Counter(named.values())
    return {
        folder: None
        for folder, address in named.items()
        if sharing[address] == 1 and not address.parts[-1][0].startswith("env:/")
    }


def _names(folders: list[str]) -> dict[str, str]:
    """A name depends on the folder's path alone, unless two clash, so a new stack renames no other."""

    def slug(path: str) -> str:
        plain = "".join(c for c in unicodedata.normalize("NFKD", path) if not unicodedata.combining(c))
        name = re.sub(r"[^\w-]+", "_", plain, flags=re.ASCII)
        name = re.sub(r"_-+(?=_|$)", "", name).strip("_-") or "main"
        return name if name[0].isalpha() else f"_{name}"

    short = {folder: slug(_CONTAINERS.sub("", folder, count=1)) for folder in folders}
    clashes = Counter(short.values())
    names: dict[str, str] = {}
    taken: set[str] = set()
    for folder in sorted(folders, key=lambda folder: (clashes[short[folder]] > 1, folder)):
        name = base = short[folder] if clashes[short[folder]] == 1 else slug(folder)
        number = 1
        while name in taken:
            number += 1
            name = f"{base}_{number}"
        names[folder] = name
        taken.add(name)
    return names


def _block(name: str, folder: str, stacks: Stacks, needs: list[str]) -> str:
    keys = listed([quoted(key or "") for key in stacks], _NAME_COLUMNS)
    values = {
        "for_each": "" if None in stacks else f"toset({keys})",
        "path": quoted(folder),
        "backend_config": _files({key: stack.backend_config for key, stack in stacks.items()}),
        "var_files": _files({key: stack.var_files for key, stack in stacks.items()}),
        "workspace": "var.workspace" if any(s.workspace != "default" for s in stacks.values()) else "",
        "needs": listed(needs, _NAME_COLUMNS) if needs else "",
    }
    arguments = {argument: value for argument, value in values.items() if value}
    # As `terraform fmt` does, leave a value of several lines out of the alignment.
    single = {argument: value for argument, value in arguments.items() if "\n" not in value}
    width = max(map(len, single))
    lines = [f"  {argument.ljust(width)} = {value}" for argument, value in single.items()]
    lines += [f"  {argument} = {value}" for argument, value in arguments.items() if argument not in single]
    return f'stack "{name}" {{\n' + "\n".join(lines) + "\n}\n"


def _files(by_key: Mapping[str | None, tuple[object, ...]]) -> str:
    """One list with ${each.key} in it where the names follow the keys, or else a list for each key."""

    def general(key: str | None, file: object) -> str:
        pieces = re.split(rf"(?<![^\W_]){re.escape(key)}(?![^\W_])", str(file)) if key else [str(file)]
        return '"' + "${each.key}".join(quoted(piece)[1:-1] for piece in pieces) + '"'

    forms = {tuple(general(key, file) for file in files) for key, files in by_key.items()}
    if len(forms) == 1:
        form = forms.pop()
        return listed(form, _NAME_COLUMNS) if form else ""
    width = max(len(quoted(key or "")) for key in by_key)
    rows = (
        f"    {quoted(key or '').ljust(width)} = [{', '.join(quoted(str(file)) for file in files)}]\n"
        for key, files in by_key.items()
    )
    return "{\n" + "".join(rows) + "  }[each.key]"


def edges_to_cut(edges: Sequence[Edge]) -> list[Edge]:
    """Few edges whose removal leaves no cycle. Those that carry the fewest outputs go first."""
    graph: dict[str, list[str]] = {stage: [] for edge in edges for stage in (edge.source, edge.target)}
    by_ends = {(edge.source, edge.target): edge for edge in edges}
    for source, target in by_ends:
        graph[target].append(source)
    cut = []
    while paths := [list(pairwise(path)) for path in cycles(graph)]:
        while paths:
            shared = Counter(pair for path in paths for pair in path)
            pair = min(shared, key=lambda pair: (-shared[pair], len(by_ends[pair].evidence), pair))
            graph[pair[1]].remove(pair[0])
            cut.append(by_ends[pair])
            paths = [path for path in paths if pair not in path]
    for edge in cut[::-1]:
        # A later cut can make an earlier one needless.
        if edge.target not in reachable(graph, [edge.source]):
            graph[edge.target].append(edge.source)
            cut.remove(edge)
    return cut
