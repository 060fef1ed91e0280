import json

import pytest

from agentrun.errors import Rejected
from agentrun.options.values import Options
from agentrun.runner.auth.select import choose_access
from support.clis import RUNTIMES


class User:
    """A user's HOME and variables, and the model access that a run would get from them."""

    def __init__(self, cli):
        self.cli = cli

    def save(self, path, content):
        data = content if isinstance(content, str | bytes) else json.dumps(content)
        return self.cli.write(self.cli.home / path, data)

    def access(self, runtime, env=None, **options):
        runtime = RUNTIMES[runtime] if isinstance(runtime, str) else runtime
        return choose_access(runtime, Options.parse(options, "run"), self.cli.env | (env or {}))

    def route(self, *args, **options):
        """The service's name, the URL and the key."""
        route = self.access(*args, **options).route
        return route.service.name, route.base_url, route.secret

    def refusal(self, *args, **options):
        with pytest.raises(Rejected) as raised:
            self.access(*args, **options)
        return str(raised.value)


@pytest.fixture
def user(cli):
    return User(cli)
