"""Backends and workspaces: each stack instance has its own state."""

import json
import os
import shutil

from tests.platforms import output, spy_on_engine, stack, state

LOCAL_BACKEND = 'terraform {\n  backend "local" {}\n}\nvariable "name" {}\n'


ENVIRONMENTS = """
variable "suffix" {
  default = ""
}
stack "s" {
  for_each       = ["a", "b"]
  path           = "s"
  backend_config = ["path=${each.key}${var.suffix}.tfstate"]
  inputs         = { name = each.key }
}
"""


def test_two_environments_of_one_folder_and_a_changed_backend(project):
    project.write({"tfgate.hcl": ENVIRONMENTS, "s/main.tf": LOCAL_BACKEND + stack("var.name")})
    calls = spy_on_engine(project)
    hostile = {
        "TF_WORKSPACE": "typo",
        "TF_CLI_ARGS_plan": "-destroy",
        "TF_CLI_ARGS": "-x",
        "TF_DATA_DIR": "d",
    }
    project.tfgate("apply", "--auto-approve", code=0, env=hostile)
    assert not any("a.tfstate" in call for call in calls(whole=True))
    for key in "ab":
        project.tfgate("resolve", f"stack.s[{key}]", "--var", "suffix=2", code=0)
    project.tfgate("apply", "--auto-approve", "--var", "suffix=2", code=0)
    for name in ("a", "b", "a2", "b2"):
        assert json.loads(project.read(f"s/{name}.tfstate"))["outputs"]["out"]["value"] == name[0]
    lineages = {json.loads(project.read(f"s/{name}.tfstate"))["lineage"] for name in ("a", "a2")}
    assert len(lineages) == 2
    assert not {".terraform", "d", "terraform.tfstate.d"} & set(os.listdir(project.root / "s"))


def test_workspaces_have_a_state_each(project):
    manifest = ENVIRONMENTS.replace(
        'backend_config = ["path=${each.key}${var.suffix}.tfstate"]', "workspace = each.key"
    )
    project.write({"tfgate.hcl": manifest, "s/main.tf": LOCAL_BACKEND + stack("terraform.workspace")})
    project.tfgate("apply", "--auto-approve", code=0)
    shutil.rmtree(project.root / ".tfgate")
    assert project.json("apply", code=0).stages['stack.s["a"]']["reason"] == "no changes"
    assert [output(project, f"s/terraform.tfstate.d/{name}") for name in "ab"] == ["a", "b"]


def test_one_environment_can_keep_the_default_state_file(project):
    manifest = ENVIRONMENTS.replace('["a", "b"]', '["terraform", "b"]')
    project.write({"tfgate.hcl": manifest, "s/main.tf": LOCAL_BACKEND + stack("var.name")})
    project.tfgate("apply", "--auto-approve", "--only", "stack.s[terraform]", code=0)
    project.tfgate("apply", "--auto-approve", code=0)
    assert output(project, "s") == "terraform" and '"b"' in project.read("s/b.tfstate")


def test_two_stages_never_write_one_state(sandbox):
    sandbox.write({"tfgate.hcl": ENVIRONMENTS, "s/main.tf": 'variable "name" {}' + stack()})
    assert "no backend block" in sandbox.tfgate("apply", "--auto-approve", code=1).err
    sandbox.write(
        {"tfgate.hcl": ENVIRONMENTS.replace("${each.key}$", "x$"), "s/main.tf": LOCAL_BACKEND + stack()}
    )
    assert "shared-state" in sandbox.tfgate("apply", "--auto-approve", code=1).err
    assert os.listdir(sandbox.root / "s") == ["main.tf"]


def test_a_state_is_never_migrated(project):
    project.write({"tfgate.hcl": 'stack "s" {\n path = "s"\n}', "s/main.tf": stack()})
    project.tfgate("apply", "--auto-approve", code=0)
    before = state(project, "s")
    project.write({"s/backend.tf": 'terraform {\n backend "local" {\n path = "new.tfstate"\n}\n}'})
    assert "never migrates" in project.tfgate("apply", "--auto-approve", code=1).out
    assert state(project, "s") == before and not (project.root / "s/new.tfstate").exists()
