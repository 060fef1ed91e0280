"""Which forge a remote is on, and which server may get which token."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun import Rejected
from agentrun.loading.forges import load_forge
from agentrun.publishing import destination
from agentrun.publishing.destination import Destinations
from agentrun.publishing.remote import parse_remote
from agentrun.publishing.request import PublishContext, PublishRequest
from publishing.forges import GitHub, GitLab


def find(url, variables, **flags):
    """`variables` are words. One without a value is a token."""
    pairs = (word.partition("=") for word in variables.split())
    environ = {name: value or f"token-in-{name}\r\n" for name, _, value in pairs}
    destinations = Destinations(PublishRequest(**flags), PublishContext(environ=environ))
    to = destinations.find(parse_remote(url))
    assert to.token == f"token-in-{to.variable.name}"
    return f"{to.forge.api_url(to.server.url, environ)} {to.path} {to.variable.name}"


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setattr(destination, "AnonymousApi", lambda *_: pytest.fail("it asked a server"))


@pytest.mark.parametrize(
    "url",
    [
        "https://github.com/me/shop",
        "https://me:secret@GitHub.com:443/me/shop.git/",
        "http://github.com/me/shop.git",
        "git@github.com:me/shop.git",
        "github.com:/me/shop",
        "ssh://git@github.com/me/shop.git",
        "ssh://git@ssh.github.com:443/me/shop.git",
    ],
)
def test_each_form_of_a_remote_is_read(offline, url):
    found = find(url, "GITHUB_TOKEN GH_ENTERPRISE_TOKEN GITLAB_TOKEN GITEA_TOKEN")
    assert found == "https://api.github.com me/shop GITHUB_TOKEN"
    assert "secret" not in parse_remote(url).url


@pytest.mark.parametrize(
    ("url", "variables", "flags", "expected"),
    [
        ("git@github.com:a/b", "GITHUB_TOKEN GH_TOKEN", {}, "https://api.github.com a/b GH_TOKEN"),
        (
            "git@hub.test:a/b",
            "GH_TOKEN GH_ENTERPRISE_TOKEN GH_HOST=hub.test",
            {},
            "https://hub.test/api/v3 a/b GH_ENTERPRISE_TOKEN",
        ),
        (
            "https://hub.test/a/b",
            "GITHUB_TOKEN GITHUB_SERVER_URL=https://hub.test GITHUB_API_URL=https://api.hub.test",
            {},
            "https://api.hub.test a/b GITHUB_TOKEN",
        ),
        ("x.ghe.com:a/b", "GH_TOKEN", {"forge": "github"}, "https://api.x.ghe.com a/b GH_TOKEN"),
        (
            "gitlab.com:a/b/c.git",
            "GITLAB_TOKEN",
            {},
            "https://gitlab.com/api/v4 a/b/c GITLAB_TOKEN",
        ),
        (
            "https://lab.test/sub/a/b/c",
            "GITLAB_TOKEN GITLAB_HOST=https://lab.test/sub/",
            {},
            "https://lab.test/sub/api/v4 a/b/c GITLAB_TOKEN",
        ),
        (
            "https://tea.test:3000/sub/a/b",
            "GITEA_TOKEN",
            {"forge": "gitea"},
            "https://tea.test:3000/sub/api/v1 a/b GITEA_TOKEN",
        ),
        (
            "ssh://git@ssh.tea.test:2222/a/b",
            "GITEA_TOKEN",
            {"forge": "gitea", "forge_url": "http://tea.test:3000"},
            "http://tea.test:3000/api/v1 a/b GITEA_TOKEN",
        ),
    ],
)
def test_the_server_and_its_token_are_found(offline, url, variables, flags, expected):
    assert find(url, variables, **flags) == expected


@pytest.mark.parametrize(
    ("url", "variables", "flags", "message"),
    [
        ("github.com:a/b", "GH_ENTERPRISE_TOKEN", {}, "set GH_TOKEN or GITHUB_TOKEN$"),
        ("github.com:a/b", "GH_TOKEN GITHUB_SERVER_URL=hub.test", {}, "is for https://hub.test"),
        ("github.com:a/b", "GITLAB_TOKEN", {"forge": "gitlab"}, "is github, and not gitlab"),
        ("gitlab.com:a/b", "GITLAB_TOKEN GITLAB_HOST=lab.test", {}, "change GITLAB_HOST"),
        ("other.test:a/b", "GITEA_TOKEN GITEA_HOST=tea.test", {"forge": "gitea"}, "is for"),
        ("https://tea.test:1/a/b", "GITEA_TOKEN GITEA_HOST=tea.test", {"forge": "gitea"}, "is for"),
        ("http://tea.test/a/b", "GITEA_TOKEN", {"forge": "gitea"}, "unencrypted"),
        ("https://a.test/a/b", "GITEA_TOKEN", {"forge_url": "tea.test"}, "is not on tea.test"),
        ("github.com:a/b", "GH_TOKEN=é", {}, "characters that no token has"),
        ("github.com:a", "GH_TOKEN", {}, "does not end in OWNER/NAME"),
        ("github.com:a/b", "", {"forge": "gitlub"}, "unknown forge 'gitlub' .did you mean"),
        ("/srv/a/b.git", "GH_TOKEN", {}, "is a folder"),
        ("ext::sh -c true", "GH_TOKEN", {}, "is not an http.s. or ssh URL"),
    ],
)
def test_a_token_goes_to_no_other_server(offline, url, variables, flags, message):
    with pytest.raises(Rejected, match=message):
        find(url, variables, **flags)


@pytest.mark.parametrize("forge", [GitHub, GitLab], indirect=True)
def test_an_unknown_server_is_asked_without_a_token_and_gets_no_vendor_s_token(forge):
    with pytest.raises(Rejected, match=f"is for https://{forge.name}.com.*--forge {forge.name}"):
        find(f"{forge.url}/a/b", "GITHUB_TOKEN GITLAB_TOKEN GITEA_TOKEN")
    assert forge.requests and not any("authorization" in r.headers for r in forge.requests)
    forge.intercept = lambda request: (404, b"", {})
    with pytest.raises(Rejected, match=r"cannot tell which forge.*\(gitea, github, gitlab\)"):
        find(f"{forge.url}/a/b", "GITEA_TOKEN")


def test_each_bundled_forge_loads():
    assert [load_forge(name).tokens[-1].name for name in ("github", "gitlab", "gitea")] == [
        "GITHUB_TOKEN",
        "GITLAB_TOKEN",
        "GITEA_TOKEN",
    ]


@given(st.sampled_from(["", "https://", "ssh://", "git@"]), st.text("a./:@[]%-1 \n", max_size=20))
def test_any_remote_is_read_or_rejected(start, rest):
    try:
        remote = parse_remote(start + rest)
    except Rejected:
        return
    assert not {"", ".", ".."} & {*remote.parts} and not remote.url.startswith("-")
    assert "@" not in (remote.origin or "")
