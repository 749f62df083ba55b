import json
import stat

import pytest

from tests.platforms import (
    CHAIN,
    EVERYTHING,
    chain,
    follow,
    lines,
    output,
    provisioner,
    reader,
    sh,
    spy_on_engine,
    stack,
    state,
)

DEPLOY = """
variable "image" {}
check "admit" {
  gates = [deploy.ship]
  run   = ["true"]
}
deploy "ship" {
  run = ["./ship.sh", var.image]
}
"""
SHIP = {"ship.sh": '#!/bin/sh\necho "$1" >> shipped.log\n'}


@pytest.fixture
def applied(project):
    chain(project).tfgate("apply", "--auto-approve", code=0)
    return project


def test_the_first_plan_defers_and_the_printed_commands_finish_the_job(project):
    result = chain(project).json("plan", "--out", "r.json", code=0)
    assert list(result.statuses.values()) == ["succeeded", "deferred", "deferred"]
    assert result.stages["stack.database"]["waits_for"] == ["stack.network.outputs.out"]
    assert result.stages["stack.app"]["changes"] == [] and state(project, "network") is None
    project.tfgate("plan", "--detailed-exitcode", code=3)
    result = project.json("apply", "--plan", "r.json", code=3)
    assert list(result.statuses.values()) == ["succeeded", "held", "blocked"]
    follow(project, follow(project, result, 3), 0)
    assert output(project, "app") == "v1"
    project.tfgate("plan", "--detailed-exitcode", code=0)


def test_with_no_terminal_and_no_flag_nothing_changes(sandbox):
    chain(sandbox, DEPLOY).write(SHIP)
    result = sandbox.json("apply", "--var", "image=a", code=3)
    assert result.statuses["stack.network"] == result.statuses["deploy.ship"] == "held"
    assert state(sandbox, "network") is None and lines(sandbox, "shipped.log") == []


def replacing_chain(project, protect=""):
    chain(project).write(
        {
            "tfgate.hcl": CHAIN.replace("needs =", f"{protect}\n needs ="),
            "network/main.tf": stack(argument="triggers_replace"),
            "database/main.tf": reader("network", argument="triggers_replace"),
        }
    )
    project.tfgate("apply", "--auto-approve", code=0)
    return state(project, "database")


def test_a_replacement_that_was_deferred_is_held(project):
    before = replacing_chain(project)
    project.edit("network/main.tf", "v1", "v2")
    plan = project.json("plan", "--out", "r.json", code=0)
    assert plan.stages["stack.network"]["changes"][0]["forced_by"] == ["triggers_replace"]
    assert plan.statuses["stack.database"] == "deferred"
    result = project.json("apply", "--plan", "r.json", "--auto-approve", code=3)
    assert list(result.statuses.values()) == ["succeeded", "held", "blocked"]
    assert result.stages["stack.database"]["changes"][0]["action"] == "replace"
    assert state(project, "database") == before


def test_a_protected_database_is_never_replaced(project):
    before = replacing_chain(project, 'protect = ["terraform_data.*"]')
    project.edit("database/main.tf", "outputs.out", 'outputs.out == "" ? 1 : 2')
    assert (
        project.json("plan", "--out", "r.json", code=1).stages["stack.database"]["reason"]
        == "denied by protect"
    )
    project.tfgate("apply", "--plan", "r.json", *EVERYTHING, code=1)
    project.edit("database/main.tf", ' == "" ? 1 : 2', "")
    project.edit("network/main.tf", "v1", "v2")
    assert list(project.json("apply", *EVERYTHING, code=1).statuses.values()) == [
        "succeeded",
        "failed",
        "blocked",
    ]
    assert project.json("destroy", *EVERYTHING, code=1).statuses["stack.network"] == "blocked"
    assert state(project, "database") == before


def test_an_upstream_output_that_changes_after_the_review_holds(applied, engine):
    applied.write({"network/main.tf": 'variable "v" {\n default = "v1"\n}' + stack("var.v")})
    applied.edit(
        "database/main.tf",
        "input = data.terraform_remote_state.network.outputs.out",
        'input = "db-${data.terraform_remote_state.network.outputs.out}"',
    )
    applied.tfgate("plan", "--out", "r.json", code=0)
    applied.write({"network/terraform.tfvars": 'v = "v2"'})
    applied.run(engine, "apply", "-auto-approve", folder="network")
    held = applied.json("apply", "--plan", "r.json", *EVERYTHING, code=3).stages["stack.database"]
    assert held["status"] == "held" and "update terraform_data.this (input, output)" in "\n".join(
        held["evidence"]
    )
    assert output(applied, "database") == "v1"


