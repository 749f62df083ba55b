"""Whether a stack's real plan fits its preview. This is the rule that an engine keeps between plan and apply.

A review file holds no values, so it keeps the outline of each: None for an unknown, a digest for a part that
is wholly known, and a list or a map of outlines for a part that is partly known.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cache
from itertools import pairwise
from typing import Any

from tfgate.hcl.convert import to_json
from tfgate.model.digests import digest, slow_digest
from tfgate.model.outcomes import Change, describe_change
from tfgate.model.reviewed import Preview, PreviewedChange
from tfgate.model.secrets import Secrets, is_credential_name
from tfgate.model.values import Unknown, Value, is_known
from tfgate.terraform.formats.addresses import READ_TYPES
from tfgate.terraform.formats.plans import Plan, PlannedChange, with_unknowns

# What each action may turn out to be, apart from nothing at all.
_MILDER = {"replace": ("update", "move", "import"), "update": ("move", "import")}
# A secret's digest starts with this, and costs as much to guess as any other in the file.
_SECRET = "!"
# Each data source that reads a state, with the outputs that the code takes. None if it is read at apply.
Taken = Sequence[tuple[str, dict[str, Value] | None]]


class Outlines:
    """`root` is the project's folder, which differs from one clone to the next."""

    def __init__(self, salt: str, root: str) -> None:
        self._root = root
        self._digest = cache(lambda text, is_secret: slow_digest(text, salt, 13 if is_secret else 6))

    def digest(self, name: str, value: Value, is_secret: bool = False) -> str:
        return _SECRET * is_secret + self._digest(name + to_json(value).replace(self._root, "."), is_secret)

    def preview(self, plan: Plan | None, taken: Taken, secrets: Secrets) -> Preview:
        """What a review file keeps of a preview. `plan` is None when that has no changes."""
        changes = []
        for change in plan.changes if plan else ():
            name, marks = _name(change), _by_attribute(change, change.difference.after_sensitive)
            values = {
                key: self.of(
                    name + key,
                    value,
                    _is_marked(marks.get(key)) or is_credential_name(key) or secrets.would_mask(value),
                )
                for key, value in _values_set(change).items()
            }
            changes.append(PreviewedChange(self.digest(name, None), values, rests_on_unknown(change)))
        return Preview(tuple(changes), tuple(sorted(self.reads(taken))))

    def reads(self, taken: Taken) -> set[str]:
        """A provisioner can use an output that no change shows."""
        return {self.digest(resource, used, True) for resource, used in taken if used is not None}

    def of(self, name: str, value: Value, is_secret: bool) -> Any:
        if is_known(value):
            return self.digest(name, value, is_secret)
        if isinstance(value, dict):
            return {self.digest(name, key): self.of(name, item, is_secret) for key, item in value.items()}
        return [self.of(name, item, is_secret) for item in value] if isinstance(value, list) else None

    def fits(self, name: str, outline: Any, value: Value) -> bool:
        if outline is None or isinstance(value, Unknown):
            return outline is None
        if isinstance(outline, str):
            return is_known(value) and outline == self.digest(name, value, outline.startswith(_SECRET))
        if isinstance(outline, dict) and isinstance(value, dict | None):
            items = {self.digest(name, key): item for key, item in (value or {}).items()}
            return items.keys() <= outline.keys() and all(
                self.fits(name, outline[k], items.get(k)) for k in outline
            )
        if not (isinstance(outline, list) and isinstance(value, list) and len(outline) == len(value)):
            return False
        if all(self.fits(name, *pair) for pair in zip(outline, value, strict=True)):
            return True
        return _may_be_set(value) and _fits_as_set(
            outline, value, lambda part, item: self.fits(name, part, item)
        )


def _may_be_set(items: list[Value]) -> bool:
    """A plan does not give types. An engine writes a set of strings or of numbers in rising order."""
    plain: list[Any] = items
    if all(isinstance(i, str) for i in items) or all(isinstance(i, int | Decimal) for i in items):
        return all(a < b for a, b in pairwise(plain))
    return all(isinstance(item, dict) for item in items)


def _fits_as_set(outline: list[Any], items: list[Value], fits: Callable[[Any, Value], bool]) -> bool:
    """In a set, the members that have an unknown move once it is known. The others keep their order."""
    known, rest = [part for part in reversed(outline) if isinstance(part, str)], []
    for item in items:
        known.pop() if known and fits(known[-1], item) else rest.append(item)
    partial = [part for part in outline if not isinstance(part, str)]
    taken: dict[int, int] = {}

    def place(part: int, tried: set[int]) -> bool:
        for number, item in enumerate(rest):
            if number not in tried and fits(partial[part], item):
                tried.add(number)
                if number not in taken or place(taken[number], tried):
                    taken[number] = part
                    return True
        return False

    return not known and all(place(part, set()) for part in range(len(partial)))


