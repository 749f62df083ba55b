"""The plan of one change, as a pull request makes it with no record, and the apply of its review file."""

import pytest

from tests.platforms import block, follow, lines, output, sh, spy_on_engine, stack
from tests.sandbox import finish

NETWORK = """
variable "cidr" { default = "10.0" }
variable "label" { default = "a" }
resource "terraform_data" "label" { input = var.label }
output "cidr" { value = var.cidr }
"""
MANIFEST = """
locals { envs = toset(["staging", "prod"]) }
stack "network" {
  for_each  = local.envs
  path      = "network"
  workspace = each.key
  var_files = ["${each.key}.tfvars"]
  needs     = each.key == "prod" ? [approval.prod] : []
}
stack "app" {
  for_each  = local.envs
  path      = "app"
  workspace = each.key
  inputs    = { cidr = stack.network[each.key].outputs.cidr }
}
stack "other" { path = "other" }
deploy "ship" {
  for_each = local.envs
  needs    = [stack.app[each.key]]
  watch    = ["${each.key}.version"]
  run      = ["sh", "-c", "test ! -e broken && echo ship $0 >> ran.log", each.key]
}
probe "health" {
  for_each = local.envs
  needs    = [deploy.ship[each.key]]
  run      = ["sh", "-c", "echo probe $0 >> ran.log", each.key]
}
approval "prod" { needs = [probe.health["staging"]] }
"""
STAGING, PROD = (
    ['stack.network["staging"]', 'stack.app["staging"]'],
    ['stack.network["prod"]', 'stack.app["prod"]'],
)


@pytest.fixture
def live(sandbox):
    sandbox.write(
        {
            "tfgate.hcl": MANIFEST,
            "network/main.tf": NETWORK,
            "app/main.tf": 'variable "cidr" {}' + stack("var.cidr"),
            "other/main.tf": stack(),
            **{f"network/{env}.tfvars": "" for env in ("staging", "prod")},
            **{f"{env}.version": "1" for env in ("staging", "prod")},
            ".gitignore": "*.tfstate*\n*.log\n*.json\nbroken",
        }
    ).commit()
    sandbox.tfgate("approve", "approval.prod", code=0)
    sandbox.tfgate("apply", "--auto-approve", code=0)
    ran(sandbox)
    return sandbox


def ran(project):
    found = lines(project, "ran.log")
    (project.root / "ran.log").unlink(missing_ok=True)
    return found


def request(project, files):
    """Plans with an empty record, as a pipeline does, and then merges."""
    project.write(files)
    record = project.root / ".tfgate"
    record.rename(record.with_name("kept.log"))
    planned = project.json("plan", "--changed", "--base", "HEAD", "--out", "r.json", code=0)
    record.rename(record.with_name(f"{planned.json['run_id']}.log"))
    record.with_name("kept.log").rename(record)
    project.commit()
    return planned


def worked_on(result):
    return [
        stage
        for stage, outcome in result.stages.items()
        if outcome["kind"] == "stack" and outcome["attempts"]
    ]


def test_a_staging_edit_leaves_prod_alone(live):
    planned = request(live, {"network/staging.tfvars": 'cidr = "10.1"'})
    assert worked_on(planned) == STAGING and not any("prod" in stage for stage in planned.stages)
    applied = live.json("apply", "--plan", "r.json", code=0)
    assert worked_on(applied) == STAGING and applied.json["notes"] == []
    assert ran(live) == ["ship staging", "probe staging"]

    # Prod has not become stale by that, so its own next change goes through.
    request(live, {"prod.version": "2"})
    held = live.json("apply", "--plan", "r.json", code=3)
    assert held.statuses["approval.prod"] == "held"
    assert worked_on(follow(live, held, 0)) == []
    assert [line for line in ran(live) if "ship" in line] == ["ship prod"]


def test_a_dependent_whose_inputs_stay_needs_no_plan_and_the_probe_below_still_runs(live):
    for label in ("b", "c"):
        planned = request(live, {"network/staging.tfvars": f'label = "{label}"'})
        assert worked_on(planned) == STAGING[:1]
        assert planned.stages[STAGING[1]]["reason"] == "the change does not reach it"
        assert worked_on(live.json("apply", "--plan", "r.json", code=0)) == STAGING[:1]
        assert ran(live) == ["ship staging", "probe staging"]
    request(live, {"other/main.tf": stack('"v2"')})
    assert live.json("apply", "--plan", "r.json", code=0).json["notes"] == [] and ran(live) == []


def test_a_dependent_that_looks_something_up_is_planned(live):
    module = live.root.parent / "remote"
    live.write({"../remote/main.tf": "", "app/more.tf": f'module "m" {{ source = "{module}" }}'}).commit()
    live.tfgate("approve", "approval.prod", code=0)
    live.tfgate("apply", "--auto-approve", code=0)
    assert worked_on(request(live, {"network/staging.tfvars": 'label = "b"'})) == STAGING


