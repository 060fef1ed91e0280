"""What reaches the service, and what is refused before it does."""

import gzip
import json
import socket

import pytest
import zstandard

from agentrun.errors import Rejected
from agentrun.gateway.http.address import parse_base_url
from agentrun.gateway.spec import Capacity, Credential
from gateway.harness import (
    AWAIT_HANG_UP,
    KEY,
    MESSAGE,
    PLACEHOLDER,
    call_for,
    read_answer,
    reply,
    wait_until,
)

OK = reply(200, MESSAGE)
BODY = json.dumps(call_for("messages")[1], indent=3).encode()


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("POST", "/v1/files"),
        ("POST", "/v1/messages/batches"),
        ("GET", "/v1/organizations/api_keys"),
        ("GET", "/v1/messages"),
        ("DELETE", "/v1/models/m"),
        ("POST", "/v1/messages/../files"),
        ("GET", "/v1/models/.."),
        ("GET", "/v1/models/%2e%2e%2ffiles"),
        ("POST", "//v1/messages"),
        ("POST", "/v1/messages;x"),
        ("POST", "http://127.0.0.1/v1/messages"),
    ],
)
def test_only_model_paths_are_forwarded(start, canned, method, path):
    service = canned(OK)
    assert start(service).ask(path, method=method).status == 404
    assert service.requests == []


def test_a_path_outside_the_services_prefix_is_refused(start, canned):
    assert start(canned(OK), "responses").ask("/responses").status == 404


@pytest.mark.parametrize("key", ["", "Bearer ", f"Bearer {PLACEHOLDER}x", "Bearer é", KEY])
def test_only_the_placeholder_opens_the_gateway(start, canned, key):
    service = canned(OK)
    gateway = start(service)
    assert gateway.ask(headers={"authorization": key}).status == 401
    assert (service.requests, gateway.stops) == ([], [])


def test_the_service_gets_the_real_key_alone_and_the_body_untouched(start, canned):
    service = canned(OK)
    gateway = start(service, base_url=f"{service.url}/team/")
    headers = {
        "anthropic-beta": "a,b",
        "x-api-key": "the-agents-own",
        "x-http-method-override": "DELETE",
        "connection": "x-hop",
        "x-hop": "1",
        "accept-encoding": "br",
    }

    gateway.ask(f"/v1/messages?beta=true&key={PLACEHOLDER}", BODY, headers=headers)

    [(path, sent, body)] = service.requests
    assert (path, body) == ("/team/v1/messages?beta=true", BODY)
    assert sorted(sent.items()) == [
        ("accept-encoding", "identity"),
        ("anthropic-beta", "a,b"),
        ("content-length", str(len(BODY))),
        ("host", service.url.removeprefix("http://")),
        ("x-api-key", KEY),
    ]


def test_the_placeholder_may_come_in_the_query(start, model):
    service, path = model(), "/v1beta/models/m:generateContent"
    answer = start(service, "gemini").ask(
        f"{path}?key={PLACEHOLDER}", headers={"authorization": ""}
    )
    assert (answer.status, service.requests[0].path) == (200, path)


def test_the_credential_is_asked_for_before_each_call(start, canned):
    secrets = iter(["first-token\n", "second-token"])

    async def credential():
        return Credential("Authorization", "Bearer ", next(secrets))

    service = canned(OK)
    gateway = start(service, credential=credential)
    gateway.ask()
    gateway.ask()
    sent = [headers["authorization"] for _, headers, _ in service.requests]
    assert sent == ["Bearer first-token", "Bearer second-token"]


@pytest.mark.parametrize("secret", [None, "sk-\u200bcopied", "sk-a\r\nx-admin: 1"])
def test_an_unusable_credential_is_a_fatal_auth_failure(start, canned, secret):
    async def credential():
        if secret is None:
            raise Rejected("the login has expired; log in again")
        return Credential("x-api-key", "", secret)

    service = canned(OK)
    gateway = start(service, credential=credential)
    assert gateway.ask().status == 401
    report = gateway.close()
    assert (report.failure.kind, report.fatal, service.requests) == ("auth", True, [])
    assert "sk-" not in report.failure.detail


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (lambda: iter([BODY[:9], BODY[9:]]), {}),
        (lambda: gzip.compress(BODY), {"content-encoding": "gzip"}),
        (lambda: zstandard.compress(BODY), {"content-encoding": "zstd"}),
        (lambda: BODY, {"expect": "100-continue"}),
    ],
)
def test_chunked_and_compressed_requests_arrive_plain(start, canned, body, headers):
    service = canned(OK)
    assert start(service).ask(body=body(), headers=headers).status == 200
    [(_, sent, received)] = service.requests
    assert received == BODY
    assert not {"content-encoding", "transfer-encoding", "expect"} & set(sent)


