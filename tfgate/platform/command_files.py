"""The files that a command depends on: those that its words name, and those in `watch`."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from tfgate.files.tree import Tree, locate
from tfgate.model.diagnostics import TfgateError
from tfgate.model.values import Unknown

_SOURCE_SUFFIX = re.compile(r"\.(sh|bash|py|js|mjs|cjs|ts|rb|pl|ps1|sql|rego|ya?ml|toml)$")
_WRITTEN = re.compile(r"(>|(?<!\S)(tee( -a)?|-o|--out|--output)[ =])\s*\S+")
# What running things leaves behind, and differs from machine to machine.
_LITTER = re.compile(r"(^|/)(__pycache__|node_modules|\.?venv|\.\w+_cache|\.DS_Store)(/|$)|\.tfstate")
# What these programs read with no word to say so.
_IMPLIED = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "compose": ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"),
    "conftest": ("policy",),
    **dict.fromkeys(("npm", "pnpm", "yarn"), ("package.json",)),
}


def watched_files(tree: Tree, globs: Iterable[str]) -> Iterator[str]:
    """Files that git ignores count too, since what a deploy ships is often one."""
    for glob in map(posixpath.normpath, globs):
        fixed = re.split(r"[*?\[]", glob)[0]
        if fixed == glob and not tree.is_folder(glob):
            yield glob
            continue
        folder = glob if fixed == glob else fixed.rpartition("/")[0] or "."
        names = (path.removeprefix(f"{folder}/") for path in tree.files_under(folder, ignored=True))
        names = (name for name in names if not _LITTER.search(name))
        if fixed != glob:
            from pathspec import GitIgnoreSpec

            spec = GitIgnoreSpec.from_lines(["/" + glob.removeprefix(f"{folder}/")])
            names = (name for name in names if spec.match_file(name))
        yield from (locate(folder, name) for name in names)


def named_files(
    tree: Tree, folder: str, command: Sequence[str | Unknown], any_file: bool = False
) -> Iterator[str]:
    """A word can as well name a file that the command writes, so it must look like source or be in git."""
    # The hook comes here only for `watch`, and does not pay for this.
    from tfgate.files.git import tracked_under

    words = [word for word in command if isinstance(word, str)]
    if not words:
        return
    if "/" in words[0] and not words[0].startswith("/"):
        yield locate(folder, words[0])
    # A script can stand inside a longer word: sh -c "./build.sh && ./ship.sh".
    line = " ".join(words)
    written = {
        locate(folder, found[0].split()[-1].lstrip(">").rpartition("=")[2])
        for found in _WRITTEN.finditer(line)
    }
    pieces = {*words, *re.split(r"""[\s=;&|()<>'"]+""", line)}
    sources = {locate(folder, piece) for piece in pieces if len(piece) < 256 and _SOURCE_SUFFIX.search(piece)}
    yield from sources - written
    implied = [name for piece in pieces for name in _IMPLIED.get(posixpath.basename(piece), ())]
    plain = [word.partition("=")[2] if word.startswith("-") else word for word in words[1:]]
    for name in (*implied, *plain):
        path = locate(folder, name)
        with suppress(TfgateError):
            exists = path != posixpath.normpath(folder) and (tree.is_file(path) or tree.is_folder(path))
            if exists and (any_file or name in implied or tracked_under(tree, path)):
                yield from tree.files_under(path) or [path]
    if posixpath.normpath(folder) != ".":
        # A command that is given a folder of its own works on what is in it.
        with suppress(TfgateError):
            yield from tracked_under(tree, folder)
