import json
import os
import shutil

from tests.platforms import chain, output, provisioner, reader, sh, spy_on_engine, stack, state
from tests.sandbox import REPOSITORY, Sandbox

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


def test_outputs_keep_their_types(project):
    value = '{ n = 12345678901234567890.5, ok = true, list = ["$${x}", "é😀"], none = null }'
    project.write(
        {
            "tfgate.hcl": """
                stack "a" {
                  path = "a"
                }
                stack "b" {
                  path   = "b"
                  inputs = { given = stack.a.outputs.out, nothing = stack.a.outputs.nothing }
                }
            """,
            "a/main.tf": f'output "out" {{\n value = {value}\n}}\noutput "nothing" {{\n value = null\n}}',
            "b/main.tf": 'variable "given" {}\nvariable "nothing" {}\n'
            f'output "out" {{\n value = jsonencode([var.given, var.nothing]) == jsonencode([{value}, null])\n}}',
        }
    )
    project.tfgate("apply", "--auto-approve", code=0)
    assert output(project, "b") is True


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


def test_a_git_module_that_the_plain_engine_applied_plans_clean(project, engine):
    module = Sandbox(project.root.parent / "module").write(
        {"main.tf": stack("path.module", argument="triggers_replace")}
    )
    call = f'module "m" {{\n source = "git::file://{module.commit().root}"\n}}\n'
    project.write({"tfgate.hcl": 'stack "s" {\n path = "s"\n}', "s/main.tf": call})
    project.run(engine, "init", folder="s")
    project.run(engine, "apply", "-auto-approve", folder="s")
    shutil.rmtree(project.root / "s/.terraform")
    assert project.json("plan", "--detailed-exitcode", code=0).stages["stack.s"]["reason"] == "no changes"
    project.run(engine, "plan", "-detailed-exitcode", folder="s")
    # The engine notices a new module, and tfgate then initialises again.
    project.write({"s/more.tf": call.replace('"m"', '"n"'), "s/local.tf": 'module "l" {\n source = "./l"\n}'})
    project.write({"s/l/main.tf": stack()})
    assert project.json("plan", code=0).stages["stack.s"]["reason"] == "2 to create"


def provider_platform(project, tmp_path, names):
    mirror = tmp_path / "mirror"
    [package] = REPOSITORY.glob(".tools/services/plugins/*/hashicorp/local")
    shutil.copytree(package, mirror / "example.com/test/local")
    (tmp_path / "cache").mkdir()
    (tmp_path / "cli.tfrc").write_text(
        f'provider_installation {{\n filesystem_mirror {{\n path = "{mirror}"\n}}\n}}'
    )
    project.env |= {
        "TF_CLI_CONFIG_FILE": str(tmp_path / "cli.tfrc"),
        "TF_PLUGIN_CACHE_DIR": str(tmp_path / "cache"),
    }
    code = """
terraform {
  required_providers {
    local = { source = "example.com/test/local" }
  }
}
resource "local_file" "f" {
  filename = "${path.module}/made.txt"
  content  = "one"
}
"""
    manifest = f'stack "s" {{\n for_each = {json.dumps(names)}\n path = each.key\n}}\n'
    return project.write({"tfgate.hcl": manifest, **{f"{name}/main.tf": code for name in names}})


def test_real_providers_never_run_from_the_shared_cache_and_drift_is_told_from_code(project, tmp_path):
    provider_platform(project, tmp_path, ["a", "b", "c"])
    project.edit("tfgate.hcl", "each.key\n}", 'each.key\n}\napproval "go" {\n gates = ["stack.*"]\n}')
    project.tfgate("approve", "approval.go", code=0)
    project.tfgate("apply", "--auto-approve", code=0)
    packages = {
        path.resolve() for path in project.root.glob(".tfgate/data/*/providers/*/*/*/*/*") if path.is_dir()
    }
    assert [package.is_relative_to(project.root / ".tfgate/providers") for package in packages] == [True]
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").mkdir()
    # The lock files that init wrote do not void the approval, and a second init fetches nothing.
    shutil.rmtree(project.root / ".tfgate/data")
    project.tfgate("apply", code=0)
    assert os.listdir(tmp_path / "cache") == []

    (project.root / "a/made.txt").unlink()
    project.edit("b/main.tf", '"one"', '"two"')
    before = [state(project, name) for name in "abc"]
    stages = list(project.json("drift", code=3).stages.values())[1:]
    assert [(len(stage["drift"]), len(stage["changes"])) for stage in stages] == [(1, 0), (0, 1), (0, 0)]
    assert [state(project, name) for name in "abc"] == before
    # The drift that was seen is not forgotten by the next run.
    assert project.json("plan", "--changed", code=0).stages['stack.s["a"]']["reason"] == "1 to create"


