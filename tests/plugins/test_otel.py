"""The OpenTelemetry observer, with a collector that decodes OTLP by its official definitions."""

import gzip
import socket
import sys
import threading

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from agentrun.testing.model_server import ModelServer
from batch.harness import BatchHarness
from delegation.harness import CALL_MODEL, receipt_of
from support.clis import in_interop
from support.fakes import RUN, fake_claude
from support.harness import KEY
from support.servers import TcpServer, WebServer

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
#: agentrun, but it waits for its observers however slow this machine is.
PATIENT = """
import sys
from agentrun.cli.main import program
from agentrun.loading import dispatcher
dispatcher.FLUSH_TIMEOUT_S = 120
{}
sys.exit(program())
"""


class Collector(WebServer):
    def __init__(self):
        super().__init__({"/v1/traces": b""})
        self.env = {ENDPOINT: f"http://127.0.0.1:{self.port}", "OTEL_EXPORTER_OTLP_TIMEOUT": "60"}

    def resources(self):
        for request in self.requests:
            zipped = request.headers["content-encoding"] == "gzip"
            body = gzip.decompress(request.body) if zipped else request.body
            yield from ExportTraceServiceRequest.FromString(body).resource_spans

    def spans(self, name=""):
        scopes = (scope for resource in self.resources() for scope in resource.scope_spans)
        found = (span for scope in scopes for span in scope.spans if span.name.startswith(name))
        return sorted(found, key=lambda span: span.start_time_unix_nano)

    def tree(self, parent=b"", without="\0"):
        """The names of the spans below this one, in the order in which they began."""
        spans = [span for span in self.spans() if not span.name.startswith(without)]
        below = (span for span in spans if span.parent_span_id == parent)
        return [(span.name, *self.tree(span.span_id, without)) for span in below]


@pytest.fixture
def collector():
    with Collector() as collector:
        yield collector


def patiently(cli, *args, env, first=""):
    return cli.run("-c", PATIENT.format(first), *args, executable=sys.executable, env=env)


def attributes(span):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}


def errors(collector):
    failed = (span for span in collector.spans() if span.status.code == Status.STATUS_CODE_ERROR)
    return [(span.name, attributes(span)["error.type"]) for span in failed]


@pytest.mark.cli("claude")
def test_a_real_delegation_gives_a_span_tree_with_none_of_its_text(cli, collector):
    cli.repo()
    token, model = "made-up-token-0123456789", "claude-sonnet-4-5"
    steps = [
        {"run": "echo PRIVATE-output $API_TOKEN; exit 3"},
        {"subagent": "PRIVATE-errand", "steps": [{"run": "echo PRIVATE"}, {"say": "PRIVATE-a"}]},
        {"write": "PRIVATE.txt", "content": "PRIVATE-content\n"},
        {"say": "PRIVATE-answer"},
    ]
    with ModelServer(steps, key=KEY) as server:
        done = patiently(
            cli,
            *("delegate", "--agent", f"claude:{model}", "--prompt", "PRIVATE-prompt"),
            *("--base-url", server.url, "--env", f"API_TOKEN={token}"),
            *("--setup", "echo PRIVATE-setup", "--check", "test -e PRIVATE.txt"),
            env=collector.env | {"ANTHROPIC_API_KEY": KEY},
        )
    receipt = receipt_of(done.expect(0))
    subagent = ("invoke_agent general-purpose", ("execute_tool Bash",))
    tools = [("execute_tool Bash",), ("execute_tool Agent", subagent), ("execute_tool Write",)]
    checks = [("check 1",), ("check 1",)]  # on the result, and for the proof on the base
    assert collector.tree(without="chat") == [
        ("invoke_workflow delegation", ("setup 1",), ("invoke_agent claude-code", *tools), *checks)
    ]
    assert errors(collector) == [("execute_tool Bash", "tool_error")]
    assert len({span.trace_id for span in collector.spans()}) == 1
    by_id = {span.span_id: span for span in collector.spans()}
    for span in collector.spans():
        parent = by_id.get(span.parent_span_id, span)
        assert span.start_time_unix_nano <= span.end_time_unix_nano
        if parent.name.startswith(("invoke_workflow", "invoke_agent claude")):
            assert parent.start_time_unix_nano <= span.start_time_unix_nano
            assert span.end_time_unix_nano <= parent.end_time_unix_nano

    chats, (run,) = collector.spans("chat"), collector.spans("invoke_agent claude-code")
    assert {(span.name, span.kind) for span in chats} == {(f"chat {model}", Span.SPAN_KIND_CLIENT)}
    assert len(chats) == len(server.requests)
    (inner,) = collector.spans("invoke_agent general")
    assert [span.parent_span_id for span in chats].count(inner.span_id) == 2
    inputs = server.served.tokens - server.served.output_tokens
    assert sum(attributes(span)["gen_ai.usage.input_tokens"] for span in chats) == inputs
    assert attributes(run)["gen_ai.usage.input_tokens"] == inputs
    assert attributes(run)["agentrun.cost_usd"] == receipt["usage"]["cost_usd"]
    root = attributes(collector.spans()[0])
    assert (root["agentrun.delegation.id"], root["agentrun.status"]) == (receipt["id"], "pass")
    assert [attributes(span)["process.exit.code"] for span in collector.spans("check")] == [0, 1]

    sent = b"".join(request.body for request in collector.requests)
    assert "PRIVATE" in done.stdout and "agentrun:" not in done.stderr
    assert [text for text in ("PRIVATE", token, KEY, str(cli.root)) if text.encode() in sent] == []