def test_an_input_that_only_a_provisioner_uses_is_reviewed_too(project):
    manifest = f'check "c" {{\n {sh("cp value $TFGATE_OUTPUT")}\n}}\nstack "s" {{\n path = "s"\n inputs = check.c.outputs\n}}'
    code = 'variable "v" {}' + stack('"same"', provisioner("echo ${var.v}"))
    project.write({"tfgate.hcl": manifest, "s/main.tf": code, "value": '{"v": "a"}'}).tfgate(
        "plan", "--out", "r.json", code=0
    )
    project.write({"value": '{"v": "b"}'}).tfgate("apply", "--plan", "r.json", code=3)


def test_an_edit_after_the_review_holds_that_stage_and_no_other(project):
    manifest = 'stack "s" {\n for_each = ["a", "b", "c"]\n path = each.key\n}\n'
    project.write({"tfgate.hcl": manifest, **{f"{name}/main.tf": stack() for name in "abcd"}})
    project.tfgate("plan", "--out", "r.json", code=0)
    # Neither edit shows in the plan's changes.
    project.write({"a/main.tf": stack('"v1"', provisioner("true")), "README.md": "hello"})
    project.write({"tfgate.hcl": "# moved down\n" + manifest.replace('"c"]', '"c", "d"]')})
    result = project.json("apply", "--plan", "r.json", *EVERYTHING, code=3)
    assert list(result.statuses.values()) == ["held", "succeeded", "succeeded", "held"]
    assert result.stages['stack.s["a"]']["evidence"] == ["file a/main.tf changed"]
    assert "does not cover" in result.stages['stack.s["d"]']["reason"]


@pytest.mark.parametrize(
    ("image", "edit", "evidence"),
    [
        ("b", None, "definition changed"),
        ("a", ("ship.sh", "echo", "echo evil"), "file ship.sh changed"),
        ("a", ("tfgate.hcl", '["true"]', '["echo"]'), "its gates changed"),
        ("a", ("tfgate.hcl", "gates = [deploy.ship]", ""), "its gates was removed"),
    ],
)
def test_a_deploy_ships_only_what_was_reviewed(sandbox, image, edit, evidence):
    sandbox.write({"tfgate.hcl": DEPLOY, **SHIP}).tfgate(
        "plan", "--out", "r.json", "--var", "image=a", code=0
    )
    if edit:
        sandbox.edit(*edit)
    result = sandbox.json("apply", "--plan", "r.json", *EVERYTHING, "--var", f"image={image}", code=3)
    assert evidence in result.stages["deploy.ship"]["evidence"] and lines(sandbox, "shipped.log") == []
    sandbox.write({"tfgate.hcl": DEPLOY, **SHIP}).tfgate(
        "apply", "--plan", "r.json", "--var", "image=a", code=0
    )
    assert lines(sandbox, "shipped.log") == ["a"]


def test_a_deploy_below_a_stack_is_held_with_another_image(project):
    manifest = DEPLOY.replace("var.image]", "var.image]\n  needs = [stack.s]") + 'stack "s" {\n path = "s"\n}'
    project.write({"tfgate.hcl": manifest, "s/main.tf": stack(), **SHIP})
    project.tfgate("plan", "--out", "r.json", "--var", "image=a", code=0)
    result = project.json("apply", "--plan", "r.json", *EVERYTHING, "--var", "image=b", code=3)
    assert (result.statuses["stack.s"], result.statuses["deploy.ship"]) == ("succeeded", "held")
    assert lines(project, "shipped.log") == []


