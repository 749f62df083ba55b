"""Changes to a record that several machines may be changing at once."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

import msgspec

from tfgate.store.storage import StoreError
from tfgate.store.store import Store

T = TypeVar("T")


def revise(store: Store, key: str, shape: type[T], change: Callable[[T | None], T]) -> T:
    """`change` runs again whenever another writer came first."""
    for attempt in range(200):
        stored = store.storage.get(key)
        found = store.parse(key, stored, shape) if stored else None
        changed = change(found)
        if changed == found or store.storage.swap(key, msgspec.json.encode(changed), stored):
            return changed
        time.sleep(random.uniform(0, min(0.5, 0.01 * (attempt + 1))))
    raise StoreError(f"The store {store.storage.name} is too busy to change its record {key}.")
