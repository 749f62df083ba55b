"""Every command does its work, and keeps its exit code, when nobody reads what it prints."""

import os
import pty
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.ci.projects import call, deploy, ran
from tests.ci.services import GitLab

SCHEDULES = """
schedule "first" {
  cron    = "@yearly"
  command = "apply"
  only    = [deploy.a]
}
schedule "second" {
  cron         = "@yearly"
  command      = "apply"
  only         = [deploy.b]
  auto_approve = true
}
"""
LOSSES = {
    "pipe": os.pipe,
    "socket": lambda: [end.detach() for end in socket.socketpair()],
    "terminal": pty.openpty,
}


@pytest.fixture
def unread(sandbox):
    def run(*arguments, loss="pipe", env=None):
        if loss == "closed":
            command = ["sh", "-c", 'exec "$@" >&- 2>&-', "sh", sys.executable, "-m", "tfgate", *arguments]
            return subprocess.run(command, cwd=sandbox.root, env=os.environ | sandbox.env).returncode
        with ExitStack() as stack:
            reading, writing = LOSSES[loss]()
            os.close(reading)
            stack.callback(os.close, writing)
            return sandbox.start(*arguments, stdout=writing, stderr=writing, env=env).wait(120)

    return run


@pytest.mark.parametrize("loss", [*LOSSES, "closed"])
def test_a_tick_goes_on_to_its_next_schedule(sandbox, unread, loss):
    sandbox.write({"tfgate.hcl": deploy("a") + deploy("b") + SCHEDULES})
    assert unread("tick", loss=loss) == 3
    assert ran(sandbox) == ["b"]


def test_other_commands_and_errors_keep_their_codes(sandbox, unread):
    sandbox.write({"tfgate.hcl": deploy("a")})
    assert unread("apply", loss="closed") == 3
    codes = {"status --exit-code": 3, "check": 0, "graph": 0, "--help": 0, "plan --nonsense": 2, "tick": 1}
    assert {command: unread(*command.split()) for command in codes} == codes


def test_a_job_still_records_what_it_holds(sandbox, unread, minio, tmp_path):
    sandbox.env |= minio.env | {"TFGATE_STORE": f"s3://{minio.bucket()}"}
    call(sandbox.write({"tfgate.hcl": deploy("a")}), "plan", "--out", "r.json", env={"TFGATE_STORE": "local"})
    sandbox.write({"tfgate.hcl": deploy("a", run="echo edited >> ran")})
    with GitLab() as gitlab:
        gitlab.review = (sandbox.root / "r.json").read_bytes()
        env = gitlab.environ(GITHUB_STEP_SUMMARY=str(tmp_path / "no such folder/summary"))
        call(sandbox, "ci", "begin", env=env)
        assert unread("ci", "apply", env=env) == 3
        assert "deploy.a: will run" in call(sandbox, "ci", "continue", env=env, code=3).out


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_report_that_a_full_disk_loses_is_a_failure(sandbox):
    with open("/dev/full", "w") as full:
        process = sandbox.write({"tfgate.hcl": deploy("a")}).start("graph", stdout=full)
        assert process.communicate()[1] == "Error: [Errno 28] No space left on device\n"
    assert process.returncode == 1


def test_a_slow_reader_of_a_non_blocking_pipe_gets_everything(sandbox):
    sandbox.write({"tfgate.hcl": deploy("a", "for_each = toset(range(1000))")})
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    process = sandbox.start("ci", "--matrix", stdout=writing, stderr=None)
    os.close(writing)
    with open(reading, "rb", buffering=0) as pipe:
        printed = b"".join(iter(lambda: pipe.read(64), b""))
    assert process.wait() == 0
    assert printed.decode() == call(sandbox, "ci", "--matrix").out
