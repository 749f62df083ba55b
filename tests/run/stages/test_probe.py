"""Probes, against loopback servers."""

import socket
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import trustme

from tests.minio import free_port
from tests.platforms import apply_blocks, block, sh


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
        result = apply_blocks(sandbox, probe("p", sensor, "successes = 2", timeout="30s"))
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
        result = apply_blocks(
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
