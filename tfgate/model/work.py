"""What a check, deploy or probe does, once its arguments are known."""

from collections.abc import Mapping

from msgspec import Struct


class Assertion(Struct, frozen=True):
    holds: bool
    message: str


class Http(Struct, frozen=True):
    url: str
    method: str
    # Empty accepts any 2xx.
    statuses: tuple[int, ...]
    contains: str | None
    headers: Mapping[str, str]
    response_headers: Mapping[str, str]
    body: str | None
    ca_file: str | None
    timeout: float


class Tcp(Struct, frozen=True):
    host: str
    port: int
    timeout: float


class File(Struct, frozen=True):
    # A glob.
    path: str
    min_bytes: int


class Work(Struct, frozen=True):
    assertions: tuple[Assertion, ...]
    sensor: Http | Tcp | File | None
    backoff: float
    interval: float
    successes: int
    skip_on_timeout: bool


class Observation(Struct, frozen=True):
    passed: bool
    # It is stored, so it holds no header, query or body.
    text: str
