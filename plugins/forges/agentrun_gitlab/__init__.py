"""GitLab, hosted or self-managed, through the REST API. Its pull requests are merge requests."""

import re
from typing import Literal
from urllib.parse import quote

from agentrun.plugin import Json
from agentrun.plugin.forge import Api, Forge, PullRequest, TokenVariable, hookimpl

#: A merge request is a draft for as long as its title starts with one of these.
_DRAFT = re.compile(r"(?i)(?:(?:\[draft\]|\(draft\)|draft:)\s*)*")
#: One is `locked` for a moment, while it is being merged.
_STATES: dict[str, Literal["open", "closed", "merged"]] = {
    "opened": "open",
    "closed": "closed",
    "locked": "merged",
    "merged": "merged",
}


class GitLabProject:
    def __init__(self, api: Api, path: str) -> None:
        self._api = api
        project = api.call("GET", f"/projects/{quote(path, safe='')}").data
        self._id = int(project["id"])
        self._requests = f"/projects/{self._id}/merge_requests"
        self.default_branch: str = project.get("default_branch") or ""

    def get(self, number: int) -> PullRequest | None:
        response = self._api.call("GET", f"{self._requests}/{number}", allow=[404])
        return None if response.status == 404 else _pull(response.data)

    def find(self, branch: str, target: str) -> list[PullRequest]:
        query: dict[str, str | int] = {"source_branch": branch, "state": "all", "per_page": 100}
        found = self._api.call("GET", self._requests, query=query).data
        return [_pull(each) for each in found if each["source_project_id"] == self._id]

    def open(self, branch: str, target: str, title: str, body: str, draft: bool) -> PullRequest:
        fields = {"source_branch": branch, "target_branch": target, **_texts(title, body, draft)}
        return _pull(self._api.call("POST", self._requests, body=fields).data)

    def update(self, pull: PullRequest, title: str, body: str) -> None:
        texts = _texts(title, body, pull.draft)
        self._api.call("PUT", f"{self._requests}/{pull.number}", body=texts)


def _texts(title: str, body: str, draft: bool) -> dict[str, str]:
    return {"title": f"Draft: {title}" if draft else title, "description": body}


def _pull(data: Json) -> PullRequest:
    title = _DRAFT.sub("", data["title"], count=1)
    return PullRequest(
        number=data["iid"],
        url=data["web_url"],
        state=_STATES[data["state"]],
        draft=title != data["title"],
        title=title,
        body=data["description"] or "",
        branch=data["source_branch"],
        target=data["target_branch"],
    )


@hookimpl
def agentrun_forge() -> Forge:
    token = TokenVariable("GITLAB_TOKEN", ("GITLAB_HOST", "CI_SERVER_URL"), "https://gitlab.com")
    return Forge(
        name="gitlab",
        tokens=(token,),
        api_url=lambda server, environ: f"{server}/api/v4",
        project=GitLabProject,
        recognizes=lambda api: "x-gitlab-meta" in api.call("GET", "/version").headers,
        nested_paths=True,
    )
