"""A real plan goes through only if it fits its preview."""

import json

import pytest

from tests.platforms import block, follow, provisioner, reads, stack, state
from tfgate.gate.fit import Outlines, misfits
from tfgate.model.secrets import Secrets
from tfgate.model.values import Unknown
from tfgate.terraform.formats.plans import parse_plan

TOP = """
variable "turn" { default = 1 }
resource "terraform_data" "t" { input = var.turn }
output "same" { value = terraform_data.t.output > 0 ? "same" : "other" }
output "turn" { value = terraform_data.t.output }
"""
BELOW = (
    reads("top")
    + reads("outside")
    + """
locals {
  top     = data.terraform_remote_state.top.outputs
  outside = data.terraform_remote_state.outside.outputs
}
resource "terraform_data" "mixed" { input = { known = local.outside.known, later = [local.outside.first, local.top.turn] } }
resource "terraform_data" "milder" {
  triggers_replace = local.top.same
  input            = [local.outside.kept, local.top.turn]
}
resource "terraform_data" "vanishes" { input = [local.outside.beside, local.top.same] }
resource "terraform_data" "harsher" {
  triggers_replace = local.outside.trigger
  input            = local.top.turn
}
resource "terraform_data" "counted" { count = local.outside.count }
resource "terraform_data" "alone" { input = local.outside.alone }
"""
)
OUTSIDE = dict.fromkeys(["known", "first", "kept", "beside", "trigger", "alone", "unshown"], "a") | {
    "count": "1"
}


def set_outside(project, **values):
    outputs = {name: {"value": value, "type": "string"} for name, value in (OUTSIDE | values).items()}
    project.write(
        {
            "outside/terraform.tfstate": json.dumps(
                {"version": 4, "serial": 1, "lineage": "l", "outputs": outputs}
            )
        }
    )


@pytest.fixture
def applied(project):
    manifest = block("stack", "top", 'path = "top"') + block(
        "stack", "below", 'path = "below"', "needs = [stack.top]"
    )
    set_outside(project.write({"tfgate.hcl": manifest, "top/main.tf": TOP, "below/main.tf": BELOW}))
    project.tfgate("apply", "--auto-approve", code=0)
    return project.write({"top/terraform.tfvars": "turn = 2"})


def actions(result):
    return {c["address"].partition(".")[2]: c["action"] for c in result.stages["stack.below"]["changes"]}


def held(project):
    before = state(project, "below")
    result = project.json("apply", "--plan", "r.json", "--auto-approve", "--allow-destroy", code=3)
    assert result.stages["stack.below"]["reason"] == "its plan does not fit its preview"
    assert state(project, "below") == before
    return result


def test_a_change_that_rested_on_an_unknown_may_be_milder(applied):
    previewed = actions(applied.json("plan", "--out", "r.json", code=0))
    assert previewed == {"mixed": "update", "milder": "replace", "vanishes": "update", "harsher": "update"}
    real = actions(applied.json("apply", "--plan", "r.json", code=0))
    assert real == {"mixed": "update", "milder": "update", "harsher": "update"}


def test_whatever_an_outside_state_changes_after_the_review_is_held_with_the_difference(applied):
    applied.tfgate("plan", "--out", "r.json", code=0)
    differences = {
        "known": "other values than previewed: update terraform_data.mixed (input)",
        "first": "other values than previewed: update terraform_data.mixed (input)",
        "kept": "other values than previewed: update terraform_data.milder (input)",
        "beside": "other values than previewed: update terraform_data.vanishes (input)",
        "trigger": "previewed as update, and now: replace terraform_data.harsher (forced by triggers_replace)",
        "count": "not previewed: create terraform_data.counted[1]",
        "alone": "not previewed: update terraform_data.alone (input, output)",
    }
    for name, difference in differences.items():
        set_outside(applied, **{name: "2"})
        assert held(applied).stages["stack.below"]["evidence"][0] == difference
    follow(applied, held(applied), 0)


@pytest.mark.parametrize(
    ("name", "difference"),
    [
        ("alone", "no longer planned: update terraform_data.alone (input, output)"),
        ("trigger", "previewed as replace, and now: update terraform_data.harsher (input, output)"),
        ("beside", "other values than previewed: terraform_data.vanishes (input)"),
    ],
)
def test_what_was_known_may_not_turn_out_milder(applied, name, difference):
    set_outside(applied, **{name: "b"})
    applied.tfgate("plan", "--out", "r.json", code=0)
    set_outside(applied)
    assert held(applied).stages["stack.below"]["evidence"][0] == difference


