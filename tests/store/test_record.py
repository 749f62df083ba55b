import json
import os
import resource
import signal
import sqlite3
import time
from contextlib import closing

import pytest

from tests.minio import Minio
from tests.platforms import chain, lines, provisioner, sh, stack, state, until
from tests.sandbox import finish, wait_for
from tests.servers import refusing_server
from tfgate.store import claims, journal
from tfgate.store.claims import Claim, Claimed
from tfgate.store.records import RunHead, Unfinished
from tfgate.store.storage import StoreError
from tfgate.store.store import open_store


@pytest.fixture(params=["sqlite", "s3"])
def stored(request, sandbox):
    """A project on each kind of store."""
    if request.param == "s3":
        minio = request.getfixturevalue("minio")
        sandbox.env |= minio.env | {"TFGATE_STORE": f"s3://{minio.bucket()}/team"}
    return sandbox


@pytest.fixture
def store(stored, monkeypatch):
    for name, value in stored.env.items():
        monkeypatch.setenv(name, value)
    return open_store(stored.root, stored.env.get("TFGATE_STORE", "local"))


def two_steps(first):
    return {
        "tfgate.hcl": f'deploy "a" {{\n {sh(first)}\n}}\ndeploy "b" {{\n needs = [deploy.a]\n {sh("touch b")}\n}}'
    }


def test_eight_racing_runs_never_run_a_stage_together(stored):
    script = f"mkdir {stored.root}/$TFGATE_STAGE || exit 1; echo $TFGATE_RUN_ID >> {stored.root}/ran.log; sleep 0.05; rmdir {stored.root}/$TFGATE_STAGE"
    stored.write(
        {"tfgate.hcl": f'deploy "d" {{\n for_each = ["a", "b"]\n {sh("set -f; " + script)}\n}}'}
    ).commit()
    # A shared store is raced from separate clones.
    folders = [stored.clone(f"clone{n}") if "TFGATE_STORE" in stored.env else stored for n in range(8)]
    for process in [folder.start("apply", "--auto-approve", "--lock-timeout", "3m") for folder in folders]:
        finish(process, 0)
    ran = lines(stored, "ran.log")
    assert len(set(ran)) == 8 and ran[::2] == ran[1::2]


def test_an_overlapping_run_is_refused_and_a_disjoint_one_goes_on(stored):
    manifest = f"""
check "shared" {{
  run   = ["true"]
  gates = ["deploy.*"]
}}
deploy "slow" {{
  {sh("echo $TFGATE_RUN_ID > up; " + until("go"))}
}}
deploy "other" {{
  run = ["true"]
}}
"""
    slow = stored.write({"tfgate.hcl": manifest}).start("apply", "--auto-approve", "--only", "deploy.slow")
    try:
        wait_for(lambda: lines(stored, "up"))
        refused = stored.tfgate("apply", "--auto-approve", code=1)
        assert lines(stored, "up")[0] in refused.err and f"pid {slow.pid}" in refused.err
        stored.tfgate("apply", "--auto-approve", "--only", "deploy.other", code=0)
    finally:
        stored.write({"go": ""})
        finish(slow, 0)


def test_a_killed_apply_keeps_its_claim_then_is_unknown_until_resolved(stored):
    chain(stored).write(
        {"network/main.tf": stack(more=provisioner("echo made >> ../made.log; " + until("../go")))}
    )
    process = stored.start("apply", "--auto-approve")
    wait_for(lambda: lines(stored, "made.log"))
    process.kill()
    finish(process)
    assert "still running" in stored.tfgate("apply", "--auto-approve", code=1).err
    assert "still running" in stored.tfgate("resolve", "stack.network", code=1).err
    stored.write({"go": ""})
    result = stored.json("apply", "--auto-approve", "--lock-timeout", "1m", code=1)
    assert list(result.statuses.values()) == ["unknown", "blocked", "blocked"]
    # Another name for the stack is no way round it.
    stored.edit("tfgate.hcl", 'stack "network"', 'stack "net"')
    stored.edit("tfgate.hcl", "stack.network", "stack.net")
    assert stored.json("apply", "--auto-approve", code=1).statuses["stack.net"] == "unknown"
    stored.tfgate("resolve", "stack.net", code=0)
    stored.tfgate("apply", "--auto-approve", code=0)
    assert lines(stored, "made.log") == ["made"]


