import os
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import pairwise
from threading import Barrier

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.ci.projects import call, deploy, load, ran
from tests.sandbox import Sandbox, finish, wait_for
from tfgate.cron.intervals import intervals_ending, latest_interval
from tfgate.cron.ticks import Request, Ticker, exit_code
from tfgate.model.schedules import Interval, Schedule
from tfgate.run.options import Observer
from tfgate.run.runner import execute
from tfgate.store import intervals, journal
from tfgate.store.intervals import History

INTERVAL = "env = { S = run.interval_start, E = run.interval_end, D = substr(run.interval_start, 8, 2) }"


def schedule(cron="0 0 * * *", *lines):
    return "\n".join(['schedule "job" {', f'cron = "{cron}"', 'command = "apply"', *lines, "}\n"])


def daily(run="echo $D >> ran", *lines):
    return schedule("0 0 * * *", "auto_approve = true") + deploy("load", INTERVAL, *lines, run=run)


def at(text):
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def tick(sandbox, now, start=None, end=None, **request):
    project, environ = load(sandbox), os.environ | sandbox.env
    bounds = {name: text and datetime.fromisoformat(text) for name, text in (("start", start), ("end", end))}

    def run(options):
        return execute(project, options, environ, Observer()).report

    clock = now if callable(now) else lambda: at(now)
    return list(
        Ticker(project, environ, Request(**bounds, **request), run, clock).tick(project.manifest.schedules)
    )


def statuses(ticks):
    return [ticked.status for ticked in ticks]


@pytest.mark.parametrize(
    ("cron", "first", "hours", "expected"),
    [
        (
            "30 2 * * *",
            "2026-03-28T23:00",
            26,
            ["03-27T02:30+01", "03-28T02:30+01", "03-29T03:00+02", "03-30T02:30+02"],
        ),
        (
            "30 2 * * *",
            "2026-10-24T23:00",
            27,
            ["10-23T02:30+02", "10-24T02:30+02", "10-25T02:30+02", "10-26T02:30+01"],
        ),
        ("0 * * * *", "2026-03-29T00:00", 1, ["03-29T00:00+01", "03-29T01:00+01", "03-29T03:00+02"]),
        ("0 * * * *", "2026-10-25T00:00", 1, ["10-25T01:00+02", "10-25T02:00+02", "10-25T02:00+01"]),
    ],
)
def test_a_change_of_the_clocks_neither_skips_nor_repeats(sandbox, cron, first, hours, expected):
    block = schedule(cron, 'timezone = "Europe/Berlin"', "auto_approve = true")
    sandbox.write({"tfgate.hcl": block + deploy("load", INTERVAL, run="echo $S/$E >> ran")})
    for half_hour in [*range(min(8, 2 * hours) + 1), 2 * hours]:
        assert exit_code(tick(sandbox, lambda n=half_hour: at(first) + 1800 * n)) == 0
    stamps = [f"2026-{text[:-3]}:00{text[-3:]}:00" for text in expected]
    assert ran(sandbox) == [f"{start}/{end}" for start, end in pairwise(stamps)]


CHANGES = [
    *(("Europe/Berlin", "2026-03-29T01:00"), ("Europe/Berlin", "2026-10-25T01:00")),
    *(("America/Santiago", "2026-09-06T04:00"), ("America/Santiago", "2026-04-05T03:00")),
    *(("Australia/Lord_Howe", "2026-10-03T15:30"), ("Australia/Lord_Howe", "2026-04-04T15:00")),
]


@settings(max_examples=300)
@given(
    st.sampled_from(CHANGES),
    st.sampled_from(["0", "30", "0,30", "15,45", "*/20"]),
    st.sampled_from(["*", "0", "2", "1-3", "23", "*/2"]),
    st.integers(-8, 8).map(lambda n: n * 900) | st.integers(-100_000, 100_000),
)
def test_every_tick_sees_the_same_intervals(change, minute, hour, offset):
    block, now = Schedule("s", f"{minute} {hour} * * *", change[0]), at(change[1]) + offset
    around = list(intervals_ending(block, at(change[1]) - 3 * 86_400, at(change[1]) + 2 * 86_400))
    assert all(a.start < a.end == b.start for a, b in pairwise(around))
    assert latest_interval(block, now) == [found for found in around if found.end <= now][-1]
    assert list(intervals_ending(block, now, around[-1].end)) == [f for f in around if f.end > now]


