"""A review binds what a change sets, and drift counts only where it needs a change."""

import json
import time
from pathlib import Path

import pytest

from tests.platforms import block, stack
from tfgate.gate.bindings import NO_CHANGES, plan_digest
from tfgate.terraform.formats.effects import split_drift
from tfgate.terraform.formats.plans import parse_plan

DATABASE = {
    "id": "db",
    "size": 10,
    "tags": {"a": "1"},
    "restorable": "noon",
    "backup": [{"at": "noon", "days": 1}],
}
LATER = {"restorable": "dusk", "backup": [{"at": "dusk", "days": 1}]}


def plan(actions, before, after, drift=None, output=None, **more):
    def listed(actions, before, after, **more):
        return [{"address": "x.y", "change": {"actions": actions, "before": before, "after": after, **more}}]

    document = {"format_version": "1.2", "resource_changes": listed(actions, before, after, **more)}
    document["resource_drift"] = listed(["update"], DATABASE, before) if drift else []
    if output:
        document["output_changes"] = {"db": {"actions": ["update"], "before": output[0], "after": output[1]}}
    return parse_plan(json.dumps(document), "The plan")


def digest(actions, moved, sets, **more):
    before = DATABASE | moved
    after = None if sets is None else before | sets
    return plan_digest(plan(actions, before, after, moved, **more), [], [], Path("/project"), 2)


@pytest.mark.parametrize(
    ("actions", "sets", "more"),
    [
        (["update"], {"tags": {"a": "2"}}, {}),
        (["update"], {"size": 20, "restorable": None}, {"after_unknown": {"restorable": True}}),
        (["delete"], None, {}),
        (
            ["delete", "create"],
            {"size": 5, "restorable": None, "backup": None},
            {"after_unknown": {"restorable": True, "backup": True}},
        ),
    ],
)
def test_an_attribute_that_moves_by_itself_is_not_bound_and_the_object_is(actions, sets, more):
    assert digest(actions, {}, sets, **more) == digest(actions, LATER, sets, **more)
    assert digest(actions, {}, sets, **more) != digest(actions, {"id": "another"}, sets, **more)


def test_what_a_change_sets_is_bound_with_its_old_value():
    reviewed = digest(["update"], {}, {"size": 20})
    assert reviewed not in (
        digest(["update"], {"size": 50}, {"size": 20}),
        digest(["update"], {}, {"size": 21}),
    )
    assert reviewed != digest(["update"], {}, {"size": 20, "tags": {}})


def test_an_output_that_only_repeats_what_moved_is_not_bound():
    assert digest(["no-op"], LATER, {}, output=(DATABASE, DATABASE | LATER)) == NO_CHANGES
    assert digest(["no-op"], LATER, {}, output=(DATABASE, DATABASE | LATER | {"size": 1})) != NO_CHANGES


@pytest.mark.parametrize("was_applied", [True, False])
def test_drift_needs_a_change_only_if_the_plan_has_one(was_applied):
    def split(found, is_used=False):
        drift, others = split_drift(found, was_applied, lambda name: is_used)
        return [change.needs_change for change in drift], [change.summary.address for change in others]

    moved, resized = DATABASE | LATER, DATABASE | {"size": 50}
    assert split(plan(["no-op"], moved, moved, True)) == ([False], [])
    assert split(plan(["update"], resized, DATABASE, True)) == ([True], [])
    with_output = plan(["no-op"], moved, moved, True, (DATABASE, moved))
    assert (split(with_output), split(with_output, True)) == (([False], []), ([False], ["output.db"]))


def reviewed_then_applied(project, code, *flags, more="", arguments=()):
    project.write({"tfgate.hcl": more + block("stack", "s", 'path = "s"', *arguments), "s/main.tf": code})
    project.tfgate("plan", "--out", "r.json", *flags[:2], code=0)
    time.sleep(1.1)
    return project.json("apply", "--plan", "r.json", *flags[2:]).stages["stack.s"]


def test_the_time_of_a_plan_is_not_bound_and_what_is_made_of_it_is_named(project):
    assert reviewed_then_applied(project, stack("plantimestamp()"))["status"] == "succeeded"
    held = reviewed_then_applied(project, stack("sha1(plantimestamp())"))
    assert held["status"] == "held" and "calls plantimestamp()" in held["evidence"][-2]


@pytest.mark.parametrize(
    "wiring", ["inputs = { role = var.role }", "env = { TF_VAR_role = upper(var.role) }"]
)
def test_an_ephemeral_value_that_the_plan_holds_is_named(sandbox, wiring):
    def applied(declaration):
        flags = "--var", "role=reader", "--var", "role=writer"
        more = 'variable "role" { ephemeral = true }\n'
        return reviewed_then_applied(sandbox, declaration + stack(), *flags, more=more, arguments=[wiring])

    assert "Declare role with ephemeral = true" in applied('variable "role" {}')["evidence"][-1]
    assert applied('variable "role" { ephemeral = true }')["status"] == "succeeded"


def test_an_object_that_goes_is_bound_by_all_that_its_state_has():
    def gone(stored):
        return plan_digest(plan(["delete"], stored, None), [], [], Path("/project"), 2)

    assert gone(DATABASE) == gone(DATABASE | {"unset": []}) != gone(DATABASE | {"size": 11})


def test_an_output_that_is_merely_equal_to_what_moved_is_bound_and_counts_as_unapplied():
    found = plan(["no-op"], DATABASE | LATER, DATABASE | LATER, True, ("unrelated", "dusk"))
    assert plan_digest(found, [], [], Path("/project"), 2) != NO_CHANGES
    assert [change.name for change in split_drift(found, False, lambda name: False)[1]] == ["db"]
