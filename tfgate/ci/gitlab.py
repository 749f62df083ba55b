"""GitLab's REST API, as a job sees it."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from urllib.parse import quote

from msgspec import Struct

from tfgate.ci.hosts import GITLAB_TOKEN, Fetched, Host, NoReview
from tfgate.ci.jobs import slug
from tfgate.ci.rest import Api, ApiError
from tfgate.store.deliveries import Pipeline

# From the top of the repository.
REVIEW_PATH = ".tfgate/review.json"


def job_name(folder: str, job: str) -> str:
    """Several projects, and jobs of the user's own, can share one pipeline."""
    return f"tfgate:{job}" if folder == "." else f"tfgate:{slug(folder)}:{job}"


class _User(Struct):
    id: int


class _MergeRequest(Struct):
    iid: int
    state: str
    target_branch: str
    target_project_id: int
    # The last commit of its source branch.
    sha: str | None = None
    source_project_id: int | None = None
    merge_commit_sha: str | None = None
    squash_commit_sha: str | None = None
    merged_at: datetime | None = None


class _Pipeline(Struct):
    id: int
    sha: str
    ref: str


class _Commit(Struct):
    parent_ids: list[str]


class _Job(Struct):
    id: int
    name: str
    status: str
    finished_at: datetime | None = None


class _Note(Struct):
    id: int
    body: str
    author: _User
    system: bool = False


class GitLab(Host):
    @cached_property
    def _api(self) -> Api:
        remedy = "A job's own token cannot write comments or list jobs. Give it one with the api scope."
        token = self.variable(GITLAB_TOKEN, remedy)
        return Api(self.variable("CI_API_V4_URL"), {"PRIVATE-TOKEN": token})

    @property
    def _project(self) -> str:
        return f"/projects/{self.number('CI_PROJECT_ID')}"

    @property
    def _request(self) -> str:
        project, iid = self.number("CI_MERGE_REQUEST_PROJECT_ID"), self.number("CI_MERGE_REQUEST_IID")
        return f"/projects/{project}/merge_requests/{iid}"

    def pipeline(self) -> Pipeline:
        series = f"{self.variable('CI_SERVER_URL')} {self.number('CI_PROJECT_ID')}"
        return Pipeline(series, self.number("CI_PIPELINE_ID"), self.variable("CI_COMMIT_SHA"))

    def merged_review(self, folder: str) -> Fetched:
        request = self._merged_request()
        origin, name = f"merge request {request.iid}", job_name(folder, "plan")
        if request.source_project_id != request.target_project_id:
            raise NoReview(f"{origin} came from a fork, so it was never planned.")
        pipeline = self._last_pipeline(request)
        jobs = self._api.each(f"{self._project}/pipelines/{pipeline.id}/jobs", list[_Job]) if pipeline else ()
        job = max((job for job in jobs if job.name == name), key=lambda job: job.id, default=None)
        if job is None or job.status != "success":
            raise NoReview(f"{name} has not succeeded for the last commit of {origin}.")
        if not (job.finished_at and request.merged_at and job.finished_at <= request.merged_at):
            raise NoReview(f"{origin} was merged before its plan was shown.")
        try:
            return Fetched(
                self._api.download(f"{self._project}/jobs/{job.id}/artifacts/{REVIEW_PATH}"), origin
            )
        except ApiError as error:
            if error.status != 404:
                raise
            raise NoReview(f"the artifact of job {job.id} is missing or has expired.") from None

    def _merged_request(self) -> _MergeRequest:
        commit, branch = self.variable("CI_COMMIT_SHA"), self.variable("CI_COMMIT_BRANCH")
        path = f"{self._project}/repository/commits/{quote(commit)}/merge_requests"
        wanted = ("merged", commit, branch, self.number("CI_PROJECT_ID"))
        for request in self._api.each(path, list[_MergeRequest]):
            # A fast-forward makes no merge commit.
            landed = request.merge_commit_sha or request.squash_commit_sha or request.sha
            if (request.state, landed, request.target_branch, request.target_project_id) == wanted:
                return request
        raise NoReview(f"no merge request was merged into {branch} as {commit[:12]}.")

    def _last_pipeline(self, request: _MergeRequest) -> _Pipeline | None:
        """The pipeline that wrote the comment. A merge train's pipeline runs later, and has no plan."""
        head, merged = (f"refs/merge-requests/{request.iid}/{kind}" for kind in ("head", "merge"))
        listed = self._api.each(f"{self._project}/merge_requests/{request.iid}/pipelines", list[_Pipeline])
        last = max((p for p in listed if p.ref in (head, merged)), key=lambda p: p.id, default=None)
        if last is None or last.ref == head:
            return last if last and last.sha == request.sha else None
        # A merged results pipeline runs on a trial merge, whose last parent is the source.
        trial = self._api.get(f"{self._project}/repository/commits/{quote(last.sha)}", _Commit)
        return last if trial.parent_ids[-1:] == [request.sha] else None

    def approver(self, environment: str) -> str | None:
        return self.variable("GITLAB_USER_LOGIN") if self.environ.get("CI_JOB_MANUAL") == "true" else None

    def is_outdated(self) -> bool:
        commit = self.environ.get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA") or self.variable("CI_COMMIT_SHA")
        return self._api.get(self._request, _MergeRequest).sha != commit

    def own_comments(self) -> Iterator[tuple[int, str]]:
        me = self._api.get("/user", _User)
        notes = self._api.each(f"{self._request}/notes", list[_Note])
        return ((note.id, note.body) for note in notes if note.author == me and not note.system)

    def write_comment(self, text: str, replacing: int | None) -> None:
        # GitLab carries out a line such as "/merge".
        document = {"body": re.sub(r"(?m)^/", " /", text)}
        if replacing is None:
            self._api.send("POST", f"{self._request}/notes", document)
        else:
            self._api.send("PUT", f"{self._request}/notes/{replacing}", document)

    def how_to_continue(self, code: str) -> str:
        return f"Start the continue job, with the variable TFGATE_CONTINUE set to {code}"
