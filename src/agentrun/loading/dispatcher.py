"""Delivers events to observers. Each has its own thread and queue, so none can delay another.

An observer is imported on that thread too, since an import can also hang or print. Events are
queued as pickles: this gives each observer its own copy, and gives the queue's size in bytes.
"""

import inspect
import os
import pickle
import sys
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TextIO

import pluggy

from agentrun._base.sanitize import one_line, shortened
from agentrun.errors import Rejected
from agentrun.events import now
from agentrun.install.discovery import EntryPoint
from agentrun.loading import loader
from agentrun.plugin.observer import Event, Origin

#: How long `flush` waits for all observers together.
FLUSH_TIMEOUT_S = 2.0
MAX_QUEUE_BYTES = 32 << 20
_HOOKS = ("agentrun_event", "agentrun_begin", "agentrun_flush")


class Dispatcher:
    def __init__(self, entries: Sequence[EntryPoint]) -> None:
        manager = loader.new_manager()
        self._observers = [_Observer(entry, manager) for entry in entries]

    def publish(self, event: Event, ids: Mapping[str, str]) -> None:
        _enqueue(self._observers, "agentrun_event", event=event, origin=Origin(**ids))

    def begin(self, ids: Mapping[str, str]) -> None:
        _enqueue(self._observers, "agentrun_begin", origin=Origin(**ids), time=now())

    def flush(self, ids: Mapping[str, str] | None = None) -> None:
        """Wait for the queues to empty, then warn once about each observer that has failed."""
        started = [observer for observer in self._observers if observer.ident]
        _enqueue(started, "agentrun_flush", origin=Origin(**ids or {}), time=now())
        deadline = time.monotonic() + FLUSH_TIMEOUT_S
        for observer in self._observers:
            if warning := observer.flush(deadline):
                with suppress(OSError):
                    os.write(2, f"agentrun: {shortened(one_line(warning), 500)}\n".encode())


def _enqueue(observers: Sequence["_Observer"], hook: str, **arguments: object) -> None:
    data = pickle.dumps((hook, arguments))
    for observer in observers:
        observer.put(data)


_dispatchers: dict[tuple[EntryPoint, ...], Dispatcher] = {}
os.register_at_fork(after_in_child=_dispatchers.clear)  # a child has none of their threads


def shared_dispatcher(entries: tuple[EntryPoint, ...]) -> Dispatcher:
    """Return this process's dispatcher, and make sure that observers cannot print to stdout."""
    if sys.stdout and not isinstance(sys.stdout, _StdoutGuard):
        sys.stdout = _StdoutGuard(sys.stdout)
    return _dispatchers.get(entries) or _dispatchers.setdefault(entries, Dispatcher(entries))


class _Observer(threading.Thread):
    """One observer's queue and thread. The first event starts the thread."""

    def __init__(self, entry: EntryPoint, manager: pluggy.PluginManager) -> None:
        super().__init__(name=f"agentrun-observer-{entry.name}", daemon=True)
        self._entry, self._manager = entry, manager
        self._changed = threading.Condition()
        #: An event stays here until the observer has returned from it.
        self._queue: deque[bytes] = deque()
        self._bytes = 0
        self._problem: str | None = None
        self._warned = self._disabled = False
        #: It missed a deadline, and is not waited for again until it has caught up.
        self._late = False

    def put(self, data: bytes) -> None:
        with self._changed:
            if self._bytes >= MAX_QUEUE_BYTES:
                self.report("is too slow, so some events were dropped")
            elif not self._disabled:
                self._queue.append(data)
                self._bytes += len(data)
                self._changed.notify_all()
                try:
                    if self.ident is None:
                        self.start()
                except RuntimeError as error:  # out of threads
                    self._disable(error)

    def flush(self, deadline: float) -> str | None:
        """Wait for the queue to empty. Return the warning, if one is due."""
        with self._changed:
            timeout = 0 if self._late else deadline - time.monotonic()
            if not self._changed.wait_for(lambda: not self._queue, timeout):
                self._late = True
                self.report(f"did not finish within {FLUSH_TIMEOUT_S:g} s, so it may miss events")
            if self._warned or not self._problem:
                return None
            self._warned = True
        return f"the observer {self._entry.name!r} of {self._entry.source} {self._problem}"

    def report(self, problem: str) -> None:
        self._problem = self._problem or problem

    def run(self) -> None:
        try:
            hooks = self._load()
        except BaseException as error:
            return self._disable(error)
        while True:
            with self._changed:
                data = self._changed.wait_for(lambda: self._queue)[0]
            try:
                name, given = pickle.loads(data)
                if hook := hooks.get(name):
                    wanted = (*hook.argnames, *hook.kwargnames)
                    hook.function(**{key: given[key] for key in given if key in wanted})
            except Rejected as error:
                self.report(f"reports: {error}")
            except BaseException as error:
                self.report(f"raised {_describe(error)}")
            with self._changed:
                self._bytes -= len(self._queue.popleft())
                if not self._queue:
                    self._late = False
                    self._changed.notify_all()

    def _load(self) -> dict[str, pluggy.HookImpl]:
        """Return this observer's implementations alone: pluggy's own call would run them all."""
        plugin = loader.import_plugin(self._entry)
        self._manager.register(plugin, self._entry.target)
        hooks = {
            name: hook
            for name in _HOOKS
            for hook in getattr(self._manager.hook, name).get_hookimpls()
            if hook.plugin is plugin
        }
        if "agentrun_event" not in hooks:
            raise TypeError("it has no agentrun_event function that is marked with @hookimpl")
        for name, hook in hooks.items():
            function = hook.function
            if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
                raise TypeError(f"{name} must be a plain function, without async or yield")
        return hooks

    def _disable(self, error: BaseException) -> None:
        self.report(f"cannot be loaded ({_describe(error)}); update or uninstall it")
        with self._changed:
            self._disabled = True
            self._queue.clear()
            self._changed.notify_all()


class _StdoutGuard:
    """Replaces `sys.stdout`. What an observer's thread writes to it goes to stderr."""

    def __init__(self, stdout: TextIO) -> None:
        self._stdout = stdout
        # Not `sys.stderr`: Python aborts at exit if a daemon thread has that object's lock.
        self._stderr = open(2, "w", 1, "utf-8", "replace", closefd=False)  # noqa: SIM115

    def __getattr__(self, name: str) -> Any:
        if not isinstance(thread := threading.current_thread(), _Observer):
            return getattr(self._stdout, name)
        if name in ("write", "writelines", "buffer"):
            thread.report("printed to stdout, which was sent to stderr instead")
        return getattr(self._stderr, name)


def _describe(error: BaseException) -> str:
    import traceback

    return traceback.format_exception_only(error)[-1].strip()
