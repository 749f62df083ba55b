"""Reads the `ci` block."""

import re
from decimal import Decimal

from tfgate.model.pipelines import CiSettings, GitHubSettings, GitLabSettings, JobCredentials
from tfgate.model.values import Unknown, Value
from tfgate.platform.manifest.arguments import BlockArguments, settle
from tfgate.platform.manifest.schedules import require_public, switched_on

# The only user name that is no credential is that of git over SSH.
SOURCE_URL = re.compile(r"(git\+https://|https://|git\+ssh://(git@)?)[^/@\s]+/[^\s?;]+")


def read_ci(block: BlockArguments) -> CiSettings:
    require_public(block)
    source = block.text("source", None)
    if source is not None and not SOURCE_URL.fullmatch(source):
        raise block.fault("source", "takes a git+https://, git+ssh:// or https:// URL with no credentials.")
    version = block.text("engine_version", None)
    if version is not None and not re.fullmatch(r"\d+\.\d+\.\d+", version):
        raise block.fault("engine_version", 'takes a whole version, such as "1.11.5".')
    branch = block.text("branch", None)
    if branch is not None and not re.fullmatch(r"\w[\w./-]*", branch):
        raise block.fault("branch", "takes the name of one branch.")
    return CiSettings(
        branch=branch,
        source=source,
        install=_lines(block, "install"),
        install_engine=_lines(block, "install_engine"),
        engine_version=version,
        env=_texts_by_name(block, "env"),
        apply_deferred=switched_on(block, "apply_deferred"),
        max_jobs=block.whole("max_jobs", None, least=1, most=10_000),
        github=next(map(_github, block.nested("github")), GitHubSettings()),
        gitlab=next(map(_gitlab, block.nested("gitlab")), GitLabSettings()),
    )


def _github(block: BlockArguments) -> GitHubSettings:
    require_public(block)
    permissions = _texts_by_name(block, "permissions")
    if not {"read", "write"}.issuperset(permissions.values()):
        raise block.fault("permissions", 'gives each scope "read" or "write".')
    return GitHubSettings(
        _lines(block, "runs_on") or GitHubSettings().runs_on, permissions, *_accesses(block)
    )


def _gitlab(block: BlockArguments) -> GitLabSettings:
    require_public(block)
    tags, tokens = _lines(block, "tags") or (), _texts_by_name(block, "id_tokens")
    return GitLabSettings(block.text("image", None), tags, tokens, *_accesses(block))


def _accesses(block: BlockArguments) -> tuple[JobCredentials, JobCredentials]:
    """For plans and for applies. Plans borrow the steps and variables that they are not given."""

    def read(prefix: str) -> JobCredentials:
        setup, env = (prefix + n if prefix + n in block.attributes else n for n in ("setup", "env"))
        steps = _steps(block, setup) if block.block.type == "github" else _lines(block, setup) or ()
        return JobCredentials(steps, _texts_by_name(block, env), block.text(f"{prefix}environment", None))

    return read("plan_"), read("")


def _lines(block: BlockArguments, name: str) -> tuple[str, ...] | None:
    """One text stands for a list of one."""
    value = block.value(name)
    if value is None:
        return None
    return (value,) if isinstance(value, str) else block.texts(name)


def _texts_by_name(block: BlockArguments, name: str) -> dict[str, str]:
    found = block.text_mapping(name)
    return {} if isinstance(found, Unknown) else {k: str(v) for k, v in found.items() if v is not None}


def _steps(block: BlockArguments, name: str) -> tuple[object, ...]:
    value = settle(block.value(name))
    items = [] if value is None else value if isinstance(value, list) else [value]
    steps: list[Value] = [{"run": item} if isinstance(item, str) else item for item in items]
    if not all(isinstance(step, dict) and ("uses" in step) != ("run" in step) for step in steps):
        raise block.fault(name, "takes steps: shell lines, or objects with either uses or run.")
    return tuple(map(_plain, steps))


def _plain(value: Value) -> object:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else str(value)
    return value
