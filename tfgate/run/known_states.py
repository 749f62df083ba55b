"""A run's view of the states on record: it checks each stack's against them, and keeps them up to date."""

import shlex
import threading
from collections.abc import Iterable

from msgspec.structs import replace

from tfgate.gate.states import is_same_state, lost_state
from tfgate.hcl.convert import to_json
from tfgate.model.digests import digest
from tfgate.project.load import Project
from tfgate.store.records import KnownState
from tfgate.store.states import forgetting, keeping_states, read_other_states, read_states
from tfgate.store.store import Store
from tfgate.terraform.formats.addresses import StateAddress
from tfgate.terraform.formats.snapshots import Snapshot


class StateRecord:
    def __init__(self, store: Store, project: Project, stages: Iterable[str]) -> None:
        self._store, self._project = store, project
        self._own = read_states(store, (stage for stage in stages if stage in project.stacks))
        # Of the stacks that have left the manifest, or have been renamed.
        self._others = read_other_states(store, project.platform.stages)
        self._lock = threading.Lock()

    def describe(self, stage: str, label: str, masked_label: str, snapshot: Snapshot) -> KnownState:
        salted, folder = self._store.digest, self._project.platform.stages[stage].path or "."
        return KnownState(
            *(salted(label), masked_label, folder, snapshot.lineage, snapshot.serial, snapshot.resources),
            *(salted(snapshot.objects), salted(snapshot.content)),
            digest({name: salted(to_json(value)) for name, value in snapshot.outputs.items()}),
        )

    def has_resources(self, stage: str) -> bool:
        return any(state.resources for state in self._own.get(stage, ()))

    def knows(self, stage: str, found: KnownState) -> bool:
        """Whether this very content is on record for this lineage and serial."""
        return found in self._own.get(stage, ())

    def _accepted(self, stage: str) -> list[KnownState]:
        """Without the addresses that are on record only because the stack was held there."""
        return [state for state in self._own.get(stage, ()) if state.resources or not state.disputed]

    def _known(self, stage: str, found: KnownState) -> list[KnownState]:
        """A new stack answers for the states of a removed one that had its folder, its block or its state."""
        own = self._accepted(stage)
        block, is_new = stage.partition("[")[0], not own
        in_use = self._addresses_in_use() - {found.address} if self._others and is_new else ()
        inherited = [
            state
            for other, states in self._others.copy().items()
            for state in states
            if state.address == found.address
            or is_same_state(state, found)
            or (
                is_new
                and (state.folder == found.folder or other.partition("[")[0] == block)
                and state.address not in in_use
            )
        ]
        return [*inherited, *own]

    def _addresses_in_use(self) -> set[str]:
        return {self._store.digest(facts.address.label) for facts in self._project.stacks.values()}

    def problem(self, stage: str, found: KnownState) -> str:
        """Why the stack must be held. That goes on record, so that `resolve` can accept the state."""
        reason = lost_state(self._known(stage, found), found)
        own = self._own.get(stage, ())
        if reason:
            here = next((state for state in own if state.address == found.address), None)
            marked = replace(here, disputed=True) if here else KnownState(found.address, disputed=True)
            self._keep(stage, [*(state for state in own if state is not here), marked])
        return reason

    def remember(self, stage: str, found: KnownState) -> None:
        """It takes the place of the same state under an earlier address or an earlier name."""

        def unrelated(states: Iterable[KnownState]) -> list[KnownState]:
            return [s for s in states if s.address != found.address and not is_same_state(s, found)]

        self._keep(stage, [*unrelated(self._accepted(stage)), found])
        with self._lock:
            for other, states in self._others.copy().items():
                if len(left := unrelated(states)) < len(states):
                    self._store.write(keeping_states(other, left) if left else forgetting(other))
                    self._others[other] = tuple(left)

    def _keep(self, stage: str, states: list[KnownState]) -> None:
        if set(states) != set(self._own.get(stage, ())):
            self._store.write(keeping_states(stage, states))
            self._own[stage] = tuple(states)

    def accept(self, stage: str, address: StateAddress | None, local: Snapshot | None) -> bool:
        """Let the next run take the state as it finds it. False when there is nothing to accept.

        The address is None for an instance that exists only with variables that were not given.
        """
        own = self._own.setdefault(stage, self._others.pop(stage, ()))
        # A remote state takes an init to read, so there it goes by a run that has held the stack.
        places = [state.address for state in own if state.disputed]
        if address and address.known:
            found = self.describe(stage, address.label, "", local or Snapshot())
            can_tell = local or all(state.address != found.address for state in own)
            places += [found.address] if can_tell and lost_state(self._known(stage, found), found) else []
        if places:
            self.remember(stage, KnownState(places[-1]))
        return bool(places)

    def removed(self) -> dict[str, str]:
        """A note on each stack that has left the manifest while its state holds resources."""
        in_use = self._addresses_in_use() if self._others else set()
        notes = {}
        for stage, states in sorted(self._others.items()):
            if left := [state for state in states if state.resources and state.address not in in_use]:
                places = " and ".join(state.label for state in left if state.label)
                what = f"its resources remain in {places}" if places else "its state may still hold resources"
                notes[stage] = (
                    f"{stage} has left the manifest, and {what}. Put it back to destroy it, or forget it "
                    f"with: tfgate resolve {shlex.quote(stage)}"
                )
        return notes
