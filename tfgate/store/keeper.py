"""Keeps a killed run's claim on a shared store until the last of its processes has gone."""

import time
from contextlib import suppress
from pathlib import Path

from tfgate.files.locks import any_alive
from tfgate.store.claims import LEASE_SECONDS, release, renew
from tfgate.store.storage import StoreError
from tfgate.store.store import open_store


def keep(root: str, location: str, name: str, locks: str) -> None:
    store = open_store(Path(root), location)
    due = 0.0
    while any_alive(Path(locks)):
        if time.monotonic() >= due:
            due = time.monotonic() + LEASE_SECONDS / 4
            with suppress(StoreError):
                renew(store, name)
        time.sleep(0.2)
    release(store, name)