def test_an_object_that_is_lost_after_the_review_is_held(applied, engine):
    applied.tfgate("plan", "--out", "r.json", code=0)
    applied.run(engine, "state", "rm", "terraform_data.mixed", folder="below")
    evidence = held(applied).stages["stack.below"]["evidence"]
    assert evidence == ["previewed as update, and now: create terraform_data.mixed"]


def test_an_output_that_only_a_provisioner_uses_is_bound(applied):
    applied.write({"below/more.tf": stack(more=provisioner("echo ${local.outside.unshown}"))})
    applied.tfgate("plan", "--out", "r.json", code=0)
    set_outside(applied, unshown="b")
    assert held(applied).stages["stack.below"]["evidence"] == [
        "an output that it takes from another state has changed"
    ]


LATER = Unknown()
RULE, OTHER = {"port": 443, "from": "a"}, {"port": 80, "from": "b"}


@pytest.mark.parametrize(
    ("previewed", "real", "fits"),
    [
        (["a", LATER], ["a", "x"], True),
        (["a", LATER], ["x", "a"], False),
        (["a", LATER], ["a"], False),
        (["a", LATER], ["a", LATER], True),
        (["a", LATER], [LATER, "x"], False),
        ({"a": LATER}, None, True),
        ({"a": LATER}, {"a": 1, "b": 2}, False),
        ({"a": LATER, "b": True}, {"a": 1, "b": 1}, False),
        # A set of strings is sorted once all of them are known.
        (["b", "c", LATER], ["a", "b", "c"], True),
        (["b", "c", LATER], ["a", "b", "d"], False),
        # A block of a set has no fixed place while it holds an unknown.
        ([RULE, {"port": 22, "from": LATER}], [{"port": 22, "from": "x"}, RULE], True),
        ([RULE, {"port": 22, "from": LATER}], [{"port": 23, "from": "x"}, RULE], False),
        ([RULE, OTHER, {"port": LATER}], [OTHER, RULE, {"port": 1}], False),
        ([{"port": LATER, "from": LATER}, {"port": 443, "from": LATER}], [RULE, OTHER], True),
        ([{"port": 443, "from": LATER}, {"port": 443, "from": LATER}], [RULE, OTHER], False),
    ],
)
def test_outlines(previewed, real, fits):
    outlines = Outlines("salt", "/project")
    outline = json.loads(json.dumps(outlines.of("name", previewed, False)))
    assert outlines.fits("name", outline, real) is fits


def plan_of(actions, after, deposed=None, **more):
    """One change to a resource with two arguments, which terraform_data does not have."""
    change = {"actions": actions, "before": {"a": 1, "b": 1}, "after": after, **more}
    resource = {"address": "x.y", "type": "x", "name": "y", "deposed": deposed, "change": change}
    return parse_plan(json.dumps({"format_version": "1.2", "resource_changes": [resource]}), "The plan")


UPDATE, REPLACE, A_LATER = ["update"], ["delete", "create"], {"after_unknown": {"a": True}}


@pytest.mark.parametrize(
    ("previewed", "real", "difference"),
    [
        (
            plan_of(UPDATE, {"b": 1}, **A_LATER),
            plan_of(UPDATE, {"a": 2, "b": 2}),
            "other values than previewed: update x.y (b)",
        ),
        (
            plan_of(REPLACE, {"b": 2}, replace_paths=[["a"], ["b"]], **A_LATER),
            plan_of(UPDATE, {"a": 1, "b": 2}),
            "previewed as replace, and now: update x.y (b)",
        ),
        (
            plan_of(UPDATE, {"a": 2, "b": 1}, importing={"id": "one"}),
            plan_of(UPDATE, {"a": 2, "b": 1}, importing={"id": "two"}),
            "not previewed: import and update x.y (a)",
        ),
        (plan_of(["delete"], None, "00000001"), plan_of(["delete"], None), "not previewed: delete x.y"),
    ],
)
def test_what_goes_beyond_a_preview(previewed, real, difference):
    outlines, changes = Outlines("salt", "/project"), [change.summary for change in previewed.changes]
    preview = outlines.preview(previewed, [], Secrets())
    assert not list(misfits(changes, preview, previewed, [], outlines))
    assert next(misfits(changes, preview, real, [], outlines)) == difference
