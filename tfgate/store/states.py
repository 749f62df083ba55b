"""The states that the record knows each stack to have, also after the stack has left the manifest."""

from collections.abc import Collection, Iterable

from tfgate.changes.fingerprint import Part, from_stored
from tfgate.store.journal import Records
from tfgate.store.records import KnownState, KnownStates, Receipt
from tfgate.store.store import Store, key_of


def read_states(store: Store, stacks: Iterable[str]) -> dict[str, tuple[KnownState, ...]]:
    stacks = list(stacks)
    found = {r.stage: r.states for r in store.read_many((key_of("states", s) for s in stacks), KnownStates)}
    return _implied(store.receipts(stack for stack in stacks if stack not in found).values()) | found


def read_other_states(store: Store, stages: Collection[str]) -> dict[str, tuple[KnownState, ...]]:
    """Those of the stacks that are not among `stages`."""

    def others(folder: str) -> list[str]:
        return sorted(set(store.storage.keys(folder)).difference(key_of(folder, stage) for stage in stages))

    found = {record.stage: record.states for record in store.read_many(others("states"), KnownStates)}
    return _implied(store.read_many(others("receipts"), Receipt)) | found


def _implied(receipts: Iterable[Receipt]) -> dict[str, tuple[KnownState, ...]]:
    """In a store of 0.1.0 only a receipt names a state, which holds something unless it was destroyed."""
    return {
        receipt.stage: (
            KnownState(
                address=str(from_stored(receipt.fingerprint).get(Part("state address"))),
                lineage=receipt.lineage,
                serial=receipt.serial,
                resources=int(not receipt.void.endswith(f"began to destroy {receipt.stage}")),
            ),
        )
        for receipt in receipts
        if receipt.lineage
    }


def keeping_states(stage: str, states: Iterable[KnownState]) -> Records:
    return {key_of("states", stage): KnownStates(stage, tuple(states))}


def forgetting(stage: str) -> Records:
    return dict.fromkeys(key_of(folder, stage) for folder in ("receipts", "live", "states"))
