"""The built-in functions. Each file holds one theme, and is loaded when first needed."""

from collections.abc import Callable, Mapping
from importlib import import_module

from tfgate.hcl.functions.registry import BUILTINS, Function, call
from tfgate.model.diagnostics import did_you_mean
from tfgate.model.values import Value

__all__ = ["call", "explain_missing", "find"]

# The most used come first.
_THEMES = ("collections", "strings", "formatting", "arithmetic", "patterns", "encodings", "networks", "dates")
_IMPURE = ("bcrypt", "plantimestamp", "timestamp", "uuid")

Extra = Mapping[str, Callable[..., Value]]


def find(name: str, extra: Extra) -> Function | None:
    if name in extra:
        given = extra[name]
        return given if isinstance(given, Function) else Function(given)
    for theme in _THEMES:
        if name in BUILTINS:
            break
        import_module(f"{__name__}.{theme}")
    return BUILTINS.get(name)


def explain_missing(name: str, extra: Extra) -> str:
    if name in _IMPURE:
        return f"{name}() gives a new result each time, so no review could bind it. Pass a variable."
    if name.startswith("provider::"):
        return f"{name}() belongs to a provider, and tfgate runs none."
    return f'There is no function named "{name}".{did_you_mean(name, [*BUILTINS, *extra, "try", "can"])}'
