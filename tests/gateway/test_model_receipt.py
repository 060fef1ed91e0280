"""Which model answered: names, a proxy's word, and --expect-model."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.gateway.metering.model_names import compare
from gateway.harness import MESSAGE, reply

SONNET, HAIKU, GPT = "claude-sonnet-4-6", "claude-haiku-4-5", "gpt-5.5"
MARKED = {"subagent_headers": ("x-sub",)}
SIDE, SUBAGENT = {"tools": False}, {"headers": {"x-sub": "1"}}
ARN = "arn:aws:bedrock:us-east-1:123456789012"

SAME = [
    (SONNET, f"{SONNET}-20260217"),
    ("sonnet[1m]", SONNET),
    ("claude-sonnet-4-0", "claude-sonnet-4-20250514"),
    ("anthropic/claude-sonnet-4.6", "anthropic/claude-4.6-sonnet-20260217"),
    ("us.anthropic.claude-haiku-4-5-20251001-v1:0", f"{HAIKU}-20251001"),
    ("global.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"),
    (f"{ARN}:inference-profile/eu.anthropic.{SONNET}", SONNET),
    (f"{HAIKU}@20251001", f"{HAIKU}-20251001"),
    ("gpt-5", "gpt-5-2025-08-07"),
    ("gpt-5.6", "gpt-5.6-sol"),
    ("gpt-35-turbo", "gpt-3.5-turbo-0125"),
    ("o3-mini", "o3-mini-2025-01-31"),
    ("gemini-flash-latest", "gemini-2.5-flash"),
    ("pro", "gemini-3.1-pro-preview-customtools"),
    ("gemini-2.0-flash", "models/gemini-2.0-flash-001"),
    ("gemini-2.5-flash", "gemini-2.5-flash-preview-09-2025"),
    ("minimax/minimax-m2:free", "MiniMax-M2"),
    ("qwen3:8b", "/models/Qwen3-8B-Q4_K_M.gguf"),
    ("team-default", "team-default"),
]
DIFFERENT = [
    ("opus", SONNET),
    ("sonnet", GPT),
    ("claude-sonnet-4", SONNET),
    (SONNET, "anthropic/claude-4.5-sonnet-20250929"),
    (f"us.anthropic.{SONNET}", HAIKU),
    ("gpt-5", "gpt-5-mini-2025-08-07"),
    ("gpt-5", "gpt-5.1"),
    ("gpt-4o", "gpt-4"),
    ("gpt-5.6", "gpt-5.6-luna"),
    ("gpt-5.6-sol", "gpt-5.6-terra"),
    ("gpt-oss:120b", "gpt-oss:20b"),
    ("o3", "o4-mini"),
    ("gemini-2.5-flash", "gemini-2.5-flash-lite"),
    ("google/gemini-2.0-flash-exp:free", "x-ai/grok-4"),
    ("llama3:70b", "llama3:8b"),
    ("deepseek-v4", "deepseek-v3"),
]
UNKNOWN = [
    ("team-default", SONNET),
    ("team-sonnet", GPT),
    ("coder-v2", "qwen3-coder"),
    ("opusplan", SONNET),
    ("fast", HAIKU),
    ("small", GPT),
    ("gpt-4o-prod", "gpt-4o-2024-11-20"),
    (GPT, "azure/eu-deployment-2"),
    (SONNET, "SmolLM2-135M-Instruct-F16.gguf"),
    (f"{ARN}:application-inference-profile/a1b2c3d4e5f6", SONNET),
    ("openrouter/auto", "openai/gpt-5.5"),
    ("deepseek-chat", "deepseek-v4-flash"),
]


@pytest.mark.parametrize(
    ("result", "pairs"), [("same", SAME), ("different", DIFFERENT), ("unknown", UNKNOWN)]
)
def test_two_names_are_different_models_only_with_evidence(result, pairs):
    assert {pair: compare(*pair) for pair in pairs} == dict.fromkeys(pairs, result)


@given(st.text() | st.sampled_from([name for pair in SAME for name in pair]), st.text())
def test_any_name_is_itself_and_can_be_compared(name, other):
    assert compare(name, name) == "same"
    assert compare(name, other) in ("same", "different", "unknown")


def proxied(model, fallbacks=0):
    return {"x-litellm-model-name": model, "x-litellm-attempted-fallbacks": fallbacks}


@pytest.mark.parametrize(
    ("fields", "requested", "answered", "headers", "status", "detail"),
    [
        ({}, SONNET, SONNET, {}, "verified", ""),
        ({}, SONNET, None, {}, "not-observable", ""),
        ({}, SONNET, GPT, {}, "mismatch", f"asked for {SONNET}, but {GPT} answered"),
        ({"model": SONNET}, HAIKU, HAIKU, {}, "mismatch", f"{SONNET}, but {HAIKU} answered"),
        ({"model": "opusplan"}, SONNET, SONNET, {}, "verified", ""),
        ({"model": "opusplan"}, SONNET, GPT, {}, "mismatch", f"opusplan, but {GPT}"),
        ({"model": "coder-2"}, SONNET, SONNET, {}, "not-observable", "is coder-2"),
        ({}, "team", GPT, {}, "not-observable", f"whether {GPT}, which answered, is team"),
        ({}, "team", "team", proxied(f"openai/{GPT}"), "not-observable", f"openai/{GPT}"),
        ({}, SONNET, SONNET, proxied(f"anthropic/{SONNET}"), "verified", ""),
        ({}, SONNET, SONNET, proxied(GPT), "mismatch", f"{SONNET}, but {GPT} answered"),
        (
            {},
            "team",
            "team",
            proxied(GPT, 1),
            "mismatch",
            f"team, but the proxy fell back to {GPT}",
        ),
        ({}, SONNET, SONNET, proxied("", 1), "mismatch", "fell back to another model"),
        ({}, SONNET, SONNET, proxied(f"bedrock/us.anthropic.{SONNET}", 1), "verified", ""),
        ({"expect_models": ("GPT-5*",)}, "team", "team", proxied(f"openai/{GPT}"), "verified", ""),
        ({"expect_models": (GPT, "*haiku*")}, SONNET, SONNET, proxied(HAIKU, 1), "verified", ""),
        ({"expect_models": (SONNET,)}, SONNET, SONNET, proxied("", 1), "mismatch", "fell back"),
        ({"expect_models": (SONNET,)}, "team", f"{SONNET}-20260217", {}, "verified", ""),
        ({"expect_models": ("*opus*",)}, SONNET, SONNET, {}, "mismatch", f"*opus*, but {SONNET}"),
        ({"expect_models": (GPT,)}, GPT, None, {}, "not-observable", "was not checked"),
    ],
)
def test_one_answer_gives_a_receipt(
    start, canned, fields, requested, answered, headers, status, detail
):
    gateway = start(canned(reply(200, {**MESSAGE, "model": answered}, headers)), **fields)
    gateway.ask(model=requested)
    report = gateway.close()
    assert report.receipt == status
    assert detail in report.receipt_detail and bool(detail) == bool(report.receipt_detail)


def test_usage_stands_under_the_model_that_the_proxy_names(start, canned):
    gateway = start(canned(reply(200, {**MESSAGE, "model": "team"}, proxied(GPT))))
    gateway.ask(model="team")
    assert (gateway.calls[0].model, list(gateway.close().usage.by_model)) == (GPT, [GPT])


MAIN = (SONNET, SONNET, {})


@pytest.mark.parametrize("named", [{"model": SONNET}, {"expect_models": ("*sonnet*",)}])
@pytest.mark.parametrize(
    ("fields", "calls", "status"),
    [
        ({}, [(SONNET, HAIKU, {}), MAIN], "mismatch"),
        ({}, [(HAIKU, HAIKU, SIDE), MAIN, (HAIKU, HAIKU, SIDE)], "verified"),
        (MARKED, [MAIN, (HAIKU, HAIKU, SUBAGENT)], "verified"),
        (MARKED, [MAIN, (HAIKU, HAIKU, {}), MAIN], "mismatch"),
        ({}, [MAIN, (HAIKU, HAIKU, {}), MAIN], "verified"),
        ({}, [MAIN, (SONNET, HAIKU, {}), MAIN], "mismatch"),
        ({}, [MAIN, (HAIKU, HAIKU, {})], "mismatch"),
    ],
)
def test_the_receipt_judges_the_main_calls(start, canned, named, fields, calls, status):
    answers = [reply(200, {**MESSAGE, "model": answered}) for _, answered, _ in calls]
    gateway = start(canned(*answers), **named, **fields)
    for asked, _, kind in calls:
        gateway.ask(model=asked, **kind)
    report = gateway.close()
    assert report.receipt == status
    assert set(report.usage.by_model) == {SONNET, HAIKU}
