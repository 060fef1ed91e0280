"""Events are shared between readers, so none of them may change one."""

from dataclasses import FrozenInstanceError, fields

import pytest

from agentrun import events
from agentrun._base.usage import Counts, Totals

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
