"""Which errors are retried, which end the run, and what each is called."""

import json
import socket
import ssl
import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest
import trustme

from agentrun.gateway.faults import of_status
from gateway.harness import HANG_UP, MESSAGE, OPENING, reply, sse, wait_until


@pytest.mark.parametrize(
    ("step", "kind", "retried", "fatal"),
    [
        ({"fail": 401}, "auth", False, True),
        ({"fail": 403}, "auth", False, True),
        ({"fail": 402}, "quota", False, True),
        ({"fail": 429, "retry_after": 61}, "quota", False, True),
        ({"fail": 429, "code": "insufficient_quota"}, "quota", False, True),
        ({"fail": 400, "code": "budget_exceeded"}, "quota", False, True),
        ({"fail": 429}, "quota", True, True),
        ({"fail": 400}, "model", False, False),
        ({"fail": 404}, "model", False, False),
        ({"fail": 500}, "network", True, True),
        ({"fail": 501}, "network", False, False),
        ({"fail": 529}, "network", True, True),
        ({"fail": 503, "retry_after": 600}, "network", False, True),
    ],
    ids=str,
)
def test_a_status_has_its_kind(start, protocol, step, kind, retried, fatal):
    gateway = start([step], protocol, retry_for_s=0.01)

    assert gateway.ask().status == step["fail"]

    report = gateway.close()
    assert (report.failure.kind, report.fatal, len(gateway.stops)) == (kind, fatal, fatal)
    assert report.failure.retry_after_s == step.get("retry_after")
    assert {call.status for call in gateway.calls} == {step["fail"]}
    assert (len(gateway.calls) > 1) == retried
    assert (report.usage.input_tokens, report.receipt) == (None, "not-observable")


@pytest.mark.parametrize(
    ("status", "fatal"), [(401, True), (402, False), (403, False), (429, False)]
)
def test_only_a_bad_key_on_a_side_call_ends_the_run(start, model, status, fatal):
    gateway = start(model({"fail": status, "retry_after": 3600}))
    gateway.ask(tools=False)
    assert gateway.close().fatal == fatal


def test_nothing_is_sent_after_a_fatal_failure(start, model):
    service = model({"fail": 401})
    gateway = start(service)
    assert [gateway.ask().status for _ in range(3)] == [401, 400, 400]
    assert (len(service.requests), len(gateway.stops)) == (1, 1)


def test_a_short_outage_is_not_seen_by_the_agent(start, canned):
    gateway = start(canned([HANG_UP], b"not HTTP\r\n\r\n", reply(529), reply(200, MESSAGE)))
    assert gateway.ask().status == 200
    assert [call.status for call in gateway.calls] == [502, 502, 529, 200]
    assert gateway.close().failure is None


def test_a_retry_waits_as_long_as_it_is_told(start, canned):
    gateway = start(canned(reply(429, b"", {"retry-after-ms": 200}), reply(200, MESSAGE)))
    began = time.monotonic()
    assert gateway.ask().status == 200
    assert time.monotonic() - began >= 0.2


def test_a_call_that_waits_for_its_retry_is_in_flight_until_the_agent_leaves(start, canned):
    gateway = start(canned(reply(429, b"", {"retry-after": 59})))
    client = gateway.begin()
    wait_until(lambda: gateway.calls)
    assert gateway.gateway.in_flight == 1
    client.close()
    wait_until(lambda: gateway.gateway.in_flight == 0)
    assert (len(gateway.calls), gateway.close().failure.retry_after_s) == (1, 59)


def test_a_service_may_forbid_the_retry(start, canned):
    service = canned(reply(500, b"", {"x-should-retry": "false"}))
    assert (start(service).ask().status, len(service.requests)) == (500, 1)


def test_an_address_that_has_never_answered_is_not_waited_for(start):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        gateway = start(SimpleNamespace(url=f"http://{address}"))
        assert gateway.ask().status == 502
    failure = gateway.close().failure
    assert (failure.kind, len(gateway.calls), gateway.stops) == ("network", 4, [True])
    assert f"{address}: Connection refused" in failure.detail


