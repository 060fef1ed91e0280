"""A repository whose project file a test commits, and the task that is planned from it."""

import hashlib
import os

import pytest
import tomli_w

from agentrun.delegation.plan import plan
from agentrun.delegation.request import new_request, resolve_terms
from agentrun.delegation.task import DelegationRequest
from agentrun.errors import Rejected
from agentrun.options.settings import load_settings
from agentrun.options.values import Options
from delegation.harness import DelegationHarness

FILE = ".agentrun.toml"


class ProjectHarness(DelegationHarness):
    def commit(self, text=None, cwd=None, **keys):
        """Commit the project file, and return its digest."""
        path = self.cli.write((cwd or self.repo) / FILE, text or tomli_w.dumps(keys))
        self.cli.git("add", "-A", cwd=cwd)
        self.cli.git("commit", "-m", "Set the terms", cwd=cwd)
        return hashlib.sha256(path.read_bytes()).hexdigest()

    def config(self, text):
        return self.cli.write(self.cli.home / ".config/agentrun/config.toml", text)


def planned(here=False, **flags):
    """The task, from a request that was stored in between, as in a batch."""
    given, settings = Options.parse({"agents": ["claude"], **flags}, "delegate"), load_settings()
    terms = resolve_terms(given, settings)
    request, context = new_request("Go.", terms, settings, os.getcwd(), given=given)
    return plan(DelegationRequest.from_dict(request.to_dict()), context, here=here)


def rejection(**flags):
    with pytest.raises(Rejected) as caught:
        planned(**flags)
    return str(caught.value)
