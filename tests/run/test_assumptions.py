"""`--assume` lets a hotfix past a prerequisite that is out of date, and past nothing else."""

import shlex

import pytest

from tests.platforms import block, chain, follow, lines, output, provisioner, sh, stack, until
from tests.sandbox import finish, wait_for

HOTFIX = ("--only", "stack.app", "--assume", "stack.network", "--reason", "INC-7: the site is down")


def fix_app(project, text="fixed"):
    project.write({"app/main.tf": 'variable "host" {}' + stack(f'"{text} ${{var.host}}"')})


def test_a_hotfix_passes_an_edited_stack_and_no_later_run_trusts_that(applied_chain):
    project = applied_chain
    project.write({"network/main.tf": stack('"v2"')})
    fix_app(project)
    refused = project.json("apply", "--only", "stack.app", "--auto-approve", code=1)
    offered = shlex.split(refused.stages["stack.network"]["evidence"][0].partition("add: ")[2])
    assert offered == ["--assume", "stack.network", "--reason", "WHY"]

    held = project.json("apply", *HOTFIX, code=3)
    assert held.statuses == {"stack.network": "assumed", "stack.database": "succeeded", "stack.app": "held"}
    done = follow(project, held, 0)
    assert (output(project, "network"), output(project, "app")) == ("v1", "fixed v1")
    assert "INC-7" in done.stages["stack.network"]["reason"]
    for form in ("text", "json", "junit", "markdown", "html"):
        assert "INC-7" in project.tfgate("status", "--format", form, code=0).out
    [assumed, *_] = project.json("history", "stack.network", code=0).json["runs"][0]["stages"]
    assert assumed["status"] == "assumed" and "INC-7" in assumed["reason"]

    assert project.json("apply", "--resume", "--auto-approve", code=1).stages["stack.network"]["unmet"]
    assert project.json("apply", "--only", "stack.app", code=1).stages["stack.network"]["unmet"]
    assert project.json("apply", "--changed", code=3).statuses["stack.network"] == "held"
    project.tfgate("apply", "--changed", "--auto-approve", code=0)
    assert output(project, "app") == "fixed v2"


def test_a_broken_stack_can_be_assumed_in_a_plan_and_its_review_says_so(sandbox):
    chain(sandbox).tfgate("apply", "--auto-approve", code=0)
    sandbox.commit().write({"network/broken.tf": "resource {{{"})
    fix_app(sandbox)
    sandbox.tfgate("plan", "--only", "stack.app", code=1)
    sandbox.tfgate("plan", *HOTFIX, "--out", "review.json", code=0)
    assert "INC-7" in sandbox.tfgate("review", "--plan", "review.json", "--format", "markdown").out
    fix_app(sandbox, "unreviewed")
    sandbox.tfgate("apply", *HOTFIX, "--plan", "review.json", "--auto-approve", code=3)
    fix_app(sandbox)
    sandbox.tfgate("apply", *HOTFIX, "--plan", "review.json", code=0)
    assert output(sandbox, "app") == "fixed v1"


PROMOTION = "".join(
    [
        'variable "release" {}\n',
        block("check", "freeze", "gates = [deploy.staging]", sh("test ! -e frozen")),
        block("check", "lint", sh("true"), 'tags = ["lint"]'),
        block(
            "deploy",
            "staging",
            "needs = [check.lint]",
            "env = { R = var.release }",
            sh("echo staging $R >> ran.log"),
            'tags = ["staging"]',
        ),
        block(
            "probe",
            "health",
            "needs = [deploy.staging]",
            'timeout = "1s"',
            sh("test ! -e down"),
            'tags = ["staging"]',
        ),
        block("approval", "production", "needs = [probe.health]"),
        block(
            "deploy",
            "prod",
            "needs = [approval.production]",
            "env = { R = var.release }",
            sh("echo prod $R >> ran.log"),
        ),
    ]
)
ROLLBACK = (
    "apply",
    "--only",
    "deploy.prod",
    "--auto-approve",
    "--var",
    "release=1",
    "--reason",
    "bad release",
)


