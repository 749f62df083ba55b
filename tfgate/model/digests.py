"""Digests of plain data."""

import hashlib

import msgspec

_ENCODER = msgspec.json.Encoder(order="deterministic", decimal_format="number")


def encode(data: object) -> bytes:
    """The same bytes for equal data."""
    return _ENCODER.encode(data)


def digest(data: object, salt: str = "") -> str:
    return hashlib.sha256(salt.encode() + encode(data)).hexdigest()[:32]


def slow_digest(data: object, salt: str) -> str:
    """For a file that travels: each guess at a value behind it costs 8 MiB and a scrypt."""
    return hashlib.scrypt(digest(data).encode(), salt=salt.encode(), n=2**13, r=8, p=1, dklen=16).hex()
