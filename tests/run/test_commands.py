import json
import os
import pty
import select
import signal
import socket
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from xml.etree import ElementTree

import pytest
import trustme

from tests.minio import free_port
from tests.platforms import lines, provisioner, sh, stack, state, until
from tests.sandbox import finish, wait_for


def block(kind, name, *arguments):
    return f'{kind} "{name}" {{\n' + "\n".join(arguments) + "\n}\n"


def apply(sandbox, *blocks, code=0, flags=()):
    return sandbox.write({"tfgate.hcl": "".join(blocks)}).json("apply", "--auto-approve", *flags, code=code)


def test_words_reach_a_command_as_they_are(sandbox):
    word = 'a b; $(touch pwned) `x` "é" *'
    sandbox.write({"sub dir/show.sh": '#!/bin/sh\nprintf %s "$1" > ../seen\n'})
    apply(sandbox, block("check", "c", f"run = {json.dumps(['./show.sh', word])}", 'dir = "sub dir"'))
    assert sandbox.read("seen") == word


def test_retries_share_one_key_and_only_the_last_attempt_publishes(sandbox):
    script = (
        "echo $TFGATE_ATTEMPT $TFGATE_IDEMPOTENCY_KEY $TFGATE_RUN_ID >> tries; "
        'echo x > $TFGATE_ARTIFACTS/try$TFGATE_ATTEMPT; echo "{\\"n\\": $TFGATE_ATTEMPT}" > $TFGATE_OUTPUT; '
        "[ $TFGATE_ATTEMPT = 3 ]"
    )
    result = apply(
        sandbox,
        block("deploy", "a", sh(script), "retries = 5", 'backoff = "10ms"'),
        block(
            "check",
            "b",
            sh("echo $N $(ls $A) > seen"),
            "env = { N = deploy.a.outputs.n, A = deploy.a.artifacts }",
        ),
    )
    tries = [line.split() for line in lines(sandbox, "tries")]
    assert [(t[0], t[2]) for t in tries] == [(str(n), result.json["run_id"]) for n in (1, 2, 3)]
    assert len({t[1] for t in tries}) == 1
    assert sandbox.read("seen") == "3 try3\n"


def test_only_a_clean_exit_with_good_outputs_is_success(sandbox):
    sandbox.write({"plain.sh": "echo", "crlf.sh": b"#!/bin/sh\r\ntrue\r\n"})
    result = apply(
        sandbox,
        block("check", "missing", 'run = ["no-such-program"]'),
        block("check", "plain", 'run = ["./plain.sh"]'),
        block("check", "crlf", 'run = ["./crlf.sh"]'),
        block("check", "list", sh("echo [1] > $TFGATE_OUTPUT")),
        block("check", "link", sh("ln -s /etc/passwd $TFGATE_ARTIFACTS/x")),
        block("check", "trap", sh("trap 'exit 0' TERM; sleep 30 & wait"), 'timeout = "300ms"'),
        block("check", "quiet", 'run = ["true"]'),
        block("check", "reader", 'run = ["echo", check.quiet.outputs.absent]'),
        code=1,
    )
    expected = {
        "missing": "No such file",
        "plain": "Make it executable",
        "crlf": "CRLF",
        "list": "one JSON object",
        "link": "not a plain file",
        "trap": "timed out",
        "reader": "check.quiet has no output absent",
    }
    for name, words in expected.items():
        stage = result.stages[f"check.{name}"]
        assert stage["status"] == "failed" and words in stage["reason"], stage


def test_a_retry_and_the_next_holder_wait_until_the_process_has_really_gone(sandbox):
    lingering = "(trap 'echo told >> log; sleep 0.4; echo gone >> log; exit' TERM; sleep 30 & wait) & wait"
    apply(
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


def test_when_can_use_outputs_and_a_skipped_gate_holds(sandbox):
    result = apply(
        sandbox,
        block("check", "a", sh("echo '{\"go\": false}' > $TFGATE_OUTPUT")),
        block("check", "gate", 'run = ["true"]', "when = check.a.outputs.go", "gates = [deploy.d]"),
        block("deploy", "d", sh("touch ran")),
        code=3,
    )
    assert result.statuses == {"check.a": "succeeded", "check.gate": "skipped", "deploy.d": "held"}
    assert not (sandbox.root / "ran").exists()


@contextmanager
def serving(statuses, tls=None):
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(dict(self.headers))
            self.send_response(statuses[min(len(requests), len(statuses)) - 1])
            self.send_header("X-Version", "7")
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(b"all well")

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}/", requests
        server.shutdown()


def probe(name, sensor, *arguments, timeout="1s"):
    return block("probe", name, f'timeout = "{timeout}"', 'interval = "20ms"', sensor, *arguments)


def http(url, *arguments):
    return f'http {{\n url = "{url}"\n' + "\n".join(arguments) + "\n}"


def test_a_probe_needs_its_successes_in_a_row_and_asks_again_on_every_run(sandbox):
    with serving([200, 503, 200, 200]) as (url, requests):
        sensor = http(f"{url}?key=hush", 'headers = { Authorization = "Bearer hush" }', 'contains = "well"')
        result = apply(sandbox, probe("p", sensor, "successes = 2", timeout="30s"))
        assert len(requests) == 4 and requests[0]["Authorization"] == "Bearer hush"
        assert ["gave 503" in line for line in result.stages["probe.p"]["evidence"]] == [
            False,
            True,
            False,
            False,
        ]
        assert "hush" not in result.out + result.err
        sandbox.tfgate("apply", code=0)
        assert len(requests) == 6


def test_probes_fail_for_the_reason_that_they_saw(sandbox):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(sandbox.root / "ca.pem")
    with (
        serving([200]) as (url, _),
        serving([302]) as (moved, _),
        serving([200], tls) as (secure, _),
        socket.create_server(("127.0.0.1", 0)) as silent,
    ):
        port = silent.getsockname()[1]
        result = apply(
            sandbox,
            probe("body", http(url, 'contains = "ready"'), timeout="3s"),
            probe("header", http(url, 'response_headers = { X-Version = "8" }'), timeout="3s"),
            probe("redirect", http(moved), timeout="3s"),
            probe("untrusted", http(secure), timeout="3s"),
            probe("silent", http(f"http://127.0.0.1:{port}")),
            probe("closed", f'tcp {{\n host = "127.0.0.1"\n port = {free_port()}\n}}'),
            probe("command", sh("echo not yet; false")),
            probe("late", 'file {\n path = "*.csv"\n}', 'on_timeout = "skip"'),
            probe(
                "trusted",
                http(secure, 'ca_file = "ca.pem"', 'response_headers = { x-version = "7" }'),
                timeout="30s",
            ),
            probe("open", f'tcp {{\n host = "127.0.0.1"\n port = {port}\n}}', timeout="30s"),
            code=1,
            flags=("--parallelism", 10),
        )
    expected = {
        "body": ("failed", "lacks the expected text"),
        "header": ("failed", "X-Version is different"),
        "redirect": ("failed", "gave 302"),
        "untrusted": ("failed", "CERTIFICATE_VERIFY_FAILED"),
        "silent": ("failed", "no answer"),
        "closed": ("failed", "refused"),
        "command": ("failed", "exited 1"),
        "late": ("skipped", "no file matches"),
        "trusted": ("succeeded", "gave 200"),
        "open": ("succeeded", "accepted"),
    }
    for name, (status, words) in expected.items():
        stage = result.stages[f"probe.{name}"]
        assert stage["status"] == status and words in stage["reason"], stage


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
    result = apply(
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
