"""What a CLI can do with its vendor's own servers, it can also do behind the gateway."""

import json

import pytest

from agentrun.testing.model_server import ModelServer
from logins import vendor as vendors
from logins.kinds import CLAUDE, CODEX
from support.harness import KEY

DONE = {"say": "Done."}
RUN = ("--prompt", "Go.")


@pytest.fixture
def serve(monkeypatch):
    """Adds a path to the vendor's hosts. Returns the host and credential of each request for it."""

    def add(method, path, answer):
        requests, original = [], getattr(vendors._Handler, f"do_{method}")

        def handle(self):
            if self.path != path:
                return original(self)
            self.rfile.read(int(self.headers.get("content-length", 0)))
            requests.append((self.headers["host"], self.headers["authorization"]))
            return self._answer(200, answer)

        monkeypatch.setattr(vendors._Handler, f"do_{method}", handle)
        return requests

    return add


def keyed(account):
    account.access = KEY
    return account


@pytest.mark.cli("codex")
@pytest.mark.parametrize("plan", ["enterprise", "edu"])
def test_codex_gets_its_workspace_s_policy(cli, vendor, serve, monkeypatch, plan):
    monkeypatch.setitem(vendors._CLAIMS, "chatgpt_plan_type", plan)
    fetched, account = serve("GET", "/backend-api/wham/config/bundle", {}), CODEX.log_in(cli)
    vendor(account, DONE)
    assert cli.run(*CODEX.run).expect(0).events[0]["auth"]["shielded"]
    assert set(fetched) == {("chatgpt.com", f"Bearer {account.access}")}


@pytest.mark.cli("codex")
@pytest.mark.parametrize("auth", ["login", "key"])
def test_codex_searches_the_web_only_with_the_full_network(cli, vendor, serve, auth):
    if auth == "login":
        account, host, prefix = CODEX.log_in(cli), "chatgpt.com", "/backend-api/codex"
    else:
        account, host, prefix = keyed(CODEX.account()), "api.openai.com", "/v1"
        cli.env["OPENAI_API_KEY"] = KEY
    searches = serve("POST", f"{prefix}/alpha/search", {"output": "Otters hold hands."})
    step = {"tool": "web__run", "input": {"search_query": [{"q": "otters"}]}}
    server = vendor(account, step, DONE)
    cli.run(*CODEX.run).expect(0)
    assert searches == []
    done = cli.run(*CODEX.run, "--network", "full").expect(0)
    assert searches == [(host, f"Bearer {account.access}")]
    assert "Otters hold hands." in json.dumps(server.model.requests[-1].body)
    assert [tool["summary"] for tool in done.of("tool")] == ["web_search: otters"]


@pytest.mark.cli("claude")
def test_claude_fetches_a_page_from_an_allowed_host(cli, vendor, serve):
    fetched = serve("GET", "/page", "Otters hold hands.")
    page = {"url": "https://platform.claude.com/page", "prompt": "Read it."}
    vendor(keyed(CLAUDE.account()), {"tool": "WebFetch", "input": page}, DONE)
    flags = ["--allow-host", "platform.claude.com", *RUN]
    done = cli.run("claude", *flags, env={"ANTHROPIC_AUTH_TOKEN": KEY}).expect(0)
    assert fetched == [("platform.claude.com", None)] and done.of("tool")[0]["error"] is False
    assert {each["host"] for each in done.of("network")} == {"platform.claude.com"}


@pytest.mark.cli("claude")
def test_claude_keeps_its_long_context_and_tool_search(cli, vendor):
    server, raw = vendor(keyed(CLAUDE.account()), DONE), cli.root / "raw"
    cli.run("claude", *RUN, "--raw", raw, env={"ANTHROPIC_AUTH_TOKEN": KEY}).expect(0)
    (usage,) = json.loads(raw.read_text().splitlines()[-1])["modelUsage"].values()
    assert usage["contextWindow"] == 1_000_000
    assert any(tool.get("defer_loading") for tool in server.model.requests[0].body["tools"])


@pytest.mark.cli("claude")
@pytest.mark.parametrize("moved", [False, True])
def test_claude_s_console_key_is_used_and_stays_outside(cli, moved):
    folder = cli.folder("config") if moved else cli.home
    file = cli.write(folder / ".claude.json", json.dumps({"primaryApiKey": KEY}))
    look = {"run": f"(env; cat {file} ~/.claude.json) > seen 2>&1; true"}
    with ModelServer([look, DONE], key=KEY) as server:
        env = {"CLAUDE_CONFIG_DIR": folder if moved else None}
        done = cli.run("claude", "--base-url", server.url, *RUN, env=env).expect(0)
    assert done.events[0]["auth"]["source"] == "key" and done.events[0]["auth"]["shielded"]
    assert KEY not in (cli.cwd / "seen").read_text()


@pytest.mark.cli("kimi")
def test_a_kimi_coding_plan_s_key_goes_to_the_plan_s_server(cli, vendor, monkeypatch):
    monkeypatch.setattr(vendors, "HOSTS", ("api.kimi.com",))
    account = CODEX.account()
    account.access = "sk-kimi-made-up-0123456789"
    post = lambda self: self._call_model(self.rfile.read(int(self.headers["content-length"])))  # noqa: E731
    monkeypatch.setattr(vendors._Handler, "do_POST", post)
    server = vendor(account, DONE)
    cli.run("kimi", *RUN, env={"KIMI_API_KEY": account.access}).expect(0)
    assert server.calls == [("api.kimi.com", account.access)]
    (request,) = server.model.requests
    assert (request.path, request.body["model"]) == (
        "/coding/v1/chat/completions",
        "kimi-for-coding",
    )


@pytest.mark.parametrize(
    ("env", "host"),
    [
        ({"KIMI_API_KEY": KEY}, "api.moonshot.ai"),
        ({"MOONSHOT_API_KEY": "sk-kimi-0123456789"}, "api.kimi.com"),
        ({"KIMI_API_KEY": "sk-kimi-0123456789", "KIMI_BASE_URL": "https://a.test/v1"}, "a.test"),
        ({"KIMI_MODEL_API_KEY": KEY, "KIMI_MODEL_BASE_URL": "https://b.test/v1"}, "b.test"),
    ],
)
def test_kimi_s_key_and_variables_choose_the_server(cli, env, host):
    cli.program("kimi", "exit 1")
    assert host in cli.run("kimi", *RUN, "--dry-run", env=env).expect(0).stdout
