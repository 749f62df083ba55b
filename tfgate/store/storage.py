"""The protocol of a store's storage: bytes by key, with a conditional write."""

from collections.abc import Mapping
from typing import Protocol

from msgspec import Struct

from tfgate.model.diagnostics import TfgateError


class StoreError(TfgateError):
    """The record cannot be read or written, so nothing more may start."""


class Stored(Struct, frozen=True):
    data: bytes
    version: object


class Storage(Protocol):
    """Safe to use from many threads. A write is durable once it returns."""

    name: str

    def get(self, key: str) -> Stored | None: ...

    def write(self, changes: Mapping[str, bytes | None]) -> None:
        """Put or, for None, delete each key. A crash keeps no change without those before it."""

    def swap(self, key: str, data: bytes, expected: Stored | None) -> bool:
        """Write only if the key is still as it was read. None expects it to be absent.
        False can also follow a write that landed, if its answer was lost and another write followed."""

    def keys(self, folder: str) -> list[str]:
        """The sorted keys that start with the folder and a slash."""