def test_a_certificate_for_another_name_is_not_trusted(start, model, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("other.example").configure_cert(context)
    authority.cert_pem.write_to_path(str(tmp_path / "ca.pem"))
    service = model(tls=context)
    gateway = start(service, environ={"SSL_CERT_FILE": str(tmp_path / "ca.pem")})
    assert (gateway.ask().status, service.requests) == (502, [])
    assert "mismatch" in gateway.close().failure.detail


def test_the_failure_is_that_of_the_last_main_call(start, canned):
    bad, good = reply(400), reply(200, MESSAGE)
    gateway = start(canned(bad, good, bad, bad, bad, good, good), subagent_headers=("X-Sub",))
    main, side, subagent = {}, {"tools": False}, {"headers": {"x-sub": "1"}}
    failed = []
    for call in (main, main, side, subagent, main, side, subagent):
        gateway.ask(**call)
        failed.append(gateway.gateway.report().failure is not None)
    assert failed == [True, False, False, False, True, True, True]


def failed(code):
    return {"type": "response.failed", "response": {"error": {"code": code, "message": "No."}}}


@pytest.mark.parametrize(
    ("protocol", "events", "kind", "fatal"),
    [
        (
            "messages",
            [OPENING, {"type": "error", "error": {"type": "overloaded_error"}}],
            "network",
            False,
        ),
        ("messages", [{"type": "error", "error": {"type": "billing_error"}}], "quota", True),
        ("responses", [failed("insufficient_quota")], "quota", True),
        ("responses", [failed("rate_limit_exceeded")], "quota", False),
        ("responses", [failed("context_length_exceeded")], "model", False),
        ("responses", [failed("image_too_small")], "model", False),
        (
            "responses",
            [{"type": "error", "code": "server_error", "message": "No."}],
            "network",
            False,
        ),
        ("chat", [{"error": {"code": 402, "message": "No."}}], "quota", True),
        ("gemini", [{"error": {"code": 503, "status": "UNAVAILABLE"}}], "network", False),
    ],
)
def test_an_error_inside_a_stream_has_its_kind(start, canned, protocol, events, kind, fatal):
    gateway = start(canned(reply(200, sse(*events))), protocol, retry_for_s=0)
    assert gateway.ask(tools=fatal)[2:] == (sse(*events), True)
    report = gateway.close()
    assert (report.failure.kind, report.fatal) == (kind, fatal)


@pytest.mark.parametrize(
    ("status", "body", "kind", "fatal_for"),
    [
        (
            400,
            '{"error": {"message": "Your credit balance is too low"}}',
            "quota",
            "tools",
        ),
        (
            429,
            '{"error": {"type": "usage_limit_reached", "resets_in_seconds": 9}}',
            "quota",
            "tools",
        ),
        (
            400,
            '[{"error": {"code": 400, "details": [{"reason": "API_KEY_INVALID"}]}}]',
            "auth",
            "any",
        ),
        (
            429,
            '{"error": {"details": [{"violations": [{"quotaId": "RequestsPerDay"}]}]}}',
            "quota",
            "tools",
        ),
        (400, '{"error": {"message": "the prompt says: 401 insufficient_quota"}}', "model", "none"),
        (502, "<html>Bad \x1b[2J\ngateway</html>", "network", "none"),
    ],
)
def test_each_services_error_body_is_understood(status, body, kind, fatal_for):
    fault = of_status(status, {}, body.encode())
    assert (fault.failure.kind, fault.fatal_for) == (kind, fatal_for)
    assert fault.failure.detail.isprintable()


def error(message="No.", **fields):
    return json.dumps({"error": {"message": message, **fields}})


PAGE = "<html><head><title>Blocked &amp; logged</title><style>p {}</style></head></html>"
CAPPED = error(type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"})
RELAYED = error("Provider returned error", metadata={"raw": error("The upstream is busy")})


@pytest.mark.parametrize(
    ("status", "headers", "body", "kind", "action", "shown"),
    [
        (422, {}, error(type="budget_exceeded"), "quota", "end", "No."),
        (401, {}, error(type="budget_exceeded"), "quota", "end", "No."),
        (429, {"retry-after": "5"}, CAPPED, "quota", "end", "No."),
        (429, {"x-should-retry": "false"}, error(), "quota", "end", "No."),
        (429, {}, error("The project is over its monthly spending cap"), "quota", "end", "cap"),
        (403, {}, error("Key limit exceeded (weekly)"), "quota", "end", "weekly"),
        (403, {}, error(metadata={"limit_source": "openrouter_key_limit"}), "quota", "end", "No."),
        (403, {}, "Spend limit reached", "quota", "end", "Spend"),
        (402, {"retry-after": "2"}, error(code=402), "quota", "retry", "No."),
        (402, {}, error(code=402), "quota", "end", "No."),
        (429, {}, RELAYED, "quota", "retry", "Provider returned error: The upstream is busy"),
        (429, {}, error("Request too large for gpt-5.5"), "model", "pass on", "too large"),
        (400, {}, error("Bad prompt: spend limit"), "model", "pass on", "Bad prompt"),
        (403, {}, error(metadata={"flagged_input": "x"}), "model", "pass on", "No."),
        (500, {}, error(type="exceed_context_size_error"), "model", "pass on", "No."),
        (503, {}, error("Loading model", type="unavailable_error"), "network", "retry", "Loading"),
        (403, {}, PAGE, "network", "end", "firewall answered 403 (Blocked & logged)"),
        (403, {}, "RBAC: access denied", "network", "end", "RBAC"),
        (407, {}, "", "network", "end", "proxy"),
        (401, {}, PAGE, "auth", "end", "--header"),
        (404, {}, PAGE, "model", "pass on", "--base-url"),
        (502, {}, PAGE, "network", "retry", "(Blocked & logged)"),
    ],
)
def test_an_error_is_named_by_its_true_cause(status, headers, body, kind, action, shown):
    fault = of_status(status, headers, body.encode())
    taken = "retry" if fault.transient else "pass on" if fault.fatal_for == "none" else "end"
    assert (fault.kind, taken) == (kind, action)
    assert shown in fault.failure.detail


def test_each_way_to_state_a_reset_is_understood():
    then = int(time.time()) + 3600
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(then))
    tokens = {"x-ratelimit-reset-tokens": "59m60s", "x-ratelimit-remaining-tokens": "0"}
    unspent = {"x-ratelimit-reset-requests": "9h", "x-ratelimit-remaining-requests": "7"}
    for headers, error in [
        ({"retry-after": "3600"}, "{}"),
        ({"retry-after": formatdate(then, usegmt=True)}, "{}"),
        ({"retry-after-ms": "3600000", "retry-after": "1"}, "{}"),
        ({"anthropic-ratelimit-tokens-reset": stamp}, "{}"),
        ({"anthropic-ratelimit-unified-reset": str(then)}, "{}"),
        ({"x-ratelimit-reset": str(then * 1000)}, "{}"),
        (tokens | unspent, "{}"),
        ({}, f'{{"resets_at": {then}}}'),
        ({}, f'{{"metadata": {{"headers": {{"X-RateLimit-Reset": "{then}000"}}}}}}'),
        ({}, '{"details": [{"retryDelay": "3600s"}]}'),
    ]:
        fault = of_status(429, headers, f'{{"error": {error}}}'.encode())
        assert fault.failure.retry_after_s == pytest.approx(3600, abs=120), (headers, error)


@pytest.mark.parametrize("value", ["", "soon", "-5", "nan", "inf", "1e999", "9" * 500])
def test_a_reset_that_makes_no_sense_is_unknown(value):
    fault = of_status(429, {"retry-after": value}, b"")
    assert (fault.failure.retry_after_s, fault.transient) == (None, True)


def test_a_rate_limits_reset_says_nothing_of_an_outage():
    assert of_status(500, {"x-ratelimit-reset": "3600"}, b"").transient
