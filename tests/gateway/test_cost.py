"""The one rule for what a run cost."""

import pytest

from agentrun._base.usage import Counts, Totals
from agentrun.gateway.metering.cost import price_calls, price_reported
from agentrun.gateway.metering.prices import Charge, PriceList, check_priced
from agentrun.gateway.spec import Limits
from agentrun_services import ANTHROPIC, COMPATIBLE, OPENAI, OPENROUTER
from gateway.harness import reply

SONNET = "claude-sonnet-4-5"  # $3 in and $15 out for a million tokens
NEWER = "claude-sonnet-4-9"  # the version before it costs the same
USED = Counts(input_tokens=1000, output_tokens=100)
LOCAL = "http://localhost:11434/v1"


def reported(model, cost, input_tokens=1000):
    return Totals.of([(model, Counts(input_tokens=input_tokens, output_tokens=100, cost_usd=cost))])


@pytest.mark.parametrize("limited", [False, True])
@pytest.mark.parametrize(
    ("prices", "requested", "model", "own", "cost"),
    [
        (PriceList(ANTHROPIC), SONNET, SONNET, Totals(), 0.0045),
        (PriceList(OPENAI), "gpt-5", "gpt-5-2025-08-07", Totals(), 0.00225),
        (PriceList(COMPATIBLE, LOCAL), "team", f"anthropic/{SONNET}", Totals(), 0.0045),
        (PriceList(ANTHROPIC, LOCAL), "", f"us.anthropic.{SONNET}-20250929-v1:0", Totals(), 0.0045),
        (PriceList(ANTHROPIC), NEWER, NEWER, reported(f"{NEWER}[1m]", 0.5), 0.5),
        (PriceList(ANTHROPIC), SONNET, SONNET, reported(SONNET, 0.5, input_tokens=10), 0.0045),
        (PriceList(ANTHROPIC, LOCAL), "gpt-5", "gpt-5", reported("gpt-5", 0.5), 0.00225),
        (PriceList(ANTHROPIC, LOCAL), SONNET, "qwen3.gguf", reported(SONNET, 0.5), None),
        (PriceList(ANTHROPIC, LOCAL), "qwen3", "qwen3", reported("qwen3", 0.5), None),
        (PriceList(OPENAI, LOCAL), "gpt-oss-20b", "gpt-oss-20b", Totals(), None),
        (PriceList(COMPATIBLE, LOCAL), "deepseek-r1", "deepseek-r1", Totals(), None),
        (PriceList(COMPATIBLE, LOCAL, ["team=0/0/0/0"]), "team", "qwen3.gguf", Totals(), 0),
        (PriceList(ANTHROPIC, None, [f"{SONNET}=1/10/0/0"]), SONNET, SONNET, Totals(), 0.002),
        (PriceList(ANTHROPIC, None, ["gpt-5=1/10/0/0"]), "gpt-5", SONNET, Totals(), 0.0045),
    ],
)
def test_the_cost_is_the_same_with_and_without_a_limit(
    prices, requested, model, own, cost, limited
):
    totals = price_calls([Charge(model, USED, requested)], own, prices, limited=limited)
    assert (totals.cost_usd, totals.by_model[model].cost_usd) == (cost, cost)


def test_a_model_with_open_weights_has_a_price_at_a_known_provider():
    charge = Charge("openai/gpt-oss-120b", USED)
    assert PriceList(OPENROUTER).cost(charge) > 0
    assert PriceList(COMPATIBLE, "https://api.groq.com/openai/v1").cost(charge) > 0


def test_the_total_is_unknown_if_one_model_has_no_price():
    charges = [Charge(SONNET, USED), Charge("home-grown", USED)]
    totals = price_calls(charges, Totals(), PriceList(ANTHROPIC), limited=False)
    assert (totals.cost_usd, totals.by_model[SONNET].cost_usd) == (None, 0.0045)


@pytest.mark.parametrize(
    ("own", "given", "cost"),
    [
        (reported(SONNET, 0.5), (), 0.5),
        (reported(SONNET, None), (), 0.0045),
        (reported(None, None), (), 0.0045),
        (reported("home-grown", None), (), None),
        (reported(SONNET, 0.5), [f"{SONNET}=1/10/0/0"], 0.002),
    ],
)
def test_a_run_without_the_gateway_follows_the_same_rule(own, given, cost):
    assert price_reported(own, SONNET, PriceList(given=given)).cost_usd == cost


@pytest.mark.parametrize(
    ("billed", "cost"),
    [
        ({"cost": 0.25, "is_byok": False}, 0.25),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 1}}, 1.25),
        ({"cost": 0.25}, None),
    ],
)
def test_what_a_router_says_that_it_billed_counts(start, canned, billed, cost):
    usage = {"prompt_tokens": 9, "completion_tokens": 1, **billed}
    gateway = start(canned(reply(200, {"choices": [{"message": {}}], "usage": usage})), "chat")
    gateway.ask()
    assert gateway.calls[0].cost_usd == cost


def test_a_limit_counts_a_model_newer_than_the_table_like_the_version_before_it(start):
    check_priced(ANTHROPIC, NEWER)
    gateway = start([], limits=Limits(max_cost=0.0015))
    assert [gateway.ask(model=NEWER).status for _ in range(3)] == [200, 200, 400]
    (warning,) = gateway.warnings
    assert NEWER in warning and "price of claude-sonnet-4-6" in warning
    charges, prices = gateway.close().charges, PriceList(ANTHROPIC)
    assert price_calls(charges, Totals(), prices, limited=True).cost_usd > 0.0015
    assert price_calls(charges, Totals(), prices, limited=False).cost_usd is None
