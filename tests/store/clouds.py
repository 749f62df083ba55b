"""The clouds on loopback: Azurite, a mock of the XML API that S3 and GCS share, and a mock for sign-ins."""

import base64
import itertools
import json
import os
import re
import socket
import ssl
import struct
import subprocess
import threading
import time
import urllib.request
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.message import Message
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.minio import free_port
from tests.sandbox import REPOSITORY, wait_for

AZURITE = REPOSITORY / ".tools/node/node_modules/.bin/azurite-blob"
# In place of an answer: the connection is reset.
RESET = "reset"


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))


@contextmanager
def serving(answer, tls=None):
    """Gives the URL. `answer` gives a status, a body and perhaps headers. A dict is sent as JSON."""

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
            found = answer(
                Request(self.command, unquote(url.path), dict(parse_qsl(url.query)), self.headers, body)
            )
            if found == RESET:
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                return self.connection.close()
            status, body, headers = (*found, {})[:3]
            if isinstance(body, dict):
                body, headers = json.dumps(body), {"Content-Type": "application/json"} | headers
            body = body.encode() if isinstance(body, str) else body
            # A client that has timed out has gone.
            with suppress(OSError):
                self.send_response(status)
                for name, value in ({"Content-Length": len(body)} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_CONNECT = handle_any

        def log_message(self, *arguments):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def error(status, code, message="", more=""):
    body = f"<Error><Code>{code}</Code><Message>{message}</Message>{more}</Error>"
    return status, f'<?xml version="1.0" encoding="UTF-8"?>\n{body}'


class Bucket:
    """Honours both clouds' conditions. It checks no signature, and keeps each request for a test to check."""

    def __init__(self):
        self.objects, self.requests, self.throttled = {}, [], 0
        # GCS takes one write a second to each object.
        self.write_gap = 0.0
        # A test sets this to answer in the bucket's place. None lets a request through.
        self.fault = lambda request: None
        self._written, self._generations, self._lock = {}, itertools.count(1), threading.Lock()

    def __call__(self, request):
        self.requests.append(request)
        return self.fault(request) or self.answer(request)

    @property
    def callers(self):
        """The AWS key ids and the bearer tokens that were used."""
        given = (request.headers.get("Authorization", "") for request in self.requests)
        return {found[1] for text in given if (found := re.search(r"(?:Credential=|Bearer )([^/]+)", text))}

    def answer(self, request):
        key = request.path.lstrip("/").partition("/")[2]
        with self._lock:
            if request.method == "POST":
                [key] = re.findall("<Key>(.*?)</Key>", request.body.decode())
                self.objects.pop(key, None)
                return 200, f"<DeleteResult><Deleted><Key>{key}</Key></Deleted></DeleteResult>"
            if request.method != "GET":
                return self._change(request, key)
            if not key:
                return self._list(request.query["prefix"])
            if key not in self.objects:
                return error(404, "NoSuchKey")
            return 200, self.objects[key][0], self._headers(key)

    def _headers(self, key):
        generation = self.objects[key][1]
        return {
            "ETag": f'"{generation}"',
            "x-goog-generation": generation,
            "Last-Modified": formatdate(usegmt=True),
        }

    def _list(self, prefix):
        row = "<Contents><Key>{}</Key><Size>1</Size><LastModified>2020-01-01T00:00:00Z</LastModified></Contents>"
        rows = "".join(row.format(key) for key in sorted(self.objects) if key.startswith(prefix))
        return 200, f"<ListBucketResult>{rows}</ListBucketResult>"

    def _change(self, request, key):
        if time.monotonic() < self._written.get(key, 0) + self.write_gap:
            self.throttled += 1
            return error(
                429, "SlowDown", "The object exceeded the rate limit for object mutation operations."
            )
        headers = request.headers
        wanted = (
            headers["x-goog-if-generation-match"] or headers["If-Match"] or (headers["If-None-Match"] and "0")
        )
        if wanted and wanted.strip('"') != str(self.objects.get(key, (b"", 0))[1]):
            return error(412, "PreconditionFailed")
        self._written[key] = time.monotonic()
        if request.method == "DELETE":
            return (204, "") if self.objects.pop(key, None) else error(404, "NoSuchKey")
        self.objects[key] = request.body, next(self._generations)
        return 200, "", self._headers(key)


class SignIn:
    """Answers each request from the first of `routes` whose key ends its path."""

    def __init__(self):
        self.routes, self.requests = {}, []

    def __call__(self, request):
        self.requests.append(request)
        found = next((found for end, found in self.routes.items() if request.path.endswith(end)), (404, ""))
        return found(request) if callable(found) else found

    def last(self, end):
        return [request for request in self.requests if request.path.endswith(end)][-1]


def entra_token(audience="https://storage.azure.com"):
    """Azurite checks a token's claims, and not its signature."""
    now = int(time.time())
    claims = {
        "aud": audience,
        "iss": "https://sts.windows.net/t/",
        "iat": now - 60,
        "nbf": now - 60,
        "exp": now + 3600,
    }
    parts = (json.dumps(part).encode() for part in ({"alg": "HS256", "typ": "JWT"}, claims, "unsigned"))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


class Azurite:
    ACCOUNT, KEY = "records", base64.b64encode(b"the key of the test account").decode()

    def __init__(self, folder, certificate, authority):
        port = free_port()
        self.url = f"https://127.0.0.1:{port}/{self.ACCOUNT}"
        self._tls = ssl.create_default_context(cafile=authority)
        self.env = {
            "AZURE_STORAGE_ENDPOINT": self.url,
            "AZURE_STORAGE_ACCOUNT_NAME": self.ACCOUNT,
            "AZURE_STORAGE_ACCOUNT_KEY": self.KEY,
            "SSL_CERT_FILE": str(authority),
        }
        self.process = subprocess.Popen(
            [
                *(AZURITE, "--blobHost", "127.0.0.1", "--blobPort", str(port), "--disableTelemetry"),
                *(
                    "--inMemoryPersistence",
                    "--silent",
                    "--oauth",
                    "basic",
                    "--cert",
                    certificate,
                    "--key",
                    certificate,
                ),
            ],
            cwd=folder,
            env=os.environ | {"AZURITE_ACCOUNTS": f"{self.ACCOUNT}:{self.KEY}"},
            stdout=subprocess.DEVNULL,
        )
        try:
            wait_for(lambda: self._listens(port))
        except BaseException:
            self.stop()
            raise

    def _listens(self, port):
        assert self.process.poll() is None, "Azurite did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def container(self):
        name = f"test-{uuid.uuid4().hex[:12]}"
        headers = {"Authorization": f"Bearer {entra_token()}", "x-ms-version": "2023-11-03"}
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=self._tls)
        )
        opener.open(
            urllib.request.Request(f"{self.url}/{name}?restype=container", None, headers, method="PUT")
        ).close()
        return name

    def stop(self):
        self.process.kill()
        self.process.wait()