def test_an_image_that_a_check_looks_up_is_bound_too(project):
    manifest = f'check "find" {{\n {sh("cp found $TFGATE_OUTPUT")}\n}}\ndeploy "ship" {{\n run = ["./ship.sh", check.find.outputs.image]\n}}'
    project.write({"tfgate.hcl": manifest, "found": '{"image": "a"}', **SHIP}).tfgate(
        "plan", "--out", "r.json", code=0
    )
    result = project.write({"found": '{"image": "b"}'}).json("apply", "--plan", "r.json", code=3)
    assert result.stages["deploy.ship"]["evidence"] == ["input check.find.outputs.image changed"]


def test_a_failed_check_gates_a_one_success_stack(project):
    more = 'check "no" {\n run = ["false"]\n gates = [stack.database]\n}\n'
    chain(project, more).edit("tfgate.hcl", "needs =", 'trigger = "one_success"\n needs =')
    project.write({"database/main.tf": stack()})
    result = project.json("apply", *EVERYTHING, code=1)
    assert result.statuses["stack.network"] == "succeeded"
    assert result.stages["stack.database"]["cause"] == ["check.no"] and state(project, "database") is None


def test_the_review_of_one_environment_is_refused_by_another(project):
    manifest = 'variable "env" {}\nstack "s" {\n path = "s"\n workspace = var.env\n}'
    project.write({"tfgate.hcl": manifest, "s/main.tf": stack()})
    project.tfgate("plan", "--out", "r.json", "--var", "env=staging", code=0)
    result = project.json("apply", "--plan", "r.json", "--var", "env=prod", *EVERYTHING, code=3)
    assert "refused" in result.stages["stack.s"]["reason"]
    assert state(project, "s/terraform.tfstate.d/prod") is None
    assert (
        "for tfgate apply"
        in project.tfgate("destroy", "--plan", "r.json", "--var", "env=staging", code=1).err
    )


def test_a_state_that_has_vanished_since_the_review_holds(applied):
    applied.edit("network/main.tf", "v1", "v2")
    applied.tfgate("plan", "--out", "r.json", code=0)
    (applied.root / "database/terraform.tfstate").unlink()
    result = applied.json("apply", "--plan", "r.json", *EVERYTHING, code=3)
    assert "has vanished" in result.stages["stack.database"]["reason"]


def test_there_is_no_way_to_apply_what_conftest_denies(project):
    rego = """
        package main
        deny contains message if {
          input.resource_changes[_].change.after.input == "public"
          message := "nothing is public"
        }
    """
    policy = 'policy "opa" {\n run = ["conftest", "test", "--no-color", "--policy", "policy"]\n}\n'
    project.write({"tfgate.hcl": policy + 'stack "s" {\n path = "s"\n}', "policy/p.rego": rego})
    project.write({"s/main.tf": stack('"public"')})
    assert "nothing is public" in project.tfgate("plan", "--out", "r.json", code=1).out
    for flags in (EVERYTHING, ("--plan", "r.json", *EVERYTHING)):
        assert project.json("apply", *flags, code=1).stages["stack.s"]["reason"] == "denied by policy.opa"
    assert state(project, "s") is None
    project.write({"s/main.tf": stack('"private"')}).tfgate("apply", "--auto-approve", code=0)


def test_an_apply_that_fails_after_publishing_outputs_releases_nobody(applied):
    broken = f'resource "terraform_data" "late" {{\n depends_on = [terraform_data.this]\n {provisioner("exit 1")}\n}}'
    applied.write({"network/main.tf": stack('"v2"').replace("terraform_data.this.output", '"v2"') + broken})
    result = applied.json("apply", *EVERYTHING, code=1)
    assert output(applied, "network") == "v2"
    assert list(result.statuses.values()) == ["failed", "blocked", "blocked"]
    assert output(applied, "database") == "v1"


def test_destroy_goes_in_reverse_and_never_from_under_a_dependent(project):
    hook = 'provisioner "local-exec" {\n when = destroy\n command = "test ! -e ../stuck"\n}'
    chain(project).write({"database/main.tf": reader("network", more=hook)}).tfgate(
        "apply", "--auto-approve", code=0
    )
    refused = project.json("destroy", "--only", "stack.network", *EVERYTHING, code=1).stages["stack.network"]
    assert (refused["status"], set(refused["cause"])) == ("blocked", {"stack.app", "stack.database"})
    assert project.json("destroy", "--auto-approve", code=3).statuses["stack.app"] == "held"
    project.write({"stuck": ""}).tfgate("plan", "--destroy", "--out", "r.json", code=0)
    half = project.json("destroy", "--plan", "r.json", code=1)
    assert half.statuses == {"stack.app": "succeeded", "stack.database": "failed", "stack.network": "blocked"}
    (project.root / "stuck").unlink()
    project.tfgate("destroy", "--plan", "r.json", code=0)
    assert [state(project, name)["resources"] for name in ("network", "database", "app")] == [[], [], []]


