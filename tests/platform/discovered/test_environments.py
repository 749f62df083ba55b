"""Environments in workspaces and in shared folders, and folders that only look like stacks."""

import pytest

from tests.adopt.drafting import PARTIAL, RESOURCE, drafted, load, prefixed
from tests.inspecting import codes, pairs, read, writer

IN_WORKSPACE = 'resource "terraform_data" "w" { input = terraform.workspace }\nvariable "env" {}\n'


def instances(project):
    return {id_.removeprefix("stack."): stage.stack for id_, stage in project.platform.stages.items()}


@pytest.mark.parametrize(
    "choice",
    [
        'contains(["dev", "prod"], terraform.workspace)',
        "local.sizes[terraform.workspace]",
        "lookup(local.sizes, local.here, 0)",
        "one([for name in keys(local.sizes) : name if endswith(terraform.workspace, name)])",
    ],
)
def test_the_workspaces_that_the_code_names_become_instances_and_reach_what_they_read(sandbox, choice):
    code = f"locals {{\n sizes = {{ dev = 1, prod = 2 }}\n here = terraform.workspace\n x = {choice}\n}}\n"
    reader = writer("app") + code + read("net", more="workspace = terraform.workspace")
    project = load(sandbox, {"app/main.tf": reader, "net/main.tf": writer("net")})
    assert pairs(project) == {(f'stack.net["{e}"]', f'stack.app["{e}"]') for e in ("dev", "prod")}
    assert codes(project) == [] and "workspace = each.key" in drafted(project).text


def test_a_workspace_with_no_name_is_a_note_or_where_it_picks_the_backend_a_stand_in(sandbox):
    files = {"a/main.tf": writer("a") + IN_WORKSPACE, "b/main.tf": writer("b-${terraform.workspace}")}
    draft = drafted(load(sandbox, files, engine="tofu"))
    assert (
        draft.text.count("workspace = var.workspace") == 1 and "a uses terraform.workspace" in draft.notes[0]
    )


@pytest.mark.parametrize(
    "file", ["environments/{0}/{0}.tfvars", "roots/tfvars/{0}.tfvars", "vars/{0}/a.tfvars"]
)
def test_shared_variable_files_name_the_workspaces(sandbox, file):
    files = {file.format(name): f'env = "{name}"' for name in ("dev", "prod")}
    found = instances(load(sandbox, files | {"roots/a/main.tf": writer("a") + IN_WORKSPACE}))
    assert [stack.workspace for stack in found.values()] == ["dev", "prod"]
    assert all(len(s.var_files) == 1 and s.workspace in s.var_files[0] for s in found.values())


def test_a_shared_file_with_the_name_of_the_root_module_is_for_all_its_environments(sandbox):
    files = {f"environments/{name}/terraform.tfvars": f'env = "{name}"' for name in ("dev", "prod")}
    files |= {"a.tfvars": 'env = "any"', "roots/a/main.tf": writer("a") + IN_WORKSPACE}
    found = instances(load(sandbox, files)).values()
    assert [(s.workspace, s.var_files[0]) for s in found] == [(e, "../../a.tfvars") for e in ("dev", "prod")]


@pytest.mark.parametrize(("setting", "count"), [("bucket", 4), ("key", 2)])
def test_shared_backend_files_make_instances_unless_they_hold_the_key(sandbox, setting, count):
    files = {f"{name}/main.tf": PARTIAL.replace("{}", f'{{ key = "{name}" }}', 1) for name in "ab"}
    for name in ("dev", "prod"):
        files[f"environments/{name}/backend.hcl"] = f'{setting} = "{name}"'
        files[f"environments/{name}/terraform.tfvars"] = f'env = "{name}"'
    project = load(sandbox, files)
    assert len(project.stacks) == count and codes(project) == []
    assert count == 4 or "a has files for dev, prod" in drafted(project).notes[0]


def test_scaffolds_and_fragments_are_no_stacks(sandbox):
    files = {
        "templates/one/main.tf": prefixed("$service") + RESOURCE,
        "templates/live/main.tf": writer("live") + RESOURCE,
        "pools/main.tf": writer("pools") + "locals { cluster = 1 }",
        "pools/east/main.tf": 'output "x" { value = local.cluster }',
        "pools/typo/main.tf": 'output "x" { value = local.other }',
    }
    assert list(instances(load(sandbox, files))) == ["pools", "pools_typo", "templates_live"]


KUBE = 'terraform {\n backend "kubernetes" {\n secret_suffix = "s"\n config_path = "%s"\n }\n}\n'
SOCKET = 'terraform {\n backend "pg" { conn_str = "postgres:///db?host=/run/%s" }\n}\n'


@pytest.mark.parametrize(
    ("a", "b", "severity"),
    [
        *(
            ((writer("net").replace('"b"', f'"{b}"'),) * 2 + ("warning",))
            for b in ("CHANGE_ME", "<bucket>", "TODO")
        ),
        (KUBE % "one", KUBE % "two", "warning"),
        (KUBE % "one", KUBE % "one", "error"),
        (SOCKET % "one", SOCKET % "two", "warning"),
        (SOCKET % "one", SOCKET % "one", "error"),
    ],
)
def test_a_state_is_surely_shared_only_where_nothing_could_tell_the_two_apart(sandbox, a, b, severity):
    (finding,) = load(sandbox, {"a/main.tf": a, "b/main.tf": b}).findings
    assert (finding.code, finding.severity) == ("shared-state", severity)
