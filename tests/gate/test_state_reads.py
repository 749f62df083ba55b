"""Reads of a state that only the engine's plan reveals."""

import pytest

from tests.platforms import EVERYTHING, reader, stack, state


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
