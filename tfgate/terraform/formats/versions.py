"""Version constraints of providers, such as `>= 5.0, < 7.0` and `~> 6.2`."""

import operator
import re
from collections.abc import Callable, Mapping

_NUMBERS = r"v?(\d{1,9}(?:\.\d{1,9}){0,2})"
_TERM = re.compile(rf"\s*(=|!=|>=|<=|>|<|~>)?\s*{_NUMBERS}\s*")
_COMPARISONS: Mapping[str, Callable[[list[int], list[int]], bool]] = {
    **{"=": operator.eq, "!=": operator.ne, ">": operator.gt, "<": operator.lt},
    **{">=": operator.ge, "<=": operator.le},
}


def rules_out(constraint: str, version: str) -> bool:
    """False where either cannot be read, as with a pre-release."""
    found = re.fullmatch(_NUMBERS, version)
    terms = filter(None, map(_TERM.fullmatch, constraint.split(",")))
    return bool(found and any(not _fits(_parts(found[1]), term[1] or "=", term[2]) for term in terms))


def allows(constraint: str, version: str) -> bool:
    """False too where either cannot be read."""
    is_readable = re.fullmatch(_NUMBERS, version) and all(map(_TERM.fullmatch, constraint.split(",")))
    return not constraint or bool(is_readable and not rules_out(constraint, version))


def _parts(text: str) -> list[int]:
    return [*map(int, text.split(".")), 0, 0][:3]


def _fits(version: list[int], sign: str, text: str) -> bool:
    if sign != "~>":
        return _COMPARISONS[sign](version, _parts(text))
    # Only the last part that is written may rise, and "~> 6" means "~> 6.0".
    fixed = max(1, text.count("."))
    return version >= _parts(text) and version[:fixed] == _parts(text)[:fixed]
