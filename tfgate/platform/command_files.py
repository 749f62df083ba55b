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
_ENTERED = re.compile(r"(?<![\w-])(?:cd|-C) ([\w./-]+)")
_WHOLE_FOLDER = re.compile(r" \./?\s*($|[;&|]| -)")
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


def watched_files(tree: Tree, globs: Iterable[str], on_disk: Tree | None = None) -> Iterator[str]:
    """`on_disk` is a newer view, for files that the run itself has built."""
    for glob in map(posixpath.normpath, globs):
        fixed = re.split(r"[*?\[]", glob)[0]
        if fixed == glob and not (on_disk or tree).is_folder(glob):
            yield glob
            continue
        folder = glob if fixed == glob else fixed.rpartition("/")[0] or "."
        pattern = "**" if fixed == glob else glob.removeprefix(f"{folder}/")
        found = _matching(tree.files_under(folder), folder, pattern)
        # Beside sources, what git ignores is a build's litter. Where there are none, it is what is shipped.
        if all(posixpath.basename(path).startswith(".") for path in found):
            found = _matching((on_disk or tree).files_under(folder, ignored=True), folder, pattern)
        yield from found


def _matching(paths: list[str], folder: str, pattern: str) -> list[str]:
    from pathspec import GitIgnoreSpec

    spec = GitIgnoreSpec.from_lines([f"/{pattern}"])
    names = {path: path.removeprefix(f"{folder}/") for path in paths}
    return [path for path, name in names.items() if spec.match_file(name) and not _LITTER.search(name)]


def named_files(
    tree: Tree, folder: str, command: Sequence[str | Unknown], any_file: bool = False
) -> set[str]:
    """A word can as well name a file that the command writes, so it must look like source or be in git."""
    words = [word for word in command if isinstance(word, str)]
    line = " ".join(words)
    # A path can stand inside a longer word: sh -c "cd app && ./ship.sh".
    pieces = [piece for piece in {*words, *re.split(r"""[\s=;&|()<>'"]+""", line)} if 0 < len(piece) < 256]
    entered = [locate(folder, name) for name in _ENTERED.findall(line)]
    written = [match[0].split()[-1].lstrip(">").rpartition("=")[2] for match in _WRITTEN.finditer(line)]
    found = {locate(folder, word) for word in words[:1] if "/" in word and not word.startswith("/")}
    for start in (folder, *entered):
        for piece in set(pieces) - set(written):
            if _SOURCE_SUFFIX.search(piece):
                found.add(locate(start, piece))
            elif piece != "." and ("/" in piece or piece in words[1:] or f"={piece}" in line):
                found.update(_existing(tree, locate(start, piece), any_file))
            for name in _IMPLIED.get(posixpath.basename(piece), ()):
                found.update(_existing(tree, locate(start, name), True))
    # A command that is given a folder works on what is in it, as `docker build .` does.
    whole = [folder] if posixpath.normpath(folder) != "." or _WHOLE_FOLDER.search(line) else []
    for start in (*whole, *entered) if words else ():
        found.update(_existing(tree, start, False))
    return found


def _existing(tree: Tree, path: str, untracked: bool) -> list[str]:
    # The hook comes to this module only for `watch`, and does not pay for this.
    from tfgate.files.git import tracked_under

    with suppress(TfgateError):
        if tree.is_file(path) or tree.is_folder(path):
            files = (tree.files_under(path) or [path]) if untracked else tracked_under(tree, path)
            return [file for file in files if not _LITTER.search(file)]
    return []
