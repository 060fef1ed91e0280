import os

import pytest

from delegation.harness import DelegationHarness


@pytest.fixture
def delegation(cli):
    """With a repository of one commit."""
    cli.repo({"README": "A project.\n", "src/app.py": "print(1)\n", ".gitignore": "build/\n.env\n"})
    return DelegationHarness(cli)


@pytest.fixture
def bare_delegation(cli):
    """With no repository yet."""
    return DelegationHarness(cli)


@pytest.fixture
def as_user(cli, monkeypatch):
    """This process gets the harness's environment and folder, for calls of the Python API."""
    for name in os.environ.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in cli.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(cli.cwd)
