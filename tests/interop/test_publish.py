"""From a task to a merged pull request on a real Gitea, which is found from the remote alone."""

import json
import re
import shutil
import ssl
from http.client import HTTPSConnection

import pytest

from delegation.harness import DelegationHarness
from interop.gitea import real_gitea
from network.private_site import files_with
from support.harness import wait_for
from support.programs import ROOT

pytestmark = pytest.mark.tool("gitea", "git")

ACTIVE_TEXT = "Fixes #1 for @ann\n\nCloses me/{0}#1 and closes https://{1}/me/{0}/issues/1 @ann"


class Client:
    """What a person does on the forge."""

    def __init__(self, gitea, token):
        self.gitea, self.token = gitea, token

    def __call__(self, method, path, **body):
        context = ssl.create_default_context(cafile=self.gitea.ca)
        connection = HTTPSConnection("localhost", self.gitea.port, context=context)
        headers = {"Authorization": f"token {self.token}", "Content-Type": "application/json"}
        connection.request(method, f"/api/v1{path}", json.dumps(body) if body else None, headers)
        with connection.getresponse() as response:
            text = response.read()
        connection.close()
        assert response.status < 300, (response.status, text)
        return json.loads(text) if text else None

    def add_repo(self, name, folder):
        url = self("POST", "/user/repos", name=name, private=True)["clone_url"]
        remote = url.replace("://", f"://me:{self.token}@")
        self.gitea.run("git", "-C", folder, "push", remote, "main", GIT_SSL_CAINFO=self.gitea.ca)
        return url

    def pulls(self, name):
        return self("GET", f"/repos/me/{name}/pulls?state=all")

    def merge(self, name, number, how):
        path = f"/repos/me/{name}/pulls/{number}"
        self("PATCH", path, title=self("GET", path)["title"].removeprefix("WIP: "))
        wait_for(lambda: self("GET", path)["mergeable"], "the pull request to be checked")
        self("POST", f"{path}/merge", Do=how, delete_branch_after_merge=True)


@pytest.fixture(scope="module")
def gitea(tmp_path_factory):
    with real_gitea(tmp_path_factory.mktemp("gitea")) as server:
        yield server


@pytest.fixture
def me(cli, gitea):
    cli.env |= {"GITEA_TOKEN": gitea.token, "SSL_CERT_FILE": str(gitea.ca)}
    cli.git("config", "--global", "http.sslCAInfo", gitea.ca)
    return Client(gitea, gitea.token)


def last_line(done):
    return json.loads(done.expect(0).stdout.splitlines()[-1])


@pytest.mark.cli("claude")
def test_from_init_through_a_follow_up_to_one_merged_pull_request(cli, gitea, me):
    shutil.copytree(ROOT / "examples/demo/project", cli.cwd, dirs_exist_ok=True)
    cli.repo()
    cli.run("init", "--agent", "claude-code").expect(1)  # it finds that the test fails
    cli.git("add", ".agentrun.toml")
    cli.git("commit", "-m", "Add agentrun's settings")
    cli.git("remote", "add", "origin", me.add_repo("prices", cli.cwd))
    fix = cli.script({"run": "sed -i 's/[*] percent/* (100 - percent)/' prices.py"}, {"say": "Ok."})
    first = last_line(cli.run("delegate", "--script", fix, "--prompt", "Fix the failing test"))

    url = cli.run("publish", first["id"]).expect(0).stdout

    (pull,) = me.pulls("prices")
    assert url == f"{pull['html_url']}\n" and pull["draft"]
    assert pull["head"]["sha"] == first["transport_commit"] and "**Proof:** proven" in pull["body"]
    me("PATCH", "/repos/me/prices/pulls/1", body=f"I have read this.\r\n\r\n{pull['body']}")
    more = cli.script({"run": "echo 'Prices.' > NOTES"}, {"say": "Added."})
    follow_up = ("--continue", first["id"], "--script", more, "--prompt", "Add notes")
    second = last_line(cli.run("delegate", *follow_up))

    assert cli.run("publish", second["id"]).expect(0).stdout == url

    wait_for(lambda: me.pulls("prices")[0]["head"]["sha"] == second["transport_commit"], "the push")
    me.merge("prices", 1, "merge")
    assert last_line(cli.run("publish", second["id"], "--json"))["status"] == "merged"
    (pull,) = me.pulls("prices")
    assert pull["merged"] and pull["body"].startswith("I have read this.")
    assert pull["body"].count("### agentrun") == 1 and f"`{second['id']}`" in pull["body"]
    newest = me("GET", "/repos/me/prices/commits?sha=main")[0]
    assert [each["sha"] for each in newest["parents"]] == [
        first["base"],
        second["transport_commit"],
    ]
    assert {each["filename"] for each in me("GET", "/repos/me/prices/pulls/1/files")} == {
        "NOTES",
        "prices.py",
    }
    assert files_with(cli.root, gitea.token) == []


