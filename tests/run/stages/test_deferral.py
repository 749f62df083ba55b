"""What a plan defers, and how a person goes on from there."""

from tests.platforms import chain, follow, output, replacing_chain, sh, stack, state

# A count that rests on an unknown cannot be previewed.
COUNTED = (
    'resource "terraform_data" "n" { count = length(data.terraform_remote_state.network.outputs.out) * 0 }'
)


def test_a_plan_defers_and_the_printed_command_finishes_the_job(project):
    result = chain(project).write({"database/more.tf": COUNTED}).json("plan", "--out", "r.json", code=0)
    assert list(result.statuses.values()) == ["succeeded", "deferred", "succeeded"]
    assert result.stages["stack.database"]["waits_for"] == ["stack.network.outputs.out"]
    assert result.stages["stack.app"]["previewed"] and state(project, "network") is None
    project.tfgate("plan", "--detailed-exitcode", code=3)
    result = project.json("apply", "--plan", "r.json", code=3)
    assert list(result.statuses.values()) == ["succeeded", "held", "blocked"]
    follow(project, result, 0)
    assert output(project, "app") == "v1"
    project.tfgate("plan", "--detailed-exitcode", code=0)


def test_a_replacement_that_was_deferred_is_held(project):
    before = replacing_chain(project)
    project.write({"database/more.tf": COUNTED}).edit("network/main.tf", "v1", "v2")
    plan = project.json("plan", "--out", "r.json", code=0)
    assert plan.stages["stack.network"]["changes"][0]["forced_by"] == ["triggers_replace"]
    assert plan.statuses["stack.database"] == "deferred"
    result = project.json("apply", "--plan", "r.json", "--auto-approve", code=3)
    assert list(result.statuses.values()) == ["succeeded", "held", "blocked"]
    assert result.stages["stack.database"]["changes"][0]["action"] == "replace"
    assert state(project, "database") == before


def test_a_plan_looks_past_deploys_probes_and_approvals_and_runs_none(sandbox):
    more = f"""
deploy "d" {{
  needs = [stack.network]
  {sh("touch ran")}
}}
probe "p" {{
  needs = [deploy.d]
  {sh("touch ran")}
}}
check "after" {{
  needs = [probe.p]
  {sh("touch ran")}
}}
approval "a" {{
  needs = [check.after]
}}
stack "prod" {{
  path  = "prod"
  needs = [approval.a]
}}
"""
    result = chain(sandbox, more).write({"prod/main.tf": stack()}).json("plan", code=0)
    assert [result.statuses[s] for s in ("deploy.d", "probe.p", "approval.a")] == ["not_started"] * 3
    assert result.statuses["check.after"] == "deferred" and result.stages["stack.prod"]["changes"]
    assert not (sandbox.root / "ran").exists()


def test_a_plan_defers_only_for_outputs_that_are_read_and_never_hides_an_error(applied_chain):
    applied_chain.write({"network/more.tf": 'output "unread" {\n value = 1\n}'})
    assert set(applied_chain.json("plan", code=0).statuses.values()) == {"succeeded"}
    applied_chain.write({"database/bad.tf": 'resource "terraform_data" "bad" {\n nonsense = 1\n}'})
    assert "Unsupported argument" in applied_chain.json("plan", code=1).stages["stack.database"]["error"]