@pytest.mark.cli("codex")
def test_a_subagent_that_only_the_gateway_sees_and_a_refused_call_get_spans(cli, collector):
    steps = [{"subagent": "Look.", "steps": [{"say": "Seen."}]}, {"fail": 401}]
    args = ("codex", "--model", "gpt-5.5", "--script", cli.script(*steps), "--prompt", "Go.")
    patiently(cli, *args, env=collector.env).expect(1)
    ((name, *children),) = collector.tree()
    assert name == "invoke_agent codex"
    assert ("invoke_agent subagent", ("chat gpt-5.5",)) in children
    assert set(errors(collector)) == {("invoke_agent codex", "auth"), ("chat gpt-5.5", "auth")}


@pytest.mark.parametrize(
    "name", [in_interop(n, id=n) for n in ("gemini", "kimi", "dsh", "opencode")]
)
@pytest.mark.cli("gemini", "kimi", "dsh", "opencode")
def test_a_subagent_is_one_span_with_its_calls_whatever_id_the_cli_gives_it(cli, collector, name):
    steps = [{"subagent": "Look.", "steps": [{"say": "Seen."}]}, {"say": "Done."}]
    args = (name, "--script", cli.script(*steps), "--prompt", "Go.")
    patiently(cli, *args, env=collector.env).expect(0)
    _, subagent = collector.spans("invoke_agent")
    assert subagent.span_id in {span.parent_span_id for span in collector.spans("chat")}


@pytest.mark.tool("curl")
def test_a_task_that_waits_for_a_quota_stays_one_span(cli, collector):
    batch = BatchHarness(cli)
    cli.write("bin/good.sh", f"touch result.txt; {CALL_MODEL.replace('wanted-1', 'good')}")
    batch.write("a")
    spent = {"fail": 429, "code": "insufficient_quota", "retry_after": 3, "times": 1}
    with ModelServer([spent]) as server:
        args = batch.args("--base-url", server.url, "--wait-for-quota", "60")
        patiently(cli, *args, env=collector.env | {"ANTHROPIC_API_KEY": KEY}).expect(0)
    runs = [("invoke_agent claude-code",)] * 2
    assert collector.tree(without="chat") == [
        ("invoke_workflow batch", ("invoke_workflow delegation", *runs))
    ]


@pytest.mark.sandbox
def test_a_batch_is_one_trace_under_the_caller_s_and_the_standard_variables_apply(cli, collector):
    """Its later sandboxes start after the SDK is loaded, whose fork handlers could break that."""
    batch = BatchHarness(cli)
    cli.write("bin/good.sh", "echo done > result.txt")
    batch.write(batch.task("a", agents=["codex", "claude:good"]), batch.task("b", check="false"))
    trace, parent = "ab" * 16, "cd" * 8
    env = collector.env | {
        "TRACEPARENT": f"00-{trace}-{parent}-01",
        "OTEL_SERVICE_NAME": "nightly",
        "OTEL_RESOURCE_ATTRIBUTES": "team=shop",
        "OTEL_EXPORTER_OTLP_HEADERS": "x-team-key=made-up",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
    }
    patiently(cli, *batch.args("--jobs", "1", "--no-proof"), env=env).expect(1)
    delegation, run = "invoke_workflow delegation", ("invoke_agent claude-code",)
    assert collector.tree(bytes.fromhex(parent)) == [
        (
            "invoke_workflow batch",
            (delegation, ("invoke_agent",), run),
            (delegation, run, ("check 1",)),
        )
    ]
    assert errors(collector) == [
        *(("invoke_agent", "incompatible"), (delegation, "check"), ("check 1", "exit_code"))
    ]
    assert {span.trace_id.hex() for span in collector.spans()} == {trace}
    assert [attributes(span)["agentrun.task"] for span in collector.spans(delegation)] == ["a", "b"]
    totals = attributes(collector.spans()[0])
    assert (totals["agentrun.tasks"], totals["agentrun.passed"]) == (2, 1)
    resource = attributes(next(collector.resources()).resource)
    assert (resource["service.name"], resource["team"]) == ("nightly", "shop")
    assert {request.headers["x-team-key"] for request in collector.requests} == {"made-up"}


