"""Keeps the platform graph between static commands: loading a large manifest is most of a check."""

from collections.abc import Callable
from decimal import Decimal

import msgspec
from msgspec.msgpack import Ext

from tfgate.files.cache import Cache, fingerprint
from tfgate.model.platform import (
    MANIFEST,
    Allow,
    Edge,
    Evidence,
    Platform,
    PolicyBlock,
    Settings,
    Stack,
    Stage,
)
from tfgate.model.values import Unknown, ValueSet
from tfgate.platform.variables import ENVIRONMENT_PREFIX, Variables
from tfgate.terraform.formats.filenames import MAY_CALL_FILE_FUNCTION

# Only these can come out of the cache. Each is stored as its fields, under its place in this list.
_RECORDS: tuple[type[msgspec.Struct], ...] = (
    Platform,
    Stage,
    Stack,
    Edge,
    Evidence,
    Settings,
    Allow,
    PolicyBlock,
)
_UNKNOWN, _SET, _NUMBER = range(len(_RECORDS), len(_RECORDS) + 3)


def may_hold_secrets(text: bytes, variables: Variables) -> bool:
    """Whether the manifest's values can come from outside its text, or are marked as sensitive in it."""
    return bool(
        variables.pairs
        or variables.files
        or any(name.startswith(ENVIRONMENT_PREFIX) for name in variables.environ)
        or ((b"sensitive" in text or b"ephemeral" in text) and (b"default" in text or b"sensitive(" in text))
        or (b"file" in text and MAY_CALL_FILE_FUNCTION.search(text.decode(errors="replace")))
    )


def remembered_platform(
    cache: Cache, text: bytes, variables: Variables, load: Callable[[], Platform]
) -> Platform:
    """Only a platform that follows from the text alone is kept."""
    if variables.required or may_hold_secrets(text, variables):
        return load()
    version = fingerprint(text)
    stored = cache.get("platform", bytes, lambda kind, subject: version)
    if stored is not None:
        platform: Platform = _DECODER.decode(stored)
        return platform
    platform = load()
    cache.put("platform", _encode(platform), (("text", MANIFEST, version),))
    return platform


def _encode(value: object) -> bytes:
    return msgspec.msgpack.encode(_plain(value))


def _plain(value: object) -> object:
    if value is None or isinstance(value, str | float | bool):
        return value
    if isinstance(value, msgspec.Struct):
        return Ext(_RECORDS.index(type(value)), _encode(msgspec.structs.astuple(value)))
    if isinstance(value, Unknown):
        return Ext(_UNKNOWN, _encode((value.why, value.pieces)))
    if isinstance(value, ValueSet):
        return Ext(_SET, _encode(list(value)))
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if isinstance(value, int) and abs(value) < 2**63 else Ext(_NUMBER, _encode(str(value)))


def _restore(code: int, data: memoryview) -> object:
    content = _DECODER.decode(data)
    if code == _UNKNOWN:
        return Unknown(content[0], tuple(content[1]))
    if code == _SET:
        return ValueSet(content)
    if code == _NUMBER:
        return int(content) if content.lstrip("-").isdecimal() else Decimal(content)
    # A record's own sequences are tuples. Lists belong to values, which lie deeper.
    return _RECORDS[code](*[tuple(field) if type(field) is list else field for field in content])


_DECODER = msgspec.msgpack.Decoder(ext_hook=_restore)
