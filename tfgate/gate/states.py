"""Whether the state that a stack finds is the one that the record knows."""

from collections.abc import Sequence

from tfgate.store.records import KnownState


def is_same_state(known: KnownState, found: KnownState) -> bool:
    """A migration to a remote backend can give a state a new lineage, so its objects count too."""
    if known.resources and known.objects and known.objects == found.objects:
        return True
    # What 0.1.0 recorded has only the outputs to go by.
    if known.resources and found.resources and not known.objects and known.address != found.address:
        return known.outputs == found.outputs or known.lineage == found.lineage
    return known.lineage is not None and known.lineage == found.lineage and not _is_older(known, found)


def _is_older(known: KnownState, found: KnownState) -> bool:
    return (found.serial or 0) < (known.serial or 0)


def lost_state(known: Sequence[KnownState], found: KnownState) -> str:
    """Why a plan from `found` could create again, or abandon, what exists. Empty when it cannot."""
    here = [state for state in known if state.address == found.address]
    if any(is_same_state(state, found) for state in here or known):
        return ""
    lost = next((state for state in reversed(here or known) if state.resources), None)
    if lost is None:
        return ""
    if lost.lineage == found.lineage:
        return (
            f"its state {found.label} is an older copy: it has serial {found.serial}, and had {lost.serial}"
        )
    if here:
        return f"its state {found.label} " + (
            "was replaced by another" if found.resources else "has vanished"
        )
    now = "holds other resources" if found.resources else "is empty"
    return f"its state {found.label} {now}, and its resources are in {lost.label or 'another state'}"
