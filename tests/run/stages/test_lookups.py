"""Lookups in real plans."""

from tests.inspecting import stack
from tests.lookups import found, made
from tests.platforms import use_mirror


def applied(project, tmp_path):
    """The code does not give the file's name, so only a plan can tell what becomes of it."""
    required = use_mirror(project, tmp_path, "local")
    maker = made("terraform_data", 'input = "made.txt"', name="n")
    maker += made("local_file", 'filename = "../${terraform_data.n.input}"', 'content = "one"')
    user = found("local_file", 'filename = "../made.txt"') + made(
        "terraform_data", "input = data.local_file.x.content"
    )
    files = {"a/main.tf": required + maker, "b/main.tf": required + user, ".gitignore": "/*.txt"}
    project.write(files | {"tfgate.hcl": stack("a") + stack("b", "needs = [stack.a]")})
    project.tfgate("apply", "--auto-approve", code=0)
    return project


def test_a_lookup_of_an_object_that_is_about_to_change_is_read_at_apply(project, tmp_path):
    applied(project, tmp_path).edit("a/main.tf", '"one"', '"two"')
    below = project.json("plan", "--out", "r.json", code=0).stages["stack.b"]
    actions = {change["address"]: change["action"] for change in below["changes"]}
    assert below["previewed"] and actions == {"data.local_file.x": "read", "terraform_data.x": "update"}
    project.tfgate("apply", "--plan", "r.json", code=0)
    assert '"two"' in project.read("b/terraform.tfstate")


def test_a_plan_that_renames_an_object_is_denied_until_its_lookup_follows(project, tmp_path):
    applied(project, tmp_path).edit("a/main.tf", "made.txt", "new.txt")
    (verdict,) = project.json("apply", "--auto-approve", code=1).stages["stack.a"]["verdicts"]
    assert (verdict["policy"], verdict["address"]) == ("broken-lookup", "local_file.x")
    assert "b/main.tf:" in verdict["message"] and project.read("made.txt") == "one"
    project.edit("b/main.tf", "made.txt", "new.txt")
    project.tfgate("apply", "--auto-approve", "--allow-destroy", code=0)
    # A stack that is gone looks nothing up.
    project.tfgate("destroy", "--auto-approve", "--allow-destroy", "--only", "stack.b", code=0)
    project.tfgate("destroy", "--auto-approve", "--allow-destroy", code=0)
