import pytest

from batch.harness import BatchHarness


@pytest.fixture
def batch(cli):
    return BatchHarness(cli)