@pytest.mark.parametrize(
    "env",
    [
        {"OTEL_SDK_DISABLED": "true"},
        {"OTEL_TRACES_EXPORTER": "none"},
        {"TRACEPARENT": f"00-{'ab' * 16}-{'cd' * 8}-00"},
    ],
    ids=str,
)
def test_nothing_is_sent_if_tracing_is_off_or_the_caller_is_not_sampled(cli, collector, env):
    fake_claude(cli)
    assert patiently(cli, *RUN, env=collector.env | env).expect(0).stderr == ""
    assert collector.requests == []


def test_a_collector_that_refuses_connections_gives_one_warning(cli):
    fake_claude(cli)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        done = patiently(cli, *RUN, env={ENDPOINT: f"http://user:made-up@{host}"}).expect(0)
    (warning,) = done.stderr.splitlines()
    assert f"cannot send spans to {host} (" in warning and "made-up" not in warning


def test_a_collector_that_never_answers_is_not_waited_for(cli):
    fake_claude(cli)
    ended = threading.Event()
    with TcpServer(lambda _: ended.wait()) as silent:
        env = {ENDPOINT: f"http://127.0.0.1:{silent.port}", "OTEL_EXPORTER_OTLP_TIMEOUT": "3600"}
        done = cli.run(*RUN, env=env)
        ended.set()
    (warning,) = done.expect(0).stderr.splitlines()
    assert "'otel'" in warning and "did not finish within 2 s" in warning


@pytest.mark.parametrize(
    ("env", "first", "message"),
    [
        ({}, "sys.modules['opentelemetry'] = None", "needs agentrun's extra `otel`; install it"),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "", "PROTOCOL=grpc is not supported; set"),
        ({ENDPOINT: "localhost:4318"}, "", f"{ENDPOINT} is not a URL"),
        ({"OTEL_EXPORTER_OTLP_HEADERS": KEY}, "", "an OTEL_* variable was ignored (Header"),
    ],
    ids=["no extra", "grpc", "no scheme", "bad header"],
)
def test_what_cannot_be_done_is_said_and_fails_no_run(cli, collector, env, first, message):
    fake_claude(cli)
    done = patiently(cli, *RUN, env=collector.env | env, first=first).expect(0)
    (warning,) = done.stderr.splitlines()
    assert message in warning and KEY not in warning


def test_spans_that_could_not_be_sent_go_with_the_next_request(collector, monkeypatch):
    from agentrun.plugin.observer import Rejected
    from agentrun_otel.exporter import Exporter

    for name, value in (collector.env | {"NO_PROXY": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)
    tracer = (exporter := Exporter()).new_tracer()
    for number in range(600):
        tracer.start_span(str(number)).end()
    pages, collector.pages = collector.pages, {}
    with pytest.raises(Rejected, match="404"):
        exporter.flush()
    collector.pages, collector.requests = pages, []
    exporter.flush()
    assert sorted(int(span.name) for span in collector.spans()) == list(range(600))


def test_the_sdk_starts_no_thread_in_a_forked_child(cli):
    code = """
import os, threading
from agentrun_otel import exporter
providers, original = [], exporter.TracerProvider.add_span_processor
def keep(provider, processor):  # as if the fork came during set-up
    providers.append(provider)
    original(provider, processor)
exporter.TracerProvider.add_span_processor = keep
tracer = exporter.Exporter().new_tracer()
threading.Thread.start = lambda _: os._exit(1)
child = os.fork() or os._exit(0)
print(len(providers), os.waitpid(child, 0)[1])
"""
    done = cli.run("-c", code, executable=sys.executable, env={ENDPOINT: "http://127.0.0.1:9"})
    assert done.expect(0).stdout == "1 0\n"
