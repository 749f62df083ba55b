"""Writes the GitHub Actions workflow."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime

from cronsim import CronSim

from tfgate.ci.github import REVIEW_ARTIFACT, REVIEW_FILE
from tfgate.ci.hosts import GITHUB_TOKEN
from tfgate.ci.jobs import Job, slug
from tfgate.ci.pipeline_spec import (
    WAIT,
    PipelineSpec,
    PipelineWriter,
    script,
    without_empty,
    yaml_block,
    yaml_comment,
)
from tfgate.model.pipelines import JobCredentials
from tfgate.model.schedules import Schedule

_TOKEN = {GITHUB_TOKEN: "${{ github.token }}"}
_BASE = '"origin/$GITHUB_BASE_REF"'
_REVIEW = f'"$RUNNER_TEMP/{REVIEW_FILE}"'
_ON_PULL_REQUEST = "github.event_name == 'pull_request'"
_SETUP_ACTIONS = {"terraform": "hashicorp/setup-terraform@v4", "tofu": "opentofu/setup-opentofu@v2"}
_HANDOVER = """\
How a review reaches the apply: the plan job keeps its review file as an artifact. After the merge, \
`tfgate ci begin` asks GitHub which pull request made the commit. It takes the file only from this \
workflow's own successful run for that pull request's last commit, made before the merge. With no such \
file, everything is held.

