"""Signals and timeouts reach each child once."""

import signal

import pytest

from tests.platforms import apply_blocks, block, lines, provisioner, sh, stack, state, until
from tests.sandbox import finish, wait_for


def test_a_retry_and_the_next_holder_wait_until_the_process_has_really_gone(sandbox):
    lingering = "(trap 'echo told >> log; sleep 0.4; echo gone >> log; exit' TERM; sleep 30 & wait) & wait"
    apply_blocks(
        sandbox,
        block(
            "check",
            "a",
            sh(f"echo a >> log; {lingering}"),
            'timeout = "1s"',
            "retries = 1",
            'backoff = "1ms"',
            'exclusive = "x"',
        ),
        block("check", "b", sh("echo b >> log"), 'exclusive = "x"'),
        code=1,
    )
    assert lines(sandbox, "log") == ["a", "told", "gone", "a", "told", "gone", "b"]


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_reaches_each_child_once_and_nothing_more_starts(sandbox, number, code):
    script = f"trap 'echo told >> log' TERM INT; touch up; {until('go')}; exit 0"
    slow = stack('"v"', provisioner("touch ../applying; exec sleep 60"))
    manifest = block("deploy", "a", sh(script)) + block("stack", "s", 'path = "s"')
    manifest += block("deploy", "after", sh("touch ran"), "needs = [deploy.a]", 'trigger = "all_done"')
    process = sandbox.write({"tfgate.hcl": manifest, "s/main.tf": slow}).start(
        "apply", "--auto-approve", "--format", "json"
    )
    wait_for(lambda: (sandbox.root / "up").exists() and (sandbox.root / "applying").exists())
    process.send_signal(number)
    wait_for(lambda: lines(sandbox, "log"))
    process.send_signal(number)
    while "Still waiting" not in process.stderr.readline():
        assert process.poll() is None
    sandbox.write({"go": ""})
    result = finish(process, code)
    assert result.statuses == {"deploy.a": "failed", "stack.s": "failed", "deploy.after": "not_started"}
    assert lines(sandbox, "log") == ["told"]
    assert state(sandbox, "s")["resources"][0]["instances"][0]["status"] == "tainted"
