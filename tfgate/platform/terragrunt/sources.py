"""Where the `source` of a unit or of a template leads."""

import re

from tfgate.model.values import Value
from tfgate.platform.terragrunt.files import Files

_REMOTE = re.compile(r"[\w+.-]+(::|://)|[\w.-]+@|[\w-]+(\.[\w-]+)+[:/]")


def local_folder(files: Files, start: str, source: Value) -> str | None:
    """None for a source that Terragrunt would fetch, or that is not known. It can raise OutOfReach."""
    if not isinstance(source, str):
        return None
    path = source.removeprefix("file::").removeprefix("file://").partition("?")[0].replace("\\", "/")
    if not path or (_REMOTE.match(path) and not files.kind(files.located(start, path))):
        return None
    folder = files.located(start, path)
    # An archive is unpacked first.
    return None if files.kind(files.located(start, path.partition("//")[0] or path)) == "file" else folder


def remote_folder(source: str) -> str:
    """The folder that a remote source names inside its repository, or "" for the top."""
    address = source.partition("?")[0].split("://", 1)[-1].lstrip("/")
    return address.partition("//")[2].strip("/")
