"""Credentials renew themselves, and no failure shows them."""

import subprocess
import sys
import time

import pytest

from tfgate.store import access
from tfgate.store.access import Credentials, Grant
from tfgate.store.failures import Failure, without_secrets


def giving(*answers):
    left = list(answers)

    def fetch():
        if isinstance(found := left.pop(0), Exception):
            raise found
        return Grant({"token": found[0]}, time.time() + found[1])

    return Credentials("a test", fetch)


def test_credentials_are_renewed_early_and_kept_while_their_service_is_down(monkeypatch):
    monkeypatch.setattr(access, "RENEW_PAUSE_SECONDS", 0)
    credentials = giving(("first", 100), OSError("down"), ("second", 3600))
    assert [credentials.renew().values["token"] for _ in range(4)] == ["first", "first", "second", "second"]


def test_only_credentials_that_have_worked_are_waited_for():
    credentials = giving(OSError("wrong"), ("first", -1), OSError("down"))
    with pytest.raises(Failure, match="wrong") as raised:
        credentials.renew()
    assert not raised.value.may_pass
    credentials.renew()
    with pytest.raises(Failure, match="down") as raised:
        credentials.renew()
    assert raised.value.may_pass


@pytest.mark.parametrize(
    "text",
    [
        "bad value from-the-environment",
        "bad value from-a-grant",
        "{'access_token': 'from-a-library'}",
        '{"SecretAccessKey": "from-a-helper"}',
        "GET /c?sv=1&sig=from-a-url",
        "via http://me:from-a-proxy@127.0.0.1",
        "assertion eyJfrom-.eyJfrom-.from-",
    ],
)
def test_secrets_are_masked(monkeypatch, text):
    monkeypatch.setenv("ARM_CLIENT_SECRET", "from-the-environment")
    masked = without_secrets(text, ["from-a-grant"])
    assert "from-" not in masked and "***" in masked


def without(modules, url):
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({modules})); from tfgate.cli.main import main; main()"
    )
    command = ["env", f"TFGATE_STORE={url}", sys.executable, "-c", program, "status"]
    return subprocess.run(command, capture_output=True, text=True).stderr


def test_a_missing_library_is_named_and_plain_keys_need_none(bucket, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    modules = ["botocore", "google.auth", "azure"]
    assert "has no run yet" in without(modules, "s3://records")
    for url in ("s3://b?profile=p", "gs://b", f"az://c?storage_account_name=abc&endpoint={bucket.url}"):
        assert "Install tfgate with its store extra." in without(modules, url)
