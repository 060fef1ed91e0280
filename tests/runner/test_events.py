"""Events are shared between readers, so none of them may change one."""

from dataclasses import FrozenInstanceError, fields

import pytest

from agentrun import events
from agentrun._base.usage import Counts, Totals
from agentrun.runner.output.command_log import log_line

TYPES = [kind for kind in events.Event.__subclasses__() if kind.__module__ == events.__name__]


def assert_frozen(value):
    for field in fields(value):
        with pytest.raises(FrozenInstanceError):
            setattr(value, field.name, "x")
        with pytest.raises(FrozenInstanceError):
            delattr(value, field.name)


@pytest.mark.parametrize("kind", [*TYPES, events.NetworkSummary, events.AuthSummary])
def test_no_field_of_an_event_can_be_changed(kind):
    assert_frozen(kind(**{field.name: None for field in fields(kind)}))


def test_the_usage_inside_an_event_is_frozen_too():
    usage = Totals.of([("claude-sonnet-4-6", Counts(input_tokens=1))])
    end = events.End(status="finished", usage=usage)
    for value in (end, end.usage, end.usage.by_model["claude-sonnet-4-6"]):
        assert_frozen(value)


@pytest.mark.parametrize("host, target", [("a.test", "a.test:443"), ("fd00::1", "[fd00::1]:443")])
def test_a_log_names_a_denied_host_as_allow_host_takes_it(host, target):
    denied = events.Network(host=host, port=443, allowed=False, reason="not_allowed")
    assert log_line(denied) == f"agentrun: net denied {target} (not_allowed)"
