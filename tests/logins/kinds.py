"""Made-up login files, each as its CLI writes it."""

import json
import os
import time
from dataclasses import dataclass

import pytest

from logins.vendor import ACCOUNT, LIFE_S, Account, jwt


@dataclass(frozen=True)
class Kind:
    runtime: str
    program: str
    file: str
    #: Where its model calls go.
    host: str
    #: pi's name for it.
    provider: str | None = None

    @property
    def direct(self):
        return self.host == "api.anthropic.com"

    @property
    def run(self):
        return [self.runtime, "--prompt", "Go."]

    def account(self, life_s=LIFE_S):
        return Account(self.direct, life_s)

    def body(self, account):
        access, refresh, expires = account.access, account.refresh, account.expires_at * 1000
        if self.provider:
            entry = {"type": "oauth", "access": access, "refresh": refresh, "expires": expires}
            return json.dumps({self.provider: entry | {"clientId": "made-up"}}, indent=2)
        if self.direct:
            entry = {"accessToken": access, "refreshToken": refresh, "expiresAt": expires}
            entry |= {"scopes": ["user:inference", "user:profile"], "subscriptionType": "max"}
            return json.dumps({"claudeAiOauth": entry})
        tokens = {"id_token": jwt(email="someone@example.com"), "account_id": ACCOUNT}
        tokens |= {"access_token": access, "refresh_token": refresh}
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        body = {"auth_mode": "chatgpt", "OPENAI_API_KEY": None, "tokens": tokens}
        return json.dumps(body | {"last_refresh": now}, indent=2)

    def save(self, cli, account):
        draft = cli.write(cli.home / f"{self.file}.draft", self.body(account))
        draft.chmod(0o600)
        os.replace(draft, cli.home / self.file)
        return account

    def log_in(self, cli, life_s=LIFE_S):
        return self.save(cli, self.account(life_s))

    def age(self, cli, account, life_s):
        """As if time had passed, until the login has this long left."""
        assert account.refresh in (cli.home / self.file).read_text(), "the login is lost"
        account.age(life_s)
        self.save(cli, account)


CLAUDE = Kind("claude-code", "claude", ".claude/.credentials.json", "api.anthropic.com")
CODEX = Kind("codex", "codex", ".codex/auth.json", "chatgpt.com")
PI_CLAUDE = Kind("pi", "pi", ".pi/agent/auth.json", "api.anthropic.com", "anthropic")
PI_CODEX = Kind("pi", "pi", ".pi/agent/auth.json", "chatgpt.com", "openai-codex")
PI_OPENAI = Kind("pi", "pi", ".pi/agent/auth.json", "api.openai.com", "openai")
ALL = (CLAUDE, CODEX, PI_CLAUDE, PI_CODEX, PI_OPENAI)


def name_of(kind):
    return "-".join(filter(None, (kind.program, kind.provider)))


def with_real(*kinds):
    """Runs a test with the real CLI of each, as `kind`."""
    params = [pytest.param(k, id=name_of(k), marks=pytest.mark.cli(k.program)) for k in kinds]
    return pytest.mark.parametrize("kind", params)


def gate(name):
    """A step that tells of its arrival, and waits until the test makes the file `name`."""
    return {"run": f"mktemp at-{name}.XXXXXX; until [ -e {name} ]; do sleep 0.1; done"}


def arrived(cli, name, *runs):
    for run in runs:
        assert run.poll() is None, cli.finish(run).stdout[-2000:]
    return len(list(cli.cwd.glob(f"at-{name}.*")))


def warnings(result):
    return [event["message"] for event in result.of("warning")]


def files_in(folder):
    """The contents by path, except transcripts and agentrun's record that the sandbox starts."""
    found = (p for p in folder.rglob("*") if p.is_file() and p.name != "bubblewrap-starts")
    found = (path for path in found if path.parent.name != "transcripts")
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}
