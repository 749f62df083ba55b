import pytest

from tfgate.store.store import open_store


@pytest.fixture(params=["sqlite", "s3"])
def stored(request, sandbox):
    """A project on each kind of store."""
    if request.param == "s3":
        minio = request.getfixturevalue("minio")
        sandbox.env |= minio.env | {"TFGATE_STORE": f"s3://{minio.bucket()}/team"}
    return sandbox


@pytest.fixture
def store(stored, monkeypatch):
    for name, value in stored.env.items():
        monkeypatch.setenv(name, value)
    return open_store(stored.root, stored.env.get("TFGATE_STORE", "local"))
