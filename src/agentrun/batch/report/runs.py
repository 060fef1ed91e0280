"""Chooses which steps a report shows, so that a big batch still has a small and quick one."""

from contextlib import suppress
from typing import Literal

from agentrun.errors import Rejected
from agentrun.transcript.store import Store
from agentrun.views.pages.run_view import RunView

#: The report shows runs in its own order, failures first, until one of these is used up.
MAX_STEPS, MAX_BYTES_READ = 4000, 32 << 20
_STEPS_PER_RUN, _CHARACTERS_PER_STEP = 200, 800


class RunViews:
    def __init__(self, store: Store, share: int) -> None:
        """A run may show `share` characters, or more if it has many steps."""
        self._store, self._share = store, share
        self._steps_left, self._bytes_left = MAX_STEPS, MAX_BYTES_READ

    def load(self, run_id: str) -> RunView | Literal[False] | None:
        """False if there is no room for the run, and None if it has no readable transcript."""
        with suppress(Rejected, OSError):
            size = self._store.path(run_id).stat().st_size
            if self._steps_left <= 0 or size > self._bytes_left:
                return False
            self._bytes_left -= size
            view = RunView(self._store.load(run_id), _STEPS_PER_RUN, with_context=False)
            view.limit_text(max(self._share, _CHARACTERS_PER_STEP * len(view.shown)))
            self._steps_left -= len(view.shown)
            return view
        return None
