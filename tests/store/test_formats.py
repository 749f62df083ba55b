"""What a released tfgate stored opens, whole, in this one. Each folder of fixtures/formats is one format."""

import json

import msgspec
import pytest

from tests.sandbox import FIXTURES
from tfgate.model.reviewed import read_review_file
from tfgate.store import artifacts, records
from tfgate.store.claims import Holders
from tfgate.store.deliveries import Delivery
from tfgate.store.intervals import History
from tfgate.store.store import open_store

each_format = pytest.mark.parametrize(
    "folder", sorted(FIXTURES.glob("formats/*")), ids=lambda path: path.name
)
SHAPES = {
    "approvals": records.Approval,
    "claims": Holders,
    "delivery": Delivery,
    "doubts": records.Doubt,
    "entries": records.Entry,
    "format": records.Format,
    "order": str,
    "receipts": records.Receipt,
    "runs": records.RunHead,
    "schedules": History,
}


def assert_keeps(stored, value):
    """Every stored field has its value still. New fields may have joined."""
    if isinstance(value, msgspec.Struct):
        names = {field.encode_name: field.name for field in msgspec.structs.fields(value)}
        for name, item in stored.items() if isinstance(stored, dict) else zip(names, stored, strict=False):
            assert_keeps(item, getattr(value, names[name]))
    elif isinstance(stored, dict):
        for name, item in stored.items():
            assert_keeps(item, value[name])
    elif isinstance(value, frozenset):
        assert set(stored) == value
    elif isinstance(stored, list):
        for pair in zip(stored, value, strict=True):
            assert_keeps(*pair)
    else:
        assert stored == msgspec.to_builtins(value)


@each_format
def test_a_review_file(folder):
    assert_keeps(json.loads((folder / "review.json").read_text()), read_review_file(folder / "review.json"))


@each_format
def test_a_store(folder, sandbox):
    rows = json.loads((folder / "store.json").read_text())
    open_store(sandbox.root).storage.write({key: text.encode() for key, text in rows.items()})
    store = open_store(sandbox.root)
    for key, text in rows.items():
        if not key.startswith("artifacts/"):
            assert_keeps(json.loads(text), store.read(key, SHAPES[key.partition("/")[0]]))
    files = store.receipts(["check.build"])["check.build"].artifacts
    assert (
        artifacts.fetch(store, "check.build", files, sandbox.root / ".tfgate") / "file"
    ).read_text() == "built\n"
    assert store.approval("approval.go").note == "for the format test"
    statuses = sandbox.json("status", env={"TFGATE_STORE": "local"}, code=0).statuses
    assert list(statuses.values()) == ["succeeded", "succeeded", "succeeded", "unknown"]
