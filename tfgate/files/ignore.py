"""Patterns in the style of .gitignore."""

import contextlib
import re
from collections.abc import Iterable
from typing import Any


class IgnoreRules:
    def __init__(self, lines: Iterable[str]) -> None:
        from pathspec import GitIgnoreSpec

        patterns: list[Any] = []
        for line in lines:
            # Git lets a malformed pattern match nothing.
            with contextlib.suppress(ValueError, re.error):
                patterns += GitIgnoreSpec.from_lines([line]).patterns
        self._spec = GitIgnoreSpec(patterns)

    def verdict(self, path: str) -> bool | None:
        """Whether the path is left out; None when no pattern names it. A folder ends in `/`."""
        return self._spec.check_file(path).include