def rests_on_unknown(change: PlannedChange) -> bool:
    """Whether the change could turn out milder, or vanish, once its unknowns are known."""
    action, difference = change.summary.action, change.difference
    if action == "replace":
        after = with_unknowns(difference.after, difference.after_unknown)
        forced = [not is_known(_at(after, path)) for path in difference.replace_paths]
        # Whatever triggers it is a change of its own, and is judged by itself.
        return all(forced) if forced else change.reason == "replace_by_triggers"
    if action in ("update", "output"):
        values = _values_set(change).values()
        return bool(values) and not any(map(is_known, values))
    return action in ("read", "invoke")


def misfits(
    changes: Sequence[Change], preview: Preview, plan: Plan, taken: Taken, outlines: Outlines
) -> Iterator[str]:
    """How the real plan goes beyond its preview. Nothing, if it fits."""
    expected = {
        outline.id: (change, outline) for change, outline in zip(changes, preview.changes, strict=False)
    }
    for real in plan.changes:
        then, outline = expected.pop(outlines.digest(_name(real), None), (None, None))
        now = real.summary
        if then is None or outline is None:
            yield f"not previewed: {describe_change(now)}"
        elif now.action != then.action and not (
            outline.may_be_milder and now.action in _MILDER.get(then.action, ())
        ):
            yield f"previewed as {then.action}, and now: {describe_change(now)}"
        elif other := _other_values(then, outline, real, outlines):
            yield f"other values than previewed: {now.action} {now.address} ({', '.join(other)})"
    unchanged = {outlines.digest(_name(real), None): real for real in plan.unchanged} if expected else {}
    for then, outline in expected.values():
        real_now = unchanged.get(outline.id)
        if not outline.may_be_milder:
            yield f"no longer planned: {describe_change(then)}"
        elif real_now and (other := _other_values(then, outline, real_now, outlines)):
            yield f"other values than previewed: {then.address} ({', '.join(other)})"
    if not outlines.reads(taken).issuperset(preview.reads):
        yield "an output that it takes from another state has changed"


def _other_values(
    then: Change, outline: PreviewedChange, real: PlannedChange, outlines: Outlines
) -> list[str]:
    """The attributes that the real change sets and the preview did not, or that differ from what it knew."""
    after, sets = _after(real), _values_set(real)
    # A replacement sets every attribute. An object that stays keeps its own spelling of those left alone.
    is_kept = then.action == "replace" != real.summary.action
    compared = {*sets, *(outline.values.keys() & then.forced_by if is_kept else outline.values)}
    return sorted(
        key
        for key in compared
        if key not in outline.values
        or not outlines.fits(_name(real) + key, outline.values[key], after.get(key))
    )


def _name(change: PlannedChange) -> str:
    summary = change.summary
    return digest([summary.address, summary.previous_address, change.deposed, change.difference.importing])


def _after(change: PlannedChange) -> dict[str, Value]:
    # The preview reads a stand-in for a state, so the arguments of such a read tell nothing.
    difference = change.difference
    after = None if change.type in READ_TYPES else with_unknowns(difference.after, difference.after_unknown)
    return {key: _plain(value) for key, value in _by_attribute(change, after).items()}


def _values_set(change: PlannedChange) -> dict[str, Value]:
    """The attributes that the change sets, with an Unknown for whatever is known only after apply."""
    after, before = _after(change), _by_attribute(change, with_unknowns(change.difference.before, None))
    is_new = change.summary.action == "replace"
    return {
        key: after.get(key)
        for key in (sorted(after.keys() | before.keys()) if after else ())
        if not is_known(after.get(key))
        or (is_new and after.get(key) is not None)
        or to_json(after.get(key)) != to_json(_plain(before.get(key)))
    }


def _by_attribute(change: PlannedChange, value: Any) -> Mapping[str, Any]:
    if change.summary.action == "output":
        return {"value": value}
    return value if isinstance(value, dict) else {}


def _plain(value: Value) -> Value:
    """Providers swap null and empty, most of all beside an unknown, and that is no difference."""
    if isinstance(value, dict):
        value = {key: plain for key, item in value.items() if (plain := _plain(item)) is not None}
    elif isinstance(value, list):
        value = list(map(_plain, value))
    return None if value in ([], {}, "") else value


def _is_marked(marks: Any) -> bool:
    if isinstance(marks, dict | list):
        return any(map(_is_marked, marks.values() if isinstance(marks, dict) else marks))
    return marks is True


def _at(value: Value, path: Sequence[Any]) -> Value:
    """The part at a path, or as far as the path can be followed."""
    for step in path:
        if isinstance(value, dict) and isinstance(step, str):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            break
    return value
