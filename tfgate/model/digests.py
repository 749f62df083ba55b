"""Digests of plain data."""

import hashlib
from collections.abc import Callable
from functools import cache

import msgspec

from tfgate.model.graphs import Graph

_ENCODER = msgspec.json.Encoder(order="deterministic", decimal_format="number")


def encode(data: object) -> bytes:
    """The same bytes for equal data."""
    return _ENCODER.encode(data)


def digest(data: object, salt: str = "") -> str:
    return hashlib.sha256(salt.encode() + encode(data)).hexdigest()[:32]


def slow_digest(data: object, salt: str, cost: int = 13) -> str:
    """For a file that travels: each guess at a value behind it costs a scrypt, by default of 8 MiB."""
    return hashlib.scrypt(digest(data).encode(), salt=salt.encode(), n=2**cost, r=8, p=1, dklen=16).hex()


class Fold:
    """For a node, one digest of `own` over all that it reaches. Empty texts count for nothing.

    Nothing is worked out before it is asked for, and the graph must have no cycle.
    """

    def __init__(self, graph: Graph, own: Callable[[str], str]) -> None:
        self._graph, self._own = graph, cache(own)
        self._folded: dict[str, str] = {}

    def __getitem__(self, start: str) -> str:
        folded, pending = self._folded, [start]
        while start not in folded:
            others = self._graph[pending[-1]]
            if missing := [other for other in others if other not in folded]:
                pending += missing
                continue
            found = sorted({text for other in others for text in (self._own(other), folded[other]) if text})
            folded[pending.pop()] = digest(found) if len(found) > 1 else "".join(found)
        return folded[start]
