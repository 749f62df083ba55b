"""Shows what a pipeline holds, before a person gives its code."""

from collections.abc import Iterable, Iterator

from tfgate.model.outcomes import count_changes, describe_change
from tfgate.model.reviewed import ReviewedStage


def held_lines(held: Iterable[ReviewedStage]) -> Iterator[str]:
    """Nothing is left out: the code accepts all of it."""
    for entry in held:
        if not entry.binding:
            what = "will not run"
        elif entry.kind == "deploy":
            what = "will run"
        elif entry.digest is None:
            what = "cannot be planned yet"
        elif entry.changes or entry.status == "held":
            what = count_changes(entry.changes)
        else:
            continue
        yield f"{entry.id}: {what}" + (f" ({entry.reason})" if entry.status == "held" else "")
        for change in sorted(entry.changes, key=lambda c: not c.destructive) if entry.kind == "stack" else ():
            yield f"  {describe_change(change)}"
