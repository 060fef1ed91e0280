import os

import pytest

import agentrun
from delegation.conftest import as_user, delegation  # noqa: F401
from publishing.forges import GitHub

REPO = "me/shop"


class Site:
    """A user's repository whose origin is on a forge. Commands run in this process."""

    def __init__(self, delegation, forge):  # noqa: F811
        self.delegation, self.cli, self.forge = delegation, delegation.cli, forge
        self.url = forge.add_repo(REPO, delegation.repo)
        self.cli.git("remote", "add", "origin", self.url)

    def delegate(self, script="echo 2 > src/app.py", prompt="Change the app", **options):
        agent = self.delegation.agent(script)[1]
        return agentrun.delegate(agent, prompt, script="demo", **options)

    def follow_up(self, earlier, script):
        self.delegation.agent(script, earlier.attempts[0].profile.partition(":")[2])
        receipt = agentrun.delegate(prompt="Do more", continues=earlier.id, script="demo")
        assert receipt.status == "pass", receipt.reason
        return receipt

    def git(self, *args):
        """Runs in the forge's repository."""
        return self.forge.git(REPO, *args)

    def push_as_person(self, branch, files, *flags):
        """Commit these files on the forge's branch, and return the commit."""
        clone = self.cli.root / f"person-{len(os.listdir(self.cli.root))}"
        self.cli.git("clone", "-b", branch, self.forge.bare(REPO), clone)
        for name, content in files.items():
            self.cli.write(clone / name, content)
        self.cli.git("add", "-A", cwd=clone)
        self.cli.git("commit", *(flags or ("-m", "By hand")), cwd=clone)
        self.cli.git("push", "-f", cwd=clone)
        return self.git("rev-parse", branch)

    def rejection(self, id, **options):
        """The message. Nothing may have been written to the forge."""
        before = len(self.forge.writes())
        with pytest.raises(agentrun.Rejected) as caught:
            agentrun.publish(id, **options)
        assert len(self.forge.writes()) == before
        return str(caught.value)


@pytest.fixture
def forge(request, cli):
    """GitHub, unless the test has another class as this parameter."""
    with getattr(request, "param", GitHub)(cli.folder("forge")) as server:
        yield server


@pytest.fixture
def site(delegation, as_user, forge, monkeypatch):  # noqa: F811
    delegation.cli.env |= forge.env
    for name, value in forge.env.items():
        monkeypatch.setenv(name, value)
    return Site(delegation, forge)
