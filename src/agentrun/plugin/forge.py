"""The API of a forge plugin, which lets `agentrun publish` open pull requests on a kind of server.

The plugin only describes calls. agentrun chooses the token, sends and paces the calls, and pushes.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from agentrun.errors import Rejected
from agentrun.plugin.markers import hookimpl

__all__ = [
    "Api",
    "Forge",
    "Project",
    "PullRequest",
    "Rejected",
    "Response",
    "TokenVariable",
    "hookimpl",
]


@dataclass(frozen=True)
class Response:
    status: int
    #: Names are in lower case.
    headers: Mapping[str, str]
    #: The parsed JSON, or None if the body is not JSON.
    data: Any


class Api(Protocol):
    def call(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str | int] | None = None,
        body: Mapping[str, Any] | None = None,
        allow: Collection[int] = (),
    ) -> Response:
        """Call the forge. `path` is percent-encoded, and relative to `Forge.api_url`.

        Raises `Rejected` unless the status is a success or is in `allow`.
        """


@dataclass(frozen=True, kw_only=True)
class PullRequest:
    number: int
    url: str
    state: Literal["open", "closed", "merged"]
    draft: bool
    #: Without any prefix that marks a draft.
    title: str
    body: str
    branch: str
    target: str

    def __post_init__(self) -> None:
        """The values come from a server. A wrong type fails here, where the plugin is named."""
        texts = (self.url, self.title, self.body, self.branch, self.target)
        if not (isinstance(self.number, int) and all(isinstance(each, str) for each in texts)):
            raise TypeError("a field of the pull request has the wrong type")


class Project(Protocol):
    """One repository on a forge."""

    default_branch: str

    def get(self, number: int) -> PullRequest | None:
        """The pull request with this number, if it exists."""

    def find(self, branch: str, target: str) -> list[PullRequest]:
        """The pull requests from this repository's `branch`, newest first, and none from a fork.

        Closed and merged ones are included, at least those into `target`.
        """

    def open(self, branch: str, target: str, title: str, body: str, draft: bool) -> PullRequest:
        """Open a pull request."""

    def update(self, pull: PullRequest, title: str, body: str) -> None:
        """Set the title and the body. A draft stays a draft."""


@dataclass(frozen=True)
class TokenVariable:
    """A variable that may contain a token, and how to tell which server the token is for."""

    name: str
    #: Variables that name that server, as a host or a URL. The first that is set counts.
    server_variables: tuple[str, ...] = ()
    #: The URL of the server that it is for otherwise, such as the vendor's own.
    default_server: str | None = None


@dataclass(frozen=True, kw_only=True)
class Forge:
    name: str
    #: In order of preference.
    tokens: tuple[TokenVariable, ...]
    #: Takes the URL of the server's web pages and the environment.
    api_url: Callable[[str, Mapping[str, str]], str]
    #: Takes the repository's path, such as `owner/name`.
    project: Callable[[Api, str], Project]
    #: Whether an unknown server is of this kind. Its `Api` sends no token and allows every status.
    recognizes: Callable[[Api], bool] = lambda api: False
    #: The headers of each call, given the token.
    headers: Callable[[str], Mapping[str, str]] = lambda token: {"authorization": f"Bearer {token}"}
    #: The user name that goes with the token when git pushes over HTTP.
    git_user: str = "oauth2"
    #: Whether a repository's path can have more than two parts.
    nested_paths: bool = False
    #: Pairs of a count and seconds: at most that many calls other than GET in that time.
    write_limits: tuple[tuple[int, float], ...] = ()
