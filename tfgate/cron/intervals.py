"""Cuts time into a schedule's intervals, which meet with no gap and no overlap."""

from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from itertools import islice, pairwise, takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim

from tfgate.model.diagnostics import TfgateError
from tfgate.model.schedules import Interval, Schedule

# A margin that is longer than any change of the clocks.
_MARGIN = 3 * 3600


def zone_of(schedule: Schedule) -> tzinfo:
    return UTC if schedule.timezone == "UTC" else ZoneInfo(schedule.timezone)


def stamp(schedule: Schedule, moment: int) -> str:
    """RFC 3339 in the schedule's zone, so that its date is the local one."""
    return datetime.fromtimestamp(moment, zone_of(schedule)).isoformat().replace("+00:00", "Z")


def _firings(schedule: Schedule, moment: float) -> Iterator[int]:
    """In order, from at least two firings before the moment.

    Near a change of the clocks, cronsim finds other firings backwards than forwards. So going
    backwards only picks the place to start.
    """
    zone = zone_of(schedule)
    earlier = CronSim(schedule.cron, datetime.fromtimestamp(moment - _MARGIN, zone), reverse=True)
    last = min((int(firing.timestamp()) for firing in islice(earlier, 3)), default=int(moment)) - _MARGIN
    for firing in CronSim(schedule.cron, datetime.fromtimestamp(last, zone)):
        if firing.timestamp() > last:
            yield (last := int(firing.timestamp()))


def _intervals(schedule: Schedule, moment: float) -> Iterator[Interval]:
    return (Interval(*pair) for pair in pairwise(_firings(schedule, moment)))


def latest_interval(schedule: Schedule, now: float) -> Interval:
    """The newest interval that has ended."""
    ended = deque(takewhile(lambda interval: interval.end <= now, _intervals(schedule, now)), maxlen=1)
    if not ended:
        raise TfgateError(f"The schedule {schedule.name} has had no interval yet.")
    return ended[0]


def intervals_ending(schedule: Schedule, after: float, until: float) -> Iterator[Interval]:
    """Oldest first."""
    ended = takewhile(lambda interval: interval.end <= until, _intervals(schedule, after))
    return (interval for interval in ended if interval.end > after)
