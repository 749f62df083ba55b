"""check, review, graph and the hook, beside the tools that read the same files."""

import os
import shutil
import subprocess
from collections import Counter
from functools import partial
from pathlib import Path

from bench import platforms, terragrunt_live
from bench.measure import Timing, compare, header, medians, timed

ANY_FINDINGS = (0, 1)


def commit(root: Path) -> Path:
    author = ["-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    for command in (["init", "-q"], ["add", "-A"], [*author, "commit", "-q", "--allow-empty", "-m", "base"]):
        timed(["git", *command], root)
    return root


def touch(file: Path) -> None:
    with file.open("a") as code:
        code.write(f'\noutput "edit_{os.urandom(4).hex()}" {{\n  value = 1\n}}\n')


def cold(root: Path, *arguments: str) -> Timing:
    shutil.rmtree(root / ".tfgate", ignore_errors=True)
    return timed(["tfgate", *arguments], root, ANY_FINDINGS)


def edited(root: Path, file: Path, *command: str) -> Timing:
    touch(file)
    return timed(command, root, ANY_FINDINGS)


def thousand_stacks(scratch: Path, rounds: int) -> None:
    header("1,000 stacks")
    root = commit(platforms.write(scratch / "p", platforms.layers(20, 50)))
    file = root / "stacks/s10_000/main.tf"
    cold(root, "check")
    warm, peer = medians(
        rounds * 3,
        lambda: edited(root, file, "tfgate", "check"),
        lambda: timed(["terragrunt", "hcl", "validate"], root / "stacks"),
    )
    compare("`check` after one edit", warm, "`terragrunt hcl validate`", peer, 0.5)
    hook = f"repos:\n- repo: {Path.cwd()}\n  rev: {_head()}\n  hooks:\n  - id: tfgate-check\n"
    (root / ".pre-commit-config.yaml").write_text(hook)
    home = {"PRE_COMMIT_HOME": str(scratch / "pre-commit")}
    timed(["pre-commit", "run", "--all-files"], commit(root), **home)

    def through_pre_commit() -> Timing:
        touch(file)
        timed(["git", "add", file], root)
        return timed(["pre-commit", "run"], root, **home)

    compare("the same through pre-commit", *medians(rounds * 3, through_pre_commit), "`check`", warm)


def terragrunt_units(scratch: Path, rounds: int) -> None:
    def repository(environments: int) -> Path:
        names = [f"env-{number}" for number in range(environments)]
        return commit(terragrunt_live.write(scratch / f"live-{environments}", names, 20))

    header("300 Terragrunt units")
    root = repository(15)
    file = root / "live/env-7/service-3/terragrunt.hcl"

    def after_one_edit() -> Timing:
        file.write_text(f"{file.read_text()}# {os.urandom(4).hex()}\n")
        return timed(["tfgate", "check"], root)

    first, warm, peer = medians(
        rounds,
        lambda: cold(root, "check"),
        after_one_edit,
        lambda: timed(["terragrunt", "hcl", "validate"], root),
    )
    compare("cold `check`", first, "`terragrunt hcl validate`", peer, 0.25)
    compare("`check` after one edit", warm, "`terragrunt hcl validate`", peer)
    large, small = medians(
        rounds, partial(cold, repository(50), "check"), partial(cold, repository(5), "check")
    )
    compare("cold `check` of 1,000 units", large, "100 units", small, 10)


def _head() -> str:
    return subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()


def repository(scratch: Path, rounds: int) -> None:
    """BENCH_REPOSITORY names a clone of any Terraform repository. It is copied, and only read."""
    if not os.environ.get("BENCH_REPOSITORY"):
        print("\nSet BENCH_REPOSITORY to a clone, to time check and review on real code.")
        return
    source, root = Path(os.environ["BENCH_REPOSITORY"]).resolve(), scratch / "repository"
    header(source.name)
    timed(["git", "clone", "-q", source, root], scratch)
    files = sorted(path for path in root.rglob("outputs.tf") if not path.is_symlink())
    file = files[len(files) // 2]
    first, warm, fmt = medians(
        rounds * 3,
        lambda: cold(root, "check"),
        lambda: edited(root, file, "tfgate", "check"),
        lambda: timed(["terraform", "fmt", "-check", "-recursive"], root, range(4)),
    )
    compare("cold `check`", first, "`terraform fmt -check`", fmt, 1.0)
    compare("`check` after one edit", warm, "`terraform fmt -check`", fmt, 0.3)
    config = scratch / "tflint.hcl"
    config.touch()
    lint = timed(
        ["tflint", "--recursive", f"--config={config}"], root, range(3), TFLINT_DISABLE_VERSION_CHECK="1"
    )
    compare("cold `check`", first, "`tflint --recursive`", lint)
    _reviews(root, "one stack's file", first, rounds)
    links = Counter(path.resolve() for path in root.rglob("*.tf") if path.is_symlink())
    for shared, count in links.most_common(1):
        timed(["git", "checkout", "--", file], root)
        touch(shared)
        _reviews(root, f"a file that {count} folders link to", first, rounds)


def _reviews(root: Path, edit: str, check: Timing, rounds: int) -> None:
    for format_, target in (("markdown", 1.5), ("html", 3.0)):
        [review] = medians(rounds * 3, partial(cold, root, "review", "--base", "HEAD", "--format", format_))
        compare(f"cold `review` as {format_}, of {edit}", review, "cold `check`", check, target)


def dot(scratch: Path, rounds: int) -> None:
    header("The DOT of 1,500 resources")
    folder = platforms.write(scratch / "p", {"huge": []}, resources=1500) / "stacks/huge"
    for engine in ("terraform", "tofu"):
        timed([engine, "init"], folder)
        (scratch / "graph.dot").write_bytes(subprocess.check_output([engine, "graph"], cwd=folder))
        ours, peer = medians(
            rounds * 3,
            lambda: timed(["tfgate", "graph", "--dot", "graph.dot", "--format", "json"], scratch),
            lambda engine=engine: timed([engine, "graph"], folder),
        )
        compare("`graph --dot`", ours, f"`{engine} graph`", peer, 0.25)