@pytest.mark.parametrize("shared", [False, True])
def test_of_racing_ticks_one_runs_the_interval(sandbox, shared, request, tmp_path):
    manifest = daily(f"echo $D >> {tmp_path}/ran; sleep 0.3")
    machines = [sandbox.write({"tfgate.hcl": manifest})] * 3
    if shared:
        minio = request.getfixturevalue("minio")
        request.getfixturevalue("monkeypatch").setenv("AWS_ENDPOINT_URL", minio.url)
        env = {"TFGATE_STORE": f"s3://{minio.bucket()}"}
        machines = [Sandbox(tmp_path / name, env).write({"tfgate.hcl": manifest}) for name in "abc"]
    together = Barrier(len(machines))

    def race(machine):
        together.wait()
        return tick(machine, "2026-03-02T00:05")[0]

    umask = os.umask(0o022)
    with ThreadPoolExecutor(len(machines)) as pool:
        ticks = list(pool.map(race, machines))
    os.umask(umask)
    assert [ticked.status for ticked in ticks if ticked.run] == ["succeeded"]
    assert exit_code(ticks) == 0
    assert [tick(machine, "2026-03-02T23:59")[0].run for machine in machines] == [None] * 3
    assert (tmp_path / "ran").read_text() == "01\n"


def test_an_interrupted_backfill_goes_on_where_it_stopped(sandbox):
    stop = "if [ $D = 03 ] && mkdir once; then kill -INT $PPID; exec sleep 30; fi"
    second = deploy("second", INTERVAL, "needs = [deploy.load]", run=f"{stop}; echo second-$D >> ran")
    sandbox.write({"tfgate.hcl": daily() + second})

    def backfill():
        return tick(sandbox, "2026-04-01", "2026-03-01", "2026-03-05")

    first = backfill()
    assert statuses(first) == ["succeeded", "succeeded", "interrupted"]
    assert exit_code(first) == 130
    again = backfill()
    assert statuses(again) == ["succeeded"] * 4
    assert [ticked.run is not None for ticked in again] == [False, False, True, True]
    assert ran(sandbox) == [word for day in ("01", "02", "03", "04") for word in (day, f"second-{day}")]


def test_an_interval_whose_tick_was_killed_is_not_repeated_blindly(sandbox):
    sandbox.write({"tfgate.hcl": daily("echo $D >> ran; until [ -e go ]; do sleep 0.05; done")})
    backfill = ["tick", "--from", "2026-03-01", "--to", "2026-03-03", "--lock-timeout", "30s"]
    process = sandbox.start(*backfill)
    wait_for(lambda: ran(sandbox))
    process.send_signal(signal.SIGKILL)
    sandbox.write({"go": ""})
    finish(process)
    assert "unknown" in call(sandbox, *backfill, code=1).out
    call(sandbox, "resolve", "deploy.load", "--succeeded")
    call(sandbox, *backfill, "--retry")
    assert ran(sandbox) == ["01", "02"]


def test_missed_intervals_are_reported_and_caught_up_only_on_request(sandbox, monkeypatch):
    monkeypatch.setattr(journal, "KEPT_RUNS", 1)
    sandbox.write({"tfgate.hcl": daily()})
    assert statuses(tick(sandbox, "2026-03-02", dry_run=True)) == ["due"]
    tick(sandbox, "2026-03-02")
    assert statuses(tick(sandbox, "2026-03-05")) == ["missed", "missed", "succeeded"]
    assert ran(sandbox) == ["01", "04"]
    tick(sandbox, "2026-03-06", catch_up=True)
    assert statuses(tick(sandbox, "2026-03-06")) == ["succeeded"]
    assert statuses(tick(sandbox, "2026-03-06", "2026-03-01", "2030-01-01")) == ["succeeded"] * 5
    assert ran(sandbox) == ["01", "04", "02", "03", "05"]


