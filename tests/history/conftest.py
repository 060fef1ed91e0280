import pytest

from batch.browser import browser, visit  # noqa: F401


@pytest.fixture
def state(cli):
    return cli.home / ".local/state/agentrun"