def test_an_agent_s_text_notifies_nobody_and_closes_nothing_though_a_note_does(cli, gitea, me):
    user = ("admin", "user", "create", "--username", "ann", "--email", "ann@example.com")
    gitea.run(*gitea.program, *user, "--random-password", "--must-change-password=false")
    token = ("admin", "user", "generate-access-token", "--username", "ann", "--scopes", "all")
    ann = Client(gitea, gitea.run(*gitea.program, *token, "--raw").split()[-1])
    cli.git("remote", "add", "origin", me.add_repo("words", cli.repo()))
    me("PUT", "/repos/me/words/collaborators/ann", permission="read")
    ann("DELETE", "/repos/me/words/subscription")
    for title in ("Stays open", "Is closed by the note"):
        me("POST", "/repos/me/words/issues", title=title)
    text = ("--message", ACTIVE_TEXT.format("words", gitea.host))
    delegation = DelegationHarness(cli)
    for number, note in ((3, ""), (4, "Closes #2 and tells @ann")):
        id = delegation.delegate(f"echo x > 'file {number} fixes #1 @ann'", *text)["id"]
        cli.run("publish", id, "--ready", "--note", note).expect(0)
        me.merge("words", number, "merge")

    def state(number):
        return me("GET", f"/repos/me/words/issues/{number}")["state"]

    wait_for(lambda: state(2) == "closed" and ann("GET", "/notifications"), "the note to act")
    assert state(1) == "open" and me("GET", "/repos/me/words/issues/1/timeline") in (None, [])
    assert [each["subject"]["url"][-2:] for each in ann("GET", "/notifications")] == ["/4"]


def test_without_its_note_a_retargeted_or_closed_pull_request_is_still_found(cli, me):
    cli.git("remote", "add", "origin", me.add_repo("moved", cli.repo()))
    delegation = DelegationHarness(cli)
    id = delegation.delegate("echo x > new")["id"]
    cli.run("publish", id).expect(0)
    me("POST", "/repos/me/moved/branches", new_branch_name="release/1")

    def published(code, *flags):
        (delegation.state / "delegations" / id / "published.json").unlink()
        found = json.loads(cli.run("publish", id, "--json", *flags).expect(code).stdout)
        return found["status"], found["target"]

    me("PATCH", "/repos/me/moved/pulls/1", base="release/1")
    assert published(0) == ("unchanged", "release/1")
    me("PATCH", "/repos/me/moved/pulls/1", state="closed")
    me("DELETE", f"/repos/me/moved/branches/agentrun/{id}")
    assert published(1, "--target", "release/1") == ("closed", "release/1")
    assert len(me.pulls("moved")) == 1


@pytest.mark.timeout(900)
def test_a_batch_over_twelve_repositories_opens_twelve_once_each_through_kills(cli, gitea, me):
    names = [f"service-{number}" for number in range(12)]
    agent = DelegationHarness(cli).agent("echo 22 > .node-version")
    urls = [me.add_repo(name, cli.repo() if name == names[0] else cli.cwd) for name in names]
    tasks = cli.write("tasks.jsonl", json.dumps({"id": "node", "prompt": "Use 22", "repos": urls}))
    login = '!f() { echo username=me; echo "password=$GITEA_TOKEN"; }; f'
    cli.git("config", "--global", "credential.helper", login)
    ran = cli.run("batch", tasks, *agent, "--script", "demo", "--out", cli.root / "out").expect(0)
    cli.git("config", "--global", "--unset", "credential.helper")
    id = re.search(r"\[batch\] (\w+)", ran.stderr)[1]

    def counts(what):
        return [len(me("GET", f"/repos/me/{name}/{what}")) for name in names]

    # Its own git kills it: between a push and its pull request, then between two repositories.
    git = shutil.which("git")
    for command, number, branches, pulls in (("push", 2, 3, 2), ("ls-remote", 6, 6, 6)):
        kill = f'case "$*" in *" {command} "*/{names[number]}.git*) kill -9 $PPID;; esac'
        wrapper = cli.program("git", f'{git} "$@"; code=$?; {kill}; exit $code')
        cli.run("publish", id).expect(-9)
        wrapper.unlink()
        assert (sum(counts("branches")), sum(counts("pulls"))) == (12 + branches, pulls)

    printed = cli.run("publish", id).expect(0).stdout.split()

    assert printed == [pull["html_url"] for name in names for pull in me.pulls(name)]
    assert printed == [f"{url.removesuffix('.git')}/pulls/1" for url in urls]
    assert counts("branches") == [2] * 12
