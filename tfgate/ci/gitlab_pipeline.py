"""Writes the GitLab pipeline. It sets nothing global, so another pipeline can include it."""

import posixpath
from collections.abc import Iterator, Mapping

from tfgate.ci.blueprint import WAIT, Blueprint, PipelineWriter, filled, remark, script, section
from tfgate.ci.gitlab import REVIEW_PATH, job_name
from tfgate.ci.hosts import GITLAB_TOKEN
from tfgate.ci.jobs import Job
from tfgate.model.pipelines import JobCredentials

MAX_NEEDS = 50
# It has Python, git, and a package manager that has both engines.
IMAGE = "condaforge/miniforge3"

_PACKAGES = {"terraform": "terraform", "tofu": "opentofu"}
_BASE = '"${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}"'
_REVIEW = f'"$PWD/{REVIEW_PATH}"'
_ON_MERGE_REQUEST = '$CI_PIPELINE_SOURCE == "merge_request_event"'
# Every job gets the token, and no stage has a use for it.
_NO_TOKEN = f"env -u {GITLAB_TOKEN}"
_HANDOVER = """\
How a review reaches the apply: the plan job keeps its review file as an artifact. After the merge, \
`tfgate ci begin` asks GitLab which merge request made the commit. It takes the file only from this \
project's own successful plan job for that merge request's last commit, finished before the merge. With \
no such file, everything is held.

The comment and the fetch need an access token with the api scope, in the variable TFGATE_GITLAB_TOKEN."""


def write_pipeline(plan: Blueprint) -> str:
    parts = list(_merge_request_jobs(plan))
    if plan.has_store:
        parts = [remark(_HANDOVER), *parts, *_branch_jobs(plan), *_schedule_jobs(plan)]
    return "\n".join(parts)


def _named(plan: Blueprint, job: str, body: Mapping[str, object], comment: str = "") -> str:
    return section({job_name(plan.choices.folder, job): body}, comment)


def _installation(plan: Blueprint, with_engine: bool) -> Iterator[str]:
    settings, engine = plan.settings, plan.choices.engine

    def unless_present(program: str, lines: list[str]) -> str:
        return script([f"if ! command -v {program} >/dev/null; then", *(f"  {line}" for line in lines), "fi"])

    if settings.install is None:
        lines = ['tools="$(mktemp -d)"', *plan.install_tfgate("$tools"), 'export PATH="$tools/path:$PATH"']
        yield unless_present("tfgate", lines)
    yield from settings.install or ()
    if with_engine and settings.install_engine is None and plan.engine_version:
        package = f"{_PACKAGES[engine]}={plan.engine_version}"
        yield unless_present(engine, [f"conda install --yes --quiet --channel conda-forge {package}"])
    yield from (settings.install_engine or ()) if with_engine else ()


def _machine(
    plan: Blueprint, access: JobCredentials | None, variables: Mapping[str, str] = {}
) -> dict[str, object]:
    """With no `access`, it gets no credentials from the pipeline."""
    gitlab = plan.settings.gitlab
    return filled(
        {
            "image": gitlab.image or IMAGE,
            "tags": list(gitlab.tags),
            "id_tokens": access and {name: {"aud": audience} for name, audience in gitlab.id_tokens.items()},
            "environment": access and access.environment and _environment(access.environment),
            "variables": {**plan.env, **(access.env if access else {}), **variables},
            "before_script": [*_installation(plan, access is not None), *(access.setup if access else ())],
        }
    )


def _environment(name: str) -> dict[str, str]:
    # Its protection and its variables apply, and no job is listed as a deployment.
    return {"name": name, "action": "prepare"}


