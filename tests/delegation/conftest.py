import os

import pytest

from delegation.desk import Desk


@pytest.fixture
def desk(lab):
    """With a repository of one commit."""
    lab.repo({"README": "A project.\n", "src/app.py": "print(1)\n", ".gitignore": "build/\n.env\n"})
    return Desk(lab)


@pytest.fixture
def bare_desk(lab):
    """With no repository yet."""
    return Desk(lab)


@pytest.fixture
def as_user(lab, monkeypatch):
    """This process gets the lab's environment and folder, for calls of the Python API."""
    for name in os.environ.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in lab.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(lab.cwd)
