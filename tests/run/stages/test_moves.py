"""A protected resource moves between stacks with a `removed` block and an `import` block."""

import pytest

from tests.platforms import EVERYTHING, block, state

RESOURCE = 'resource "terraform_data" "db" {}\n'
REMOVED = "removed {\n from = terraform_data.db\n lifecycle {\n destroy = false\n }\n}\n"
PROTECT = 'protect = ["terraform_data.db"]'


def manifest(old="", new=PROTECT):
    return block("stack", "old", 'path = "old"', PROTECT, old) + block("stack", "new", 'path = "new"', new)


def imported(id_):
    return RESOURCE + f'import {{\n to = terraform_data.db\n id = "{id_}"\n}}\n'


def prepare(project):
    project.write({"tfgate.hcl": manifest(), "old/main.tf": RESOURCE, "new/main.tf": "# empty\n"})
    project.tfgate("apply", "--auto-approve", code=0)
    id_ = state(project, "old")["resources"][0]["instances"][0]["attributes"]["id"]
    project.commit().write({"old/main.tf": REMOVED, "new/main.tf": imported(id_)})
    return id_


@pytest.mark.parametrize(
    "order", [{"old": "needs = [stack.new]"}, {"new": PROTECT + "\n needs = [stack.old]"}]
)
def test_a_move_passes_protect_in_either_order_and_the_review_says_so(project, order):
    id_ = prepare(project)
    project.write({"tfgate.hcl": manifest(**order)}).tfgate("plan", "--out", "review.json", code=0)
    review = project.tfgate("review", "--plan", "review.json", "--base", "HEAD").out
    assert "would move 1 resource to another stack" in " ".join(review.split())
    assert "moves to terraform_data.db in stack.new, which protects it too" in " ".join(review.split())
    project.tfgate("apply", "--plan", "review.json", code=0)
    assert state(project, "old")["resources"] == []
    assert state(project, "new")["resources"][0]["instances"][0]["attributes"]["id"] == id_


def test_anything_less_than_a_protected_import_of_that_object_is_denied(sandbox):
    id_ = prepare(sandbox)

    def denial(*arguments):
        verdicts = sandbox.json("plan", *arguments, code=1).stages["stack.old"]["verdicts"]
        return verdicts[0]["message"]

    assert "To move it" in denial("--only", "stack.old")
    sandbox.write({"tfgate.hcl": manifest(new="")})
    assert "which does not protect it" in denial()
    sandbox.write({"tfgate.hcl": manifest(), "new/main.tf": imported("another")})
    assert "To move it" in denial()
    sandbox.write({"new/main.tf": imported(id_), "old/main.tf": "# gone\n"})
    assert "would be deleted" in denial()

    # The import can also be a change of its own, made first.
    sandbox.tfgate("apply", "--only", "stack.new", "--auto-approve", code=0)
    sandbox.write({"new/main.tf": RESOURCE, "old/main.tf": REMOVED})
    sandbox.tfgate("apply", "--only", "stack.old", *EVERYTHING, code=0)
