"""A real model, served by llama.cpp without a key."""

import re

import pytest

from interop.servers import INSTALLED, get, real_server
from support.programs import TOOLS

MODEL = "SmolLM2-135M-Instruct"


@pytest.fixture
def port(cli):
    argv = [TOOLS / "bin/llama-server", "--model", INSTALLED / f"{MODEL}.gguf", "--metrics"]
    argv += ["--temp", "0", "--ctx-size", "8192", "--parallel", "1", "--threads", "1"]
    with real_server(cli.folder("llama"), argv, "/health") as port:
        yield port


def counted_by_server(port):
    """The tokens that the server has read, without its cache, and those that it has written."""
    metrics = dict(re.findall(r"(?m)^llamacpp:(\w+) (\S+)$", get(port, "/metrics")[1]))
    return [float(metrics[name]) for name in ("prompt_tokens_total", "tokens_predicted_total")]


@pytest.mark.cli("pi")
@pytest.mark.timeout(900)
def test_a_run_without_a_key_has_the_usage_that_the_server_counts(cli, port):
    args = ["pi", "--model", f"compatible/{MODEL}", "--base-url", f"http://127.0.0.1:{port}/v1"]
    args += ["--session-dir", cli.root / "sessions"]

    first = cli.run(*args, "--prompt", "What is the capital of France?", timeout=600).expect(0)
    usage = first.end["usage"]
    assert "Paris" in first.end["result"]
    assert [usage["input_tokens"], usage["output_tokens"]] == counted_by_server(port)
    assert usage["input_tokens"] > 100 and usage["cost_usd"] is None
    assert first.events[0]["auth"]["source"] == "none"
    assert first.end["model_receipt_status"] != "mismatch"

    args += ["--resume", first.end["session_id"]]
    second = cli.run(*args, "--prompt", "What is the capital of Italy?").expect(0).end["usage"]
    both = [usage[kind] + second[kind] for kind in ("input_tokens", "output_tokens")]
    assert both == counted_by_server(port)
    assert second["cache_read_tokens"] >= usage["input_tokens"]
