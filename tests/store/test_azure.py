"""The store signs in as Terraform's `azurerm` backend would, and Azurite accepts it."""

import base64
import hmac
import json
import os
import time
from urllib.parse import urlencode

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import pkcs12

from tests.sandbox import Sandbox
from tests.store.clouds import Azurite, entra_token, error
from tfgate.store import azure
from tfgate.store.location import parse_location
from tfgate.store.objects import ObjectStorage
from tfgate.store.storage import StoreError

PRINCIPAL = {"ARM_TENANT_ID": "tenant", "ARM_CLIENT_ID": "client"}
WRONG_KEY = base64.b64encode(b"the key of the stacks' account").decode()


@pytest.fixture(autouse=True)
def home(isolated, sign_in, tls, monkeypatch):
    """A machine with a managed identity, and with a stand-in for `az` on which nobody has logged in."""
    url, expires = sign_in.secure_url, int(time.time()) + 3600
    token = {"access_token": entra_token(), "expires_in": 3600, "token_type": "Bearer"}
    endpoints = {
        "authorization_endpoint": f"{url}/authorize",
        "token_endpoint": f"{url}/tenant/oauth2/v2.0/token",
    }
    cloud = {
        "authentication": {"loginEndpoint": url},
        "resourceManager": f"{url}/",
        "suffixes": {"storage": "test"},
    }
    sign_in.routes = {
        "/openid-configuration": (200, endpoints | {"issuer": f"{url}/tenant/v2.0"}),
        "/token": (200, token),
        "/machine": (200, token | {"expires_on": str(expires), "resource": azure.STORAGE}),
        "/id-token": (200, {"value": "from-github", "oidcToken": "from-pipelines"}),
        "/metadata/endpoints": (200, cloud),
        "/listKeys": (200, {"keys": [{"value": Azurite.KEY}]}),
    }
    for name, value in {
        "AZURE_AUTHORITY_HOST": url,
        "IDENTITY_ENDPOINT": f"{sign_in.url}/machine",
        "IDENTITY_HEADER": "header",
        "SSL_CERT_FILE": str(tls.authority),
        "PATH": f"{isolated}{os.pathsep}{os.environ['PATH']}",
    }.items():
        monkeypatch.setenv(name, value)
    answer = json.dumps({"accessToken": entra_token(), "expires_on": expires})
    return Sandbox(isolated).write({"az": f"#!/bin/sh\necho \"$@\" > {isolated}/asked; echo '{answer}'"})


@pytest.fixture
def use(azurite, monkeypatch):
    def use(query="", **env):
        for name, value in env.items():
            monkeypatch.setenv(name, str(value))
        storage = ObjectStorage(
            f"az://{azurite.container()}?storage_account_name=records&endpoint={azurite.url}{query}"
        )
        storage.write({"key": b"value"})
        assert storage.get("key").data == b"value"

    return use


def log_in(home):
    # The CLI starts its file with a byte order mark.
    home.write({".azure/azureProfile.json": b'\xef\xbb\xbf{"subscriptions": [{"id": "s"}]}'})


def sas():
    fields = {
        "sp": "rwdlac",
        "ss": "b",
        "srt": "sco",
        "st": "",
        "se": "2099-01-01T00:00:00Z",
        "sip": "",
        "spr": "",
    }
    fields["sv"] = "2019-12-12"
    signed = "\n".join([Azurite.ACCOUNT, *fields.values(), ""]).encode()
    fields["sig"] = base64.b64encode(hmac.digest(base64.b64decode(Azurite.KEY), signed, "sha256")).decode()
    return "?" + urlencode({name: value for name, value in fields.items() if value})


