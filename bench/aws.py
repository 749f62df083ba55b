"""Five stacks on the real AWS provider, against a mock on loopback, beside Terragrunt on the same states."""

import itertools
import json
import os
import re
import shutil
import socket
import statistics
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.inspection import commit
from bench.measure import Timing, compare, header, medians, timed

PLATFORM = Path(__file__).with_name("aws_platform")
TOOLS = Path(".tools/aws").resolve()
CHAIN = ("network", "data", "identity", "app")
SHARED_STORE = "s3://acme-tfstate/tfgate"
_REVISIONS = itertools.count(1)


@contextmanager
def _mock(scratch: Path) -> Iterator[None]:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    url, settings = f"http://127.0.0.1:{port}", scratch / "mirror.tfrc"
    settings.write_text(f'provider_installation {{\n filesystem_mirror {{ path = "{TOOLS}/plugins" }}\n}}\n')
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN"):
        os.environ.pop(name, None)
    os.environ.update(
        dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "test"),
        **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull),
        AWS_ENDPOINT_URL=url,
        AWS_REGION="us-east-1",
        TF_CLI_CONFIG_FILE=str(settings),
    )
    command = [TOOLS / "moto/bin/moto_server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            _create_bucket(url)
            yield
        finally:
            server.kill()


def _create_bucket(url: str) -> None:
    signed = {"Authorization": "AWS4-HMAC-SHA256 Credential=test/20270101/us-east-1/s3/aws4_request"}
    request = urllib.request.Request(f"{url}/acme-tfstate", method="PUT", headers=signed)
    for _ in range(120):
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
        except OSError:
            time.sleep(0.5)
    raise RuntimeError("The mock did not start.")


def _tfgate(root: Path, *arguments: str, **env: str) -> Timing:
    return timed(["tfgate", *arguments], root, whole_tree=True, TFGATE_ENGINE="terraform", **env)


def _terragrunt(root: Path, command: str, *flags: str) -> Timing:
    options = ["--non-interactive", "--tf-path", "terraform", *flags]
    return timed(["terragrunt", "run", "--all", *options, "--", command], root / "live", whole_tree=True)


def _with_lock_files(root: Path) -> Path:
    timed(["terraform", "init", "-backend=false"], root / "stacks/queue")
    lock = (root / "stacks/queue/.terraform.lock.hcl").read_bytes()
    for folder in filter(Path.is_dir, [*root.glob("stacks/*"), *root.glob("live/*")]):
        (folder / ".terraform.lock.hcl").write_bytes(lock)
    return root


def _clone(origin: Path, name: str) -> Path:
    shutil.rmtree(origin.with_name(name), ignore_errors=True)
    timed(["git", "clone", "--quiet", origin, name], origin.parent)
    return origin.with_name(name)


def _retag(root: Path, *stacks: str, in_code: bool = True) -> Path:
    """Gives a tag of each stack a new value, in the variables of both tools and perhaps in the code."""
    revision = f'"r{next(_REVISIONS)}"'
    for name in stacks:
        files = [root / "stacks" / name / "env/staging.tfvars", root / "live" / name / "terragrunt.hcl"]
        for file in files + [root / "stacks" / name / "main.tf"] * in_code:
            file.write_text(re.sub(r'"r\d+"', revision, file.read_text()))
    return root


def _together(*timings: Timing) -> Timing:
    return Timing(sum(one.seconds for one in timings), max(one.megabytes for one in timings))


def staging(scratch: Path, rounds: int) -> None:
    header("5 stacks on the AWS provider")
    with _mock(scratch):
        origin = commit(_with_lock_files(Path(shutil.copytree(PLATFORM, scratch / "origin"))))
        _tfgate(_clone(origin, "ours"), "apply", "--auto-approve", TFGATE_STORE=SHARED_STORE)
        ours, peer = medians(
            rounds,
            lambda: _tfgate(_clone(origin, "ours"), "plan", "--detailed-exitcode"),
            lambda: _terragrunt(_clone(origin, "theirs"), "plan"),
        )
        compare("`plan` from a fresh clone, no changes", ours, "Terragrunt", peer, 0.5, True)
        own, theirs = scratch / "ours", scratch / "theirs"
        ours, peer = medians(
            rounds,
            lambda: _tfgate(own, "plan", "--detailed-exitcode"),
            lambda: _terragrunt(theirs, "plan", "--no-auto-init"),
        )
        compare("`plan`, initialised", ours, "Terragrunt", peer, 0.5, True)
        _pull_request(origin, rounds)
        _tfgate(own, "apply", "--auto-approve")
        _chain(own, theirs, rounds)
        _tfgate(own, "apply", "--auto-approve")
        _one_stack(own, rounds)


def _chain(own: Path, theirs: Path, rounds: int) -> None:
    """After an edit to the code, Terragrunt copies and initialises it again. A new input spares it that."""
    ours, peer, peer_by_input = medians(
        rounds,
        lambda: _tfgate(_retag(own, *CHAIN), "apply", "--auto-approve"),
        lambda: _terragrunt(_retag(theirs, *CHAIN), "apply"),
        lambda: _terragrunt(_retag(theirs, *CHAIN, in_code=False), "apply", "--no-auto-init"),
    )
    work = "`apply`, a tag changed in four chained stacks"
    compare(work, ours, "Terragrunt, ungated", peer, 1.0, True)
    compare(work, ours, "Terragrunt, ungated, with only its inputs changed", peer_by_input, None, True)


def _pull_request(origin: Path, rounds: int) -> None:
    def request() -> None:
        commit(_retag(origin, "app"))

    def through_tfgate() -> Timing:
        request()
        review = str(origin.with_name("review.json"))
        planned = _tfgate(_clone(origin, "job"), "plan", "--changed", "--base", "HEAD~", "--out", review)
        return _together(
            planned, _tfgate(_clone(origin, "job"), "apply", "--plan", review, TFGATE_STORE=SHARED_STORE)
        )

    def through_terragrunt(*flags: str) -> Timing:
        request()
        return _together(*(_terragrunt(_clone(origin, "job"), step, *flags) for step in ("plan", "apply")))

    ours, every, changed = medians(
        rounds, through_tfgate, through_terragrunt, lambda: through_terragrunt("--filter", "[HEAD~...HEAD]")
    )
    work = "a pull request for one leaf: plan and apply, each from a fresh clone"
    compare(work, ours, "Terragrunt, all units", every, 0.33, True)
    compare(work, ours, "Terragrunt, with its change filter", changed, None, True)


def _one_stack(root: Path, rounds: int) -> None:
    def seconds_of_data(is_preview: bool) -> float:
        file = root / "stacks/network/main.tf"
        before = file.read_text()
        file.write_text(before.replace("b = 1 }", "b = 1, c = 2 }") if is_preview else before)
        command = ["tfgate", "plan", "--only", "stack.data", "--with-upstream", "--parallelism", "1"]
        said = subprocess.run(
            [*command, "--format", "json"], cwd=root, capture_output=True, check=True
        ).stdout
        file.write_text(before)
        stage = json.loads(said)["stages"][-1]
        if stage["previewed"] != is_preview or not stage["changes"]:
            raise RuntimeError(f"stack.data was not planned as intended: {stage}")
        return stage["seconds"]

    _retag(root, "data")
    pairs = [(seconds_of_data(True), seconds_of_data(False)) for _ in range(rounds)]
    preview, plan = (Timing(statistics.median(column)) for column in zip(*pairs, strict=True))
    compare("a preview of one stack", preview, "its plan, with a change", plan, 1.2)

    folder = root / "stacks/data"
    timed(["terraform", "init", "-backend-config=env/staging.tfbackend"], folder)
    for ours, theirs in (("exec stack.data -- state list", "state list"), ("output stack.data", "output")):
        own, engine = medians(
            rounds * 3,
            lambda ours=ours: timed(["tfgate", *ours.split()], root),
            lambda theirs=theirs: timed(["terraform", *theirs.split()], folder),
        )
        compare(f"`{ours}`", own, f"`terraform {theirs}` + 0.3 s", Timing(engine.seconds + 0.3), 1.0)