@pytest.mark.parametrize("postponed", [False, True])
def test_a_state_key_that_only_the_engine_can_compute_is_caught(project, postponed):
    manifest = 'stack "a" {\n path = "a"\n}\nstack "b" {\n path = "b"\n}\n'
    key = 'resource "terraform_data" "key" {\n input = "../a/terraform.tfstate"\n}\n'
    project.write({"tfgate.hcl": manifest, "a/main.tf": stack(), "b/main.tf": "" if postponed else key})
    project.write({"b/other.tf": stack(resource="other").replace('"out"', '"other"')})
    project.tfgate("apply", "--auto-approve", code=0)
    project.write(
        {"b/main.tf": key + reader("a").replace('"../a/terraform.tfstate"', "terraform_data.key.output")}
    )
    project.tfgate("check", code=0)
    before = state(project, "b")
    failed = project.json("apply", *EVERYTHING, code=1).stages["stack.b"]
    assert failed["status"] == "failed" and "stack.a" in failed["reason"] and "needs" in failed["reason"]
    assert state(project, "b") == before
    project.edit("tfgate.hcl", 'path = "b"', 'path = "b"\n needs = [stack.a]')
    project.tfgate("apply", "--auto-approve", code=0)
    # Once the edge is there, a plan knows that this read waits for a.
    project.edit("a/main.tf", "v1", "v2")
    assert project.json("plan", code=0).stages["stack.b"]["waits_for"] == ["stack.a.outputs.out"]


def test_a_canary_secret_is_in_no_report_review_file_or_store(project):
    canary, token = "canary-7f3a-do-not-leak", "minted-91bc-do-not-leak"
    mint = sh('printf \'{"token": "%s-%s"}\' minted-91bc do-not-leak | tee $TFGATE_OUTPUT')
    echo = sh('echo $A $B $C; echo "{\\"copy\\": \\"$A\\"}" > $TFGATE_OUTPUT; test ! -e fail')
    more = f"""
variable "secret" {{
  sensitive = true
}}
check "mint" {{
  {mint}
  sensitive = ["token"]
}}
deploy "echo" {{
  {echo}
  env = {{ A = stack.app.outputs.out, B = check.mint.outputs.token, C = base64encode(var.secret) }}
}}
"""
    chain(project, more).edit(
        "tfgate.hcl", 'path = "network"', 'path = "network"\n inputs = { secret = var.secret }'
    )
    keyed = 'resource "terraform_data" "keyed" {\n for_each = toset([data.terraform_remote_state.network.outputs.out])\n}'
    project.write(
        {
            "network/main.tf": 'variable "secret" {}\noutput "out" {\n value = var.secret\n sensitive = true\n}',
            "database/keyed.tf": keyed,
        }
    )
    calls, project.env["TFGATE_VAR_secret"] = spy_on_engine(project), canary
    results = [project.json("plan", "--out", "1.json", code=0)]
    results.append(project.tfgate("apply", "--plan", "1.json", "--out", "2.json", code=3))
    assert 'terraform_data.keyed["***"]' in results[-1].out
    results.append(project.json("apply", "--plan", "2.json", "--auto-approve", code=0))
    results.append(project.write({"fail": ""}).tfgate("apply", "--auto-approve", code=1))
    assert "*** *** ***" in results[-1].out
    destroy = ("plan", "--destroy", "--only", "stack.database", "--with-downstream", "--out", "3.json")
    for command in (
        destroy,
        ["status"],
        ["why", "deploy.echo"],
        ["logs", "deploy.echo"],
        ["logs", "check.mint"],
    ):
        results.append(project.tfgate(*command, code=0))
    assert output(project, "app") == canary
    kept = [path for path in (project.root / ".tfgate").rglob("*") if path.is_file()]
    kept += [project.root / "1.json", project.root / "2.json", project.root / "3.json"]
    everything = "".join([*(r.out + r.err for r in results), *calls(whole=True)]).encode()
    everything += b"".join(path.read_bytes() for path in kept)
    assert not any(secret.encode() in everything for secret in (canary, token, "Y2FuYXJ5LTdmM2E"))
    assert stat.S_IMODE((project.root / ".tfgate").stat().st_mode) == 0o700
    assert list((project.root / ".tfgate/work").iterdir()) == []


