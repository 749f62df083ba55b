import pytest

from tests.ci.projects import call


@pytest.mark.parametrize("command", [["ci"], ["ci", "gitlab"]])
def test_the_matrix_keeps_the_order_across_stages_left_out(sandbox, command):
    sandbox.copy_fixture("demo")
    found = call(sandbox, *command, "--matrix", "--only", "stack.network", "--only", "deploy.*").json
    assert found["levels"] == [["stack.network"], ["deploy.service"], ["deploy.cleanup"]]
    assert [stage["needs"] for stage in found["stages"]][:2] == [[], ["stack.network"]]
    assert found["jobs"][-1] == {
        "id": "deploy-cleanup",
        "stages": ["deploy.cleanup"],
        "needs": ["deploy-service"],
        "when": "always",
        "approval": False,
    }
    assert not (sandbox.root / ".gitlab-ci.yml").exists()