@pytest.fixture
def promoted(sandbox):
    sandbox.write({"tfgate.hcl": PROMOTION}).tfgate("approve", "approval.production", "--var", "release=2")
    sandbox.tfgate("apply", "--auto-approve", "--var", "release=2", code=0)
    return sandbox


def test_a_rollback_of_prod_leaves_staging_alone_and_still_needs_its_gates(promoted):
    promoted.write({"down": ""})
    approve, resume = promoted.json(*ROLLBACK, "--assume", "tag:staging", code=1).json["next_steps"]
    assert approve == "tfgate approve approval.production --var release=1"
    assert "--resume" in resume and "--assume tag:staging" in resume
    promoted.tfgate(
        "approve", "approval.production", "--var", "release=1", "--by", "ops", "--note", "go back"
    )
    promoted.write({"frozen": ""}).tfgate(*ROLLBACK, "--assume", "tag:staging", code=1)
    assert lines(promoted, "ran.log") == ["staging 2", "prod 2"]
    (promoted.root / "frozen").unlink()
    promoted.tfgate(*ROLLBACK, "--assume", "tag:staging", code=0)
    assert lines(promoted, "ran.log") == ["staging 2", "prod 2", "prod 1"]
    [deployed] = promoted.json("history", "deploy.prod", code=0).json["runs"][0]["stages"]
    assert [(a["by"], a["note"]) for a in deployed["approvals"]] == [("ops", "go back")]
    later = promoted.json("apply", "--changed", "--var", "release=1", code=3)
    assert later.statuses["deploy.staging"] == "held"


def test_what_may_not_be_assumed_is_refused_before_anything_runs(promoted):
    for selector, said in {
        "approval.production": "is an approval",
        "check.freeze": "a check that gates",
        "tag:lint": "admits the change",
        "*": "These can: deploy.staging, probe.health.",
        "deploy.prod": "is selected",
    }.items():
        assert said in promoted.tfgate(*ROLLBACK, "--assume", selector, code=2).err
    assert "go together" in promoted.tfgate(*ROLLBACK[:-2], "--assume", "tag:staging", code=2).err
    promoted.edit("tfgate.hcl", '"staging" {', '"next" {')
    promoted.edit("tfgate.hcl", "deploy.staging", "deploy.next")
    assert "no success on record" in promoted.tfgate(*ROLLBACK, "--assume", "deploy.next", code=1).err
    assert len(lines(promoted, "ran.log")) == 2


def test_a_stack_that_is_unknown_destroyed_or_lost_cannot_be_assumed(sandbox):
    chain(sandbox).tfgate("apply", "--auto-approve", code=0)
    state = sandbox.root / "network/terraform.tfstate"
    state.rename(sandbox.root / "kept")
    assert "has vanished" in sandbox.json("apply", *HOTFIX, code=1).stages["stack.network"]["reason"]
    (sandbox.root / "kept").rename(state)

    slow = stack(resource="slow", more=provisioner("echo x > ../began.log; " + until("../go")))
    process = sandbox.write({"network/slow.tf": slow.partition("output")[0]}).start("apply", "--auto-approve")
    wait_for(lambda: lines(sandbox, "began.log"))
    process.kill()
    finish(process)
    sandbox.write({"go": ""})
    assert "it is unknown" in sandbox.tfgate("apply", *HOTFIX, "--lock-timeout", "1m", code=1).err
    sandbox.tfgate("resolve", "stack.network", code=0)
    sandbox.tfgate("destroy", "--auto-approve", "--allow-destroy", code=0)
    assert "began to destroy" in sandbox.tfgate("apply", *HOTFIX, code=1).err


def test_an_output_that_was_never_applied_is_not_taken_for_null(sandbox):
    chain(sandbox).tfgate("apply", "--auto-approve", code=0)
    sandbox.write({"database/new.tf": 'output "new" { value = "x" }'})
    sandbox.edit("tfgate.hcl", "outputs.out", "outputs.new")
    result = sandbox.json("apply", *HOTFIX, "--assume", "stack.database", "--auto-approve", code=1)
    assert "does not have the output new" in result.stages["stack.database"]["reason"]
