"""What a review binds: a change to any of it holds the stage."""

import json

import pytest

from tests.platforms import DEPLOY, EVERYTHING, SHIP, lines, output, provisioner, reader, sh, stack, state


def test_an_upstream_output_that_changes_after_the_review_holds(applied_chain, engine):
    applied_chain.write({"network/main.tf": 'variable "v" {\n default = "v1"\n}' + stack("var.v")})
    applied_chain.edit(
        "database/main.tf",
        "input = data.terraform_remote_state.network.outputs.out",
        'input = "db-${data.terraform_remote_state.network.outputs.out}"',
    )
    applied_chain.tfgate("plan", "--out", "r.json", code=0)
    applied_chain.write({"network/terraform.tfvars": 'v = "v2"'})
    applied_chain.run(engine, "apply", "-auto-approve", folder="network")
    held = applied_chain.json("apply", "--plan", "r.json", *EVERYTHING, code=3).stages["stack.database"]
    assert held["status"] == "held" and "update terraform_data.this (input, output)" in "\n".join(
        held["evidence"]
    )
    assert output(applied_chain, "database") == "v1"


def test_an_input_that_only_a_provisioner_uses_is_reviewed_too(project):
    manifest = f'check "c" {{\n {sh("cp value $TFGATE_OUTPUT")}\n}}\nstack "s" {{\n path = "s"\n inputs = check.c.outputs\n}}'
    code = 'variable "v" {}' + stack('"same"', provisioner("echo ${var.v}"))
    project.write({"tfgate.hcl": manifest, "s/main.tf": code, "value": '{"v": "a"}'}).tfgate(
        "plan", "--out", "r.json", code=0
    )
    held = project.write({"value": '{"v": "b"}'}).json("apply", "--plan", "r.json", code=3).stages["stack.s"]
    assert held["reason"] == "its plan differs from the reviewed one"
    assert held["evidence"][0] == "the same changes, with other values:"
    project.write({"value": '{"v": "a"}'}).tfgate("apply", "--plan", "r.json", code=0)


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


def test_a_state_that_has_vanished_since_the_review_holds(applied_chain):
    applied_chain.edit("network/main.tf", "v1", "v2")
    applied_chain.tfgate("plan", "--out", "r.json", code=0)
    (applied_chain.root / "database/terraform.tfstate").unlink()
    result = applied_chain.json("apply", "--plan", "r.json", *EVERYTHING, code=3)
    assert "has vanished" in result.stages["stack.database"]["reason"]


def test_the_reviewed_change_applies_from_a_second_clone(applied_chain):
    applied_chain.write(
        {"app/main.tf": 'variable "host" {}' + stack('"${var.host} in ${abspath(path.root)}"')}
    )
    applied_chain.commit().tfgate("plan", "--out", "r.json", code=0)
    assert "v1" not in json.dumps(
        [s.get("changes") for s in json.loads(applied_chain.read("r.json"))["stages"]]
    )
    second = applied_chain.clone("second clone")
    second.write(
        {
            f"{name}/terraform.tfstate": applied_chain.read(f"{name}/terraform.tfstate")
            for name in ("network", "database", "app")
        }
    )
    # As a PowerShell redirect would save it.
    second.write({"r.json": applied_chain.read("r.json").encode("utf-16")})
    second.tfgate("apply", "--plan", "r.json", code=0)
    assert output(second, "app") == f"v1 in {second.root}/app"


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
