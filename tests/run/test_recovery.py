"""A stage that started and left no result is unknown until a person resolves it."""

from tests.platforms import chain, lines, provisioner, stack, two_steps, until
from tests.sandbox import finish, wait_for
from tests.servers import refusing_server


def test_a_deploy_resolved_as_succeeded_is_not_repeated(sandbox):
    process = sandbox.write(two_steps("echo $$ >> a.log; " + until("go"))).start("apply", "--auto-approve")
    wait_for(lambda: lines(sandbox, "a.log"))
    process.kill()
    finish(process)
    sandbox.write({"go": ""}).tfgate("apply", "--resume", "--auto-approve", "--lock-timeout", "1m", code=1)
    sandbox.tfgate("resolve", "deploy.a", "--succeeded", code=0)
    sandbox.tfgate("apply", "--resume", "--auto-approve", code=0)
    assert len(lines(sandbox, "a.log")) == 1 and (sandbox.root / "b").exists()


def test_an_engine_that_is_killed_leaves_its_stack_unknown(project):
    chain(project).write({"network/main.tf": stack(more=provisioner("kill -9 $PPID"))})
    for _ in range(2):
        assert list(project.json("apply", "--auto-approve", code=1).statuses.values()) == [
            "unknown",
            "blocked",
            "blocked",
        ]


def test_a_state_that_could_not_be_saved_is_unknown_with_the_steps_to_take(project):
    with refusing_server() as url:
        backend = f'terraform {{\n backend "http" {{\n address = "{url}"\n}}\n}}'
        project.write({"tfgate.hcl": 'stack "s" {\n path = "s"\n}', "s/main.tf": backend + stack()})
        for _ in range(2):
            stage = project.json("apply", "--auto-approve", code=1).stages["stack.s"]
            assert stage["status"] == "unknown" and "state push errored.tfstate" in stage["reason"]
        assert "cannot be resolved yet" in project.tfgate("resolve", "stack.s", code=1).err
