"""Functions of regular expressions."""

import re
from collections.abc import Iterator

from tfgate.hcl.convert import concatenate
from tfgate.hcl.functions.registry import builtin
from tfgate.hcl.limits import current
from tfgate.hcl.re2 import compile_pattern, find_all
from tfgate.model.values import BadValue, Value


def _results(pattern: str, text: str) -> Iterator[Value]:
    compiled = compile_pattern(pattern)
    if any(compiled.groups) and not all(compiled.groups):
        raise BadValue("A pattern cannot mix named and unnamed groups.")
    for match in find_all(compiled, text):
        whole, *groups = match.texts
        if any(compiled.groups):
            yield dict(zip(compiled.groups, groups, strict=True))
        else:
            yield [*groups] if groups else whole


@builtin("regex")
def regex(pattern: str, text: str) -> Value:
    for result in _results(pattern, text):
        return result
    raise BadValue("The pattern does not match.")


@builtin("regexall")
def regexall(pattern: str, text: str) -> Value:
    return list(_results(pattern, text))


def replace_matches(text: str, pattern: str, replacement: str) -> Value:
    """`$1`, `$name` and `${name}` in the replacement stand for groups."""
    compiled = compile_pattern(pattern)
    places = {str(place): place for place in range(len(compiled.groups) + 1)}
    places |= {name: place for place, name in enumerate(compiled.groups, 1) if name}
    pieces = re.split(r"\$(\$|\w+|\{\w+\})", replacement)
    parts: list[str] = []
    end = 0
    for match in find_all(compiled, text):
        current.budget.spend(len(pieces))
        parts += (text[end : match.start], pieces[0])
        for name, after in zip(pieces[1::2], pieces[2::2], strict=True):
            place = places.get(name.strip("{}"))
            parts += ("$" if name == "$" else "" if place is None else match.texts[place] or "", after)
        end = match.end
    return concatenate([*parts, text[end:]])