def _merge_request_jobs(plan: Blueprint) -> Iterator[str]:
    history = {"GIT_DEPTH": "0"}
    ours = f'{_ON_MERGE_REQUEST} && $CI_MERGE_REQUEST_TARGET_BRANCH_NAME == "{plan.choices.branch}"'
    check = {
        "stage": "test",
        "rules": [{"if": ours}],
        **_machine(plan, None, history),
        "script": [plan.tfgate("check"), plan.tfgate("ci", "--check")],
    }
    yield _named(plan, "check", check, "It needs no credentials, so it is all that runs for a fork.")
    own = "$CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID"
    job = {
        "stage": "test",
        "rules": [{"if": f'{ours} && {own} && $CI_MERGE_REQUEST_EVENT_TYPE != "merge_train"'}],
        "interruptible": False,
        **_machine(plan, plan.settings.gitlab.plan, history | {"TFGATE_STORE": "local"}),
        "script": [
            f"mkdir -p {posixpath.dirname(REVIEW_PATH)} && rm -f {REVIEW_PATH}",
            f"planned=0; {_NO_TOKEN} {plan.tfgate('plan')} --out {_REVIEW} || planned=$?",
            script([f"{plan.review(_BASE, _REVIEW)} | tfgate ci comment -"]),
            'exit "$planned"',
        ],
        "artifacts": {"paths": [REVIEW_PATH], "expire_in": "90 days"},
    }
    yield _named(plan, "plan", job)


def _template(plan: Blueprint) -> str:
    return "." + job_name(plan.choices.folder, "on-branch")


def _on_branch(plan: Blueprint) -> str:
    return f'$CI_COMMIT_BRANCH == "{plan.choices.branch}"'


def _branch_jobs(plan: Blueprint) -> Iterator[str]:
    shared = {
        "stage": "deploy",
        "rules": [{"if": f'{_on_branch(plan)} && $CI_PIPELINE_SOURCE != "schedule"'}],
        "interruptible": False,
        # As on GitHub. A project's default is one hour, of which half may go on waiting for a claim.
        "timeout": "6h",
        **_machine(plan, plan.settings.gitlab.apply),
    }
    yield section({_template(plan): shared}, "A cancelled engine can leave its state locked, or lose it.")
    extends = {"extends": _template(plan)}
    first = "begin" if plan.choices.fan_out else "apply"
    lines = [plan.tfgate("ci", "begin", *WAIT), *([] if plan.choices.fan_out else [plan.apply()])]
    queue = {"resource_group": job_name(plan.choices.folder, "apply")}
    yield _named(plan, first, extends | queue | {"script": lines})
    lines = [plan.tfgate("ci", "continue"), plan.apply()]
    manual = {"when": "manual", "allow_failure": True, "needs": [], "script": lines}
    comment = "Shows what is held, with a code. Given that code as TFGATE_CONTINUE, it goes on with it."
    yield _named(plan, "continue", extends | manual, comment)
    for job in plan.later_jobs(MAX_NEEDS):
        yield _named(plan, job.id, extends | _later_job(plan, job, first))


def _later_job(plan: Blueprint, job: Job, first: str) -> dict[str, object]:
    body: dict[str, object] = {"needs": [job_name(plan.choices.folder, n) for n in job.needs or [first]]}
    if job.approval:
        body |= {"when": "manual", "allow_failure": False, "environment": _environment(job.id)}
    elif job.when == "always":
        body["when"] = "always"
    if job.stages:
        return body | {"script": [plan.apply(job)]}
    if job.id == "result":
        return body | {"script": [plan.tfgate("ci", "result")]}
    joined = f"echo 'A job can need at most {MAX_NEEDS} others, so this one waits for some of them.'"
    return body | {"variables": {"GIT_STRATEGY": "none"}, "before_script": [], "script": [joined]}


def _schedule_jobs(plan: Blueprint) -> Iterator[str]:
    if not plan.schedules:
        return
    rule = {"if": f'{_on_branch(plan)} && $CI_PIPELINE_SOURCE == "schedule"'}
    tick = f"{_NO_TOKEN} {plan.tfgate('tick', *WAIT)}"
    job = {"extends": _template(plan), "rules": [rule], "needs": [], "script": [tick]}
    times = (f"  {schedule.name}: {schedule.cron} in {schedule.timezone}" for schedule in plan.schedules)
    comment = "\n".join(
        ["GitLab keeps schedules outside this file. Add these as pipeline schedules:", *times]
    )
    yield _named(plan, "tick", job, comment)


# The free tier of GitLab.com takes 500 jobs, and other pipelines may be running.
# GitLab also limits the parsed size, which a file of this size comes near.
WRITER = PipelineWriter(".gitlab-ci.yml", write_pipeline, max_jobs=400, max_bytes=200_000)
