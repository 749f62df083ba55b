"""Which jobs of the workflow each event starts. Its conditions are simple enough to be read as Python."""

import json
import os
import re
import subprocess

import pytest
import yaml

from tests.ci.projects import STORE, call, deploy
from tests.ci.services import TOKEN

SCHEDULES = 'schedule "night" { cron = "0 3 * * *" }\nschedule "noon" { cron = "0 12 * * *" }\n'
FUNCTIONS = {
    "cancelled": lambda: False,
    "contains": lambda items, item: item in items,
    "fromJSON": json.loads,
    "format": str.format,
}


def evaluate(expression, context):
    def translated(found):
        word = found[0]
        if word[0].isalpha() and word not in FUNCTIONS:
            return repr(context.get(word, ""))
        return {"&&": " and ", "||": " or ", "!": " not "}.get(word, word)

    inner = expression.removeprefix("${{").removesuffix("}}")
    return eval(re.sub(r"'[^']*'|[a-z][\w.]*|&&|\|\||!=?", translated, inner).strip(), dict(FUNCTIONS))


def event(name, branch, cron="", **inputs):
    context = {"github.event_name": name, "github.ref": f"refs/heads/{branch}", "github.event.schedule": cron}
    return context | {"github.repository": "acme/infra"} | {f"inputs.{n}": v for n, v in inputs.items()}


def started(workflow, context):
    assert context["github.event_name"] in workflow["on"]
    return [name for name, job in workflow["jobs"].items() if evaluate(job["if"], context)]


def steps(job, context):
    return [step for step in job["steps"] if evaluate(step.get("if", "1"), context)]


@pytest.fixture
def workflow(sandbox):
    sandbox.write({"tfgate.hcl": STORE + deploy("x") + SCHEDULES + 'ci { branch = "production" }'})
    assert "Unless production is the default branch" in call(sandbox, "ci", "github").err
    return yaml.safe_load(sandbox.read(".github/workflows/tfgate.yml"))


@pytest.mark.parametrize(
    ("context", "job"),
    [
        (event("push", "production"), "apply"),
        (event("workflow_dispatch", "production"), "apply"),
        (event("workflow_dispatch", "production", schedule="noon"), "schedule-noon"),
        (event("schedule", "production", "0 3 * * *"), "schedule-night"),
        (event("schedule", "main", "0 3 * * *"), "relay"),
        (event("workflow_dispatch", "main"), "refuse"),
        (event("workflow_dispatch", "main", schedule="noon"), "refuse"),
        (event("workflow_dispatch", "production", schedule="nigth"), "refuse"),
        (event("merge_group", "gh-readonly-queue/production/pr-7"), "check"),
    ],
)
def test_an_event_starts_one_job_and_only_the_applied_branch_gets_credentials(workflow, context, job):
    assert started(workflow, context) == [job]


def test_a_merge_queue_runs_no_step_that_needs_a_pull_request(workflow):
    assert workflow["on"]["merge_group"] == {"branches": ["production"]}
    queued, fork = (
        str(steps(workflow["jobs"]["check"], event(n, "x"))) for n in ("merge_group", "pull_request")
    )
    assert "tfgate check" in queued and "GITHUB_BASE_REF" not in queued
    assert "GITHUB_BASE_REF" in fork


def test_a_relayed_schedule_never_takes_the_place_of_a_waiting_merge(workflow):
    group = workflow["concurrency"]["group"].removeprefix("tfgate-")
    merge, by_hand = (evaluate(group, event(name, "production")) for name in ("push", "workflow_dispatch"))
    ticks = {evaluate(group, event("workflow_dispatch", "production", schedule=s)) for s in ("night", "noon")}
    assert merge == by_hand and len(ticks | {merge}) == 3


def test_a_schedule_is_started_again_on_the_applied_branch(workflow, github, tmp_path):
    relay = workflow["jobs"]["relay"]
    assert relay["permissions"] == {"actions": "write"} and "environment" not in relay
    [step] = steps(relay, event("schedule", "main", "0 12 * * *"))

    def run():
        env = os.environ | github.environ(tmp_path, TFGATE_GITHUB_TOKEN=TOKEN, no_proxy="127.0.0.1")
        return subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], env=env, capture_output=True)

    assert run().returncode == 0
    [sent] = github.dispatches
    assert sent["inputs"].keys() <= workflow["on"]["workflow_dispatch"]["inputs"].keys()
    relayed = event("workflow_dispatch", sent["ref"].removeprefix("refs/heads/"), **sent["inputs"])
    assert started(workflow, relayed) == ["schedule-noon"]
    github.faults = [422]
    refused = run()
    assert refused.returncode == 1 and b"production needs this workflow too" in refused.stderr