@pytest.mark.parametrize(
    ("status", "body", "headers"),
    [
        (413, b" " * 5000, {}),
        (413, b"", {"content-length": str(10**12)}),
        (413, [b" " * 1000] * 5, {}),
        (413, zstandard.compress(bytes(50 << 20)), {"content-encoding": "zstd"}),
        (413, gzip.compress(bytes(1 << 20)), {"content-encoding": "gzip"}),
        (431, BODY, {"x-long": "x" * 70_000}),
        (415, BODY, {"content-encoding": "br"}),
        (415, BODY, {"content-encoding": "zstd"}),
        (400, b"{", {}),
        (400, b"[]", {}),
        (400, b"\xff", {}),
        (400, b"[" * 4000, {}),
        (400, b'{"tools": [{"type": "web_search_20250305"}], "tools": []}', {}),
        (400, b"", {"content-length": "-1"}),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_a_bad_request_is_refused_and_the_run_goes_on(start, canned, status, body, headers):
    service = canned(OK)
    gateway = start(service, capacity=Capacity(request_bytes=4096))

    answer = gateway.ask(body=body, headers=headers)

    assert answer.status == status
    assert json.loads(answer.body)["error"]["message"].startswith("agentrun: ")
    assert len(gateway.warnings) == 1
    assert gateway.ask().status == 200
    assert (len(service.requests), gateway.stops, gateway.close().failure) == (1, [], None)


def test_a_connection_over_the_limit_is_refused_and_the_run_goes_on(start, canned):
    gateway = start(canned(OK), capacity=Capacity(connections=2))
    first, second = gateway.connect(), gateway.connect()

    refused = gateway.ask()

    assert refused.status == 503 and b"more than 2 connections" in refused.body
    assert gateway.ask(client=first).status == 200
    second.close()
    wait_until(lambda: gateway.ask().status == 200)
    assert gateway.stops == []


def test_a_flood_of_connections_does_not_stop_a_call(start, canned):
    gateway = start(canned(OK), capacity=Capacity(connections=1))
    first = gateway.connect()
    for client in [gateway.connect() for _ in range(40)]:
        assert client.sock.recv(12) in (b"HTTP/1.1 503", b"")
    assert gateway.ask(client=first).status == 200


def test_requests_in_flight_share_a_limit(start, canned):
    service = canned([AWAIT_HANG_UP], OK)
    gateway = start(service, capacity=Capacity(held_bytes=len(BODY) + 10))
    first = gateway.begin(body=BODY)
    wait_until(lambda: service.requests)

    assert gateway.ask(body=BODY).status == 503
    first.close()
    wait_until(lambda: gateway.gateway.in_flight == 0)
    assert gateway.ask(body=BODY).status == 200


def test_bytes_that_are_not_http_and_half_requests_harm_only_their_connection(start, canned):
    gateway = start(canned(OK))
    for data in (b"\x16\x03\x01\x02\x00", b"POST /v1/mess", b""):
        with socket.create_connection(("127.0.0.1", gateway.port)) as client:
            client.sendall(data)
    gateway.begin(body=b"{", headers={"content-length": "99"}).close()
    assert gateway.ask().status == 200
    assert gateway.close().failure is None


def test_pipelined_calls_are_answered_in_turn(start, canned):
    gateway = start(canned(OK))
    start_of = f"POST /v1/messages HTTP/1.1\r\nhost: x\r\nx-api-key: {PLACEHOLDER}\r\n"
    one = f"{start_of}content-length: 2\r\n".encode()
    client = gateway.connect().sock
    client.sendall(one + b"\r\n{}" + one + b"connection: close\r\n\r\n{}")
    with client.makefile("rb") as answers:
        assert answers.read().count(b"HTTP/1.1 200") == 2


def test_free_paths_are_forwarded_and_not_counted(start, canned):
    service = canned(reply(200, {"input_tokens": 5}), reply(401))
    gateway = start(service)
    assert json.loads(gateway.ask("/v1/messages/count_tokens").body) == {"input_tokens": 5}
    assert read_answer(gateway.begin("/v1/models", method="GET").getresponse()).status == 401
    report = gateway.close()
    assert (report.usage, report.failure, gateway.events) == (None, None, [])


def test_a_chat_stream_is_made_to_show_its_usage(start, model):
    service = model()
    start(service, "chat").ask()
    assert service.requests[0].body["stream_options"] == {"include_usage": True}


def test_an_answer_is_not_made_in_the_background(start, model):
    service, (_, body) = model(), call_for("responses")
    start(service, "responses").ask(body={**body, "background": True})
    assert service.requests[0].body == body


def added(tool):
    block = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool}}
    return {"role": "system", "content": [{"type": "text", "text": "More tools."}, block]}