def test_a_deploy_resolved_as_succeeded_is_not_repeated(sandbox):
    process = sandbox.write(two_steps("echo $$ >> a.log; " + until("go"))).start("apply", "--auto-approve")
    wait_for(lambda: lines(sandbox, "a.log"))
    process.kill()
    finish(process)
    sandbox.write({"go": ""}).tfgate("apply", "--resume", "--auto-approve", "--lock-timeout", "1m", code=1)
    sandbox.tfgate("resolve", "deploy.a", "--succeeded", code=0)
    sandbox.tfgate("apply", "--resume", "--auto-approve", code=0)
    assert len(lines(sandbox, "a.log")) == 1 and (sandbox.root / "b").exists()


def test_an_engine_that_is_killed_leaves_its_stack_unknown(project):
    chain(project).write({"network/main.tf": stack(more=provisioner("kill -9 $PPID"))})
    for _ in range(2):
        assert list(project.json("apply", "--auto-approve", code=1).statuses.values()) == [
            "unknown",
            "blocked",
            "blocked",
        ]


def test_a_state_that_could_not_be_saved_is_unknown_with_the_steps_to_take(project):
    with refusing_server() as url:
        backend = f'terraform {{\n backend "http" {{\n address = "{url}"\n}}\n}}'
        project.write({"tfgate.hcl": 'stack "s" {\n path = "s"\n}', "s/main.tf": backend + stack()})
        for _ in range(2):
            stage = project.json("apply", "--auto-approve", code=1).stages["stack.s"]
            assert stage["status"] == "unknown" and "state push errored.tfstate" in stage["reason"]
        assert "cannot be resolved yet" in project.tfgate("resolve", "stack.s", code=1).err


def test_half_an_artifact_is_never_consumed(stored):
    build = "echo half > $TFGATE_ARTIFACTS/f; if [ -e die ]; then kill -9 $$; fi; echo whole > $TFGATE_ARTIFACTS/f"
    manifest = f'deploy "build" {{\n {sh(build)}\n}}\ndeploy "use" {{\n env = {{ A = deploy.build.artifacts }}\n {sh("cat $A/f >> used.log; chmod +w $A/f; echo spoilt > $A/f")}\n}}'
    stored.write({"tfgate.hcl": manifest}).tfgate("apply", "--auto-approve", code=0)
    stored.tfgate("apply", "--auto-approve", "--only", "deploy.use", code=0)
    stored.write({"die": ""}).tfgate("apply", "--auto-approve", code=1)
    assert (
        stored.json("apply", "--auto-approve", "--only", "deploy.use", code=1).statuses["deploy.use"]
        == "blocked"
    )
    assert lines(stored, "used.log") == ["whole", "whole"]


def database(project):
    return closing(sqlite3.connect(project.root / ".tfgate/store.sqlite", isolation_level=None))


def test_a_stored_artifact_that_was_altered_is_refused(sandbox):
    manifest = f'deploy "build" {{\n {sh("echo x > $TFGATE_ARTIFACTS/f")}\n}}\ndeploy "use" {{\n run = ["rm", "-r", deploy.build.artifacts]\n}}'
    sandbox.write({"tfgate.hcl": manifest}).tfgate("apply", "--auto-approve", code=0)
    with database(sandbox) as connection:
        connection.execute("UPDATE record SET data = x'790a' WHERE key LIKE 'artifacts/%'")
    assert (
        "do not match their digests"
        in sandbox.tfgate("apply", "--auto-approve", "--only", "deploy.use", code=1).out
    )