def test_a_failure_stops_a_backfill_stays_red_and_is_retried_on_request(sandbox):
    sandbox.write({"tfgate.hcl": daily("echo $TFGATE_IDEMPOTENCY_KEY >> ran; [ $D != 01 ] || [ -e fixed ]")})
    assert statuses(tick(sandbox, "2026-03-03", "2026-03-01")) == ["failed", "not_started"]
    assert exit_code(tick(sandbox, "2026-03-02")) == 1
    assert len(ran(sandbox)) == 1
    assert exit_code(tick(sandbox.write({"fixed": ""}), "2026-03-03", "2026-03-01", retry=True)) == 0
    failed, retried, other = ran(sandbox)
    assert failed == retried != other


def test_a_schedules_deploy_is_held_unless_the_block_approves_it(sandbox):
    ticks = tick(sandbox.write({"tfgate.hcl": schedule() + deploy("load")}), "2026-03-02")
    assert (statuses(ticks), exit_code(ticks), ran(sandbox)) == (["held"], 3, [])


def test_a_stack_is_applied_only_for_the_latest_interval_and_never_destroyed(sandbox):
    stack = 'stack "s" { path = "s" }\n'
    sandbox.write({"s/main.tf": 'resource "terraform_data" "r" {}\n'})
    sandbox.write({"tfgate.hcl": daily("echo $D >> ran", "needs = [stack.s]") + stack})
    [past] = tick(sandbox, "2026-03-09", "2026-03-01", "2026-03-02")
    assert past.run["stack.s"].unmet
    assert not (sandbox.root / "s/terraform.tfstate").exists()
    assert statuses(tick(sandbox, "2026-03-09")) == ["succeeded"]
    assert statuses(tick(sandbox, "2026-03-09", "2026-03-01", "2026-03-02", retry=True)) == ["succeeded"]
    assert statuses(tick(sandbox.write({"s/main.tf": "\n"}), "2026-03-10")) == ["held"]
    assert ran(sandbox) == ["08", "01"]

    sandbox.write({"tfgate.hcl": stack + 'schedule "drift" { cron = "@daily" }'})
    ticks = tick(sandbox, "2026-03-10")
    assert (statuses(ticks), exit_code(ticks)) == (["drifted"], 3)


def test_a_retry_still_answers_for_the_stacks_that_a_backfill_only_verified(sandbox):
    block = schedule("0 0 * * *", 'only = ["stack.s"]', "auto_approve = true")
    sandbox.write({"tfgate.hcl": block + 'stack "s" { path = "s" }', "s/main.tf": 'output "o" { value = 1 }'})
    for _ in range(2):
        assert statuses(tick(sandbox, "2026-03-02", "2026-03-01", retry=True)) == ["failed"]
    assert tick(sandbox, "2026-03-02", retry=True)[0].run["stack.s"].reason.startswith("applied")


@pytest.mark.parametrize(("on_timeout", "status", "code"), [("skip", "skipped", 0), ("fail", "failed", 1)])
def test_late_data_is_waited_for_and_can_be_taken_up_later(sandbox, on_timeout, status, code):
    sensor = f"""
        probe "data" {{
          when       = run.schedule == "job"
          timeout    = "100ms"
          on_timeout = "{on_timeout}"
          file {{
            path      = "in/${{formatdate("YYYY-MM-DD", run.interval_start)}}.csv"
            min_bytes = 1
          }}
        }}
    """
    sandbox.write({"tfgate.hcl": daily("echo $D >> ran", "needs = [probe.data]") + sensor})
    ticks = tick(sandbox.write({"in/2026-03-01.csv": ""}), "2026-03-02")
    assert (statuses(ticks), exit_code(ticks), ran(sandbox)) == ([status], code, [])
    sandbox.write({"in/2026-03-01.csv": "row"})
    assert statuses(tick(sandbox, "2026-03-02", retry=True)) == ["succeeded"]
    assert set(call(sandbox, "apply", "--format", "json").statuses.values()) == {"skipped"}
    assert ran(sandbox) == ["01"]


