"""The dispatcher isolates observers from the caller and from each other."""

import sys
import threading
import types

import pytest

from agentrun.events import End, Notice
from agentrun.install.discovery import EntryPoint
from agentrun.loading import dispatcher
from agentrun.plugin.observer import Origin, hookimpl


@pytest.fixture
def dispatch(monkeypatch):
    """Make a dispatcher whose observers are the given functions, named by their keywords."""

    def dispatch(**functions):
        for name, function in functions.items():
            module = types.ModuleType(name)
            module.agentrun_event = hookimpl(function)
            monkeypatch.setitem(sys.modules, f"observer_{name}", module)
        return dispatcher.Dispatcher([EntryPoint(n, f"observer_{n}", "p 1") for n in functions])

    monkeypatch.setattr(dispatcher, "FLUSH_TIMEOUT_S", 60)
    return dispatch


def test_the_origin_is_passed_only_if_the_hook_takes_it(dispatch, capfd):
    seen, event = {}, Notice(message="hello")
    events = dispatch(
        bare=lambda event: seen.update(bare=event),
        both=lambda event, origin: seen.update(both=(event, origin)),
        default=lambda event, origin=None: seen.update(default=origin),
    )
    events.publish(event, {"run": "r"})
    events.flush()
    assert seen == {"bare": event, "both": (event, Origin(run="r")), "default": Origin(run="r")}
    assert capfd.readouterr().err == ""


def test_begin_and_flush_come_in_order_with_the_events(dispatch, capfd):
    seen = []
    events = dispatch(full=lambda event: seen.append(event.message), bare=lambda event: None)
    module = sys.modules["observer_full"]
    module.agentrun_begin = hookimpl(lambda origin: seen.append(origin.delegation))
    module.agentrun_flush = hookimpl(lambda origin, time: seen.append(origin.invocation))
    events.flush({"invocation": "nothing was published"})
    events.begin({"delegation": "begin"})
    events.publish(Notice(message="event"), {})
    events.flush({"invocation": "flush"})
    assert seen == ["begin", "event", "flush"] and capfd.readouterr().err == ""


def test_nobody_sees_what_another_changes_in_an_event(dispatch):
    changed, seen = threading.Event(), []

    def change(event):
        event.output["items"].append("by the observer")
        event.usage.by_model["gpt-5.5"] = None
        vars(event)["status"] = "failed"
        changed.set()

    end = End(status="finished", output={"items": []})
    events = dispatch(change=change, read=lambda event: changed.wait() and seen.append(event))
    events.publish(end, {})
    end.output["by the caller"] = True
    events.flush()
    assert seen == [End(status="finished", output={"items": []})]
    assert end == End(status="finished", output={"items": [], "by the caller": True})


def test_a_full_queue_drops_events_and_recovers(dispatch, monkeypatch, capfd):
    monkeypatch.setattr(dispatcher, "MAX_QUEUE_BYTES", 25_000)
    go, seen = threading.Event(), []
    events = dispatch(slow=lambda event: go.wait() and seen.append(event.message.strip()))
    for number in range(100):
        events.publish(Notice(message=f"{number:10000}"), {})
    go.set()
    events.flush()
    events.publish(Notice(message="later"), {})
    events.flush()
    assert seen == ["0", "1", "2", "later"]
    assert capfd.readouterr().err == (
        "agentrun: the observer 'slow' of p 1 is too slow, so some events were dropped\n"
    )


def test_a_hanging_observer_is_waited_for_only_once(dispatch, monkeypatch, capfd):
    go = threading.Event()
    events = dispatch(stuck=lambda event: go.wait())
    for timeout in (0.05, 3600):
        monkeypatch.setattr(dispatcher, "FLUSH_TIMEOUT_S", timeout)
        events.publish(Notice(message="hello"), {})
        events.flush()
    go.set()
    assert capfd.readouterr().err.count("'stuck' of p 1 did not finish") == 1


def test_an_observer_that_raises_still_gets_later_events(dispatch, capfd):
    seen = []

    def fail(event):
        seen.append(event.message)
        raise ValueError("two\nlines \x1b[2J")

    events = dispatch(fail=fail)
    for message in "abc":
        events.publish(Notice(message=message), {})
        events.flush()
    assert seen == ["a", "b", "c"]
    assert capfd.readouterr().err == (
        "agentrun: the observer 'fail' of p 1 raised ValueError: two lines \\x1b[2J\n"
    )
