"""Each service's own client, through the gateway, to a TLS server on loopback."""

import json
import ssl

import pytest

from agentrun._base.usage import Counts
from gateway.harness import KEY, PLACEHOLDER, SHELL

WORDS = "Grüße, 世界."
# The clients are imported where they are used: collecting these tests should not cost seconds.
LOCAL = {"trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}


def messages(url, key, stream):
    import anthropic

    http = anthropic.DefaultHttpxClient(**LOCAL)
    with anthropic.Anthropic(api_key=key, base_url=url, max_retries=0, http_client=http) as client:

        def ask(said):
            tools = [{"name": "bash", "input_schema": SHELL}]
            call = {"model": "m", "max_tokens": 99, "messages": said, "tools": tools}
            if not stream:
                return client.messages.create(**call)
            with client.messages.stream(**call) as answer:
                return answer.get_final_message()

        said = [{"role": "user", "content": "Go."}]
        use = ask(said).content[0]
        result = {"type": "tool_result", "tool_use_id": use.id, "content": "ok"}
        said += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
        last = ask(said)
        return use.input, last.content[0].text, last.usage.output_tokens


def openai_client(url, key):
    import openai

    http = openai.DefaultHttpxClient(**LOCAL)
    return openai.OpenAI(api_key=key, base_url=url, max_retries=0, http_client=http)


def responses(url, key, stream):
    with openai_client(url, key) as client:

        def ask(said):
            tools = [{"type": "function", "name": "bash", "parameters": SHELL}]
            if not stream:
                return client.responses.create(model="m", input=said, tools=tools)
            with client.responses.stream(model="m", input=said, tools=tools) as answer:
                return answer.get_final_response()

        said = [{"role": "user", "content": "Go."}]
        use = ask(said).output[0]
        said += [use, {"type": "function_call_output", "call_id": use.call_id, "output": "ok"}]
        last = ask(said)
        return json.loads(use.arguments), last.output_text, last.usage.output_tokens


def chat(url, key, stream):
    with openai_client(url, key) as client:

        def ask(said):
            tools = [{"type": "function", "function": {"name": "bash", "parameters": SHELL}}]
            if not stream:
                return client.chat.completions.create(model="m", messages=said, tools=tools)
            with client.chat.completions.stream(model="m", messages=said, tools=tools) as answer:
                return answer.get_final_completion()

        said = [{"role": "user", "content": "Go."}]
        message = ask(said).choices[0].message
        use = message.tool_calls[0]
        last = ask([*said, message, {"role": "tool", "tool_call_id": use.id, "content": "ok"}])
        words = last.choices[0].message.content
        return json.loads(use.function.arguments), words, last.usage.completion_tokens


def gemini(url, key, stream):
    from google import genai

    options = {"base_url": url, "client_args": LOCAL, "async_client_args": LOCAL}
    with genai.Client(api_key=key, vertexai=False, http_options=options) as client:
        tools = [{"function_declarations": [{"name": "bash", "parameters_json_schema": SHELL}]}]
        talk = client.chats.create(model="m", config={"tools": tools})

        def ask(said):
            return list(talk.send_message_stream(said)) if stream else [talk.send_message(said)]

        use = ask("Go.")[-1].function_calls[0]
        last = ask(genai.types.Part.from_function_response(name="bash", response={"output": "ok"}))
        words = "".join(piece.text for piece in last)
        return use.args, words, last[-1].usage_metadata.candidates_token_count


CLIENTS = {"messages": messages, "responses": responses, "chat": chat, "gemini": gemini}


def refusal(protocol, url, key=PLACEHOLDER):
    """The status and message of the error that the client raises."""
    with pytest.raises(Exception) as raised:  # each client has its own class
        CLIENTS[protocol](url, key, True)
    error = raised.value
    return getattr(error, "status_code", None) or error.code, error.message


@pytest.mark.parametrize(
    ("stream", "compress"),
    [(True, False), (False, False), (True, "gzip"), (False, "deflate"), (True, "zstd")],
)
def test_a_client_finishes_a_tool_call(start, model, protocol, stream, compress):
    last = {"say": WORDS, "usage": {"output_tokens": 7}}
    service = model({"run": "echo 'a b'"}, last, tls=True, compress=compress)
    gateway = start(service, protocol)

    seen = CLIENTS[protocol](gateway.url, PLACEHOLDER, stream)

    assert seen == ({"command": "echo 'a b'"}, WORDS, 7)
    report = gateway.close()
    written = None if protocol == "gemini" else 100
    assert service.served == Counts(
        input_tokens=240, output_tokens=37, cache_read_tokens=800, cache_write_tokens=written
    )
    assert report.usage.by_model == {"m": service.served}
    assert (report.receipt, report.failure, gateway.warnings) == ("verified", None, [])
    assert [(call.requested_model, call.status) for call in gateway.calls] == [("m", 200)] * 2
    for request in service.requests:
        assert KEY in str(request.headers) and PLACEHOLDER not in str(request)


def test_an_untrusted_certificate_gets_no_key(start, model, protocol):
    service = model(tls=True)
    gateway = start(service, protocol, environ={})

    status, message = refusal(protocol, gateway.url)

    assert status == 502 and "is not trusted" in message
    assert service.requests == []
    report = gateway.close()
    assert (report.failure.kind, report.fatal, len(gateway.calls)) == ("network", True, 1)
    assert "SSL_CERT_FILE" in report.failure.detail


def test_a_wrong_placeholder_is_refused(start, model, protocol):
    service = model(tls=True)
    gateway = start(service, protocol)

    status, message = refusal(protocol, gateway.url, "another-run")

    assert status == 401 and "placeholder" in message
    assert (service.requests, gateway.stops, gateway.close().usage) == ([], [], None)


def test_a_path_that_is_not_the_models_is_refused(start, model, protocol):
    service = model(tls=True)
    gateway = start(service, protocol)

    status, message = refusal(protocol, gateway.url + "/organization")

    assert status == 404 and "not a model path" in message
    assert service.requests == []


def test_a_scripted_failure_is_an_error_that_the_client_knows(start, protocol):
    gateway = start([{"fail": 429, "retry_after": 86400}], protocol)

    status, message = refusal(protocol, gateway.url)

    assert status == 429 and "scripted failure" in message