def test_the_reviewed_change_applies_from_a_second_clone(applied):
    applied.write({"app/main.tf": 'variable "host" {}' + stack('"${var.host} in ${abspath(path.root)}"')})
    applied.commit().tfgate("plan", "--out", "r.json", code=0)
    assert "v1" not in json.dumps([s.get("changes") for s in json.loads(applied.read("r.json"))["stages"]])
    second = applied.clone("second clone")
    second.write(
        {
            f"{name}/terraform.tfstate": applied.read(f"{name}/terraform.tfstate")
            for name in ("network", "database", "app")
        }
    )
    # As a PowerShell redirect would save it.
    second.write({"r.json": applied.read("r.json").encode("utf-16")})
    second.tfgate("apply", "--plan", "r.json", code=0)
    assert output(second, "app") == f"v1 in {second.root}/app"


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


def test_a_plan_looks_past_deploys_probes_and_approvals_and_runs_none(sandbox):
    more = f"""
deploy "d" {{
  needs = [stack.network]
  {sh("touch ran")}
}}
probe "p" {{
  needs = [deploy.d]
  {sh("touch ran")}
}}
check "after" {{
  needs = [probe.p]
  {sh("touch ran")}
}}
approval "a" {{
  needs = [check.after]
}}
stack "prod" {{
  path  = "prod"
  needs = [approval.a]
}}
"""
    result = chain(sandbox, more).write({"prod/main.tf": stack()}).json("plan", code=0)
    assert [result.statuses[s] for s in ("deploy.d", "probe.p", "approval.a")] == ["not_started"] * 3
    assert result.statuses["check.after"] == "deferred" and result.stages["stack.prod"]["changes"]
    assert not (sandbox.root / "ran").exists()


def test_a_plan_defers_only_for_outputs_that_are_read_and_never_hides_an_error(applied):
    applied.write({"network/more.tf": 'output "unread" {\n value = 1\n}'})
    assert set(applied.json("plan", code=0).statuses.values()) == {"succeeded"}
    applied.write({"database/bad.tf": 'resource "terraform_data" "bad" {\n nonsense = 1\n}'})
    assert "Unsupported argument" in applied.json("plan", code=1).stages["stack.database"]["error"]


@pytest.mark.parametrize("kind", ["stack", "deploy"])
def test_an_input_that_the_plan_could_not_know_is_bound_through_its_source(sandbox, kind):
    source = {
        "stack": 'path = "a"\n inputs = { image = var.image }',
        "deploy": "env = { I = var.image }\n" + sh('echo "{\\"out\\": \\"$I\\"}" > $TFGATE_OUTPUT'),
    }[kind]
    manifest = f'variable "image" {{}}\n{kind} "a" {{\n {source}\n}}\ndeploy "ship" {{\n run = ["./ship.sh", {kind}.a.outputs.out]\n}}'
    sandbox.write({"tfgate.hcl": manifest, "a/main.tf": 'variable "image" {}' + stack("var.image"), **SHIP})
    sandbox.tfgate("plan", "--out", "r.json", "--var", "image=a", code=0)
    sandbox.tfgate("apply", "--only", f"{kind}.a", "--auto-approve", "--var", "image=b", code=0)
    result = sandbox.json("apply", "--changed", "--plan", "r.json", "--var", "image=b", code=3)
    assert result.stages["deploy.ship"]["evidence"] == [f"input from {kind}.a changed"]