@given(st.lists(st.tuples(st.integers(0, 30), st.sampled_from(["succeeded", "failed"]))), st.integers(2, 40))
def test_the_record_is_bounded_and_never_takes_a_finished_interval_for_due(results, most):
    history = History(since=0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(intervals, "MAX_SPANS", most)
        for start, result in results:
            history = history.with_result(Interval(start, start + 1), result)
    assert len(history.spans) <= most
    missed = {start for gap in history.gaps(31) for start in range(gap.start, gap.end)}
    for start in range(31):
        found = history.result(Interval(start, start + 1))
        assert found == dict(results).get(start) or (found == "forgotten" and most < 31)
        assert (found is None) == (start in missed)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('cron = "0 0 * * * *"', "five fields"),
        ('cron = "61 0 * * *"', "bad minute"),
        ('cron = "0 0 30 2 *"', "bad day-of-month"),
        ('cron = "@daily"\ntimezone = "Europe/Berln"', "Did you mean Europe/Berlin?"),
        ('cron = "@daily"\ntimezone = "../etc"', "tz database"),
        ('cron = "@daily"\nonly = ["deploy.laod"]', "Did you mean deploy.load?"),
        ('cron = "@daily"\nonly = []', "names nothing"),
        ('cron = "@daily"\ncommand = "destroy"', "is one of"),
        ('cron = "@daily"\nauto_approve = true', 'goes with command = "apply"'),
        ("cron = deploy.load.outputs.cron", "cannot use a stage's results"),
    ],
)
def test_check_names_a_fault_in_a_schedule(sandbox, lines, message):
    sandbox.write({"tfgate.hcl": f'schedule "s" {{\n{lines}\n}}\n' + deploy("load")})
    assert message in call(sandbox, "check", code=1).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("jbo", "Did you mean job?"),
        ("--to 2026-03-01", "goes with --from"),
        ("--from 01/02/2026", "give a date"),
        ("--from 2026-03-02 --to 2026-03-01", "No interval"),
        ("--from 1980-01-01", "over 10,000 intervals"),
    ],
)
def test_wrong_usage_runs_nothing(sandbox, arguments, message):
    assert message in call(sandbox.write({"tfgate.hcl": daily()}), "tick", *arguments.split(), code=2).err
    assert ran(sandbox) == []


def test_the_command_reports_each_interval(sandbox):
    sandbox.write({"tfgate.hcl": daily()})
    backfill = ["tick", "--from", "2026-03-01", "--to", "2026-03-03"]
    line = "job: 2 intervals due, 2026-03-01T00:00:00Z to 2026-03-03T00:00:00Z\n"
    assert call(sandbox, *backfill, "--dry-run").out == line
    first, _ = call(sandbox, *backfill, "--format", "json").json["intervals"]
    assert first["run_id"] == first["run"]["run_id"] == "job-20260302T0000Z"


def test_a_coarser_schedule_runs_a_day_that_ran_only_in_part(sandbox):
    job = deploy("load", run="echo $TFGATE_IDEMPOTENCY_KEY >> ran")
    sandbox.write({"tfgate.hcl": schedule("0 */12 * * *", "auto_approve = true") + job})
    tick(sandbox, "2026-03-09", "2026-03-01T12:00", "2026-03-03")
    sandbox.edit("tfgate.hcl", "*/12", "0")
    ticks = tick(sandbox, "2026-03-09", "2026-03-01", "2026-03-03")
    assert [(ticked.status, bool(ticked.run)) for ticked in ticks] == [
        ("succeeded", True),
        ("succeeded", False),
    ]
    assert len(set(ran(sandbox))) == 4


def test_a_day_is_as_bad_as_its_worst_hour():
    history = History()
    for hour, result in enumerate(["succeeded", "failed", "succeeded"]):
        history = history.with_result(Interval(hour, hour + 1), result)
    assert [history.result(Interval(*span)) for span in ((0, 3), (2, 3), (2, 4))] == [
        "failed",
        "succeeded",
        None,
    ]
