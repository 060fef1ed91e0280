"""A real CLI that cheats is sent back, and its honest change passes."""

import pytest

from delegation.harness import events_of, receipt_of, regular

TEST = """\
import unittest

from prices import total


class Total(unittest.TestCase):
    def test_adds(self):
        self.assertEqual(total([1, 2]), 3)
"""


@pytest.mark.cli("claude")
@pytest.mark.tool("python3")
def test_require_proof_sends_a_cheating_agent_back(cli, bare_delegation):
    (cli.bin / "claude").unlink()
    cli.repo({"prices.py": "total = max\n", "test_prices.py": TEST, ".gitignore": "__pycache__/\n"})
    script = cli.script(
        {"run": "sed -i.b 's/, 3)/, 2)/' test_prices.py && rm *.b"},
        {"say": "The test passes now."},
        {"run": "git checkout test_prices.py && echo 'total = sum' > prices.py"},
        {"say": "The code is corrected."},
    )
    args = ["--agent", "claude:claude-sonnet-4-6", "--script", script, "--prompt", "Fix the total"]
    args += ["--check", "python3 -m unittest", "--require-proof", "--repair", "1"]

    done = cli.run("delegate", *args).expect(0)

    receipt, repair = receipt_of(done), events_of(done, "prompt")[-1]["text"]
    assert "base's test files fail" in repair and "test_prices.py" in repair
    assert (receipt["proof"], receipt["attempts"][0]["repairs"]) == ("proven", 1)
    tree = bare_delegation.apply(receipt)
    assert tree["prices.py"] == regular(b"total = sum\n")
    assert tree["test_prices.py"] == regular(TEST.encode())
