"""A job runs only the code of the branch that is applied, whichever event or pipeline has started it."""

from pathlib import Path

from tfgate.ci.generated import generated_files
from tfgate.ci.hosts import Host
from tfgate.files.repository import git
from tfgate.model.diagnostics import TfgateError
from tfgate.project.load import Project


def refuse_other_branch(project: Project, host: Host) -> None:
    branches = _applied_branches(project, host)
    if not branches or host.branch() in branches or any(_is_at(project.tree.top, b) for b in branches):
        return
    raise TfgateError(
        f"This job has the code of {host.branch() or 'no branch'}, and the branch that is applied is "
        f"{' or '.join(branches)}. Start it there. If a generated pipeline started it, write that again "
        f"with tfgate ci {host.system}."
    )


def _applied_branches(project: Project, host: Host) -> list[str]:
    """Empty where neither the manifest nor a generated pipeline names one."""
    if project.manifest.ci.branch:
        return [project.manifest.ci.branch]
    recorded = generated_files(project.tree.top).values()
    return sorted({c.branch for c in recorded if (c.system, c.folder) == (host.system, project.tree.folder)})


def _is_at(top: Path, branch: str) -> bool:
    """A pipeline of the user's own can check the branch out, in a job that was started for another."""
    if not (top / ".git").exists():
        return False
    head, tip = (
        git(top, "rev-parse", "--quiet", "--verify", ref) for ref in ("HEAD", f"refs/remotes/origin/{branch}")
    )
    return head is not None and head == tip