@pytest.mark.parametrize(
    ("deploy", "file"),
    [
        ('run = ["true"]\n watch = ["dist/**"]', "dist/app"),
        ('run = ["true"]\n watch = ["dist"]', "dist/app"),
        ('run = ["make", "-s", "ship"]', "Makefile"),
        ('run = ["true"]\n dir = "service"', "service/app"),
        ('run = ["ls", "."]', "service/app"),
        (sh("cd service && true"), "service/app"),
        (sh("cat ./service/app >> shipped.log"), "service/app"),
        ('run = ["ls", check.build.artifacts]', "service/app"),
    ],
)
def test_what_a_deploy_ships_is_bound(sandbox, deploy, file):
    build = sh("cp service/app $TFGATE_ARTIFACTS; date +%N > made.yaml")
    manifest = f'check "build" {{\n {build}\n gates = [deploy.d]\n}}\ndeploy "d" {{\n {deploy}\n}}'
    files = {"dist/app": "a", "service/app": "a", "Makefile": "ship:", ".gitignore": "dist/"}
    sandbox.write({"tfgate.hcl": manifest, **files}).commit().tfgate("plan", "--out", "r.json", code=0)
    sandbox.tfgate("apply", "--plan", "r.json", code=0)
    sandbox.write({file: "ship: # edited"}).tfgate("apply", "--plan", "r.json", code=3)


def test_the_printed_command_goes_on_without_deploying_again(sandbox):
    build = sh('echo x >> built.log; echo "{\\"tag\\": \\"t$$\\"}" > $TFGATE_OUTPUT')
    manifest = (
        f'deploy "build" {{\n {build}\n}}\nstack "s" {{\n path = "s"\n inputs = deploy.build.outputs\n}}'
    )
    sandbox.write({"tfgate.hcl": manifest, "s/main.tf": 'variable "tag" {}' + stack("var.tag")})
    sandbox.tfgate("plan", "--out", "r.json", code=0)
    follow(sandbox, sandbox.json("apply", "--plan", "r.json", code=3), 0)
    assert lines(sandbox, "built.log") == ["x"]


def test_a_receipt_does_not_stand_in_for_a_reviewed_change(sandbox):
    outside = {
        "version": 4,
        "serial": 1,
        "lineage": "x",
        "outputs": {"out": {"value": "v1", "type": "string"}},
    }
    files = {"s/main.tf": reader("outside"), "outside/terraform.tfstate": json.dumps(outside)}
    sandbox.write({"tfgate.hcl": 'stack "s" {\n path = "s"\n}', **files}).tfgate(
        "apply", "--auto-approve", code=0
    )
    sandbox.edit("outside/terraform.tfstate", "v1", "v2")
    sandbox.commit().clone("other").tfgate("plan", "--out", sandbox.root / "r.json", code=0)
    sandbox.tfgate("apply", "--changed", "--plan", "r.json", code=0)
    assert output(sandbox, "s") == "v2"


def test_a_destroy_holds_when_the_reviewed_state_is_not_there(sandbox):
    chain(sandbox).tfgate("apply", "--auto-approve", code=0)
    sandbox.tfgate("plan", "--destroy", "--out", "r.json", code=0)
    (sandbox.root / "app/terraform.tfstate").unlink()
    assert "has vanished" in sandbox.json("destroy", "--plan", "r.json", code=3).stages["stack.app"]["reason"]


def test_staging_can_be_destroyed_and_prod_checked_across_an_approval(sandbox):
    manifest = 'stack "staging" {\n path = "a"\n}\napproval "go" {\n needs = [stack.staging]\n}\nstack "prod" {\n path = "b"\n needs = [approval.go]\n}'
    sandbox.write({"tfgate.hcl": manifest, "a/main.tf": stack(), "b/main.tf": stack()})
    sandbox.tfgate("approve", "approval.go", code=0)
    sandbox.tfgate("apply", "--auto-approve", code=0)
    sandbox.tfgate("destroy", "--only", "stack.staging", *EVERYTHING, code=0)
    assert sandbox.json("drift", "--only", "stack.prod", code=0).stages["stack.prod"]["reason"] == "no drift"


