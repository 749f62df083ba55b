"""--changed and --resume start no change on an old pass of a check or a probe."""

import json

import pytest

from tests.platforms import block, follow, lines, output, reader, selected, sh, stack

GATES = {
    "check": block("check", "g", sh("echo gate >> ran.log; test ! -e closed")),
    "probe": block("probe", "g", 'timeout = "1s"', sh("echo gate >> ran.log; test ! -e closed")),
}


def outside(value):
    outputs = {"out": {"value": value, "type": "string"}}
    return {
        "outside/terraform.tfstate": json.dumps(
            {"version": 4, "serial": 1, "lineage": "x", "outputs": outputs}
        )
    }


EDITS = {
    "a watched file": (lambda p: p.write({"src": "b"}), "deploy.d"),
    "an outside state": (lambda p: p.write(outside("v2")), "stack.s"),
    "its own state": (
        lambda p: p.run("terraform", "state", "rm", "terraform_data.this", folder="s"),
        "stack.s",
    ),
    "a stack beside the gate": (lambda p: p.edit("side/main.tf", "v1", "v2"), "deploy.d"),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize(("kind", "flag"), [("check", "--resume"), ("probe", "--changed")])
def test_a_gate_runs_again_only_before_a_change(sandbox, kind, flag, edit):
    manifest = (
        GATES[kind]
        + block("stack", "s", 'path = "s"', f"needs = [{kind}.g]")
        + block("stack", "side", 'path = "side"')
    )
    manifest += block(
        "deploy", "d", "needs = [stack.s, stack.side]", 'watch = ["src"]', sh("echo deploy >> ran.log")
    )
    files = {"s/main.tf": reader("outside"), "side/main.tf": stack(), "src": "a", **outside("v1")}
    sandbox.write({"tfgate.hcl": manifest, **files}).tfgate("apply", "--auto-approve", code=0)
    sandbox.write({"closed": ""}).tfgate("apply", flag, "--auto-approve", code=0)
    assert lines(sandbox, "ran.log") == ["gate", "deploy"]
    change, stage = EDITS[edit]
    change(sandbox)
    result = sandbox.json("apply", flag, "--auto-approve", code=1)
    assert result.stages[stage]["cause"] == [f"{kind}.g"] and lines(sandbox, "ran.log").count("deploy") == 1
    (sandbox.root / "closed").unlink()
    sandbox.tfgate("apply", flag, "--auto-approve", code=0)
    assert output(sandbox, "s") == ("v2" if edit == "an outside state" else "v1")


def test_a_change_that_nothing_foresaw_is_held_until_the_gate_has_run(sandbox):
    manifest = GATES["probe"] + block("probe", "edit", sh("test ! -e armed || echo b > src"))
    manifest += block("deploy", "d", "needs = [probe.g, probe.edit]", 'watch = ["src"]', sh("true"))
    sandbox.write({"tfgate.hcl": manifest, "src": "a"}).tfgate("apply", "--auto-approve", code=0)
    # An unselected probe runs every time, and this one changes the deploy after the run has begun.
    only = ("--only", "probe.g", "--only", "deploy.d")
    held = sandbox.write({"armed": ""}).json("apply", "--changed", "--auto-approve", *only, code=3)
    assert "probe.g must run again first" in held.stages["deploy.d"]["reason"]
    follow(sandbox, held, 0)
    assert lines(sandbox, "ran.log") == ["gate", "gate"]


def test_a_resumed_run_promotes_the_build_that_it_has_shipped(sandbox):
    manifest = block("check", "build", sh("echo $$ | tee -a built.log > $TFGATE_ARTIFACTS/f"))
    ship = ("env = { A = check.build.artifacts }", sh("cat $A/f >> shipped.log"))
    manifest += block("deploy", "staging", *ship) + block("approval", "go", "needs = [deploy.staging]")
    manifest += block("deploy", "prod", "needs = [approval.go]", *ship)
    follow(sandbox.write({"tfgate.hcl": manifest}), sandbox.json("apply", "--auto-approve", code=3), 0)
    first, _ = lines(sandbox, "built.log")
    assert lines(sandbox, "shipped.log") == [first, first]


def test_a_remote_state_outside_is_planned_and_a_clean_plan_redeploys_nothing(sandbox, minio):
    skips = "".join(
        f"skip_{name} = true\n"
        for name in ("credentials_validation", "requesting_account_id", "metadata_api_check")
    )
    settings = f'bucket = "{minio.bucket()}"\n key = "o"\n use_path_style = true\n endpoints = {{ s3 = "{minio.url}" }}\n{skips}'
    read = f'data "terraform_remote_state" "o" {{\n backend = "s3"\n config = {{\n {settings}}}\n}}'
    other = f'terraform {{\n backend "s3" {{\n {settings}}}\n}}\nvariable "v" {{}}\noutput "v" {{\n value = var.v\n}}'
    manifest = block("stack", "s", 'path = "s"') + block("deploy", "d", "needs = [stack.s]", sh("true"))
    sandbox.env |= minio.env
    sandbox.write(
        {
            "tfgate.hcl": manifest,
            "s/main.tf": read + stack("data.terraform_remote_state.o.outputs.v"),
            "o/main.tf": other,
        }
    )
    sandbox.run("terraform", "init", folder="o")
    for value in ("one", "two"):
        sandbox.run("terraform", "apply", "-auto-approve", f"-var=v={value}", folder="o")
        sandbox.tfgate("apply", "--changed", "--auto-approve", code=0)
        assert output(sandbox, "s") == value
    assert selected(sandbox.json("apply", "--changed", code=0)) == set()
