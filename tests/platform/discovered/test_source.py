import pytest

from tests.adopt.drafting import PARTIAL, RESOURCE, drafted, load, prefixed
from tests.inspecting import codes, only, pairs, read, writer
from tfgate.model.diagnostics import TfgateError
from tfgate.project.load import engine_flavour


def paths(project):
    return sorted({stage.path for stage in project.platform.stages.values()})


def test_roots_are_told_from_modules_and_examples(sandbox):
    sandbox.write({"common/backend.tf": PARTIAL, "linked/main.tf": RESOURCE})
    (sandbox.root / "linked/backend.tf").symlink_to("../common/backend.tf")
    roots = {
        "plain/main.tf": RESOURCE + 'module "m" { source = "../lib" }',
        "empty/main.tf": writer("e"),
        "envs/test/main.tf": RESOURCE,
        "envs/prod/main.tf": RESOURCE,
    }
    others = ("lib", "modules/unused", "examples/basic", "test/setup", ".github/x")
    files = roots | {f"{folder}/main.tf": RESOURCE for folder in others} | {"config/v.tf": 'variable "x" {}'}
    assert paths(load(sandbox, files)) == ["empty", "envs/prod", "envs/test", "linked", "plain"]


def test_any_folder_name_gives_a_valid_and_distinct_stack(sandbox):
    folders = ["01 réseau --", "a.b", "a_b", "stacks/a_b", "${x}", 'q"b', "日本", "."]
    project = load(sandbox, {f"{folder}/main.tf": RESOURCE for folder in folders})
    assert paths(project) == sorted(folders) and "stack._01_reseau" in project.stacks


@pytest.mark.parametrize(
    ("backend", "values"),
    [
        ("env/{}.tfbackend", "env/{}.tfvars"),
        ("backend-{}.hcl", "{}.tfvars"),
        ("{}.backend", "{}.tfvars"),
        ("environments/{}/backend.tfvars", "environments/{}/terraform.tfvars"),
    ],
)
def test_plain_environments_become_instances_with_their_own_edges(sandbox, backend, values):
    files = {
        "net/main.tf": PARTIAL,
        "app/main.tf": PARTIAL + read("${var.env}/net") + read("prod/net", "hub"),
    }
    for folder in ("net", "app"):
        for env in ("dev", "prod"):
            files[f"{folder}/{backend.format(env)}"] = f'bucket = "b"\nkey = "{env}/{folder}"\n'
            files[f"{folder}/{values.format(env)}"] = f'env = "{env}"\n'
    project = load(sandbox, files)
    expected = [("dev", "dev"), ("prod", "dev"), ("prod", "prod")]
    assert pairs(project) == {(f'stack.net["{a}"]', f'stack.app["{b}"]') for a, b in expected}
    assert codes(project) == [] and backend.format("${each.key}") in drafted(project).text


def test_files_with_irregular_names_are_listed_for_each_key(sandbox):
    files = {"a/main.tf": PARTIAL, "a/dev.tfbackend": 'key = "d"', "a/prod.tfbackend": 'key = "p"'}
    stages = load(sandbox, files | {"a/prod.tfvars": ""}).platform.stages.values()
    assert [stage.stack.var_files for stage in stages] == [(), ("prod.tfvars",)]


def test_shared_files_above_a_stack_are_picked_up(sandbox):
    files = {
        "acct/config/backend.tfvars": 'bucket = "b"',
        "acct/config/account.tfvars": 'env = "prod"',
        "acct/config/unrelated.tfvars": "other = 1",
        "acct/net/main.tf": PARTIAL.replace("{}\n}", '{ key = "prod/net" }\n}'),
        "acct/app/main.tf": writer("app") + 'variable "env" {}\n' + read("${var.env}/net"),
    }
    project = load(sandbox, files)
    assert project.stacks["stack.acct_app"].reads[0].match == "certain"
    assert project.platform.stages["stack.acct_app"].stack.var_files == ("../config/account.tfvars",)


def test_alternatives_are_left_to_a_person(sandbox):
    files = {"a/main.tf": PARTIAL, "a/dev.tfvars": 'env = "d"', "a/prod.tfvars": 'env = "p"'}
    project = load(sandbox, files)
    assert project.platform.stages["stack.a"].stack.var_files == ()
    assert "dev, prod" in drafted(project).notes[0] and "key is not set" in drafted(project).notes[1]


def test_with_no_manifest_a_cycle_is_shown_at_its_reads(sandbox):
    project = load(sandbox, {"a/main.tf": writer("a") + read("b"), "b/main.tf": writer("b") + read("a")})
    assert only(project, "cycle").file.endswith("main.tf") and "tfgate.hcl" not in repr(project.findings)


def test_a_repository_for_opentofu_needs_no_engine_or_setting(sandbox):
    project = load(sandbox, {"a/main.tofu": writer("a"), "b/main.tofu": read("a")}, engine="")
    assert pairs(project) == {("stack.a", "stack.b")} and project.platform.settings.engine == "tofu"
    assert engine_flavour(None, {"PATH": ""}) == "tofu"
    assert engine_flavour("tofu", {"TFGATE_ENGINE": "/opt/tofu/terraform"}) == "terraform"


@pytest.mark.parametrize("folder", ["a\\b", "e\u0301"])
def test_a_folder_that_no_manifest_can_name_is_named_in_the_error(sandbox, folder):
    with pytest.raises(TfgateError, match="cannot name the folder"):
        load(sandbox, {f"{folder}/main.tf": RESOURCE})


def test_an_environment_can_have_a_name_of_several_words(sandbox):
    files = {f"a/prod.{zone}.tfbackend": f'key = "{zone}"' for zone in ("eu", "us")}
    files |= {"a/main.tf": PARTIAL, "a/prod.eu.tfvars": "", "a/old.copy.tfvars": ""}
    stages = load(sandbox, files).platform.stages.values()
    assert {s.key: s.stack.var_files for s in stages} == {"prod.eu": ("prod.eu.tfvars",), "prod.us": ()}


def test_stacks_that_differ_only_in_their_workspace_prefix_run_in_named_workspaces(sandbox):
    files = {
        "vpc/main.tf": prefixed("vpc"),
        "eks/main.tf": prefixed("eks") + read("vpc/${terraform.workspace}/terraform.tfstate"),
        "plain/main.tf": writer("terraform.tfstate") + read("eks/live/terraform.tfstate"),
    }
    project = load(sandbox, files)
    assert codes(project) == [] and "named workspaces" in drafted(project).notes[0]
    assert pairs(project) == {("stack.vpc", "stack.eks"), ("stack.eks", "stack.plain")}
    sandbox.write({"tfgate.hcl": drafted(project).text})
    assert "workspace has no value" in sandbox.tfgate("plan", code=1).err


def test_stacks_with_one_key_and_one_workspace_prefix_share_a_state(sandbox):
    assert codes(load(sandbox, {"a/main.tf": prefixed("p"), "b/main.tf": prefixed("p")})) == ["shared-state"]
