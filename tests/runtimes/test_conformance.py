"""Every bundled runtime passes the checks that a stranger's is offered."""

import os

import pytest

from agentrun.testing import check_runtime
from support.clis import RUNTIMES
from support.programs import ROOT

ROUNDS = 50_000 if os.environ.get("HYPOTHESIS_PROFILE") == "fuzz" else 600


@pytest.mark.parametrize("name", RUNTIMES)
def test_a_bundled_runtime_keeps_the_contract(name):
    assert "damage" in check_runtime(name, ROOT / "fixtures" / name, rounds=ROUNDS)
