"""Why a request to a shared store failed, and whether to send it again."""

import html
import os
import random
import re
import threading
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from tfgate.model.diagnostics import TfgateError

RETRY_VARIABLE = "TFGATE_STORE_RETRY_SECONDS"
# Half of a lease, so that an outage which a run survives does not cost it its claim.
RETRY_SECONDS = 30.0
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 2.0
MAX_REASON = 600

# S3 gives these with a status of 200, 400 or 409.
_PASSING_CODES = {
    "ConditionalRequestConflict",
    "InternalError",
    "OperationAborted",
    "RequestTimeout",
    "ServiceUnavailable",
    "SlowDown",
}
# Failures with no status that waiting cannot mend.
_LASTING = re.compile(r"certificate|builder error|redirect|DeleteObjects request failed|Azure CLI", re.I)
_SECRET_VARIABLE = re.compile(
    r"(AWS|GOOGLE|AZURE|ARM|ACTIONS|SYSTEM)_.*(SECRET|TOKEN|KEY|PASSWORD|CERTIFICATE|CREDENTIALS)"
)
_SECRET_FIELD = re.compile(
    r"""((?:token|secret|key|password|assertion)\\?["']\s*:\s*\\?["']|\b(?:sig|signature|token)=)[^"'&\s]+""",
    re.I,
)

T = TypeVar("T")


class Failure(Exception):
    """`status` is HTTP's, or 0 where there was no answer. `code` is the service's own word."""

    def __init__(self, reason: str, may_pass: bool = False, status: int = 0, code: str = "") -> None:
        super().__init__(reason)
        self.may_pass, self.status, self.code = may_pass, status, code

    @property
    def is_absent(self) -> bool:
        """A missing bucket is not an empty record."""
        return self.status == 404 and self.code not in ("NoSuchBucket", "ContainerNotFound")

    @property
    def is_lost_race(self) -> bool:
        """Azure also answers 409 and 412 for a blob that is locked or immutable."""
        if self.status == 409:
            return self.code in ("", "BlobAlreadyExists")
        return self.status in (304, 412) and not self.code.startswith("Lease")

    @property
    def is_expired(self) -> bool:
        return self.status == 401 or self.code in ("ExpiredToken", "TokenRefreshRequired")


def failure_of(error: Exception, is_request: bool) -> Failure:
    """Reads an error of obstore, which has the status and the body only as text."""
    text, _, debug = str(error).partition("\n\nDebug source:")
    answer = re.search(r"status code: (\d{3}) ?([^:]*): ?(.*)", text, re.S)
    # Azure deletes in a batch, whose inner answer is worded in another way.
    answer = answer or re.search(r"\(code: (\d{3})\)()()", text)
    if answer is None:
        code = _first(r"\(code: (\w+)\)", text)
        text = re.sub(r"^Generic \w+ error: |Error performing [A-Z]+ \S+ in \S+ - ", "", text)
        # The summary of a failed connection says only "error sending request".
        causes = re.findall(r'message: "(.*)"|error: "(.*)"|(InvalidCertificate|IncompleteMessage)', debug)
        cause = "".join(causes[-1]) if causes else ""
        reason = text if cause in text else f"{text}: {cause}"
        return Failure(
            reason, code in _PASSING_CODES or (is_request and not _LASTING.search(reason)), 0, code
        )
    status, (code, message) = int(answer[1]), explained(answer[3] if answer[2] or answer[3] else text)
    may_pass = status in (408, 429) or (status >= 500 and status != 501) or code in _PASSING_CODES
    reason = ": ".join(filter(None, (f"{status} {answer[2]}".strip(), code, message)))
    # A token service's 404 says nothing about the object.
    return Failure(reason, may_pass, 0 if "token request" in text else status, code)


def explained(body: str) -> tuple[str, str]:
    """An answer's code and message. The rest is left out, because S3 echoes the session token there."""
    code = _first(r'<Code>(.*?)</Code>|"(?:code|error)": ?"(.*?)"', body)
    message = _first(r'<Message>(.*?)</Message>|"(?:message|error_description)": ?"((?:[^"\\]|\\.)*)"', body)
    if not (code or message or "<" in body or "{" in body):
        message = body
    # Google names the missing permission in its details, and Azure ends a message with an id and a time.
    parts = message.partition("\nRequestId:")[0], _first(r"<Details>(.*?)</Details>", body)
    return code, html.unescape(" ".join(filter(None, parts)))


def _first(pattern: str, text: str) -> str:
    found = re.search(pattern, text, re.S)
    return "".join(found.groups("")) if found else ""


def without_secrets(text: str, known: Iterable[str]) -> str:
    """One line of a bounded length. A library or a helper program can quote what it was given."""
    given = (value for name, value in os.environ.items() if _SECRET_VARIABLE.fullmatch(name))
    secrets = {*known, *(value for value in given if not os.path.isfile(value))}
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***") if len(secret) >= 8 else text
    text = re.sub(r"eyJ[\w-]+\.[\w-]+\.[\w-]*|(?<=://)[^/@\s]+(?=@)", "***", text)
    text = " ".join(_SECRET_FIELD.sub(r"\1***", text).split())
    return text if len(text) <= MAX_REASON else f"{text[:MAX_REASON]}…"


class Retries:
    """obstore's own retries stay off. They leave out a conditional write that timed out or was reset."""

    def __init__(self) -> None:
        given = os.environ.get(RETRY_VARIABLE)
        if given and not re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?", given):
            raise TfgateError(f"{RETRY_VARIABLE} must be a number of seconds.")
        self.seconds = float(given or RETRY_SECONDS)
        self._thread = threading.local()

    def run(self, attempt: Callable[[], T]) -> T:
        pause, deadline = FIRST_PAUSE, None
        # A thread that has just given up is cleaning up, and must not wait again for each step of that.
        if time.monotonic() < getattr(self._thread, "hurried_until", 0):
            deadline = time.monotonic()
        while True:
            try:
                return attempt()
            except Failure as failure:
                if not failure.may_pass:
                    raise
                # The time counts from the first failure, so a request that hung is still sent again.
                now = time.monotonic()
                deadline = deadline or now + self.seconds
                if now >= deadline:
                    self._thread.hurried_until = now + LONGEST_PAUSE
                    raise
            time.sleep(min(random.uniform(pause / 2, pause), deadline - now))
            pause = min(LONGEST_PAUSE, pause * 2)
