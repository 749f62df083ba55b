import json
import random
import textwrap

import pytest

from tfgate.model.secrets import Secrets


def test_a_secret_is_masked_however_an_engine_prints_it():
    for seed in range(300):
        rng = random.Random(seed)
        words = ["".join(rng.choices('abcé&<"\\.*', k=rng.randint(8, 12))) for _ in range(rng.randint(1, 4))]
        secret, secrets = " ".join(words), Secrets()
        secrets.add({"nested": [secret, secret[:5]]})
        for printed in (secret, json.dumps(secret), "\n  ".join(textwrap.wrap(secret, 13))):
            assert secrets.mask(f"[{printed}]").replace('"', "") == "[***]", seed


def test_a_short_secret_does_not_eat_words():
    secrets = Secrets()
    secrets.add({"value": ["at", 7, True, "", " "]})
    assert secrets.mask("state at 7 is true") == "state *** 7 is true"


def test_credentials_in_a_url_are_masked_unasked():
    text = 'Get "https://me:hunter2@host:8/s?id=7&private_token=abc": refused'
    assert Secrets().mask(text) == 'Get "https://me:***@host:8/s?id=7&private_token=***": refused'


@pytest.mark.parametrize(
    ("secret", "text", "is_secret"),
    [
        ({"passwords": {"db": "hunter", "cache": "x7"}}, "dsn=hunter", True),
        (
            {"c": {"masterUsername": "postgres", "masterPassword": "x7-x7"}},
            "https://postgres.example.com",
            False,
        ),
        ({"c": ["app", "s3cr3t-x"]}, "https://app.example.com", False),
        ({"c": ["app", "s3cr3t-x"]}, "app", True),
    ],
)
def test_names_tell_a_password_from_a_user_name(secret, text, is_secret):
    secrets = Secrets()
    secrets.add(secret)
    assert secrets.appear_in(text) == is_secret and secrets.mask(text) != text
