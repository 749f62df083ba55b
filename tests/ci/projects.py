"""Projects that are loaded, and commands that run, in the test's own process."""

import contextlib
import io
import os
import signal
import sys
from unittest import mock

from tests.sandbox import Result
from tfgate.cli.main import main
from tfgate.files.tree import WorkTree
from tfgate.platform.source import Variables
from tfgate.project.load import load_project

STORE = 'settings {\n  store = "s3://bucket/tfgate"\n}\n'


def load(sandbox, manifest=None):
    if manifest is not None:
        sandbox.write({"tfgate.hcl": manifest})
    return load_project(WorkTree(sandbox.root), Variables(environ=sandbox.env))


def call(sandbox, *arguments, code=0, env=None):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    handler = signal.getsignal(signal.SIGTERM)
    with (
        contextlib.chdir(sandbox.root),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        mock.patch.dict(os.environ, sandbox.env | (env or {})),
        mock.patch.object(sys, "argv", ["tfgate", *map(str, arguments)]),
    ):
        try:
            main()
        except SystemExit as ending:
            result = Result(ending.code or 0, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
    signal.signal(signal.SIGTERM, handler)
    assert result.code == code, f"exit {result.code}\n{result.out}\n{result.err}"
    return result


def deploy(name, *lines, run=None):
    """A deploy that adds its name to the file `ran`."""
    run = run or f"echo {name} >> ran"
    return "\n".join([f'deploy "{name}" {{', f'run = ["sh", "-c", "{run}"]', *lines, "}\n"])


def ran(sandbox):
    return sandbox.read("ran").split() if (sandbox.root / "ran").exists() else []
