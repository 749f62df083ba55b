"""Where backends differ for a run: some write a state when it is read, and some run the engine themselves."""

import math
import re
from collections.abc import Callable

from tfgate.engine.init import Opens
from tfgate.engine.program import Cli, EngineFailed
from tfgate.terraform.formats.backends import HCP_BACKENDS, creates_state_on_reading

# A stack that reads a workspace ahead of its turn can lock it for a moment, to create it.
_LEAST_LOCK_WAIT = 10
# What a backend says when it may not write the empty state of a new workspace. A plan takes no other lock.
_CANNOT_CREATE_STATE = re.compile(
    r'failed to lock [\w ]*state|writing\s+"gs://\S*"\s+failed|failed to upload state|cannot create resource',
    re.I,
)


def lock_flag(backend: str | None, seconds: float) -> str:
    """Under remote execution the timeout also cancels a queued run, so there is none by default."""
    return f"-lock-timeout={math.ceil(max(seconds, 0 if backend in HCP_BACKENDS else _LEAST_LOCK_WAIT))}s"


def init_without_writing(cli: Cli, backend: str | None, init: Callable[[Opens], None]) -> bool:
    """On some backends an init creates the default workspace's state, which a plan's role may not do.

    False when the stack has no state, and only its modules and providers could be installed.
    """
    tries: list[Opens] = ["default"] if cli.workspace == "default" else ["default", "own"]
    for opens in tries:
        try:
            init(opens)
            return True
        except EngineFailed as error:
            is_refused = creates_state_on_reading(backend, "default") and _CANNOT_CREATE_STATE.search(
                error.errors
            )
            is_missing = opens == "own" and f'workspace "{cli.workspace}" does not exist' in error.errors
            if error.exit.cause or not (is_refused or is_missing):
                raise
    init("none")
    return False


def is_new_workspace(cli: Cli, backend: str | None) -> bool:
    """Whether opening it would create it. The engine lists the default one whether or not it has a state."""
    if cli.workspace in (None, "default") or not creates_state_on_reading(backend, str(cli.workspace)):
        return False
    listed = cli.run("workspace list", env={"TF_WORKSPACE": None, "TF_LOG": "warn", "TF_LOG_PATH": None})[1]
    # The s3 backend only logs that it was not allowed to list them.
    if "Unable to list" in listed:
        return False
    return cli.workspace not in (line.removeprefix("*").strip() for line in listed.splitlines())


def has_remote_execution(cli: Cli) -> bool:
    """No code says a workspace's execution mode. Under remote execution the engine refuses this plan."""
    flags = "-lock=false", "-parallelism=1", "-refresh=false", "-target=terraform_data.tfgate_none"
    said = cli.run("plan", "-input=false", *flags, accept=(0, 1))[1]
    return bool(re.search(r"Custom parallelism|^Running plan in", said, re.M))