@pytest.mark.parametrize(
    "env",
    [
        {"ARM_ACCESS_KEY": Azurite.KEY, "ARM_CLIENT_SECRET": "unused"},
        {"ARM_SAS_TOKEN": sas(), "ARM_ACCESS_KEY": ""},
        {"AZURE_STORAGE_ACCOUNT_KEY": Azurite.KEY, "ARM_ACCESS_KEY": WRONG_KEY},
        {
            "AZURE_STORAGE_ACCOUNT_NAME": "other",
            "AZURE_STORAGE_ACCOUNT_KEY": WRONG_KEY,
            "ARM_ACCESS_KEY": Azurite.KEY,
        },
    ],
)
def test_a_key_needs_no_sign_in(use, sign_in, env):
    use(**env)
    assert sign_in.requests == []


@pytest.mark.parametrize(
    ("env", "field", "value"),
    [
        (
            {"ARM_CLIENT_SECRET": "secret", "ARM_USE_OIDC": "true", "ARM_OIDC_TOKEN": "t"},
            "client_secret",
            "secret",
        ),
        ({"ARM_CLIENT_SECRET_FILE_PATH": "FILE"}, "client_secret", "from-a-file"),
        ({"ARM_USE_OIDC": "true", "ARM_OIDC_TOKEN": "from-gitlab"}, "client_assertion", "from-gitlab"),
        ({"ARM_USE_OIDC": "true", "ARM_OIDC_TOKEN_FILE_PATH": "FILE"}, "client_assertion", "from-a-file"),
        (
            {"ARM_USE_AKS_WORKLOAD_IDENTITY": "true", "AZURE_FEDERATED_TOKEN_FILE": "FILE"},
            "client_assertion",
            "from-a-file",
        ),
        (
            {
                "ARM_USE_OIDC": "true",
                "ACTIONS_ID_TOKEN_REQUEST_URL": "URL",
                "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "job",
            },
            "client_assertion",
            "from-github",
        ),
        (
            {
                "ARM_USE_OIDC": "1",
                "SYSTEM_OIDCREQUESTURI": "URL",
                "SYSTEM_ACCESSTOKEN": "job",
                "ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID": "c",
            },
            "client_assertion",
            "from-pipelines",
        ),
    ],
)
def test_a_service_principal_comes_before_az_login(use, sign_in, home, env, field, value):
    log_in(home.write({"file": "from-a-file\n"}))
    places = {"FILE": home.root / "file", "URL": f"{sign_in.url}/id-token?job=1"}
    use(**PRINCIPAL, **{name: places.get(given, given) for name, given in env.items()})
    form = sign_in.last("/token").form
    assert (form[field], form["client_id"], form["scope"]) == (value, "client", f"{azure.STORAGE}/.default")
    if "URL" in env.values():
        asked = sign_in.last("/id-token")
        assert asked.headers["Authorization"] == "Bearer job" and asked.query["job"] == "1"


