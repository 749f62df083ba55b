"""Selectors: a glob over stage ids, or tag:NAME."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache

from tfgate.model.diagnostics import WrongUsage, did_you_mean
from tfgate.model.globs import matches
from tfgate.model.platform import Stage


def selector_over(stages: Mapping[str, Stage]) -> Callable[[str], list[str]]:
    """A function from a selector to the ids that it matches."""

    @cache
    def by_name() -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for stage in stages.values():
            # A shell drops the quotes around a key, and a block's name means all of its instances.
            family = f"{stage.kind}.{stage.name}"
            aliases = [] if stage.key is None else [family, f"{family}[{stage.key}]"]
            for name in {stage.id, *aliases, *(f"tag:{tag}" for tag in stage.tags)}:
                index.setdefault(name, []).append(stage.id)
        return index

    @cache
    def select(selector: str) -> list[str]:
        if selector in stages:
            return [selector]
        if "*" not in selector and "?" not in selector:
            return by_name().get(selector, [])
        found = {
            stage
            for name, ids in by_name().items()
            if name.startswith("tag:") == selector.startswith("tag:") and matches(selector, name)
            for stage in ids
        }
        return [stage for stage in stages if stage in found]

    return select


def no_match(selector: str, stages: Mapping[str, Stage]) -> str:
    tags = {f"tag:{tag}" for stage in stages.values() for tag in stage.tags}
    return f"No stage matches {selector}.{did_you_mean(selector, [*stages, *sorted(tags)])}"


def select_stages(stages: Mapping[str, Stage], selectors: Iterable[str]) -> set[str]:
    """The stages that a command line names."""
    select = selector_over(stages)
    found: set[str] = set()
    for selector in selectors:
        if not select(selector):
            raise WrongUsage(no_match(selector, stages))
        found.update(select(selector))
    return found


def select_one(stages: Mapping[str, Stage], selector: str) -> Stage:
    found = sorted(select_stages(stages, [selector]))
    if len(found) > 1:
        raise WrongUsage(f"{selector} matches several stages. Name one of: {', '.join(found)}.")
    return stages[found[0]]
