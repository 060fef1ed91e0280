"""Checks that the model that answered is the one that was requested."""

import re

from agentrun.events import ReceiptStatus

# Parts of a name that identify a snapshot or a deployment, not a different model.
_SUFFIX = re.compile(r"(-(\d{8}|\d{4}-\d\d-\d\d|\d\d-\d\d|0\d\d|\d{4}|latest|0))+$")
_SERVING = re.compile(r"(\[\w*\]|@.*|-v\d+:\d+|:(?!\d+(\.\d+)?b)[\w-]*)$")  # `:8b` is a size
_VENDOR = re.compile(r"^([a-z]+\.)+(?=[a-z])")
_MAX_NAME = 256


class ModelCheck:
    """The result for a run's main calls. `wanted` is the model that the user named, if any."""

    def __init__(self, wanted: str | None, *, knows_subagents: bool) -> None:
        self._wanted = wanted
        self._knows_subagents = knows_subagents
        self.clear()

    def clear(self) -> None:
        self._seen = self._wrong = self._last_wrong = False

    def record(self, requested: str | None, answered: str) -> None:
        if not (asked := self._wanted or requested):
            return
        self._last_wrong = not same_model(asked, answered)
        # If subagents send no header, a call that requested another model and got it may come
        # from a subagent. The first and the last call never do.
        may_be_subagent = self._seen and not self._knows_subagents
        excused = may_be_subagent and requested and same_model(requested, answered)
        self._wrong |= self._last_wrong and not excused
        self._seen = True

    @property
    def status(self) -> ReceiptStatus:
        if self._wrong or self._last_wrong:
            return "mismatch"
        return "verified" if self._seen else "not-observable"


def same_model(asked: str, answered: str) -> bool:
    """True for the same name, a dated snapshot of it, or an alias such as `sonnet`."""
    wanted, got = _words(asked), _words(answered)
    if wanted == got:
        return True
    if not all(word.isalpha() for word in wanted):
        return False
    # A name without a version matches any version.
    if len(wanted) == 1:
        return wanted[0] in got
    return wanted == [word for word in got if word.isalpha() and word != "preview"]


def _words(model: str) -> list[str]:
    name = _VENDOR.sub("", model[:_MAX_NAME].lower().rpartition("/")[2])
    name = _SERVING.sub("", name)
    return _SUFFIX.sub("", re.sub("[.:_]", "-", name)).split("-")
