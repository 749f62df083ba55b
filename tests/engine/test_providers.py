"""Real providers, from a filesystem mirror."""

import json
import os
import shutil

from tests.platforms import state, use_mirror


def provider_platform(project, tmp_path, names):
    use_mirror(project, tmp_path, "local")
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
