"""The folder where tfgate keeps what belongs to one checkout."""

import os
import stat
from pathlib import Path

from tfgate.model.diagnostics import TfgateError

HOME = ".tfgate"


def private_folder(root: Path) -> Path:
    """Create `.tfgate/`, which only its owner can read and git ignores."""
    folder = root / HOME
    try:
        if folder.is_symlink():
            raise TfgateError(f"{folder} is a symbolic link, which tfgate does not write through. Remove it.")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.stat()
        if stat.S_IMODE(status.st_mode) != 0o700 and status.st_uid == os.geteuid():
            folder.chmod(0o700)
        if not os.path.lexists(folder / ".gitignore"):
            (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise TfgateError(f"Cannot create {folder}: {error.strerror}.") from error
    return folder
