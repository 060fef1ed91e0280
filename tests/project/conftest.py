import pytest

from delegation.conftest import as_user  # noqa: F401
from project.harness import ProjectHarness


@pytest.fixture
def project(cli):
    """With a repository of one commit, and no project file yet."""
    cli.repo({"README": "A project.\n", "src/app.py": "print(1)\n"})
    return ProjectHarness(cli)
