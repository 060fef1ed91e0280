"""GitHub, GitHub Enterprise Server and GitHub Enterprise Cloud, through the REST API."""

from collections.abc import Mapping
from urllib.parse import quote

from agentrun.plugin import Json
from agentrun.plugin.forge import Api, Forge, PullRequest, Rejected, TokenVariable, hookimpl

_PUBLIC = "https://github.com"
_RUNNER_SERVER = "GITHUB_SERVER_URL"


class GitHubProject:
    def __init__(self, api: Api, path: str) -> None:
        self._api = api
        repository = api.call("GET", f"/repos/{quote(path)}").data
        self._name: str = repository["full_name"]  # it may have been renamed
        self._pulls = f"/repos/{quote(self._name)}/pulls"
        self.default_branch: str = repository["default_branch"]

    def get(self, number: int) -> PullRequest | None:
        response = self._api.call("GET", f"{self._pulls}/{number}", allow=[404])
        return None if response.status == 404 else _pull(response.data)

    def find(self, branch: str, target: str) -> list[PullRequest]:
        head = f"{self._name.partition('/')[0]}:{branch}"
        query: dict[str, str | int] = {"head": head, "state": "all", "per_page": 100}
        return [
            _pull(each)
            for each in self._api.call("GET", self._pulls, query=query).data
            if (each["head"]["repo"] or {}).get("full_name") == self._name
        ]

    def open(self, branch: str, target: str, title: str, body: str, draft: bool) -> PullRequest:
        fields = {"head": branch, "base": target, "title": title, "body": body, "draft": draft}
        try:
            return _pull(self._api.call("POST", self._pulls, body=fields).data)
        except Rejected as error:
            if "draft pull requests are not supported" in error.cause.lower():
                raise Rejected(f"{self._name} cannot have drafts", fix="add --ready") from None
            raise

    def update(self, pull: PullRequest, title: str, body: str) -> None:
        self._api.call("PATCH", f"{self._pulls}/{pull.number}", body={"title": title, "body": body})


def _pull(data: Json) -> PullRequest:
    return PullRequest(
        number=data["number"],
        url=data["html_url"],
        state="merged" if data["merged_at"] else "open" if data["state"] == "open" else "closed",
        draft=data.get("draft", False),
        title=data["title"],
        body=data["body"] or "",
        branch=data["head"]["ref"],
        target=data["base"]["ref"],
    )


def _api_url(server: str, environ: Mapping[str, str]) -> str:
    named = environ.get("GITHUB_API_URL")
    if named and server == (environ.get(_RUNNER_SERVER) or _PUBLIC).rstrip("/"):
        return named.rstrip("/")
    if server == _PUBLIC or server.endswith(".ghe.com"):
        return server.replace("://", "://api.", 1)
    return f"{server}/api/v3"


@hookimpl
def agentrun_forge() -> Forge:
    return Forge(
        name="github",
        tokens=(
            TokenVariable("GH_ENTERPRISE_TOKEN", ("GH_HOST",)),
            TokenVariable("GITHUB_ENTERPRISE_TOKEN", ("GH_HOST",)),
            TokenVariable("GH_TOKEN", (_RUNNER_SERVER,), _PUBLIC),
            TokenVariable("GITHUB_TOKEN", (_RUNNER_SERVER,), _PUBLIC),
        ),
        api_url=_api_url,
        project=GitHubProject,
        recognizes=lambda api: "x-github-enterprise-version" in api.call("GET", "/meta").headers,
        headers=lambda token: {
            "authorization": f"Bearer {token}",
            "accept": "application/vnd.github+json",
            "x-github-api-version": "2022-11-28",
        },
        git_user="x-access-token",
        # GitHub asks for a second between changes, and allows 500 new items in an hour.
        write_limits=((1, 1.0), (500, 3600.0)),
    )