def spoil(project, how):
    path = project.root / ".tfgate/store.sqlite"
    with database(project) as connection:
        if how == "newer":
            connection.execute(
                """UPDATE record SET data = CAST('{"format_version": 2}' AS BLOB) WHERE key = 'format'"""
            )
        elif how == "record":
            connection.execute("UPDATE record SET data = x'00' WHERE key LIKE 'receipts/%'")
    data = path.read_bytes()
    # SQLite will not write to a file whose header asks for a later writer, even for root.
    path.write_bytes(
        {"garbage": b"x" * 5000, "empty": b"", "read-only": data[:18] + b"\3" + data[19:]}.get(how, data)
    )


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ("garbage", "not a database"),
        ("empty", "no such table"),
        ("read-only", "readonly"),
        ("record", "is damaged"),
        ("newer", "Upgrade tfgate"),
    ],
)
def test_a_store_that_cannot_be_trusted_starts_nothing(sandbox, how, words):
    sandbox.write(two_steps("echo ran >> a.log")).tfgate("apply", "--auto-approve", code=0)
    spoil(sandbox, how)
    result = sandbox.tfgate("apply", "--auto-approve", code=1)
    assert words in result.err and "store" in result.err
    assert lines(sandbox, "a.log") == ["ran"]


def assert_stopped_after_the_first_step(project, process):
    project.write({"go": ""})
    result = finish(process, 1)
    assert result.statuses == {"deploy.a": "unknown", "deploy.b": "blocked"}
    assert "cannot be used" in result.json["error"] and not (project.root / "b").exists()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_disk_that_fills_up_stops_the_run(sandbox):
    process = sandbox.write(two_steps("touch up; " + until("go"))).start(
        "apply", "--auto-approve", "--format", "json"
    )
    wait_for((sandbox.root / "up").exists)
    # From here the kernel refuses tfgate every byte that it writes to a file.
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, 0))
    assert_stopped_after_the_first_step(sandbox, process)
    assert sandbox.json("apply", "--auto-approve", code=1).statuses["deploy.a"] == "unknown"


def test_minio_stopping_stops_the_run(sandbox, tmp_path):
    minio = Minio(tmp_path / "minio")
    try:
        sandbox.env |= minio.env | {"TFGATE_STORE": f"s3://{minio.bucket()}"}
        process = sandbox.write(two_steps("touch up; " + until("go"))).start(
            "apply", "--auto-approve", "--format", "json"
        )
        wait_for((sandbox.root / "up").exists)
    finally:
        minio.stop()
    assert_stopped_after_the_first_step(sandbox, process)


def test_a_holder_that_lost_its_lease_starts_nothing_more(stored, store):
    process = stored.write(two_steps("touch up; " + until("go"))).start(
        "apply", "--auto-approve", "--format", "json"
    )
    wait_for((stored.root / "up").exists)
    # What a run on another machine does to a lease that has lapsed.
    claims.update(store, lambda holders: {})
    stored.write({"go": ""})
    result = finish(process, 1)
    assert "lease" in result.json["error"] and result.statuses["deploy.b"] == "not_started"


def test_only_a_lapsed_lease_of_another_machine_is_taken_over(store, tmp_path):
    def elsewhere(seconds):
        holder = claims.Holder(
            "far", "someone", str(tmp_path / "absent"), time.time() + seconds, frozenset("a")
        )
        claims.update(store, lambda holders: {"far": holder})

    elsewhere(60)
    with pytest.raises(Claimed, match="far"), Claim(store, tmp_path, "near").held(["a"], [], 0, time.sleep):
        pass
    elsewhere(-1)
    with (
        Claim(store, tmp_path, "near").held(["a"], [], 0, time.sleep),
        pytest.raises(StoreError, match="lease"),
    ):
        claims.renew(store, "far")


@pytest.mark.parametrize("stored", ["s3"], indirect=True)
def test_the_lease_of_a_killed_run_lasts_as_long_as_its_process(stored, store):
    process = stored.write(two_steps("touch up; " + until("go"))).start("apply", "--auto-approve")
    wait_for((stored.root / "up").exists)

    def leases():
        return [holder.expires for holder in store.read("claims", claims.Holders).values()]

    before = leases()
    os.kill(process.pid, signal.SIGKILL)
    finish(process)
    wait_for(lambda: leases() > before)
    stored.write({"go": ""})
    wait_for(lambda: leases() == [])


