"""What the binary does before anything else. The wheel never imports this.

Its launcher (packaging/launcher) has unpacked a folder and replaced itself with the Python in it.
So this is the very process that the caller started: signals come straight here, and no parent is
left to watch. What remains is to undo the launcher's changes to the environment.
"""

import fcntl
import os
import sys

#: Under this prefix the launcher keeps the caller's variables that would disturb this Python, or
#: that PyInstaller would overwrite.
_KEPT = "_AGENTRUN_KEPT_"
_LAUNCHERS = ("_PYI_", "LD_LIBRARY_PATH")


def start() -> None:
    for name in [name for name in os.environ if name.startswith(_LAUNCHERS)]:
        del os.environ[name]
    for name in [name for name in os.environ if name.startswith(_KEPT)]:
        os.environ[name.removeprefix(_KEPT)] = os.environ.pop(name)
    folder = os.path.dirname(sys.executable)
    # This one sets up the bundled C library. And unlike the file that the user started, which may
    # lie in a project, no agent can write to it.
    sys.executable = os.path.join(folder, "agentrun")
    _hold(folder)


def _hold(folder: str) -> None:
    """For as long as this process lives, no other version's launcher clears the folder away."""
    try:
        opened = os.open(folder, os.O_RDONLY)
        lock = fcntl.fcntl(opened, fcntl.F_DUPFD_CLOEXEC, 3)  # the caller may have closed stdio
        os.close(opened)
        fcntl.flock(lock, fcntl.LOCK_SH)
    except OSError:  # where nothing can be locked, the launcher clears nothing
        pass
