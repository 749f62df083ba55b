import os
import shutil
import ssl
from types import SimpleNamespace

import pytest
import trustme

from tests.sandbox import need
from tests.store.clouds import AZURITE, Azurite, Bucket, SignIn, serving
from tfgate.store.store import open_store


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    certificate, context = authority.issue_cert("127.0.0.1"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(context)
    authority.cert_pem.write_to_path(folder / "authority.pem")
    certificate.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    return SimpleNamespace(
        context=context, authority=folder / "authority.pem", certificate=folder / "server.pem"
    )


@pytest.fixture(scope="session")
def azurite(tmp_path_factory, tls):
    need(AZURITE.exists() and shutil.which("node"), "Azurite")
    server = Azurite(tmp_path_factory.mktemp("azurite"), tls.certificate, tls.authority)
    yield server
    server.stop()


@pytest.fixture
def isolated(monkeypatch, tmp_path):
    """None of the machine's cloud settings. Each library's search for the machine's identity is off or ends
    on loopback, and a proxy there fails any test that names another host."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(
            (
                "GOOGLE_",
                "GCE_",
                "CLOUDSDK_",
                "AZURE_",
                "ARM_",
                "IDENTITY_",
                "MSI_",
                "MSAL_",
                "ACTIONS_",
                "SYSTEM_",
                "SERVICE_ACCOUNT",
            )
        ):
            monkeypatch.delenv(name)
    strays = SignIn()
    (tmp_path / "home").mkdir()
    with serving(strays) as url:
        env = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "AZURE_POD_IDENTITY_AUTHORITY_HOST"), url)
        env |= dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_IP"), url.removeprefix("http://"))
        env |= {"NO_PROXY": "127.0.0.1", "NO_GCE_CHECK": "true", "HOME": str(tmp_path / "home")}
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        yield tmp_path / "home"
    assert strays.requests == []


@pytest.fixture
def bucket(isolated, monkeypatch):
    """The mock, as the endpoint of both S3 and GCS."""
    mock = Bucket()
    with serving(mock) as mock.url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", mock.url)
        monkeypatch.setenv("GOOGLE_STORAGE_CUSTOM_ENDPOINT", f"{mock.url}/storage/v1/")
        monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", "google-test-token")
        yield mock


@pytest.fixture
def sign_in(isolated, tls, monkeypatch):
    """The mock of every token service. `url` is plain, and `secure_url` is for clients that insist on TLS."""
    mock = SignIn()
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tls.authority))
    with serving(mock) as mock.url, serving(mock, tls.context) as mock.secure_url:
        yield mock


@pytest.fixture(params=["sqlite", "s3", "gs", "az"])
def stored(request, sandbox):
    """A project on each kind of store."""
    if request.param == "s3":
        minio = request.getfixturevalue("minio")
        sandbox.env |= minio.env | {"TFGATE_STORE": f"s3://{minio.bucket()}/team"}
    elif request.param == "gs":
        request.getfixturevalue("bucket").write_gap = 1.0 if os.environ.get("ALL_FAULTS") else 0.1
        sandbox.env["TFGATE_STORE"] = "gs://records/team"
    elif request.param == "az":
        azurite = request.getfixturevalue("azurite")
        request.getfixturevalue("isolated")
        sandbox.env |= azurite.env | {"TFGATE_STORE": f"az://{azurite.container()}/team"}
    return sandbox


@pytest.fixture
def store(stored, monkeypatch):
    for name, value in stored.env.items():
        monkeypatch.setenv(name, value)
    return open_store(stored.root, stored.env.get("TFGATE_STORE", "local"))
