"""The first code that the single-file binary runs. The wheel never imports it.

The launcher (packaging/launcher) has unpacked a folder and replaced itself with the Python in it.
So this is the process that the caller started: it gets signals directly and has no parent to watch.
It only has to undo the launcher's changes to the environment.
"""

import fcntl
import os
import sys

#: The launcher saves under this prefix the variables that would disturb this Python, or that
#: PyInstaller would overwrite.
_KEPT = "_AGENTRUN_KEPT_"
_LAUNCHERS = ("_PYI_", "LD_LIBRARY_PATH")


def start() -> None:
    for name in [name for name in os.environ if name.startswith(_LAUNCHERS)]:
        del os.environ[name]
    for name in [name for name in os.environ if name.startswith(_KEPT)]:
        os.environ[name.removeprefix(_KEPT)] = os.environ.pop(name)
    folder = os.path.dirname(sys.executable)
    # This executable sets up the bundled C library. No agent can write to it, unlike the file that
    # the user started, which may be in a project.
    sys.executable = os.path.join(folder, "agentrun")
    _lock(folder)


def _lock(folder: str) -> None:
    """Lock the folder for the life of this process, so that no other version removes it."""
    try:
        opened = os.open(folder, os.O_RDONLY)
        lock = fcntl.fcntl(opened, fcntl.F_DUPFD_CLOEXEC, 3)  # the caller may have closed stdio
        os.close(opened)
        fcntl.flock(lock, fcntl.LOCK_SH)
    except OSError:  # without locks, the launcher removes nothing
        pass
