"""Every stop reason, usage field and error code in the official SDKs has a decided meaning.

These tests fail when a new release of an SDK adds a value.
"""

import json
from typing import Literal, get_args, get_origin

import pytest
from pydantic import BaseModel

from agentrun.gateway import faults
from agentrun.gateway.error_bodies import STATUS_OF_CODE
from agentrun.gateway.protocols import DIALECTS
from gateway.harness import CLOSING, MESSAGE, OPENING, reply, sse
from gateway.test_meter import counts, read


def literals(annotation):
    if get_origin(annotation) is Literal:
        return set(get_args(annotation))
    return {value for part in get_args(annotation) for value in literals(part)}


def values(model, field):
    return literals(model.model_fields[field].annotation)


def sdk_stop_reasons(protocol):
    if protocol == "messages":
        from anthropic.types import StopReason
        from anthropic.types.beta import BetaStopReason

        return literals(StopReason) | literals(BetaStopReason)
    if protocol == "gemini":
        from google.genai.types import FinishReason

        return {reason.value for reason in FinishReason}
    from openai.types.chat import chat_completion, chat_completion_chunk
    from openai.types.responses.response import IncompleteDetails, Response

    if protocol == "responses":
        return values(Response, "status") | values(IncompleteDetails, "reason")
    choices = (chat_completion.Choice, chat_completion_chunk.Choice)
    return {reason for choice in choices for reason in values(choice, "finish_reason")}


def stopping(protocol, reason):
    incomplete = {"status": "incomplete", "incomplete_details": {"reason": reason}}
    is_status = reason in ("completed", "failed", "cancelled", "incomplete")
    response = {"status": reason} if is_status else incomplete
    return {
        "messages": [{"type": "message_delta", "delta": {"stop_reason": reason}}, CLOSING[1]],
        "responses": [{"type": "response.completed", "response": response}],
        "chat": [{"choices": [{"finish_reason": reason}]}],
        "gemini": [{"candidates": [{"finishReason": reason}]}],
    }[protocol]


GOOD_ENDINGS = {"end_turn", "stop_sequence", "tool_use", "completed", "STOP"}
GOOD_ENDINGS |= {"stop", "tool_calls", "function_call"}
NOT_ENDINGS = {"queued", "in_progress", "FINISH_REASON_UNSPECIFIED"}


def test_every_stop_reason_but_the_good_ones_is_a_failure_of_the_model(protocol):
    reasons = sdk_stop_reasons(protocol)
    assert len(reasons) >= 5 and not reasons - DIALECTS[protocol].stop_reasons.keys()
    for reason in reasons - NOT_ENDINGS:
        fault = faults.of_reading(read(protocol, sse(*stopping(protocol, reason))))
        assert (fault and fault.kind) == (None if reason in GOOD_ENDINGS else "model"), reason


def test_every_reason_to_block_a_prompt_is_a_refusal():
    from google.genai.types import BlockedReason

    for reason in BlockedReason:
        reading = read("gemini", sse({"promptFeedback": {"blockReason": reason.value}}))
        assert f"refused to answer ({reason.value})" in faults.of_reading(reading).cause


@pytest.mark.parametrize(
    ("protocol", "answer"),
    [
        ("messages", MESSAGE | {"stop_reason": "refusal", "stop_details": {"explanation": "No."}}),
        ("chat", {"choices": [{"message": {"refusal": "No."}, "finish_reason": "stop"}]}),
        ("responses", {"status": "completed", "output": [{"content": [{"refusal": "No."}]}]}),
        ("gemini", {"candidates": [{"finishReason": "SAFETY", "finishMessage": "No."}]}),
    ],
)
def test_a_refusal_is_reported_in_its_own_words(start, canned, protocol, answer):
    gateway = start(canned(reply(200, answer)), protocol)
    assert json.loads(gateway.ask().body) == answer
    failure = gateway.close().failure
    assert failure.kind == "model" and "refused" in failure.detail and ": No.)" in failure.detail


@pytest.mark.parametrize("reason", ["pause_turn", "compaction", "max_tokens"])
def test_an_answer_that_the_agent_continues_is_no_failure(start, canned, reason):
    parts = [reply(200, MESSAGE | {"stop_reason": reason})] * 12
    gateway = start(canned(*parts, reply(200, MESSAGE | {"stop_reason": "end_turn"})))
    assert {gateway.ask().status for _ in range(13)} == {200}
    assert gateway.close().failure is None


def test_an_unknown_stop_reason_is_a_warning(start, canned):
    gateway = start(canned(reply(200, sse(*stopping("chat", "sleepy")))), "chat")
    gateway.ask()
    assert gateway.close().failure is None and "'sleepy'" in gateway.warnings[0]


