"""Whether the model that answered is the one that was asked for."""

import re

# What names a snapshot or a way of serving, and not another model.
_SUFFIX = re.compile(r"(-(\d{8}|\d{4}-\d\d-\d\d|\d\d-\d\d|0\d\d|\d{4}|latest|0|v\d+))+$")
_VENDOR = re.compile(r"^([a-z]+\.)+(?=[a-z])")
_MAX_NAME = 256


def same_model(asked: str, answered: str) -> bool:
    """True for the same name, a dated snapshot of it, or an alias such as `sonnet`."""
    wanted, got = _words(asked), _words(answered)
    if wanted == got:
        return True
    if not all(word.isalpha() for word in wanted):
        return False
    # With no version in it, the name stands for whichever version is current.
    if len(wanted) == 1:
        return wanted[0] in got
    return wanted == [word for word in got if word.isalpha() and word != "preview"]


def _words(model: str) -> list[str]:
    name = _VENDOR.sub("", model[:_MAX_NAME].lower().rpartition("/")[2])
    name = re.sub(r"(\[\w*\]|@.*|:(?!\d+(\.\d+)?b)[\w-]*)$", "", name)  # `:8b` is another model
    return _SUFFIX.sub("", re.sub("[.:_]", "-", name)).split("-")