def test_an_engine_error_does_not_quote_a_secret(sandbox):
    manifest = 'variable "s" {\n sensitive = true\n}\nstack "a" {\n path = "a"\n inputs = { n = var.s }\n}\nstack "b" {\n path = "b"\n}'
    checked = 'variable "p" {\n sensitive = true\n validation {\n condition = var.p == ""\n error_message = "No."\n}\n}'
    files = {
        "a/main.tf": 'variable "n" {\n type = number\n}',
        "b/main.tf": checked,
        "b/terraform.tfvars": 'p = "canary-file"',
    }
    result = sandbox.write({"tfgate.hcl": manifest, **files}).json(
        "plan", code=1, env={"TFGATE_VAR_s": "canary&<x"}
    )
    assert all("***" in stage["error"] for stage in result.json["stages"]) and "canary" not in result.out
    sandbox.write({"tfgate.hcl": manifest.replace("var.s", "{}[var.s]")})
    assert "canary" not in sandbox.tfgate("plan", code=1, env={"TFGATE_VAR_s": "canary"}).err


def test_a_build_into_an_ignored_folder_beside_watched_sources_holds_nothing(sandbox):
    build = sh("echo $$ | tee app/dist/out > $TFGATE_ARTIFACTS/out")
    manifest = (
        f'check "c" {{\n {build}\n watch = ["app"]\n}}\ndeploy "d" {{\n run = ["ls", check.c.artifacts]\n}}'
    )
    sandbox.write(
        {"tfgate.hcl": manifest, "app/source": "a", "app/dist/out": "", ".gitignore": "dist/"}
    ).commit()
    sandbox.tfgate("plan", "--out", "r.json", code=0)
    sandbox.tfgate("apply", "--plan", "r.json", code=0)
    sandbox.write({"app/source": "b"}).tfgate("apply", "--plan", "r.json", code=3)


def test_reviewed_work_is_not_dropped_in_silence(sandbox):
    first = 'variable "on" {}\nstack "s" {\n path = "s"\n when = var.on\n}\n'
    after = f'deploy "d" {{\n needs = [stack.s]\n trigger = "none_failed"\n {sh("touch ran")}\n}}'
    sandbox.write({"tfgate.hcl": first + after, "s/main.tf": stack()})
    sandbox.tfgate("plan", "--out", "r.json", "--var", "on=true", code=0)
    held = sandbox.json("apply", "--plan", "r.json", "--var", "on=false", code=3)
    assert held.statuses == {"stack.s": "held", "deploy.d": "blocked"}
    assert follow(sandbox, held, 0).statuses == {"stack.s": "skipped", "deploy.d": "succeeded"}
    notes = sandbox.write({"tfgate.hcl": ""}).json("apply", "--plan", "r.json", code=0).json["notes"]
    assert notes == [f"{s} was reviewed, and is no longer in the manifest." for s in ("stack.s", "deploy.d")]


def test_an_approval_that_is_revoked_during_the_run_releases_nothing_more(sandbox):
    revoke = 'run = ["tfgate", "approve", "approval.go", "--revoke"]'
    manifest = f'approval "go" {{}}\ncheck "c" {{\n needs = [approval.go]\n {revoke}\n}}\ndeploy "d" {{\n needs = [check.c]\n run = ["true"]\n}}'
    sandbox.write({"tfgate.hcl": manifest}).tfgate("approve", "approval.go", code=0)
    assert "revoked" in sandbox.json("apply", "--auto-approve", code=3).stages["deploy.d"]["reason"]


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


def test_a_gating_probe_stops_a_destroy(sandbox):
    chain(sandbox, f'probe "open" {{\n gates = ["stack.*"]\n timeout = "2s"\n {sh("test ! -e frozen")}\n}}')
    sandbox.tfgate("apply", "--auto-approve", code=0)
    assert (
        sandbox.write({"frozen": ""}).json("destroy", *EVERYTHING, code=1).statuses["stack.app"] == "blocked"
    )


def test_a_hold_says_when_going_on_will_repeat_a_deploy(sandbox):
    mint = sh('echo "{\\"t\\": \\"token-$$\\"}" > $TFGATE_OUTPUT')
    manifest = f'deploy "mint" {{\n {mint}\n sensitive = ["t"]\n}}\nstack "s" {{\n path = "s"\n inputs = deploy.mint.outputs\n}}'
    sandbox.write({"tfgate.hcl": manifest, "s/main.tf": 'variable "t" {}' + stack("var.t")})
    sandbox.tfgate("plan", "--out", "r.json", code=0)
    assert "Going on runs deploy.mint again" in sandbox.tfgate("apply", "--plan", "r.json", code=3).out
