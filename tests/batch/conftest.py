import pytest

from batch.browser import browser, visit  # noqa: F401
from batch.harness import BatchHarness


@pytest.fixture
def batch(cli):
    return BatchHarness(cli)
