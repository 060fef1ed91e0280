from contextlib import ExitStack, closing

import pytest

from agentrun.testing.model_server import ModelServer
from gateway.harness import KEY, SERVICES, Canned, Running


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start(stack):
    return lambda *args, **fields: stack.enter_context(closing(Running(*args, **fields)))


@pytest.fixture
def model(stack):
    return lambda *steps, **options: stack.enter_context(ModelServer(steps, key=KEY, **options))


@pytest.fixture
def canned(stack):
    return lambda *answers: stack.enter_context(closing(Canned(*answers)))


@pytest.fixture(params=list(SERVICES))
def protocol(request):
    return request.param
