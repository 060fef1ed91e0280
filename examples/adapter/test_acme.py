from pathlib import Path

from agentrun.testing import check_runtime


def test_acme_keeps_the_contract():
    check_runtime("acme", Path(__file__).with_name("fixtures"))