def test_the_stores_own_principal_comes_before_terraforms(use, sign_in):
    own = {"AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "own", "AZURE_CLIENT_SECRET": "secret"}
    use(**PRINCIPAL, **own, ARM_ACCESS_KEY=WRONG_KEY)
    assert sign_in.last("/token").form["client_id"] == "own"


def test_a_client_certificate(use, sign_in, tls):
    # trustme's certificate stands in, since the mock checks no signature.
    certificate = x509.load_pem_x509_certificates(tls.certificate.read_bytes())[0]
    key = rsa.generate_private_key(65537, 2048)
    builder = x509.CertificateBuilder(
        *(certificate.issuer, certificate.issuer, key.public_key(), 1),
        *(certificate.not_valid_before_utc, certificate.not_valid_after_utc),
    )
    own = builder.sign(key, certificate.signature_hash_algorithm)
    data = pkcs12.serialize_key_and_certificates(
        b"c", key, own, None, serialization.BestAvailableEncryption(b"pw")
    )
    use(
        **PRINCIPAL,
        ARM_CLIENT_CERTIFICATE=base64.b64encode(data).decode(),
        ARM_CLIENT_CERTIFICATE_PASSWORD="pw",
    )
    assert sign_in.last("/token").form["client_assertion"].startswith("eyJ")


def test_az_login_comes_before_the_machines_identity(use, sign_in, home):
    log_in(home)
    use(ARM_TENANT_ID="tenant")
    assert f"--resource {azure.STORAGE} --tenant tenant" in home.read("asked") and sign_in.requests == []


@pytest.mark.parametrize("env", [{}, {"ARM_USE_MSI": "true"}, {"ARM_USE_CLI": "false"}])
def test_the_machines_identity(use, sign_in, home, env):
    if env:
        log_in(home)
    use(ARM_CLIENT_ID="assigned", **env)
    assert sign_in.last("/machine").query["client_id"] == "assigned" and not (home.root / "asked").exists()


def test_a_managed_identity_at_another_address(use, sign_in):
    use(ARM_USE_MSI="true", ARM_MSI_ENDPOINT=f"{sign_in.url}/other/machine")
    assert sign_in.last("/other/machine").headers["Metadata"] == "true"


def test_the_url_names_another_identity(use, sign_in):
    use("&client_id=other", **PRINCIPAL, ARM_ACCESS_KEY=WRONG_KEY, ARM_USE_OIDC="true", ARM_OIDC_TOKEN="t")
    assert sign_in.last("/token").form["client_id"] == "other"


def test_the_accounts_key_is_looked_up(use, sign_in, monkeypatch):
    monkeypatch.delenv("AZURE_AUTHORITY_HOST")
    env = {
        "ARM_METADATA_HOSTNAME": sign_in.secure_url.removeprefix("https://"),
        "ARM_SUBSCRIPTION_ID": "stacks",
    }
    use("&resource_group_name=g&subscription_id=s", **PRINCIPAL, **env, ARM_CLIENT_SECRET="secret")
    assert sign_in.last("/token").form["scope"] == f"{sign_in.secure_url}/.default"
    assert sign_in.last("/listKeys").path.startswith("/subscriptions/s/resourceGroups/g/")


def test_another_cloud_has_another_endpoint(monkeypatch):
    monkeypatch.setenv("ARM_ENVIRONMENT", "usgovernment")
    found = azure.access(parse_location("az://c?storage_account_name=records"))
    assert found.endpoint == "https://records.blob.core.usgovcloudapi.net"


def test_a_failure_keeps_its_reason_and_never_leads_to_the_machines_identity(azurite, sign_in, home):
    def refusal(**env):
        store = {
            "TFGATE_STORE": "az://absent",
            "AZURE_STORAGE_ENDPOINT": azurite.url,
            "AZURE_STORAGE_ACCOUNT_NAME": "records",
        }
        said = home.tfgate("status", code=1, env=store | env).err
        assert said.count("\n") == 1
        return said

    assert "storage_account_name" in refusal(AZURE_STORAGE_ACCOUNT_NAME="")
    assert "ContainerNotFound" in refusal(ARM_ACCESS_KEY=Azurite.KEY)
    assert "Credentials: ARM_ACCESS_KEY" in refusal(ARM_ACCESS_KEY=WRONG_KEY)
    assert "needs ARM_TENANT_ID" in refusal(ARM_CLIENT_SECRET="hunter2-secret")
    sign_in.routes["/token"] = (
        401,
        {"error": "invalid_client", "error_description": "AADSTS7000215: hunter2-secret"},
    )
    assert "AADSTS7000215: ***" in refusal(**PRINCIPAL, ARM_CLIENT_SECRET="hunter2-secret")
    log_in(home.write({"az": "#!/bin/sh\necho \"Please run 'az login'\" >&2; exit 1"}))
    assert "az login" in refusal()
    assert not [request for request in sign_in.requests if request.path == "/machine"]


def test_an_identity_with_no_role_on_the_data_is_told_the_ways_on(bucket):
    bucket.fault = lambda request: error(
        403, "AuthorizationPermissionMismatch", "Not authorized.\nRequestId:1"
    )
    with pytest.raises(StoreError, match=r"Not authorized\. Give it the role .* resource_group_name"):
        ObjectStorage(f"az://c?storage_account_name=records&endpoint={bucket.url}").get("key")
