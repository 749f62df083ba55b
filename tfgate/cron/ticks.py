"""One tick: run each schedule's due interval once, whoever else is ticking."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import groupby, islice, takewhile
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tfgate.cron.intervals import intervals_ending, latest_interval, stamp, zone_of
from tfgate.files.home import private_folder
from tfgate.gate.decision import Permission
from tfgate.model.diagnostics import TfgateError, WrongUsage
from tfgate.model.outcomes import Report
from tfgate.model.schedules import Interval, Schedule
from tfgate.project.load import Project
from tfgate.run.options import Options
from tfgate.run.session import project_store
from tfgate.store import journal
from tfgate.store.claims import Claim, Claimed
from tfgate.store.intervals import History, Result, read_history, revise_history
from tfgate.store.store import Store

MAX_INTERVALS = 10_000
_EXIT_CODES: Mapping[Result, int] = {"held": 3, "drifted": 3, "failed": 1, "forgotten": 1}

TickStatus = Literal[Result, "due", "missed", "running", "interrupted", "not_started"]


class Request(Struct, frozen=True, kw_only=True):
    # A backfill, of the intervals that lie between the two. With no offset, each is in the schedule's zone.
    start: datetime | None = None
    end: datetime | None = None
    catch_up: bool = False
    # Whether to run again the intervals that finished without success.
    retry: bool = False
    dry_run: bool = False
    lock_timeout: float = 0.0


class Ticked(Struct, frozen=True, omit_defaults=True):
    """What a tick did about one interval."""

    schedule: str
    interval_start: str
    interval_end: str
    run_id: str
    status: TickStatus
    exit_code: int
    reason: str = ""
    # Set only if this tick ran the interval.
    run: Report | None = None


@dataclass(frozen=True)
class Ticker:
    project: Project
    environ: Mapping[str, str]
    request: Request
    # Carries out one run.
    execute: Callable[[Options], Report]
    clock: Callable[[], float] = time.time

    @cached_property
    def store(self) -> Store:
        return project_store(self.project, self.environ)

    def tick(self, schedules: Sequence[Schedule]) -> Iterator[Ticked]:
        for schedule in schedules:
            for ticked in self._schedule(schedule):
                yield ticked
                if ticked.status == "interrupted":
                    return

    def _schedule(self, schedule: Schedule) -> Iterator[Ticked]:
        if self.request.start:
            yield from self._in_order(schedule, self._backfill(schedule, self.request.start))
            return
        due = latest_interval(schedule, self.clock())
        history = read_history(self.store, schedule.name)
        if history.since is None and not self.request.dry_run:
            revise_history(self.store, schedule.name, lambda h: replace(h, since=h.since or due.start))
        missed = _missed(schedule, history, due)
        if self.request.catch_up:
            yield from self._in_order(schedule, [*_within_limit(schedule, missed), due])
        else:
            yield from (_ticked(schedule, interval, "missed") for interval in missed)
            yield self._interval(schedule, due)

    def _backfill(self, schedule: Schedule, start: datetime) -> list[Interval]:
        def moment(given: datetime) -> float:
            return given.replace(tzinfo=given.tzinfo or zone_of(schedule)).timestamp()

        first = moment(start)
        last = min(self.clock(), moment(self.request.end)) if self.request.end else self.clock()
        inside = (found for found in intervals_ending(schedule, first, last) if found.start >= first)
        intervals = _within_limit(schedule, list(islice(inside, MAX_INTERVALS + 1)))
        if not intervals:
            raise WrongUsage(f"No interval of {schedule.name} lies between --from and --to, and has ended.")
        return intervals

    def _in_order(self, schedule: Schedule, intervals: list[Interval]) -> Iterator[Ticked]:
        """A later interval may build on an earlier one, so none starts after one that went wrong now."""
        stopped = False
        history = read_history(self.store, schedule.name)
        for interval in intervals:
            ticked = self._finished(schedule, interval, history)
            if ticked is None and stopped:
                ticked = _ticked(schedule, interval, "not_started", 0, "an earlier one has not succeeded")
            elif ticked is None:
                ticked = self._interval(schedule, interval)
                if ticked.status == "running":
                    ticked = replace(ticked, exit_code=1)
                stopped = bool(ticked.exit_code) and ticked.status != "drifted"
            yield ticked

    def _finished(self, schedule: Schedule, interval: Interval, history: History) -> Ticked | None:
        result = history.result(interval)
        if result is None or (self.request.retry and result != "succeeded"):
            return None
        again = "" if result == "succeeded" else "; --retry runs it again"
        return _ticked(schedule, interval, result, _EXIT_CODES.get(result, 0), f"by an earlier tick{again}")

    def _interval(self, schedule: Schedule, interval: Interval) -> Ticked:
        def finished() -> Ticked | None:
            return self._finished(schedule, interval, read_history(self.store, schedule.name))

        if ticked := finished():
            return ticked
        if self.request.dry_run:
            return _ticked(schedule, interval, "due")
        run_id = _run_id(schedule, interval)
        claim = Claim(self.store, private_folder(self.project.tree.root), run_id)
        try:
            with claim.held([f"the interval {run_id}"], (), self.request.lock_timeout, _sleep):
                # Another tick may have finished it since the first look.
                return finished() or self._run(schedule, interval)
        except Claimed:
            return _ticked(schedule, interval, "running", 0, "another tick has it")

    def _own_run_id(self, schedule: Schedule, interval: Interval) -> str:
        """Under an earlier cron expression another interval can have ended at the same time, with this id."""
        usual = _run_id(schedule, interval)
        other = f"{usual}-from-{_short_stamp(interval.start)}"
        if head := journal.read_head(self.store, usual):
            began = head.context.get("interval_start")
            is_taken = not began or datetime.fromisoformat(began).timestamp() != interval.start
        else:
            spans = read_history(self.store, schedule.name).overlapping(interval)
            is_taken = bool(spans) and spans[-1].start > interval.start and spans[-1].end >= interval.end
        return other if is_taken or journal.read_head(self.store, other) else usual

    def _run(self, schedule: Schedule, interval: Interval) -> Ticked:
        run_id = self._own_run_id(schedule, interval)
        head = journal.read_head(self.store, run_id)
        due = replace(_ticked(schedule, interval, "due"), run_id=run_id)
        options = Options(
            operation=schedule.command,
            only=schedule.only,
            with_upstream=schedule.with_upstream,
            run_id=run_id,
            resume=run_id if head and head.operation == schedule.command == "apply" else None,
            context={name: getattr(due, name) for name in ("schedule", "interval_start", "interval_end")},
            # A past interval applies no stack, since today's code is not the code of that time.
            apply_stacks=schedule.command != "apply"
            or (not self.request.start and interval == latest_interval(schedule, self.clock())),
            lock_timeout=self.request.lock_timeout,
            permission=Permission(auto_approve=schedule.auto_approve),
        )
        try:
            report = self.execute(options)
        except TfgateError as error:
            return replace(due, status="not_started", exit_code=1, reason=str(error))
        ran = replace(due, exit_code=report.exit_code, run=report)
        if report.exit_code > 128 or report.error:
            return replace(ran, status="interrupted", reason=report.error)
        result = _result(report)
        revise_history(self.store, schedule.name, lambda history: history.with_result(interval, result))
        return replace(ran, status=result)


def exit_code(ticks: Sequence[Ticked]) -> int:
    codes = {ticked.exit_code for ticked in ticks}
    return max(codes) if 1 not in codes or max(codes) > 128 else 1


def _sleep(seconds: float) -> bool:
    time.sleep(seconds)
    return False


def _missed(schedule: Schedule, history: History, due: Interval) -> list[Interval]:
    def touching(gap: Interval) -> Iterator[Interval]:
        ended = intervals_ending(schedule, gap.start, due.start)
        return takewhile(lambda interval: interval.start < gap.end, ended)

    found = (interval for gap in history.gaps(due.start) for interval in touching(gap))
    return [interval for interval, _ in islice(groupby(found), MAX_INTERVALS + 1)]


def _within_limit(schedule: Schedule, intervals: list[Interval]) -> list[Interval]:
    if len(intervals) > MAX_INTERVALS:
        raise WrongUsage(
            f"That is over {MAX_INTERVALS:,} intervals of {schedule.name}. Take them in parts, with "
            "--from and --to."
        )
    return intervals


def _run_id(schedule: Schedule, interval: Interval) -> str:
    return f"{schedule.name}-{_short_stamp(interval.end)}"


def _short_stamp(seconds: int) -> str:
    return time.strftime("%Y%m%dT%H%MZ", time.gmtime(seconds))


def _ticked(
    schedule: Schedule, interval: Interval, status: TickStatus, exit_code: int = 0, reason: str = ""
) -> Ticked:
    start, end = stamp(schedule, interval.start), stamp(schedule, interval.end)
    return Ticked(schedule.name, start, end, _run_id(schedule, interval), status, exit_code, reason)


def _result(report: Report) -> Result:
    if report.exit_code == 3:
        return "drifted" if report.operation == "drift" else "held"
    if report.exit_code:
        return "failed"
    # A sensor that gave up had its attempts. A stage whose `when` is false had none.
    late = any(outcome.status == "skipped" and outcome.attempts for outcome in report.stages)
    return "skipped" if late else "succeeded"
