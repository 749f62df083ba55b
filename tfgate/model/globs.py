"""Globs over stage ids and resource addresses, in which brackets are literal."""

from fnmatch import fnmatchcase


def matches(pattern: str, text: str) -> bool:
    """`*` is any text and `?` any one character."""
    return fnmatchcase(text, pattern.replace("[", "[[]"))
