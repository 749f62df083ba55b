"""What a person sees of a run: the prompt and the report."""

import json
import os
import pty
import select
from xml.etree import ElementTree

from tests.platforms import apply_blocks, block, sh, stack, state
from tests.sandbox import wait_for


class Terminal:
    def __init__(self, sandbox, *arguments, env=None):
        self.screen, (self.keyboard, other) = "", pty.openpty()
        env = {"TERM": "xterm", "CI": "", "COLUMNS": "120", "LINES": "30"} | (env or {})
        self.process = sandbox.start(*arguments, env=env, stdin=other, stdout=other, stderr=other)
        os.close(other)

    def expect(self, text, count=1):
        while self.screen.count(text) < count:
            assert select.select([self.keyboard], [], [], 90)[0], self.screen
            self.screen += os.read(self.keyboard, 65536).decode(errors="replace")

    def finish(self):
        self.expect(" ended: ")
        try:
            self.expect("never")
        except OSError:
            os.close(self.keyboard)
        return self.process.wait(60)


def test_a_terminal_is_asked_one_stack_at_a_time_while_other_work_goes_on(project):
    manifest = block("stack", "a", 'path = "a"') + block("stack", "b", 'path = "b"')
    manifest += block("check", "meanwhile", sh("touch ran"))
    project.write({"tfgate.hcl": manifest, "a/main.tf": stack('"for-a"'), "b/main.tf": stack('"for-b"')})
    terminal = Terminal(project, "apply", "--parallelism", 1, env={"NO_COLOR": "1"})
    terminal.expect("Apply this plan to stack.a? [yes/no]")
    wait_for((project.root / "ran").exists)
    assert '"for-a"' in terminal.screen and "for-b" not in terminal.screen
    os.write(terminal.keyboard, b"yes\n")
    terminal.expect("Apply this plan to stack.b? [yes/no]")
    os.write(terminal.keyboard, b"no\n")
    assert terminal.finish() == 3
    assert state(project, "a") and not state(project, "b")
    assert "\x1b[32m" not in terminal.screen and "\x1b[33m" not in terminal.screen


def test_reports_keep_names_as_text(sandbox):
    key = '<a href="x">&\n::error::[red]'
    result = apply_blocks(
        sandbox,
        block("check", "c", f"for_each = [{json.dumps(key)}]", sh("printf 'oh\\033[2J no\\0'; false")),
        code=1,
    )
    [stage] = result.json["stages"]
    assert stage["id"] == f"check.c[{json.dumps(key)}]" and stage["error"] == "oh no"
    assert all(line.startswith("[check.c[") for line in result.err.splitlines())
    case = ElementTree.fromstring(sandbox.tfgate("status", "--format", "junit").out).find(".//testcase")
    assert case.get("name") == stage["id"] and case.find("failure") is not None
    assert "oh no" in sandbox.tfgate("logs", stage["id"], code=0).out


def test_a_reader_that_has_gone_changes_neither_the_run_nor_its_exit_code(sandbox):
    reading, writing = os.pipe()
    os.close(reading)
    sandbox.write({"tfgate.hcl": block("deploy", "d", sh("touch ran"))})
    for flags, code in (((), 3), (("--auto-approve",), 0)):
        assert sandbox.start("apply", *flags, stdout=writing, stderr=writing).wait() == code
    os.close(writing)
    assert (sandbox.root / "ran").exists()
