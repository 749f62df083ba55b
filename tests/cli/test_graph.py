import pytest

from tests.sandbox import FIXTURES, finish

MANIFEST = """
stack "network" { path = "network" }
stack "database" { path = "database" }
deploy "service" {
  needs = [stack.database]
  run   = ["true"]
  tags  = ["app"]
}
"""
READER = """
data "terraform_remote_state" "network" {
  backend = "local"
  config  = { path = "../network/terraform.tfstate" }
}
"""


@pytest.fixture
def platform(sandbox):
    return sandbox.write(
        {"tfgate.hcl": MANIFEST, "network/main.tf": 'output "id" { value = 1 }\n', "database/main.tf": READER}
    )


def edges_of(result, *fields):
    return [tuple(edge.get(name) for name in ("from", "to", *fields)) for edge in result.json["edges"]]


def test_a_read_with_no_edge_is_shown_as_not_declared(platform):
    result = platform.json("graph", code=0)
    assert edges_of(result, "declared") == [
        ("stack.database", "deploy.service", True),
        ("stack.network", "stack.database", False),
    ]
    assert result.json["edges"][1]["evidence"][0]["file"] == "database/main.tf"
    assert result.stages["stack.network"].items() >= {"kind": "stack", "path": "network"}.items()
    assert "reads stack.network  (not declared; state at database/main.tf:1)" in platform.tfgate("graph").out


def test_a_cycle_is_marked_and_still_drawn(platform):
    platform.edit("tfgate.hcl", '{ path = "database" }', '{\npath = "database"\nneeds = [deploy.service]\n}')
    result = platform.json("graph", code=0)
    assert [edge[2] for edge in edges_of(result, "cycle")] == [True, True, None]
    assert set(result.json["cycles"][0]) == {"stack.database", "deploy.service"}


@pytest.mark.parametrize("form", ["text", "json", "dot", "mermaid", "svg"])
def test_the_same_input_gives_the_same_bytes(sandbox, form):
    sandbox.copy_fixture("graphs/layers")
    first, second = (
        sandbox.tfgate("graph", "--stack", ".", "--format", form, code=0, env={"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert (first.out, first.err) == (second.out, "")
    assert "größe" in first.out


def test_why_and_focus_take_selectors(platform):
    why = platform.json("graph", "--why", "stack.network", "tag:app", code=0)
    assert why.json["path"] == ["stack.network", "stack.database", "deploy.service"]
    assert set(platform.json("graph", "--focus", "tag:app").stages) == {"stack.database", "deploy.service"}
    assert "Did you mean stack.network?" in platform.tfgate("graph", "--focus", "stack.netwrk", code=2).err


def test_why_names_each_reference_on_the_way(sandbox):
    sandbox.copy_fixture("graphs/layers")
    why = ("graph", "--stack", ".", "--why", 'terraform_data.keyed["a:b"]')
    text = sandbox.tfgate(*why, "terraform_data.base", code=0).out
    assert "main.tf:13: local.base_id refers to terraform_data.base" in text
    assert sandbox.json(*why, "terraform_data.alone", code=0).json["path"] == []


def test_the_source_and_the_engine_agree_on_reachability(project, engine):
    project.copy_fixture("graphs/layers")
    project.run(engine, "init")
    project.run(engine, "plan", "-out=plan")
    for options in ((), ("-type=plan",), ("-plan=plan",)):
        project.write({"graph.dot": project.run(engine, "graph", *options).encode()})
        result = project.json("graph", "--stack", ".", "--dot", "graph.dot", code=0)
        assert (result.json["agree"], result.json["nodes"], result.json["edges"]) == (True, [], [])

    project.edit("main.tf", "= local.label", "= terraform_data.alone.id")
    found = edges_of(project.json("graph", "--stack", ".", "--dot", "graph.dot", code=0), "only_in")
    assert ("terraform_data.alone", "terraform_data.größe", "stack") in found
    assert ("terraform_data.base", "terraform_data.größe", "dot") in found


def test_dot_is_read_from_standard_input(sandbox):
    with (FIXTURES / "dot/tofu_full_default.dot").open() as dot:
        result = finish(sandbox.start("graph", "--dot", "-", "--format", "json", stdin=dot), 0)
    assert ("terraform_data.base", "terraform_data.größe") in edges_of(result)
    assert len(result.json["nodes"]) == 6


def test_a_loop_through_a_remote_module_is_not_called_a_cycle(sandbox):
    main = 'module "m" {\nsource = "a/b/c"\nx = terraform_data.a.id\n}\n'
    sandbox.write({"main.tf": main + 'resource "terraform_data" "a" { input = module.m.y }\n'})
    document = sandbox.json("graph", "--stack", ".", code=0).json
    assert (document["nodes"][0]["opaque"], len(document["edges"]), document["cycles"]) == (True, 2, [])


def test_a_file_that_cannot_be_read_fails_the_command(platform):
    platform.write({"database/broken.tf": "a {\n", "empty/notes.txt": ""})
    assert "database/broken.tf:1" in platform.tfgate("graph", code=1).err
    assert "database/broken.tf:1" in platform.tfgate("graph", "--stack", "database", code=1).err
    assert "no Terraform files" in platform.tfgate("graph", "--stack", "empty", code=2).err


@pytest.mark.parametrize(("source", "code"), [("./", "limit"), ("./absent", "missing-module")])
def test_a_local_module_that_cannot_be_followed_is_reported(sandbox, source, code):
    sandbox.write({"a/main.tf": f'module "m" {{ source = "{source}" }}'})
    assert f"[{code}]" in sandbox.tfgate("graph", "--stack", "a", code=1).err
