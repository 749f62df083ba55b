"""A state backend on loopback that has no state, and takes none."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _RefusesWrites(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(404 if self.command == "GET" else 403)
        self.end_headers()

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def refusing_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), _RefusesWrites) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/s"
        finally:
            server.shutdown()