def test_ephemeral_and_overridden_variables_reach_the_apply(project):
    code = 'variable "token" {\n ephemeral = true\n}\nvariable "name" {}\n'
    project.write(
        {
            "tfgate.hcl": """
                variable "token" {
                  ephemeral = true
                }
                stack "s" {
                  path      = "s"
                  var_files = ["env.tfvars"]
                  inputs    = { token = var.token }
                }
            """,
            "s/main.tf": code + stack("var.name", provisioner("echo ${var.token} > ../token")),
            "s/terraform.tfvars": 'name = "weak"',
            "s/env.tfvars": 'name = "strong"',
        }
    )
    project.tfgate("plan", "--out", "r.json", "--var", "token=first", code=0)
    project.tfgate("apply", "--plan", "r.json", "--var", "token=second", code=0)
    assert (project.read("token"), output(project, "s")) == ("second\n", "strong")


def test_an_encrypted_state_is_read_through_the_engine(sandbox):
    encryption = """
terraform {
  encryption {
    key_provider "pbkdf2" "k" {
      passphrase = "correct-horse-battery-staple"
      iterations = 200000
    }
    method "aes_gcm" "m" {
      keys = key_provider.pbkdf2.k
    }
    state {
      method = method.aes_gcm.m
    }
    plan {
      method = method.aes_gcm.m
    }
  }
}
"""
    chain(sandbox).write({"database/encryption.tf": encryption, "database/main.tf": stack('"hidden"')})
    sandbox.env["TFGATE_ENGINE"] = "tofu"
    sandbox.tfgate("apply", "--auto-approve", code=0)
    assert "encrypted_data" in state(sandbox, "database") and output(sandbox, "app") == "hidden"
    assert sandbox.json("apply", code=0).stages["stack.app"]["reason"] == "no changes"


def test_an_early_plan_is_dropped_when_an_upstream_changes_only_a_file(project):
    """The downstream reads a file that the upstream writes, through a data source."""
    side = json.dumps(
        {"version": 4, "serial": 1, "lineage": "x", "outputs": {"out": {"value": "VALUE", "type": "string"}}}
    )
    writes = provisioner(
        f"sleep 1; mkdir -p ../side; echo '{side}' | sed s/VALUE/${{self.triggers_replace}}/ > ../side/terraform.tfstate"
    )
    project.write(
        {
            "tfgate.hcl": 'stack "a" {\n path = "a"\n}\nstack "b" {\n path = "b"\n needs = [stack.a]\n}',
            "a/main.tf": stack('"v1"', writes, argument="triggers_replace"),
            "b/main.tf": reader("side"),
        }
    )
    project.tfgate("apply", "--auto-approve", code=0)
    project.edit("a/main.tf", '"v1"', '"v2"')
    project.tfgate("apply", "--auto-approve", "--allow-destroy", code=0)
    assert output(project, "b") == "v2"


def test_an_early_plan_that_fails_is_thrown_away_with_its_errors(project):
    project.write(
        {
            "tfgate.hcl": 'stack "a" {\n path = "a"\n}\nstack "b" {\n path = "b"\n needs = [stack.a]\n}',
            "a/main.tf": stack('"v1"', provisioner("echo hello > ../b/made.txt")),
            "b/main.tf": stack('file("made.txt")'),
        }
    )
    # a's plan waits for b's early one, so that one is sure to have been tried.
    spy = project.root.parent / f"slow-{project.env['TFGATE_ENGINE']}"
    spy.write_text(
        '#!/bin/sh\nif [ "$1 ${PWD##*/}" = "plan a" ]; then\n'
        "  for i in $(seq 2000); do [ -e ../tried ] && break; sleep 0.03; done\nfi\n"
        f'{project.env["TFGATE_ENGINE"]} "$@"\ncode=$?\n[ "$1" = plan ] && echo "${{PWD##*/}} $code" >> ../tried\nexit $code\n'
    )
    spy.chmod(0o755)
    result = project.tfgate("apply", "--auto-approve", code=0, env={"TFGATE_ENGINE": str(spy)})
    assert project.read("tried").splitlines() == ["b 1", "a 2", "b 2"]
    assert "Error" not in result.out + result.err + project.tfgate("logs", "stack.b").out


def test_no_stack_is_planned_ahead_of_a_deploy_above_it(sandbox):
    manifest = f'deploy "d" {{\n {sh("sleep 0.5; cat ../calls > seen || true")}\n}}\nstack "s" {{\n path = "s"\n needs = [deploy.d]\n}}'
    spy_on_engine(sandbox.write({"tfgate.hcl": manifest, "s/main.tf": stack()}))
    sandbox.tfgate("apply", "--auto-approve", code=0)
    assert sandbox.read("seen") == ""


def test_a_stack_that_times_out_is_told_once_and_saves_its_state(project):
    project.write(
        {
            "tfgate.hcl": 'stack "s" {\n path = "s"\n}',
            "s/main.tf": stack(),
        }
    )
    project.tfgate("apply", "--auto-approve", code=0)
    project.write({"s/slow.tf": f'resource "terraform_data" "slow" {{\n {provisioner("exec sleep 60")}\n}}'})
    project.edit("tfgate.hcl", '"s"\n}', '"s"\n timeout = "6s"\n}')
    result = project.json("apply", "--auto-approve", code=1)
    assert result.stages["stack.s"]["reason"] == "apply timed out"
    assert [r["instances"][0].get("status") for r in state(project, "s")["resources"]] == ["tainted", None]
