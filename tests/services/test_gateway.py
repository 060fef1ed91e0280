"""What the gateway adds to each call: headers, a command's key, and a backend's work."""

import asyncio
import os
import time
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from agentrun.errors import Rejected
from agentrun.gateway.spec import Credential, KeyCommand
from agentrun.gateway.upstreams.key_command import CommandKey
from agentrun.plugin.backend import Backend, Reply
from agentrun.plugin.login import unsigned_jwt
from agentrun.testing.model_server import ModelServer
from agentrun_services import ANTHROPIC, CHATGPT, catalog
from gateway.harness import KEY, MESSAGE, Canned, Running, call_for, reply

OK = reply(200, MESSAGE | {"stop_reason": "end_turn", "content": [{"type": "text", "text": "a"}]})
TOKEN = "made-up-token-of-some-length"


@pytest.fixture
def gateway():
    with ExitStack() as stack:

        def start(*answers, path="", **fields):
            server = stack.enter_context(closing(Canned(*answers)))
            running = Running(server, base_url=server.url + path, **fields)
            return stack.enter_context(closing(running)), server.requests

        yield start


async def no_key():
    return Credential("x-api-key", "", "")


def command(text, ttl_s=None):
    return KeyCommand(text, "--key-command", ttl_s, {"PATH": os.defpath})


def counting(tmp_path, ttl_s=None):
    return command(f"echo >> {tmp_path}/runs; echo {TOKEN}-$(grep -c ^ {tmp_path}/runs)", ttl_s)


def test_no_key_means_no_key_header(gateway):
    running, requests = gateway(OK, credential=no_key)
    assert running.ask(stream=False).status == 200
    assert not {"authorization", "x-api-key"} & {name.lower() for name in requests[0][1]}


def test_headers_and_query_override_the_agent_s_and_are_masked_in_errors(gateway):
    refusal = reply(400, {"error": {"message": "no team payments"}})
    running, requests = gateway(refusal, headers={"x-team": "payments"}, query={"v": "1 2"})
    answer = running.ask("/v1/messages?v=0&beta=true", headers={"X-Team": "other"})
    path, headers, _ = requests[0]
    assert (path, headers.get_all("x-team")) == ("/v1/messages?beta=true&v=1+2", ["payments"])
    assert headers["x-api-key"] == KEY and b"no team [redacted]" in answer.body


def test_a_command_s_key_is_kept_until_the_server_refuses_it(gateway, tmp_path):
    seen = []
    fields = {"credential": no_key, "key_command": counting(tmp_path), "on_secrets": seen.extend}
    running, requests = gateway(OK, OK, reply(401), OK, **fields)
    assert [running.ask(stream=False).status for _ in range(4)] == [200] * 4
    assert [headers["x-api-key"][-1] for _, headers, _ in requests] == list("11122")
    assert requests[0][1]["authorization"] == f"Bearer {TOKEN}-1" and f"{TOKEN}-2" in seen
    assert running.close().failure is None


def test_a_key_that_stays_refused_fails_the_run_and_is_masked(gateway):
    refusal = reply(401, {"error": {"message": f"bad key {TOKEN}"}})
    running, requests = gateway(refusal, credential=no_key, key_command=command(f"echo {TOKEN}"))
    answer = running.ask()
    failure = running.close().failure
    assert (answer.status, len(requests), failure.kind) == (401, 1, "auth")
    assert TOKEN not in answer.body.decode() + failure.detail


def test_a_command_that_fails_ends_the_run_before_any_call(gateway):
    running, requests = gateway(OK, credential=no_key, key_command=command("exit 3"))
    assert (running.ask().status, requests) == (401, [])
    failure = running.close().failure
    assert failure.kind == "auth" and "--key-command exited 3" in failure.detail


def keys_of(key_command, times=1, **options):
    async def get():
        source = CommandKey(key_command, ANTHROPIC, **options)
        return await asyncio.gather(*(source.get() for _ in range(times)))

    return asyncio.run(get())


