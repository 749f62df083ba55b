"""Every command and format, on inputs of growing size and of awkward shape."""

import json
from collections.abc import Mapping
from pathlib import Path

from bench import platforms
from bench.inspection import cold, commit
from bench.measure import Timing, header, row, timed

STATIC = [
    "check",
    "check --format sarif",
    "check --base HEAD",
    *(f"graph --format {format_}" for format_ in ("text", "json", "dot", "mermaid", "svg")),
    *(f"review --base HEAD --format {format_}" for format_ in ("text", "json", "markdown", "html", "svg")),
    "ci github --matrix",
]
RECORDED = [
    "apply --auto-approve",
    "apply --changed",
    "plan --out review.json",
    *(f"status --format {format_}" for format_ in ("text", "json", "junit", "html")),
    *(f"history --format {format_}" for format_ in ("text", "json")),
]
# The first plan previews nine stacks in ten.
ON_REAL_STACKS = [
    "plan --values --out review.json",
    "apply --plan review.json",
    "apply --changed",
    "history",
    "output",
    "output --format json",
    "exec stack.* -- state list",
]


def cell(timing: Timing) -> str:
    return f"{timing.seconds:.2f} s, {timing.megabytes:.0f} MB" + (", refused" if timing.code else "")


def _commands_only(root: Path, needs: platforms.Needs) -> Path:
    """The same graph with no engine in it, so that what is timed is tfgate's own work."""
    root.mkdir()
    blocks = (
        f'check "{name}" {{\n  needs = {json.dumps([f"check.{s}" for s in above])}\n  run = ["true"]\n}}\n'
        for name, above in needs.items()
    )
    (root / "tfgate.hcl").write_text("".join(blocks))
    return root


def _table(title: str, scratch: Path, graphs: Mapping[str, platforms.Needs]) -> None:
    header(title, "Command", *graphs)
    roots = [commit(platforms.write(scratch / f"p{n}", needs)) for n, needs in enumerate(graphs.values())]
    row("cold `check`", *(cell(cold(root, "check")) for root in roots))
    for root, needs in zip(roots, graphs.values(), strict=True):
        platforms.revise(root / "stacks" / next(iter(needs)) / "main.tf")
    for command in STATIC:
        # An SVG has a stated limit.
        codes = (0, 1) if command == "graph --format svg" else (0,)
        row(f"`{command}`", *(cell(timed(["tfgate", *command.split()], root, codes)) for root in roots))
    for root in roots:
        # A Terragrunt unit is never drafted.
        for file in (root / "tfgate.hcl", *root.glob("stacks/*/terragrunt.hcl")):
            file.unlink()
    row("cold `init`", *(cell(cold(root, "init")) for root in roots))
    roots = [_commands_only(scratch / f"c{n}", needs) for n, needs in enumerate(graphs.values())]
    for command in RECORDED:
        row(f"`{command}`", *(cell(timed(["tfgate", *command.split()], root)) for root in roots))
    lasts = [f"check.{list(needs)[-1]}" for needs in graphs.values()]
    for command in ("why", "logs"):
        pairs = zip(roots, lasts, strict=True)
        row(f"`{command}`", *(cell(timed(["tfgate", command, last], root)) for root, last in pairs))


def growth(scratch: Path, rounds: int) -> None:
    sizes = {f"{10 * width:,} stages": platforms.layers(10, width) for width in (10, 100, 1000)}
    _table("Growth", scratch, sizes)


def shapes(scratch: Path, rounds: int) -> None:
    graphs = {
        "a chain of 1,000": platforms.layers(1000, 1),
        "a fan of 1,000": platforms.fan(1000),
        "500 in dense diamonds": platforms.layers(25, 20, fan_in=20),
    }
    _table("Shapes", scratch, graphs)


def real_stacks(scratch: Path, rounds: int) -> None:
    """In ten layers of terraform_data, where each stack reads the states of two in the layer before."""
    graphs = {f"{10 * width:,} stacks": platforms.layers(10, width) for width in (10, 100)}
    header("Growth of the commands that start an engine", "Command", *graphs)
    roots = [platforms.write(scratch / f"real{n}", needs) for n, needs in enumerate(graphs.values())]
    for command in ON_REAL_STACKS:
        row(f"`{command}`", *(cell(timed(["tfgate", *command.split()], root)) for root in roots))


def _big_plan(megabytes: int) -> str:
    values = {f"attribute_{number}": f"value of about forty characters, no. {number}" for number in range(40)}
    difference = {"actions": ["update"], "before": values, "after": values | {"attribute_1": "new"}}
    change = {"type": "thing", "name": "x", "mode": "managed", "change": difference}
    count = megabytes * 2**20 // len(json.dumps(change))
    changes = [change | {"address": f"thing.x[{number}]"} for number in range(count)]
    return json.dumps({"format_version": "1.2", "planned_values": {}, "resource_changes": changes})


def extremes(scratch: Path, rounds: int) -> None:
    header("Extremes", "Work", "tfgate")
    huge = commit(platforms.write(scratch / "huge", {"huge": []}, resources=10_000))
    row("cold `check` of one stack with 10,000 resources", cell(cold(huge, "check")))
    platforms.revise(huge / "stacks/huge/main.tf")
    for command in ("graph --stack stacks/huge", "review --base HEAD --format html"):
        row(f"`{command}` there", cell(timed(["tfgate", *command.split()], huge)))

    root = _commands_only(scratch / "history", platforms.layers(6, 5))
    runs = [timed(["tfgate", "apply"], root) for _ in range(150)]
    row("the first `apply` of 30 commands", cell(runs[0]))
    row("the 150th", cell(runs[-1]))
    for command in ("status", "history"):
        row(f"`{command}` after 150 runs", cell(timed(["tfgate", command], root)))

    policy = scratch / "policy"
    policy.mkdir()
    (policy / "plan.json").write_text(_big_plan(50))
    rule = 'rule "r" {\n  resources = ["thing.*"]\n  condition = change.after.attribute_1 == "new"\n}\n'
    (policy / "tfgate.hcl").write_text(rule)
    gate = ["tfgate", "gate", "plan.json", "--protect", "thing.*"]
    row("`gate` of a 50 MB plan, with a rule on every change", cell(timed(gate, policy)))