def test_shared_code_that_changes_nothing_in_prod_asks_for_no_approval(live):
    only_staging = 'resource "terraform_data" "new" { count = terraform.workspace == "staging" ? 1 : 0 }'
    request(live, {"network/more.tf": only_staging})
    applied = live.json("apply", "--plan", "r.json", code=0)
    assert "nobody is asked" in applied.stages["approval.prod"]["reason"]
    assert ran(live) == ["ship staging", "probe staging"]
    request(live, {"other/main.tf": stack('"v2"')})
    assert live.json("apply", "--plan", "r.json", code=0).json["notes"] == []


def test_a_stack_behind_an_approval_that_was_not_asked_is_held_if_it_has_changes_after_all(live):
    request(live, {"network/more.tf": "# A comment."})
    (live.root / "network/terraform.tfstate.d/prod/terraform.tfstate").write_text(
        live.read("network/terraform.tfstate.d/prod/terraform.tfstate").replace('"a"', '"drifted"')
    )
    held = live.json("apply", "--plan", "r.json", "--auto-approve", code=3)
    assert held.statuses[PROD[0]] == "held"
    held = follow(live, held, 3)
    assert held.statuses["approval.prod"] == "held"
    applied = follow(live, held, 3)
    assert applied.statuses[PROD[0]] == "succeeded" and applied.stages[PROD[0]]["changes"]
    # The review had no reason to take in the deploy below it.
    assert applied.json["notes"][0].startswith('deploy.ship["prod"] is outside this change')


def test_work_that_an_earlier_run_left_undone_is_named_and_is_not_done(live):
    request(live, {"network/staging.tfvars": 'cidr = "10.1"'})
    live.write({"broken": ""}).tfgate("apply", "--plan", "r.json", code=1)
    (live.root / "broken").unlink()

    request(live, {"other/main.tf": stack('"v2"')})
    applied = live.json("apply", "--plan", "r.json", code=3)
    [note] = applied.json["notes"]
    assert note.startswith('deploy.ship["staging"] is outside this change, and is not up to date')
    assert output(live, "other") == "v2" and ran(live) == []
    assert live.json("status", "--exit-code", code=3).json["notes"] == [note]

    # A change that needs it does not go ahead.
    request(live, {"prod.version": "2"})
    live.tfgate("approve", "approval.prod", code=0)
    assert live.json("apply", "--plan", "r.json", code=1).stages['deploy.ship["staging"]']["unmet"]
    assert ran(live) == []


def test_a_merge_that_was_never_applied_is_named(live):
    request(live, {"network/staging.tfvars": 'label = "b"'})
    request(live, {"other/main.tf": stack('"v2"')})
    [note] = live.json("apply", "--plan", "r.json", code=3).json["notes"]
    assert note.startswith(STAGING[0]) and "network/staging.tfvars changed" in note


def test_a_deploy_that_never_started_after_a_change_above_is_named(live):
    request(live, {"network/staging.tfvars": 'label = "b"'})
    live.tfgate("apply", "--plan", "r.json", "--only", STAGING[0], code=0)
    request(live, {"other/main.tf": stack('"v2"')})
    [note] = live.json("apply", "--plan", "r.json", code=3).json["notes"]
    assert note.startswith('deploy.ship["staging"]')


def test_jobs_take_only_their_part_of_the_change(live):
    request(live, {"network/staging.tfvars": 'label = "b"'})
    for level in live.tfgate("ci", "--matrix").json["levels"]:
        for stage in level:
            live.tfgate("apply", "--plan", "r.json", "--job", "j", "--only", stage, code=0)
    assert ran(live) == ["ship staging", "probe staging"]
    assert set(live.json("status", "--exit-code", code=0).statuses.values()) == {"succeeded"}


def test_a_planned_change_that_no_edit_reaches_is_labelled(live):
    live.write({"other/main.tf": stack('"left behind"')}).commit()
    live.write({"network/staging.tfvars": 'cidr = "10.1"'}).tfgate("plan", "--out", "r.json", code=0)
    review = live.json("review", "--base", "HEAD", "--plan", "r.json", code=0).json
    assert [stage["id"] for stage in review["plan"] if not stage["from_change"]] == ["stack.other"]
    assert "changes in stack.other that are not from this change" in review["verdict"]
    assert (
        "stack.other, not from this change: 1 to update"
        in live.tfgate("review", "--base", "HEAD", "--plan", "r.json").out
    )


@pytest.mark.parametrize("store", ["local", "s3"])
def test_two_plans_at_once_both_pass_and_lock_no_state(project, request, store):
    if store == "s3":
        minio = request.getfixturevalue("minio")
        project.env |= minio.env | {"TFGATE_STORE": f"s3://{minio.bucket()}"}
    together = "touch here.$TFGATE_RUN_ID; for i in $(seq 3000); do [ $(ls here.* | wc -l) -ge 3 ] && break; sleep 0.03; done"
    manifest = block("check", "c", "gates = [stack.s]", sh(together)) + block("stack", "s", 'path = "s"')
    project.write({"tfgate.hcl": manifest, "s/main.tf": stack()})
    calls = spy_on_engine(project)
    runs = [project.start(command) for command in ("plan", "plan", "drift")]
    assert [finish(run).code for run in runs] == [0, 0, 3]
    plans = [call for call in calls(whole=True) if call.startswith("s plan")]
    assert len(plans) == 3 and all("-lock=false" in call for call in plans)