def test_a_gemini_models_name_may_contain_a_slash(start, model):
    gateway = start(model(), "gemini")
    assert gateway.ask(model="acme/gemini").status == 200
    assert gateway.ask(model="acme/../files").status == 404
    assert [call.requested_model for call in gateway.calls] == ["acme/gemini"]


SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def test_a_web_tool_is_removed_again_from_a_conversation_that_goes_on(start, model):
    service, (_, body) = model(), call_for("messages")
    gateway, messages = start(service), [added(SEARCH)]
    for _ in range(3):
        messages.append({"role": "user", "content": "Go on."})
        assert gateway.ask(body={**body, "messages": messages}).status == 200
    assert len(service.requests) == 3
    assert not any("web_search" in json.dumps(each.body) for each in service.requests)


@pytest.mark.parametrize(
    ("protocol", "key", "value", "mark"),
    [
        ("messages", "tools", [SEARCH], "web_search"),
        ("messages", "tools", [{"type": "web_fetch_20260318"}], "web_fetch"),
        ("messages", "tools", [{"type": "invented_next_year"}], "invented"),
        ("messages", "mcp_servers", [{"url": "https://mcp.example"}], "mcp.example"),
        ("messages", "messages", [added(SEARCH)], "web_search"),
        ("responses", "tools", [{"type": "web_search"}], "web_search"),
        ("responses", "tools", [{"type": "mcp", "server_url": "u"}], "server_url"),
        ("responses", "tools", [{"type": "shell", "environment": {"type": "auto"}}], "auto"),
        ("responses", "input", [{"type": "additional_tools", "tools": [{"type": "mcp"}]}], "mcp"),
        ("responses", "tools", [{"type": "namespace", "tools": [{"type": "mcp"}]}], "mcp"),
        ("chat", "web_search_options", {}, "web_search"),
        ("chat", "tools", [{"type": "builtin_function"}], "builtin"),
        ("chat", "model", "m:online", "online"),
        ("gemini", "tools", [{"googleSearch": {}}], "googleSearch"),
        ("gemini", "tools", [{"url_context": {}}], "url_context"),
    ],
)
@pytest.mark.parametrize("allowed", [False, True])
def test_the_services_web_tools_must_be_allowed(start, model, protocol, key, value, mark, allowed):
    service, (_, body) = model({"run": "ls"}), call_for(protocol)
    gateway = start(service, protocol, web_tools=allowed)
    body[key] = body.get(key, []) + value if isinstance(value, list) else value

    gateway.ask(body=body)
    answer = gateway.ask(body=body)

    assert (mark in json.dumps(service.requests[0].body)) == allowed
    assert b'"bash"' in answer.body
    assert len(gateway.warnings) == (0 if allowed else 1)


def test_no_choice_is_left_among_no_tools(start, model):
    service = model()
    start(service).ask(body={"model": "m", "tools": [SEARCH], "tool_choice": {"type": "any"}})
    assert service.requests[0].body == {"model": "m"}


@pytest.mark.parametrize(
    ("url", "host", "port", "target"),
    [
        ("https://api.example/v1/", "api.example", 443, "/v1/x"),
        ("HTTP://[::1]:8080", "::1", 8080, "/x"),
        ("http://H/my%20team/{a}", "h", 80, "/my%20team/%7Ba%7D/x"),
    ],
)
def test_a_base_url_is_parsed(url, host, port, target):
    address = parse_base_url(url)
    assert (address.host, address.port, address.target("/x", "")) == (host, port, target)


@pytest.mark.parametrize(
    "url",
    ["", "api.example", "ftp://h", "http://", "http://h:x", "http://h:0", "http://a b", "http://[",
     "https://me:hunter2@h", "http://h/?key=hunter2", "http://h:65536", "http://é..example"],
)  # fmt: skip
def test_a_bad_base_url_is_rejected_without_being_shown(url):
    with pytest.raises(Rejected, match="base URL") as raised:
        parse_base_url(url)
    assert "hunter2" not in str(raised.value)
