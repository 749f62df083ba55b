"""The workflow's and the action's own shell steps, run by bash as GitHub's runner would."""

import os
import subprocess
import sys

import pytest
import yaml

from tests.ci.projects import call, deploy, ran
from tests.ci.services import TOKEN
from tests.sandbox import REPOSITORY

CONTEXT = {"${{ github.token }}": TOKEN} | {
    f"${{{{ inputs.{n} }}}}": "" for n in ("continue", "assume", "reason")
}


@pytest.fixture
def runner(sandbox, github, tmp_path):
    files = {name: str(tmp_path / name) for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "GITHUB_PATH")}
    environ = github.environ(tmp_path, RUNNER_TEMP=str(tmp_path), GITHUB_BASE_REF="main", **files)
    del environ["GITHUB_TOKEN"]

    def run(step, context=CONTEXT):
        env = {name: context.get(value, value) for name, value in step.get("env", {}).items()}
        return subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=sandbox.root,
            env=os.environ | environ | sandbox.env | env,
            text=True,
            capture_output=True,
        )

    return run


def test_a_change_goes_from_its_review_to_prod_only_through_a_protected_environment(
    sandbox, github, minio, runner, tmp_path
):
    store = f'settings {{ store = "s3://{minio.bucket()}" }}\nci {{ install = [] }}\n'
    stages = deploy("staging") + 'approval "go" { needs = [deploy.staging] }\n'
    sandbox.env |= minio.env
    sandbox.write({"infra/tfgate.hcl": store}).commit()
    sandbox.git("update-ref", "refs/remotes/origin/main", "HEAD")
    # The workflow's token neither reaches a stage nor replaces the one that the stage was given.
    sandbox.env["GITHUB_TOKEN"] = "prod"
    prod = deploy("prod", "needs = [approval.go]", run="echo $GITHUB_TOKEN$TFGATE_GITHUB_TOKEN >> ran")
    sandbox.write({"infra/tfgate.hcl": store + stages + prod})
    call(sandbox, "-C", "infra", "ci", "github")
    jobs = yaml.safe_load(sandbox.commit().read(".github/workflows/tfgate.yml"))["jobs"]

    def job(name, code=0):
        done = [runner(step) for step in jobs[name]["steps"] if "run" in step]
        assert [step.returncode for step in done] == [0] * (len(done) - 1) + [code], done
        return done[-1].stdout

    job("check")
    job("plan")
    assert "deploy.prod" in github.comments[0]["body"]
    github.review = (tmp_path / "review.json").read_bytes()
    job("apply")
    assert (tmp_path / "GITHUB_OUTPUT").read_text() == "waiting=true\n"

    assert "Protect the environment approval-go" in job("approval-go")
    job("result", code=3)
    assert sandbox.read("infra/ran") == "staging\n"

    github.approvals = [
        {"state": "approved", "user": {"login": "lead"}, "environments": [{"name": "approval-go"}]}
    ]
    job("approval-go")
    assert "lead approved it" in job("result")
    assert sandbox.read("infra/ran") == "staging\nprod\n"

    # The next request changes staging alone, so nothing waits for the approval.
    sandbox.git("update-ref", "refs/remotes/origin/main", "HEAD")
    sandbox.edit("infra/tfgate.hcl", "echo staging", "echo again")
    sandbox.commit()
    job("plan")
    github.review, github.approvals = (tmp_path / "review.json").read_bytes(), []
    (tmp_path / "GITHUB_OUTPUT").unlink()
    sandbox.env["GITHUB_RUN_ID"] = "999999"
    job("apply")
    assert (tmp_path / "GITHUB_OUTPUT").read_text() == "unasked=,approval-go,\n"
    job("result")
    assert sandbox.read("infra/ran") == "staging\nprod\nagain\n"


def test_the_action_passes_its_arguments_through_no_shell(sandbox, runner, tmp_path):
    _, step = yaml.safe_load((REPOSITORY / "action.yml").read_text())["runs"]["steps"]
    (tmp_path / "tfgate-action").symlink_to(sys.prefix)
    run = 'printf %s \\"$X$GITHUB_TOKEN$TFGATE_ACTION_TOKEN\\" > ran'
    sandbox.write({"tfgate.hcl": 'variable "x" {}\n' + deploy("a", "env = { X = var.x }", run=run)})

    def action(args):
        return runner(step, {"${{ inputs.args }}": args, "${{ inputs.token }}": TOKEN}).returncode

    assert action("apply --var x=1") == 3
    assert action("apply --auto-approve\n  --var 'x=$(id) ;*'") == 0
    assert action("ci fetch-review --out review.json") == 0
    assert action("apply 'open") == 2
    assert ran(sandbox) == ["$(id)", ";*"]
    assert (tmp_path / "GITHUB_OUTPUT").read_text().split() == ["exit-code=3", "exit-code=0", "exit-code=0"]
    assert "not set" not in (tmp_path / "GITHUB_STEP_SUMMARY").read_text()
