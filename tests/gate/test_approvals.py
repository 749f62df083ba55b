"""An approval stands for what was approved, until it is revoked."""

from tests.platforms import DEPLOY, EVERYTHING, SHIP, chain, follow, output


def test_an_approval_is_recorded_and_stands_only_for_what_was_approved(sandbox):
    more = 'approval "go" {\n needs = [stack.network]\n gates = [stack.database]\n}\n' + DEPLOY
    chain(sandbox, more).write(SHIP).env["TFGATE_VAR_image"] = "a"
    held = sandbox.json("apply", *EVERYTHING, code=3)
    assert (held.statuses["approval.go"], held.stages["stack.app"]["cause"]) == ("held", ["approval.go"])
    follow(sandbox, held, 0)
    sandbox.tfgate("approve", "approval.go", "--by", "the release team", code=0)
    result = sandbox.json("apply", *EVERYTHING, "--var", "image=unrelated", code=0)
    assert result.stages["approval.go"]["reason"].startswith("the release team approved it at 20")
    sandbox.edit("app/main.tf", "var.host", "upper(var.host)")
    assert "stack.app changed" in sandbox.json("apply", *EVERYTHING, code=3).stages["approval.go"]["reason"]
    assert sandbox.json("destroy", *EVERYTHING, code=3).statuses["stack.app"] == "held"
    assert output(sandbox, "app") == "v1"


def test_an_approval_that_is_revoked_during_the_run_releases_nothing_more(sandbox):
    revoke = 'run = ["tfgate", "approve", "approval.go", "--revoke"]'
    manifest = f'approval "go" {{}}\ncheck "c" {{\n needs = [approval.go]\n {revoke}\n}}\ndeploy "d" {{\n needs = [check.c]\n run = ["true"]\n}}'
    sandbox.write({"tfgate.hcl": manifest}).tfgate("approve", "approval.go", code=0)
    assert "revoked" in sandbox.json("apply", "--auto-approve", code=3).stages["deploy.d"]["reason"]
