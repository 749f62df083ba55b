"""What each cloud's module gives: where the bucket is, and credentials that renew themselves."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import inf
from typing import Any

from tfgate.store.failures import Failure

INSTALL = "Install tfgate with its store extra."
RENEW_EARLY_SECONDS = 300.0
# The least time between two requests for credentials that still work.
RENEW_PAUSE_SECONDS = 10.0


@dataclass(frozen=True, repr=False)
class Grant:
    # The fields of obstore's credential for that cloud.
    values: Mapping[str, str | None]
    expires: float = inf


class Credentials:
    """A credential provider for obstore. The ones that obstore ships give AWS keys a fixed 30 minutes,
    whatever is left of them, and turn a library's error into text that can hold a secret."""

    def __init__(self, source: str, fetch: Callable[[], Grant]) -> None:
        """`source` says where they come from, for messages."""
        self.source, self._fetch = source, fetch
        self.secrets: set[str] = set()
        self._grant: Grant | None = None
        self._due = 0.0
        self._lock = threading.Lock()

    def renew(self, refused: Grant | None = None) -> Grant:
        """Fetches them if they are due, or if the service has called these very ones expired."""
        with self._lock:
            if self._grant and self._grant is not refused and time.time() < self._due:
                return self._grant
            try:
                with explaining():
                    self._grant = self._fetch()
            except Failure as failure:
                if self._grant is None:
                    raise
                if self._grant is refused or time.time() >= self._grant.expires:
                    # Credentials that have worked once are set up rightly, so their service may come back.
                    raise Failure(str(failure), may_pass=True) from None
            self.secrets.update(filter(None, self._grant.values.values()))
            soonest = min(time.time() + RENEW_PAUSE_SECONDS, self._grant.expires)
            self._due = max(self._grant.expires - RENEW_EARLY_SECONDS, soonest)
            return self._grant

    def replace(self, refused: Grant | None) -> bool:
        """Whether there are other credentials than those which the service has called expired."""
        return refused is not None and self.renew(refused).values != refused.values

    def __call__(self) -> dict[str, Any]:
        assert self._grant, "`renew` comes before each request"
        # An expiry of now keeps obstore from holding a copy of its own.
        return {**self._grant.values, "expires_at": datetime.now(UTC)}


@dataclass
class Access:
    # obstore's settings, which win over those that it reads from the environment.
    config: dict[str, str]
    # None where the environment has credentials that obstore reads by itself.
    credentials: Credentials | None
    endpoint: str = ""
    client_options: dict[str, Any] = field(default_factory=dict)
    # Gives the settings that mend a failure, if there are any.
    correction: Callable[[Failure], dict[str, str]] = lambda failure: {}


@contextmanager
def explaining() -> Iterator[None]:
    """The clouds' libraries raise errors of every type for a bad file, helper program or answer."""
    try:
        yield
    except Failure:
        raise
    except ModuleNotFoundError as error:
        raise Failure(f"its credentials need the module {error.name}. {INSTALL}") from None
    except Exception as error:
        named = isinstance(error, LookupError | TypeError | AttributeError) or not str(error)
        raise Failure(f"{type(error).__name__}: {error}" if named else str(error)) from None


def first_set(*names: str) -> str:
    """The name of the first of these variables that has a value. CI sets a missing secret to nothing."""
    return next((name for name in names if os.environ.get(name)), "")


def setting(*names: str) -> str:
    return os.environ.get(first_set(*names), "")


def is_on(*names: str) -> bool:
    return setting(*names).lower() in ("1", "t", "true", "on", "yes", "y")