def test_old_runs_are_pruned_but_not_one_in_doubt(sandbox):
    store = open_store(sandbox.root)
    for number in range(journal.KEPT_RUNS + 5):
        journal.open_run(store, RunHead(f"run{number}", "apply", 0.0, "test", ()))
        (sandbox.root / f".tfgate/logs/run{number}").mkdir(parents=True)
        os.utime(sandbox.root / f".tfgate/logs/run{number}", (number, number))
    store.write(journal.starting(Unfinished("deploy.gone", "run0", "turn")))
    sandbox.write(two_steps("true")).tfgate("apply", "--auto-approve", code=0)
    kept = journal.run_ids(store)
    assert len(kept) == journal.KEPT_RUNS + 1 and kept[-2:] == ["run6", "run0"]
    assert set(os.listdir(sandbox.root / ".tfgate/logs")) == set(kept)
    assert sandbox.json("status", code=0).statuses["deploy.gone"] == "unknown"
    sandbox.tfgate("resolve", "deploy.gone", code=0)
    assert "deploy.gone" not in sandbox.json("status", code=0).statuses


def test_a_platform_with_state_and_record_in_s3_moves_between_machines(project, minio):
    bucket = minio.bucket()
    settings = f"""
    bucket                      = "{bucket}"
    endpoints                   = {{ s3 = "{minio.url}" }}
    use_path_style              = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
    skip_metadata_api_check     = true
"""
    backend = f'terraform {{\n backend "s3" {{\n{settings} use_lockfile = true\n}}\n}}\n'
    read = f'data "terraform_remote_state" "a" {{\n backend = "s3"\n config = {{\n key = "a.tfstate"\n workspace_key_prefix = "env"\n{settings}}}\n workspace = "prod"\n}}'
    manifest = f"""
settings {{
  store = "s3://{bucket}/record"
}}
stack "a" {{
  path           = "a"
  workspace      = "prod"
  backend_config = ["key=a.tfstate", "workspace_key_prefix=env"]
}}
approval "go" {{
  needs = [stack.a]
}}
stack "b" {{
  path           = "b"
  needs          = [approval.go]
  backend_config = ["key=b.tfstate"]
}}
deploy "d" {{
  env = {{ V = stack.b.outputs.out }}
  {sh("echo $V > seen")}
}}
"""
    project.env |= minio.env
    project.write({"tfgate.hcl": manifest, "a/main.tf": backend + stack()})
    project.write({"b/main.tf": backend + read + stack("data.terraform_remote_state.a.outputs.out")}).commit()
    assert project.json("plan", "--out", "r.json", code=0).statuses["stack.b"] == "deferred"
    project.tfgate("approve", "approval.go", code=0)
    second, third = project.clone("second"), project.clone("third")
    second.tfgate("apply", "--plan", project.root / "r.json", "--auto-approve", code=0)
    result = third.json("apply", "--only", "deploy.d", "--auto-approve", code=0)
    assert result.stages["stack.a"]["reused"] and result.stages["stack.b"]["reused"]
    assert third.read("seen") == "v1\n" and state(third, "b") is None
    assert third.git("status", "--porcelain") == "?? seen\n"
    assert json.loads(project.read("r.json"))["stages"][0]["state"]["address"].startswith(
        f"s3://{bucket}/env/prod/a.tfstate"
    )


def test_a_run_under_a_fast_clock_does_not_stay_the_newest(sandbox, monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: 4 * 10**18)
    journal.open_run(open_store(sandbox.root), RunHead("fast", "apply", 0.0, "test", (), exit_code=0))
    monkeypatch.undo()
    failed = sandbox.write(two_steps("false")).json("apply", "--auto-approve", code=1)
    assert sandbox.json("status", "--exit-code", code=1).json["run_id"] == failed.json["run_id"]
