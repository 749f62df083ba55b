"""Which CI service this job runs on."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from tfgate.model.diagnostics import TfgateError

if TYPE_CHECKING:
    from tfgate.ci.hosts import Host


def on_github(environ: Mapping[str, str]) -> bool:
    return environ.get("GITHUB_ACTIONS") == "true"


def on_gitlab(environ: Mapping[str, str]) -> bool:
    return environ.get("GITLAB_CI") == "true"


def find_host(environ: Mapping[str, str]) -> "Host":
    if on_github(environ):
        from tfgate.ci.github import GitHub

        return GitHub(environ)
    if "CI_API_V4_URL" in environ:
        from tfgate.ci.gitlab import GitLab

        return GitLab(environ)
    raise TfgateError("This command is for a job on GitHub Actions or GitLab CI, and this is neither.")