def test_a_key_expires_by_age_or_by_its_own_claim(tmp_path):
    assert keys_of(counting(tmp_path), 3) == [f"{TOKEN}-1"] * 3
    assert keys_of(counting(tmp_path, ttl_s=0), 2) == [f"{TOKEN}-2", f"{TOKEN}-3"]
    for left, distinct in ((10, 2), (1000, 1)):
        jwt = unsigned_jwt({"exp": time.time() + left})
        assert len(set(keys_of(command(f"echo {jwt}$$"), 2))) == distinct


def test_a_key_may_have_a_bom_and_crlf_and_its_command_runs_in_the_root():
    assert keys_of(command(r"printf '\357\273\277%s\r\n' $(pwd)")) == ["/"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("echo hidden >&2", "printed no key"),
        ("echo hidden; echo more", "several lines"),
        ("yes hidden", "more than 16 KiB"),
        ("hidden-program", "was not found"),
        ("echo sk-ant-oat-hidden", "a login token"),
        ("sleep 600 # hidden", "did not finish"),
    ],
)
def test_a_bad_command_is_explained_but_not_quoted(text, cause):
    with pytest.raises(Rejected, match=cause) as raised:
        keys_of(command(text), timeout_s=0.1 if "sleep" in text else 60)
    assert "hidden" not in str(raised.value)


class Reversed:
    content_type = "application/json"

    def __init__(self):
        self.data = b""

    def feed(self, chunk):
        self.data += chunk
        return b""

    def close(self):
        return self.data[::-1]


class Cloud(Backend):
    version = 1

    def prepare(self, call, key):
        if call.path.endswith("count_tokens"):
            return Reply(200, b'{"input_tokens": 5}')
        token = f"{TOKEN}-{self.version}"
        headers = {**call.headers, "x-signed": f"{token} {key} {call.headers['x-team']}"}
        return replace(call, path="/model/a%3A0", headers=headers, secrets=(token,))

    def renew(self, status, body):
        self.version += 1
        return body == b"expired"

    def decoder(self, call, status, headers):
        return Reversed() if status == 200 else None


def test_a_backend_rewrites_renews_and_decodes(gateway):
    body = OK.partition(b"\r\n\r\n")[2].replace(b'"a"', f'"{TOKEN}-2"'.encode())
    answers = reply(403, b"expired"), reply(200, body[::-1])
    running, requests = gateway(*answers, path="/eu", backend=Cloud(), headers={"x-team": "a"})
    assert b'"text": "[redacted]"' in running.ask(stream=False).body
    assert running.ask("/v1/messages/count_tokens").body == b'{"input_tokens": 5}'
    sent = [(path, headers["x-signed"], headers["x-api-key"]) for path, headers, _ in requests]
    assert sent == [("/eu/model/a%3A0", f"{TOKEN}-{n} {KEY} a", None) for n in (1, 2)]
    assert running.close().usage.input_tokens == 70


def test_one_run_may_use_each_api_of_a_service():
    chat, *siblings = catalog.agentrun_service("openrouter")
    with ModelServer({"steps": [{"say": "Hello."}]}, key=KEY) as server:
        fields = {"service": chat, "siblings": tuple(siblings), "base_url": f"{server.url}/api/v1"}
        with closing(Running(server, "chat", **fields)) as running:
            for protocol, prefix in (("chat", ""), ("responses", ""), ("messages", "/v1")):
                path, body = call_for(protocol)
                assert running.ask(f"/api{prefix}{path}", body).status == 200
            assert running.close().usage.output_tokens == server.served.output_tokens
    paths = [request.path.removeprefix("/api/v1/") for request in server.requests]
    assert paths == ["chat/completions", "responses", "messages"]


@pytest.mark.parametrize("web_tools", [False, True])
def test_only_a_service_s_listed_routes_are_forwarded(gateway, web_tools):
    fields = {"service": CHATGPT, "protocol": "responses", "web_tools": web_tools}
    running, requests = gateway(reply(200, {}), path="/up/backend-api/codex", **fields)
    assert running.ask("/backend-api/wham/config/bundle", method="GET").status == 200
    assert running.ask("/backend-api/wham/usage", method="GET").status == 404
    search = running.ask("/backend-api/codex/alpha/search", {})
    assert search.status == (200 if web_tools else 404)
    paths = [path.removeprefix("/up/backend-api/") for path, *_ in requests]
    assert paths == ["wham/config/bundle", *["codex/alpha/search"] * web_tools]
