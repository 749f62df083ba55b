"""The functions that read files. The caller decides which files may be read, and how."""

import posixpath
import re
from collections.abc import Callable, Iterable

from tfgate.hcl.convert import make_set
from tfgate.hcl.evaluator import Scope, evaluate
from tfgate.hcl.functions.registry import Function
from tfgate.hcl.limits import current
from tfgate.hcl.parser import parse_template
from tfgate.model.values import BadValue, Value

_DIGESTS = ("md5", "sha1", "sha256", "sha512", "base64sha256", "base64sha512")
_GLOB_PART = r"\\.|(?<![^/])\*\*(?:/|$)|\*+|\[[^\]]+\]|."
_GLOB_SIGNS = {"**/": "(?:.*/)?", "**": ".*", "?": "[^/]", "{": "(?:", "}": ")"}


def file_functions(
    read: Callable[[str], bytes | None], list_files: Callable[[str], Iterable[str]]
) -> dict[str, Callable[..., Value]]:
    """`read` gives None for a missing file. `list_files` gives the paths below a folder, relative to it."""

    def content(path: str) -> bytes:
        if (data := read(path)) is None:
            raise BadValue(f"There is no file {path}.")
        current.budget.spend(20 + len(data) // 1024)
        return data

    def file(path: str) -> str:
        try:
            return content(path).decode()
        except UnicodeError:
            raise BadValue(f"{path} is not UTF-8 text. Save it as UTF-8, or use filebase64().") from None

    def fileexists(path: str) -> Value:
        return read(path) is not None

    def encoded(name: str) -> Callable[[str], Value]:
        def run(path: str) -> Value:
            from tfgate.hcl.functions.encodings import DIGESTS, to_base64

            return DIGESTS.get(name, to_base64)(content(path))

        return run

    def templatefile(path: str, variables: dict[str, Value]) -> Value:
        text = file(path)
        current.budget.spend(len(text) // 16)
        template = parse_template(text.removeprefix("\ufeff"), path)
        return evaluate(template, Scope(variables, path, functions))

    def fileset(folder: str, pattern: str) -> Value:
        from tfgate.hcl.functions.patterns import compile_pattern, find_all

        # The plain folders at the start may lead out of `folder`, as in "../*.tf".
        pattern = posixpath.normpath(pattern)
        start = posixpath.dirname(re.split(r"[*?\[{\\]", pattern)[0])
        compiled = compile_pattern(_glob_to_regex(pattern))
        below = list_files(posixpath.join(folder, start) if start else folder)
        paths = (posixpath.join(start, path) for path in below)
        return make_set(path for path in paths if any(find_all(compiled, path)))

    functions: dict[str, Callable[..., Value]] = {
        "file": file,
        "fileexists": fileexists,
        "fileset": fileset,
        # A template can use its known variables while others are unknown.
        "templatefile": Function(templatefile, "shape"),
        **{f"file{name}": encoded(name) for name in (*_DIGESTS, "base64")},
    }
    return functions


def _glob_to_regex(pattern: str) -> str:
    parts, depth = [], 0
    for part in re.findall(_GLOB_PART, pattern, re.DOTALL):
        depth += (part == "{") - (part == "}")
        if part == "**" and not pattern.endswith("/**") and pattern != "**":
            parts.append("[^/]*")
        elif part in _GLOB_SIGNS:
            parts.append(_GLOB_SIGNS[part])
        elif part[0] == "*":
            parts.append("[^/]*")
        elif part[0] == "[" and part[1:]:
            parts.append(re.sub(r"^\[!", "[^", part))
        else:
            parts.append("|" if part == "," and depth else f"\\x{{{ord(part[-1]):x}}}")
    return f"(?s)^{''.join(parts)}$"
