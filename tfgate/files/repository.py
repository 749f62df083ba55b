"""What git tracks and ignores. It is asked so that no repository's configuration can run a command."""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfgate.model.diagnostics import TfgateError

if TYPE_CHECKING:
    from subprocess import Popen

_SAFE_OPTIONS = ("-c", "core.fsmonitor=false", "--literal-pathspecs", "--no-optional-locks", "--no-pager")
# A partial clone would fetch what it lacks, through whatever transport it has configured.
_NO_FETCHING = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "GIT_TERMINAL_PROMPT": "0"}
# A hook is given these relative to where it started. git finds them again from the top.
_LOCATION = ("GIT_DIR", "GIT_WORK_TREE", "GIT_PREFIX", "GIT_COMMON_DIR")


def repository_top(folder: Path) -> Path | None:
    return next((above for above in (folder, *folder.parents) if os.path.exists(above / ".git")), None)


def start_git(top: Path, *arguments: str) -> "Popen[bytes]":
    from subprocess import PIPE, Popen

    environ = {name: value for name, value in os.environ.items() if name not in _LOCATION} | _NO_FETCHING
    try:
        command = ["git", *_SAFE_OPTIONS, *arguments]
        return Popen(command, cwd=top, env=environ, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    except OSError as error:
        raise TfgateError(f"Cannot run git: {error.strerror}.") from error


def git(top: Path, *arguments: str) -> str | None:
    """What git prints. None when it answers "no" by exiting 1, and an error for any other failure."""
    process = start_git(top, *arguments)
    out, err = process.communicate()
    if process.returncode not in (0, 1):
        raise TfgateError(f"git {arguments[0]} failed: {os.fsdecode(err).strip()}")
    return None if process.returncode else os.fsdecode(out)


def unignored_paths(top: Path, scope: str) -> set[str]:
    """What is tracked or could be, under `scope`. Empty when git cannot say."""
    if not os.path.exists(top / ".git"):
        return set()
    try:
        listed = git(top, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", scope or ".")
    except TfgateError:
        return set()
    return set((listed or "").split("\0")) - {""}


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
