"""Plans that are made ahead of a stack's turn."""

import json

from tests.platforms import output, provisioner, reader, sh, spy_on_engine, stack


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
