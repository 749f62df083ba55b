"""The URL of a shared store."""

import pytest
from obstore.store import from_url

from tfgate.model.diagnostics import TfgateError
from tfgate.store.location import parse_location


@pytest.mark.parametrize("path", ["", "/", "/a", "/a/b/", "/a%20b/é", "/a/../b", "/a#b", "/a+b&c=d"])
def test_a_prefix_is_where_obstore_puts_it(path):
    client = from_url(f"s3://b{path}", endpoint="https://127.0.0.1", skip_signature=True)
    assert parse_location(f"s3://b{path}?region=eu-west-1").prefix == (client.prefix or "")


def test_options_are_read():
    found = parse_location("s3://b/p?profile=a%20b+c&role_arn=arn:aws:iam::123456789012:role/x/y")
    assert found.options == {"profile": "a b+c", "role_arn": "arn:aws:iam::123456789012:role/x/y"}


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("s3://key:hunter2@b/p", "no credentials"),
        ("az://c?sv=1&sig=hunter2", "only these options: storage_account_name"),
        ("gs://b?region=hunter2", "only these options"),
        ("s3://b?hunter2", "only these options"),
        ("s3://b?endpoint=https://me:hunter2@127.0.0.1", "no valid value for endpoint"),
        ("az://c?endpoint=https://127.0.0.1/%3Fsig=hunter2", "no valid value for endpoint"),
        ("s3://b?region=", "no valid value for region"),
        ("s3://b?region=a&region=b", "twice"),
        ("az://c?resource_group_name=g&use_azuread_auth=true", "not both"),
        ("ftp://hunter2", "must be"),
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url, words):
    with pytest.raises(TfgateError, match=words) as raised:
        parse_location(url)
    assert "hunter2" not in str(raised.value)
