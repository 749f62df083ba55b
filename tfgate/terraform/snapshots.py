"""A state snapshot: a state file, `state pull` output, or the copy inside a saved plan."""

import zipfile
from collections.abc import Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from tfgate.hcl.convert import from_python
from tfgate.model.globs import without_keys
from tfgate.model.values import Value
from tfgate.terraform.states import READ_TYPES, StateAddress

STATE_VERSION = 4


class StateRead(Struct, frozen=True):
    """One instance of a data source that reads another state, as the engine resolved it."""

    # With its module path and no instance keys.
    resource: str
    type: str
    attributes: Mapping[str, Value]
    # The engine will read it only during the apply.
    postponed: bool = False

    @property
    def outputs(self) -> Mapping[str, Value]:
        found = self.attributes.get("values" if self.type == "tfe_outputs" else "outputs")
        return found if isinstance(found, dict) else {}


class Snapshot(Struct, frozen=True):
    # None when there is no state.
    lineage: str | None = None
    serial: int | None = None
    outputs: Mapping[str, Value] = {}
    sensitive: frozenset[str] = frozenset()
    resources: int = 0
    reads: tuple[StateRead, ...] = ()


class _Output(Struct):
    value: Any = None
    sensitive: bool = False


class _Instance(Struct):
    attributes: Raw = Raw(b"{}")


class _Resource(Struct):
    mode: str
    type: str
    name: str
    module: str = ""
    instances: list[_Instance] = []


class _State(Struct):
    version: int
    lineage: str = ""
    serial: int = 0
    outputs: dict[str, _Output] = {}
    resources: list[_Resource] = []


_STATE = msgspec.json.Decoder(_State, float_hook=Decimal)
_ATTRIBUTES = msgspec.json.Decoder(dict[str, Any], float_hook=Decimal)


def parse_snapshot(data: bytes) -> Snapshot | None:
    """None for what only the engine can read, such as an encrypted state."""
    if not data.strip():
        return Snapshot()
    try:
        state = _STATE.decode(data)
        reads = tuple(_reads(state))
    except msgspec.DecodeError:
        return None
    if state.version != STATE_VERSION:
        return None
    resources = sum(len(r.instances) for r in state.resources if r.mode == "managed")
    # A backend can make up an empty snapshot, with a new lineage each time, where none is stored.
    exists = bool(state.lineage) and (state.serial > 0 or resources > 0)
    return Snapshot(
        lineage=state.lineage if exists else None,
        serial=state.serial if exists else None,
        outputs={name: from_python(output.value) for name, output in state.outputs.items()},
        sensitive=frozenset(name for name, output in state.outputs.items() if output.sensitive),
        resources=resources,
        reads=reads,
    )


def _reads(state: _State) -> Iterator[StateRead]:
    for resource in state.resources:
        if resource.mode == "data" and resource.type in READ_TYPES:
            address = f"{resource.module}.data.{resource.type}.{resource.name}".lstrip(".")
            for instance in resource.instances:
                attributes = {
                    name: from_python(item["value"] if _is_typed(item) else item)
                    for name, item in _ATTRIBUTES.decode(instance.attributes).items()
                }
                yield StateRead(without_keys(address), resource.type, attributes)


def _is_typed(item: object) -> bool:
    # An attribute of no fixed type is stored with its type beside it.
    return isinstance(item, dict) and item.keys() == {"type", "value"}


def local_snapshot(address: StateAddress, root: Path) -> Snapshot | None:
    """None for a state that only the engine can read."""
    if address.local_path is None:
        return None
    path = root / address.local_path
    return parse_snapshot(path.read_bytes()) if path.exists() else Snapshot()


def snapshot_in_plan(plan_file: Path) -> Snapshot | None:
    """The state that a saved plan starts from, with no process. Its outputs are already the planned ones."""
    try:
        with zipfile.ZipFile(plan_file) as archive:
            return parse_snapshot(archive.read("tfstate"))
    except (zipfile.BadZipFile, KeyError):
        return None