def test_every_error_code_stands_for_a_status():
    from anthropic.types import ErrorType
    from openai.types.responses import ResponseError

    codes = literals(ErrorType) | values(ResponseError, "code")
    assert len(codes) > 30 and not codes - STATUS_OF_CODE.keys()
    retried = set()
    for code in codes:
        reading = read("messages", sse({"type": "error", "error": {"type": code}}))
        retried |= {code} if faults.of_reading(reading).transient else set()
    assert retried == {
        *("api_error", "overloaded_error", "rate_limit_error", "timeout_error"),
        *("server_error", "rate_limit_exceeded", "vector_store_timeout"),
    }


#: For each protocol: the usage fields that are read, those that break down or repeat a count that
#: is read, and those that are no tokens.
USAGE_FIELDS = {
    "messages": """
        input_tokens output_tokens cache_read_input_tokens cache_creation_input_tokens iterations
        cache_creation.ephemeral_1h_input_tokens
        | cache_creation.ephemeral_5m_input_tokens output_tokens_details
        | server_tool_use service_tier speed inference_geo fallback_credit
    """,
    "responses": """
        input_tokens output_tokens total_tokens input_tokens_details.cached_tokens
        input_tokens_details.cache_write_tokens
        | input_tokens_details.cache_write_tokens_details output_tokens_details.reasoning_tokens |
    """,
    "chat": """
        prompt_tokens completion_tokens total_tokens prompt_tokens_details.cached_tokens
        prompt_tokens_details.cache_write_tokens
        | completion_tokens_details prompt_tokens_details.audio_tokens
        prompt_tokens_details.image_tokens prompt_tokens_details.text_tokens |
    """,
    "gemini": """
        promptTokenCount candidatesTokenCount thoughtsTokenCount toolUsePromptTokenCount
        cachedContentTokenCount totalTokenCount
        | promptTokensDetails candidatesTokensDetails cacheTokensDetails toolUsePromptTokensDetails
        | trafficType serviceTier
    """,
}


def sdk_usage_types(protocol):
    if protocol == "messages":
        from anthropic.types import MessageDeltaUsage, Usage
        from anthropic.types.beta import BetaMessageDeltaUsage, BetaUsage

        return Usage, MessageDeltaUsage, BetaUsage, BetaMessageDeltaUsage
    if protocol == "gemini":
        from google.genai.types import GenerateContentResponseUsageMetadata

        return (GenerateContentResponseUsageMetadata,)
    from openai.types import CompletionUsage
    from openai.types.responses import ResponseUsage

    return (CompletionUsage if protocol == "chat" else ResponseUsage,)


def paths(model, decided, prefix=""):
    """The dotted names of a type's fields, down to those that are decided as a whole."""
    for name, field in model.model_fields.items():
        path = prefix + (field.alias or name)
        parts = (field.annotation, *get_args(field.annotation))
        nested = [part for part in parts if isinstance(part, type) and issubclass(part, BaseModel)]
        if nested and path not in decided:
            yield from paths(nested[0], decided, f"{path}.")
        else:
            yield path


def test_every_usage_field_is_decided_and_only_those_that_are_read_change_the_counts(protocol):
    used, *ignored = (set(group.split()) for group in USAGE_FIELDS[protocol].split("|"))
    decided = used.union(*ignored)
    assert {path for each in sdk_usage_types(protocol) for path in paths(each, decided)} == decided

    def reading(usage):
        usage = {"input_tokens": 50, "prompt_tokens": 50, "promptTokenCount": 50} | usage
        event = {"type": "message", "output": [], "usage": usage, "usageMetadata": usage}
        return read(protocol, sse(event))

    for path in decided:
        outer, _, inner = path.partition(".")
        value = [{"type": "compaction", "input_tokens": 70}] if path == "iterations" else 70
        changed = reading({outer: {inner: value} if inner else value}) != reading({})
        assert changed == (path in used), path


def test_every_kind_of_iteration_is_counted_once():
    from anthropic.types.beta.beta_iterations_usage import BetaIterationsUsageItem

    kinds = {"message": "a", "compaction": None, "advisor_message": "b", "fallback_message": "c"}
    in_sdk = get_args(get_args(BetaIterationsUsageItem)[0])
    assert {kind for each in in_sdk for kind in values(each, "type")} == kinds.keys()
    steps = [{"type": kind, "model": model, "input_tokens": 5} for kind, model in kinds.items()]
    delta = {"type": "message_delta", "usage": {"output_tokens": 9, "iterations": steps}}
    reading = read("messages", sse(OPENING, delta))
    assert (reading.model, reading.counts) == ("c", counts(70, 9))
    assert [model for model, _ in reading.extra] == ["a", None, "b"]
