"""Storage in S3, Google Cloud Storage or Azure Blob Storage."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import from_url

from tfgate.store.storage import Stored, StoreError


class ObjectStorage:
    def __init__(self, url: str) -> None:
        self.name = url
        settings: dict[str, Any] = {}
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        if url.startswith("s3://") and endpoint:
            settings["endpoint"] = endpoint
        # A store that is down must stop the run soon, not after minutes of retries.
        settings["retry_config"] = {"max_retries": 4, "retry_timeout": timedelta(seconds=20)}
        if settings.get("endpoint", "").startswith("http://"):
            settings["client_options"] = {"allow_http": True}
        with self._guarded():
            self._store = from_url(url, **settings)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            summary = re.split(r"\n|<\?xml", str(error))[0].strip()
            raise StoreError(f"The store {self.name} cannot be used: {summary}") from error

    def get(self, key: str) -> Stored | None:
        with self._guarded():
            try:
                found = self._store.get(key)
            except FileNotFoundError:
                return None
            version = {
                name: value for name, value in found.meta.items() if name in ("e_tag", "version") and value
            }
            return Stored(bytes(found.bytes()), version)

    def write(self, changes: Mapping[str, bytes | None]) -> None:
        with self._guarded():
            for key, data in changes.items():
                if data is not None:
                    self._store.put(key, data, use_multipart=False)
                    continue
                with suppress(FileNotFoundError):
                    self._store.delete(key)

    def swap(self, key: str, data: bytes, expected: Stored | None) -> bool:
        mode: Any = "create" if expected is None else expected.version
        with self._guarded():
            try:
                self._store.put(key, data, mode=mode)
            except (AlreadyExistsError, PreconditionError):
                return False
            return True

    def keys(self, folder: str) -> list[str]:
        with self._guarded():
            return sorted(item["path"] for item in self._store.list(folder).collect())
