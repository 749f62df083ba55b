"""Digests of plain data."""

import hashlib
from collections.abc import Callable
from functools import cache

import msgspec

from tfgate.model.graphs import Graph, in_order

_ENCODER = msgspec.json.Encoder(order="deterministic", decimal_format="number")


def encode(data: object) -> bytes:
    """The same bytes for equal data."""
    return _ENCODER.encode(data)


def digest(data: object, salt: str = "") -> str:
    return hashlib.sha256(salt.encode() + encode(data)).hexdigest()[:32]


def slow_digest(data: object, salt: str) -> str:
    """For a file that travels: each guess at a value behind it costs 8 MiB and a scrypt."""
    return hashlib.scrypt(digest(data).encode(), salt=salt.encode(), n=2**13, r=8, p=1, dklen=16).hex()


def fold(graph: Graph, own: Callable[[str], str]) -> dict[str, str]:
    """For each node, one digest of `own` over all that it reaches. Empty texts count for nothing."""
    own = cache(own)
    folded: dict[str, str] = {}
    for node in in_order(graph):
        found = sorted({text for other in graph[node] for text in (own(other), folded[other]) if text})
        folded[node] = digest(found) if len(found) > 1 else "".join(found)
    return folded
