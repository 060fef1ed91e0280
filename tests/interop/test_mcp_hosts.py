"""Real Claude Code and real codex, each as the host of `agentrun mcp`, delegate to the other.

Each is registered as docs/guides/mcp.md says. The host's model learns a job's id only from the
answers of the tools.
"""

import json
import re
import socket
import threading
from contextlib import contextmanager

import pytest

from agentrun.gateway.scripted.steps import Say, Script, UseTool
from agentrun.testing.model_server import ModelServer
from support.harness import KEY, wait_for
from support.process_tree import kill_tree
from support.programs import AGENTRUN

pytestmark = [pytest.mark.interop, pytest.mark.cli("claude", "codex"), pytest.mark.tool("ps")]
AGENT_KEY = "sk-made-up-for-the-agent-0123456789"
WORK = [{"write": "greeting.txt", "content": "Hello.\n"}, {"say": "I added the greeting."}]
PROMPT = "Add a greeting."
CHECK = "grep -q Hello greeting.txt"
#: Enough for a slow machine. After the job has ended, each answers at once.
WAITS = ["wait"] * 5


class Claude:
    """It passes all its variables to a server, so the other agent's key needs no set-up."""

    def __init__(self, cli, agent_url):
        self.cli = cli
        server = ["--agent", "codex", "--base-url", f"{agent_url}/v1", "--check", CHECK]
        register(cli, "claude", server)

    def start(self, url):
        env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": AGENT_KEY}
        env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        env["CLAUDE_CODE_MCP_STARTUP_WAIT_MS"] = "120000"
        args = ["--print", "Go.", "--model", "claude-sonnet-4-5", "--allowedTools", "mcp__agentrun"]
        return self.cli.start(*args, executable="claude", env=env, start_new_session=True)


class Codex:
    def __init__(self, cli, agent_url):
        self.cli = cli
        register(cli, "codex", ["--agent", "claude", "--base-url", agent_url, "--check", CHECK])
        with (cli.home / ".codex/config.toml").open("a") as config:
            config.write('env_vars = ["ANTHROPIC_API_KEY"]\n')
            config.write('default_tools_approval_mode = "approve"\n')
            config.write("required = true\nstartup_timeout_sec = 120\n")

    def start(self, url):
        provider = f'{{name = "test", base_url = "{url}/v1", env_key = "OPENAI_API_KEY"}}'
        settings = [f"model_providers.test={provider}", "model_provider=test"]
        settings += ["analytics.enabled=false", "features.plugins=false"]
        args = ["exec", "--model", "gpt-5.5", *(f"--config={each}" for each in settings), "Go."]
        env = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": AGENT_KEY}
        return self.cli.start(*args, executable="codex", env=env, start_new_session=True)


def register(cli, host, options):
    cli.run("mcp", "add", "agentrun", "--", "agentrun", "mcp", *options, executable=host).expect(0)


class Requests(list):
    """A `ModelServer`'s requests. `before_answer` is called with each."""

    def __init__(self, before_answer):
        self._before_answer = before_answer

    def append(self, request):
        super().append(request)
        self._before_answer(request)


def answers_in(value):
    """The answers of agentrun's tools in a request's body, however the host has wrapped them."""
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from answers_in(part)
    elif isinstance(value, str) and (found := re.search(r'\{\s*"(id|jobs)":', value)):
        yield json.JSONDecoder().raw_decode(value, found.start())[0]


@contextmanager
def host_model(*tools):
    """A model that calls these tools in turn. Yields its URL, and the answers that it has read."""
    job, answers = {}, []
    inputs = {"delegate": {"prompt": PROMPT}, "result": {}, "wait": job}

    def read(request):
        answers[:] = max(answers, list(answers_in(request.body)), key=len)
        if answers:
            job["id"] = answers[0].get("jobs", answers)[0]["id"]

    steps = [UseTool(f"mcp__agentrun__{tool}", inputs[tool]) for tool in tools]
    server = ModelServer(Script((*steps, Say("Finished."))), key=KEY)
    server.requests = Requests(read)
    with server:
        yield server.url, answers


@pytest.fixture
def may_work():
    return threading.Event()


@pytest.fixture(params=[Claude, Codex])
def host(request, cli, may_work):
    """The delegated agent's model answers only once `may_work` is set."""
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], "a real CLI may have only loopback; run scripts/interop.sh"
    cli.repo()
    # The server starts slowly, as on a busy machine. A host must wait for its tools.
    program = cli.bin / "agentrun"
    program.write_text(f'#!/bin/sh\n[ "$1" != mcp ] || sleep 6\nexec {AGENTRUN} "$@"\n')
    program.chmod(0o755)
    cli.env["MCP_TIMEOUT"] = "120000"
    model = ModelServer(WORK, key=AGENT_KEY)
    model.requests = Requests(lambda _: may_work.wait())
    with model:
        try:
            yield request.param(cli, model.url)
        finally:
            may_work.set()


def start_until_an_answer(cli, host, url, answers):
    session = host.start(url)
    wait_for(lambda: answers or session.poll() is not None, "the first tool's answer")
    assert answers, cli.finish(session)
    return session


def expect_a_pass(cli, answers):
    ended = answers[-1]
    assert (ended["status"], ended["task"]) == ("pass", PROMPT), answers
    assert ended["untrusted"]["agent_answer"] == "I added the greeting."
    assert f"`agentrun apply {ended['id']}`" in ended["next"]
    branch = cli.run("apply", ended["id"]).expect(0).stdout.strip()
    assert cli.git("show", f"{branch}:greeting.txt") == "Hello.\n"
    wait_for(lambda: not cli.processes(), "every process to be gone")


def test_a_host_delegates_and_gets_the_result(cli, host, may_work):
    with host_model("delegate", *WAITS) as (url, answers):
        session = start_until_an_answer(cli, host, url, answers)
        may_work.set()
        cli.finish(session).expect(0)
    assert answers[0]["status"] == "running"
    expect_a_pass(cli, answers)


def test_a_host_that_was_killed_finds_its_job_and_gets_the_result(cli, host, may_work):
    with host_model("delegate", *WAITS) as (url, answers):
        first = start_until_an_answer(cli, host, url, answers)
        kill_tree(first.pid)
        cli.finish(first).expect(-9)
    id = answers[0]["id"]

    with host_model("result", *WAITS) as (url, answers):
        second = start_until_an_answer(cli, host, url, answers)
        may_work.set()
        cli.finish(second).expect(0)
    assert answers[0]["jobs"] == [{"id": id, "status": "running", "task": PROMPT}]
    expect_a_pass(cli, answers)
