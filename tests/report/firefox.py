"""Drives a stock Firefox over Marionette, its own protocol. Playwright needs a newer or a patched build."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager

from tests.sandbox import wait_for

# With port 0, Firefox picks a free one on loopback. With no DNS, it reaches none of its own services.
_PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True}


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self.send("NewSession")

    def _receive(self):
        size = b""
        while (digit := self._stream.read(1)) not in (b":", b""):
            size += digit
        return json.loads(self._stream.read(int(size)))

    def send(self, command, **parameters):
        """Runs a WebDriver command, and gives its value."""
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result.get("value")

    def _find(self, selector):
        [element] = self.send("FindElement", using="css selector", value=selector).values()
        return element

    def click(self, selector):
        self.send("ElementClick", id=self._find(selector))

    def type(self, selector, text):
        self.send("ElementSendKeys", id=self._find(selector), text=text)

    def text(self, selector):
        return self.send("GetElementText", id=self._find(selector))

    def evaluate(self, expression):
        return self.send("ExecuteScript", script=f"return {expression}", args=[])


@contextmanager
def running_firefox(program, folder):
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in _PREFERENCES.items())
    (folder / "user.js").write_text("".join(lines))
    process = subprocess.Popen(
        [program, "--headless", "--marionette", "--no-remote", "--profile", folder],
        env=os.environ | {"HOME": str(folder)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        port = folder / "MarionetteActivePort"
        wait_for(lambda: port.exists() and port.read_text())
        with socket.create_connection(("127.0.0.1", int(port.read_text())), 60) as connection:
            yield Firefox(connection.makefile("rwb"))
    finally:
        process.terminate()
        process.wait()
