"""Gitea, through its REST API."""

import re
from collections.abc import Iterator
from urllib.parse import quote

from agentrun.plugin import Json, text
from agentrun.plugin.forge import Api, Forge, PullRequest, TokenVariable, hookimpl

#: A pull request is a draft for as long as its title starts with one of these, by default.
_DRAFT = re.compile(r"(?i)(?:(?:wip:|\[wip\])\s*)?")
_MAX_PAGES = 20


class GiteaProject:
    def __init__(self, api: Api, path: str) -> None:
        self._api = api
        repository = api.call("GET", f"/repos/{quote(path)}").data
        self._id: int = repository["id"]
        self._pulls = f"/repos/{quote(repository['full_name'])}/pulls"  # it may have been renamed
        self.default_branch: str = repository["default_branch"]

    def get(self, number: int) -> PullRequest | None:
        response = self._api.call("GET", f"{self._pulls}/{number}", allow=[404])
        return None if response.status == 404 else _pull(response.data)

    def find(self, branch: str, target: str) -> list[PullRequest]:
        """The list cannot be filtered by branch, and the direct look-up gives only one."""
        path = f"{self._pulls}/{quote(target, safe='')}/{quote(branch)}"
        response = self._api.call("GET", path, allow=[404])
        found = [] if response.status == 404 else [_pull(response.data)]
        if not any(pull.state == "open" for pull in found):
            for each in self._open_ones():
                if (each["head"]["repo_id"], each["head"]["label"]) == (self._id, branch):
                    return [_pull(each), *found]
        return found

    def open(self, branch: str, target: str, title: str, body: str, draft: bool) -> PullRequest:
        fields = {"head": branch, "base": target, **_texts(title, body, draft)}
        return _pull(self._api.call("POST", self._pulls, body=fields).data)

    def update(self, pull: PullRequest, title: str, body: str) -> None:
        texts = _texts(title, body, pull.draft)
        self._api.call("PATCH", f"{self._pulls}/{pull.number}", body=texts)

    def _open_ones(self) -> Iterator[Json]:
        for page in range(1, _MAX_PAGES + 1):
            query: dict[str, str | int] = {"state": "open", "limit": 50, "page": page}
            response = self._api.call("GET", self._pulls, query=query)
            yield from response.data
            if 'rel="next"' not in response.headers.get("link", ""):
                return


def _texts(title: str, body: str, draft: bool) -> dict[str, str]:
    return {"title": f"WIP: {title}" if draft else title, "body": body}


def _pull(data: Json) -> PullRequest:
    title = _DRAFT.sub("", data["title"], count=1)
    return PullRequest(
        number=data["number"],
        url=data["html_url"],
        state="merged" if data["merged"] else "open" if data["state"] == "open" else "closed",
        draft=title != data["title"],
        title=title,
        body=data["body"] or "",
        branch=data["head"]["label"],  # `ref` changes when the branch is deleted
        target=data["base"]["ref"],
    )


def _recognizes(api: Api) -> bool:
    """A private server tells nobody its version, and says so in its own words."""
    data = api.call("GET", "/version").data
    return bool(text(data, "version")) or "Only signed in user" in (text(data, "message") or "")


@hookimpl
def agentrun_forge() -> Forge:
    return Forge(
        name="gitea",
        tokens=(TokenVariable("GITEA_TOKEN", ("GITEA_HOST", "GITEA_SERVER_URL")),),
        api_url=lambda server, environ: f"{server}/api/v1",
        project=GiteaProject,
        recognizes=_recognizes,
        headers=lambda token: {"authorization": f"token {token}"},
    )