To go on with what is held, run this workflow by hand with the code that the held run shows."""

JobStep = Mapping[str, object]


def write_workflow(spec: PipelineSpec) -> str:
    branch = {"branches": [spec.choices.branch]}
    events: dict[str, object] = {"pull_request": branch}
    jobs = list(_pull_request_jobs(spec))
    if spec.has_store:
        code = {
            "description": "The code of what is held, to go on with it, or all, to plan every stage",
            "type": "string",
        }
        events |= {"push": branch, "workflow_dispatch": {"inputs": {"continue": code}}}
        jobs += _branch_jobs(spec)
        timed = [(schedule, cron) for schedule in spec.schedules if (cron := trigger_cron(schedule))]
        if timed:
            zones = dict.fromkeys((cron, schedule.timezone) for schedule, cron in timed)
            events["schedule"] = [without_empty({"cron": c, "timezone": z != "UTC" and z}) for c, z in zones]
        jobs += (_schedule_job(spec, schedule, cron) for schedule, cron in timed)
    name = "tfgate" if spec.choices.folder == "." else f"tfgate-{slug(spec.choices.folder)}"
    queue = {"group": f"{name}-${{{{ github.event.schedule || github.ref }}}}", "cancel-in-progress": False}
    parts = [
        yaml_block({"name": name, "on": events, "permissions": {}} | without_empty({"env": spec.env})),
        yaml_block({"concurrency": queue}, "A cancelled engine can leave its state locked, or lose it."),
        yaml_block({"defaults": {"run": {"shell": "bash"}}}),
        "jobs:\n" + "\n".join(jobs),
    ]
    return "\n".join([yaml_comment(_HANDOVER), *parts] if spec.has_store else parts)


def trigger_cron(schedule: Schedule) -> str | None:
    """What GitHub takes, and fires whenever the schedule does. None if that is too often for it."""
    minutes = sorted(CronSim(schedule.cron, datetime.now(UTC)).minutes)
    if any(b - a < 5 for a, b in zip(minutes, [*minutes[1:], minutes[0] + 60], strict=True)):
        return None
    minute, hour, day, month, weekday = schedule.cron.upper().split()
    # GitHub has no L, # or 7, and differs on a stepped day beside a weekday. `tick` knows which day is due.
    if "L" in day or re.search(r"[L#7]|-SUN", weekday) or "*" not in (day, weekday):
        day = weekday = "*"
    return " ".join([minute, hour, day, month, weekday])


def _run(name: str, command: str, **more: object) -> JobStep:
    """For tfgate's own commands, where "${{" can only be a user's text between single quotes."""
    # A cancellation signals only the step's first process, and tfgate must hear it to stop its engines.
    command = command if "\n" in command else f"exec {command}"
    return {"name": name, **without_empty(more), "run": command.replace("${{", "$''{{")}


def _installation(spec: PipelineSpec, with_engine: bool, history: bool = False) -> Iterator[JobStep]:
    checkout = {"persist-credentials": False} | ({"fetch-depth": 0} if history else {})
    yield {"uses": "actions/checkout@v5", "with": checkout}
    settings, engine = spec.settings, spec.choices.engine
    if settings.install is None:
        folder = "$RUNNER_TEMP/tfgate"
        lines = [*spec.install_tfgate(folder), f'echo "{folder}/path" >> "$GITHUB_PATH"']
        variable = {"TFGATE_SOURCE": "${{ secrets.TFGATE_SOURCE || vars.TFGATE_SOURCE }}"}
        yield _run("Install tfgate", script(lines), env=None if spec.choices.source else variable)
    elif settings.install:
        yield {"name": "Install tfgate", "run": script(settings.install)}
    if with_engine and settings.install_engine:
        yield {"name": "Install the engine", "run": script(settings.install_engine)}
    elif with_engine and settings.install_engine is None and spec.engine_version:
        # The wrapper would add its own lines to what the engine prints.
        inputs = {f"{engine}_version": spec.engine_version, f"{engine}_wrapper": False}
        yield {"uses": _SETUP_ACTIONS[engine], "with": inputs}


def _job(
    spec: PipelineSpec,
    head: Mapping[str, object],
    access: JobCredentials | None,
    steps: Iterable[object],
    permissions: Mapping[str, str] = {},
) -> dict[str, object]:
    """A job with no `access` gets no environment and no permissions from the settings."""
    github = spec.settings.github
    body = {
        "runs-on": list(github.runs_on) if len(github.runs_on) > 1 else github.runs_on[0],
        "environment": head.get("environment") or (access and access.environment),
        "permissions": {"contents": "read", **permissions, **(github.permissions if access else {})},
        "env": access and dict(access.env),
        "steps": list(steps),
    }
    return without_empty({**head, **body})


def _pull_request_jobs(spec: PipelineSpec) -> Iterator[str]:
    own = "github.event.pull_request.head.repo.full_name == github.repository"
    summary = f'{spec.tfgate("review", "--format", "markdown")} --base {_BASE} >> "$GITHUB_STEP_SUMMARY"'
    steps = [
        *_installation(spec, with_engine=False, history=True),
        _run("Check", script([spec.tfgate("check"), spec.tfgate("ci", "--check")])),
        _run("Review", summary, **{"if": f"${{{{ !cancelled() && !({own}) }}}}"}),
    ]
    job = _job(spec, {"if": _ON_PULL_REQUEST}, None, steps)
    yield yaml_block({"check": job}, "It has no credentials, so it is all that runs for a fork.", 2)
    access = spec.settings.github.plan
    artifact = {
        "name": f"{REVIEW_ARTIFACT}-${{{{ github.event.pull_request.number }}}}",
        "path": f"${{{{ runner.temp }}}}/{REVIEW_FILE}",
        "if-no-files-found": "error",
        "overwrite": True,
    }
    comment = script([f"{spec.review(_BASE, _REVIEW)} | tfgate ci comment -"])
    steps_of_plan = [
        *_installation(spec, with_engine=True, history=True),
        *access.setup,
        _run("Plan", spec.plan(_BASE, _REVIEW), env={"TFGATE_STORE": "local"}),
        _run("Comment", comment, **{"if": "${{ !cancelled() }}", "env": _TOKEN}),
        {"uses": "actions/upload-artifact@v7", "with": artifact},
    ]
    head = {"if": f"{_ON_PULL_REQUEST} && {own}"}
    yield yaml_block({"plan": _job(spec, head, access, steps_of_plan, {"pull-requests": "write"})}, indent=2)


def _working_job(
    spec: PipelineSpec,
    head: Mapping[str, object],
    steps: Iterable[JobStep],
    permissions: Mapping[str, str] = {},
) -> dict[str, object]:
    access = spec.settings.github.apply
    return _job(spec, head, access, [*_installation(spec, True), *access.setup, *steps], permissions)


def _branch_jobs(spec: PipelineSpec) -> Iterator[str]:
    later = spec.later_jobs(None)
    first = "begin" if spec.choices.fan_out else "apply"
    events = "(github.event_name == 'push' || github.event_name == 'workflow_dispatch')"
    branch = spec.choices.branch.replace("'", "''")
    head: dict[str, object] = {"if": f"{events} && github.ref == 'refs/heads/{branch}'"}
    env = _TOKEN | {"TFGATE_CONTINUE": "${{ inputs.continue }}"}
    steps = [_run("Fetch the review", spec.tfgate("ci", "begin", *WAIT), id="begin", env=env)]
    outputs = {"unasked": "${{ steps.begin.outputs.unasked }}"} if any(job.approval for job in later) else {}
    if not spec.choices.fan_out:
        steps.append(_run("Apply", spec.apply(), id="apply"))
        outputs |= {"waiting": "${{ steps.apply.outputs.waiting }}"} if later else {}
    job = _working_job(spec, head | {"outputs": outputs}, steps, {"actions": "read", "pull-requests": "read"})
    yield yaml_block({first: job}, indent=2)
    for later_job in later:
        yield _later_job(spec, later_job, first)


def _later_job(spec: PipelineSpec, job: Job, first: str) -> str:
    # Left to itself, GitHub skips a job for a failure anywhere above it, even one that a trigger forgave.
    conditions = ["!cancelled()", f"needs.{first}.result == 'success'"]
    if not spec.choices.fan_out:
        conditions.append("needs.apply.outputs.waiting == 'true'")
    if job.when == "on_success" and job.needs:
        conditions += (f"!contains(needs.*.result, '{bad}')" for bad in ("failure", "cancelled", "skipped"))
    more = f" and {len(job.stages) - 1} more" if len(job.stages) > 1 else ""
    head = {
        "name": job.stages and " ".join(job.stages[0].replace("${{", "$ {{").split())[:80] + more,
        "needs": [first, *job.needs],
        "if": f"${{{{ {' && '.join(conditions)} }}}}",
        "environment": job.approval and _approval_environment(spec, job, first),
    }
    if not job.stages:
        body = _working_job(spec, head, [_run("Result", spec.tfgate("ci", "result"))])
        return yaml_block({job.id: body}, "The whole run, as the store has it.", 2)
    if not job.approval:
        return yaml_block({job.id: _working_job(spec, head, [_run("Apply", spec.apply(job))])}, indent=2)
    body = _working_job(spec, head, [_run("Approve", spec.apply(job), env=_TOKEN)], {"actions": "read"})
    return yaml_block({job.id: body}, "Give this environment required reviewers. Without them, it holds.", 2)


def _approval_environment(spec: PipelineSpec, job: Job, first: str) -> str:
    """An approval with nothing new behind it runs as any other job does, and so asks nobody."""
    usual = (spec.settings.github.apply.environment or "").replace("'", "''")
    is_unasked = f"contains(needs.{first}.outputs.unasked, ',{job.id},')"
    return f"${{{{ !{is_unasked} && '{job.id}' || '{usual}' }}}}"


def _schedule_job(spec: PipelineSpec, schedule: Schedule, cron: str) -> str:
    step = _run("Tick", spec.tfgate("tick", schedule.name, *WAIT))
    job = _working_job(spec, {"if": f"github.event.schedule == '{cron}'"}, [step])
    names = [other.name.lower() for other in spec.schedules]
    suffix = f"--{spec.schedules.index(schedule)}" if names.count(schedule.name.lower()) > 1 else ""
    return yaml_block({f"schedule-{schedule.name}{suffix}": job}, indent=2)


# The jobs stay below the 256 that a matrix may have, which is the smallest limit that GitHub states.
WRITER = PipelineWriter(".github/workflows/tfgate.yml", write_workflow, max_jobs=250, max_bytes=500_000)
