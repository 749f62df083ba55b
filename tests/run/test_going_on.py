"""The commands that a hold prints go on without repeating finished work."""

import pytest

from tests.platforms import SHIP, follow, lines, sh, stack, state


def test_the_printed_command_goes_on_without_deploying_again(sandbox):
    build = sh('echo x >> built.log; echo "{\\"tag\\": \\"t$$\\"}" > $TFGATE_OUTPUT')
    manifest = (
        f'deploy "build" {{\n {build}\n}}\nstack "s" {{\n path = "s"\n inputs = deploy.build.outputs\n}}'
    )
    sandbox.write({"tfgate.hcl": manifest, "s/main.tf": 'variable "tag" {}' + stack("var.tag")})
    sandbox.tfgate("plan", "--out", "r.json", code=0)
    follow(sandbox, sandbox.json("apply", "--plan", "r.json", code=3), 0)
    assert lines(sandbox, "built.log") == ["x"]


@pytest.mark.parametrize("kind", ["check", "deploy"])
def test_going_on_after_an_approval_does_not_deploy_again_for_a_secret(sandbox, kind):
    mint = sh('echo "{\\"t\\": \\"token-$$\\"}" > $TFGATE_OUTPUT')
    uses = f"env = {{ T = {kind}.mint.outputs.t }}"
    manifest = f'{kind} "mint" {{\n {mint}\n sensitive = ["t"]\n}}\ndeploy "staging" {{\n {uses}\n {sh("echo x >> ran.log")}\n}}\n'
    manifest += f'approval "go" {{\n needs = [deploy.staging]\n}}\ndeploy "prod" {{\n needs = [approval.go]\n {uses if kind == "check" else ""}\n run = ["true"]\n}}'
    follow(sandbox.write({"tfgate.hcl": manifest}), sandbox.json("apply", "--auto-approve", code=3), 0)
    assert lines(sandbox, "ran.log") == ["x"]


@pytest.mark.parametrize("kind", ["deploy", "stack"])
def test_nothing_runs_again_without_the_secret_that_was_not_kept(sandbox, kind):
    mint = sh('echo "{\\"t\\": \\"token-$$\\"}" > $TFGATE_OUTPUT')
    user = {
        "deploy": 'run = ["./ship.sh", "x"]\n env = { T = deploy.mint.outputs.t }',
        "stack": 'path = "s"\n inputs = { t = deploy.mint.outputs.t }',
    }[kind]
    manifest = f'deploy "mint" {{\n {mint}\n sensitive = ["t"]\n}}\n{kind} "user" {{\n {user}\n}}'
    code = 'variable "t" {\n default = "fallback"\n}' + stack("var.t")
    sandbox.write({"tfgate.hcl": manifest, "s/main.tf": code, **SHIP}).tfgate(
        "apply", "--auto-approve", code=0
    )
    before = state(sandbox, "s"), lines(sandbox, "shipped.log")
    sandbox.write({"s/edit.tf": "# edited", "ship.sh": SHIP["ship.sh"] + "# edited"})
    result = sandbox.json("apply", "--resume", "--auto-approve", code=1)
    assert "was secret and not kept" in result.stages[f"{kind}.user"]["reason"]
    assert (state(sandbox, "s"), lines(sandbox, "shipped.log")) == before


def test_a_hold_says_when_going_on_will_repeat_a_deploy(sandbox):
    mint = sh('echo "{\\"t\\": \\"token-$$\\"}" > $TFGATE_OUTPUT')
    manifest = f'deploy "mint" {{\n {mint}\n sensitive = ["t"]\n}}\nstack "s" {{\n path = "s"\n inputs = deploy.mint.outputs\n}}'
    sandbox.write({"tfgate.hcl": manifest, "s/main.tf": 'variable "t" {}' + stack("var.t")})
    sandbox.tfgate("plan", "--out", "r.json", code=0)
    assert "Going on runs deploy.mint again" in sandbox.tfgate("apply", "--plan", "r.json", code=3).out
