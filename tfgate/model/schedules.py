"""Work that recurs, and the stretch of time that each run of it owns."""

from typing import Literal

from msgspec import Struct


class Schedule(Struct, frozen=True):
    name: str
    # Five fields.
    cron: str
    timezone: str = "UTC"
    command: Literal["drift", "plan", "apply"] = "drift"
    # Stage ids. Empty selects every stage.
    only: tuple[str, ...] = ()
    with_upstream: bool = False
    auto_approve: bool = False


class Interval(Struct, frozen=True, order=True):
    """From one firing to the next, in seconds since the epoch. It is due at its end."""

    start: int
    end: int
