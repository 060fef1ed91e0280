"""A forge's answer with one wrong value is rejected, or gives a pull request that can be used."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun import Rejected
from agentrun.loading.forges import load_forge
from agentrun.plugin.forge import Response
from agentrun.publishing import client
from agentrun.publishing.destination import Destinations, plugin_faults
from agentrun.publishing.remote import parse_remote
from agentrun.publishing.request import PublishContext, PublishRequest
from support.strategies import CONTROL, damaged, text_of

TOKEN = "made-up-forge-token-0123456789"
REPOSITORY = {"id": 1, "full_name": "me/shop", "default_branch": "main"}
PULL = {"number": 7, "html_url": "https://forge.test/7", "state": "open", "title": "A", "body": "B"}
PULL |= {"base": {"ref": "main"}}
HEAD = {"ref": "work", "label": "work", "repo_id": 1, "repo": {"full_name": "me/shop"}}
PULLS = {
    "github": PULL | {"head": HEAD, "merged_at": None, "draft": False},
    "gitea": PULL | {"head": HEAD, "merged": False},
    "gitlab": {
        "iid": 7,
        "web_url": "https://forge.test/7",
        "state": "opened",
        "title": "A",
        "description": "B",
        "source_branch": "work",
        "target_branch": "main",
        "source_project_id": 1,
    },
}


def project_on(forge, answer, monkeypatch):
    """Nothing is sent: `answer` takes a call's URL, and gives its response."""
    monkeypatch.setattr(client, "send", lambda url, *_: answer(url))
    monkeypatch.setattr(PublishContext, "wait", lambda *_: None)
    context = PublishContext(environ={forge.tokens[0].name: TOKEN})
    destinations = Destinations(PublishRequest(forge=forge.name), context)
    return destinations.project(destinations.find(parse_remote("https://forge.test/me/shop")))


@pytest.mark.parametrize("name", PULLS)
def test_a_pull_request_has_the_declared_types(name, monkeypatch):
    forge, sample = load_forge(name), {"repository": REPOSITORY, "pull": PULLS[name]}

    def read(answers):
        def answer(url):
            if url.endswith("shop"):
                return Response(200, {}, answers["repository"])
            return Response(200, {}, [answers["pull"]] if "?" in url else answers["pull"])

        with plugin_faults(forge):
            project = project_on(forge, answer, monkeypatch)
            pulls = [project.get(7), project.open("work", "main", "A", "B", False)]
            return project.default_branch, pulls + project.find("work", "main")

    @given(damaged(sample))
    def check(answers):
        try:
            default_branch, pulls = read(answers)
        except Rejected:
            return
        for pull in pulls:
            texts = (default_branch, pull.url, pull.title, pull.body, pull.branch, pull.target)
            assert {*map(type, texts)} == {str} and isinstance(pull.number, int)

    assert [pull.number for pull in read(sample)[1]] == [7, 7, 7]
    check()


@given(
    status=st.sampled_from([301, 401, 403, 422, 429, 503]),
    headers=st.dictionaries(
        st.sampled_from(["location", "retry-after", "x-ratelimit-reset"]),
        text_of(*"/[]:?#9 é.", "https://", "//forge.test", "/api/v3/"),
    ),
    body=damaged({"message": TOKEN, "errors": [{"code": TOKEN, "field": ["title"]}]}),
)
def test_any_error_is_one_short_line_without_the_token(monkeypatch, status, headers, body):
    def answer(url):
        assert url.startswith("https://forge.test/api/v3/")
        return Response(status, headers, body)

    with pytest.raises(Rejected) as raised, plugin_faults(forge := load_forge("github")):
        project_on(forge, answer, monkeypatch)
    message = str(raised.value)
    assert TOKEN not in message and not CONTROL.search(message) and len(message) < 700


@given(
    st.sampled_from(["https", "http", "ssh", "HTTPS"]),
    text_of(*"a@:%?#[]. ").map(f"{TOKEN}{{}}".format),
    text_of(*"a.:/@?#[]1"),
)
def test_a_password_in_a_remote_s_url_is_never_kept(scheme, password, rest):
    try:
        shown = repr(parse_remote(f"{scheme}://me:{password}@forge.test{rest}/me/shop.git"))
    except Rejected as error:
        shown = str(error)
    assert TOKEN not in shown
