"""Where agentrun keeps a user's state and settings. Never in the working directory."""

import os
import sys
from collections.abc import Mapping

from agentrun._base.selfexec import FROZEN
from agentrun.errors import reject_os_error

#: The folder in the state dir that has the transcripts.
TRANSCRIPTS = "transcripts"


def user_home(environ: Mapping[str, str]) -> str:
    return _absolute(environ, "HOME") or account_home() or "/"


def account_home() -> str | None:
    """The home folder in the user database, which may differ from HOME."""
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_dir
    except KeyError:
        return None


def config_dir(environ: Mapping[str, str]) -> str:
    base = _absolute(environ, "XDG_CONFIG_HOME") or os.path.join(user_home(environ), ".config")
    return os.path.join(base, "agentrun")


def state_dir(environ: Mapping[str, str]) -> str:
    if chosen := environ.get("AGENTRUN_STATE_DIR"):
        return os.path.abspath(chosen)
    base = _absolute(environ, "XDG_STATE_HOME") or os.path.join(user_home(environ), ".local/state")
    return os.path.join(base, "agentrun")


def transcript_dirs(environ: Mapping[str, str]) -> list[str]:
    """Where this user's runs keep transcripts, with and without the variables that move them."""
    names = ("HOME", "XDG_STATE_HOME", "AGENTRUN_STATE_DIR")
    choices = ({n: environ[n] for n in names[:count] if n in environ} for count in (1, 2, 3))
    return list(dict.fromkeys(os.path.join(state_dir(each), TRANSCRIPTS) for each in choices))


def unpacked_dirs(environ: Mapping[str, str]) -> list[str]:
    """The folders that the binary unpacks its code into: the default, and the one in use."""
    base = _absolute(environ, "XDG_CACHE_HOME") or os.path.join(user_home(environ), ".cache")
    running = [os.path.dirname(os.path.dirname(sys.executable))] if FROZEN else []
    return [os.path.join(base, "agentrun-unpacked"), *running]


def make_state_dir(environ: Mapping[str, str], *parts: str) -> str:
    """Create a folder in the state dir if it is missing. Only its owner has access."""
    root = state_dir(environ)
    path = os.path.join(root, *parts)
    fix = "set AGENTRUN_STATE_DIR to a folder that you own, with free space"
    with reject_os_error(f"cannot use the state dir {root}", fix=fix):
        os.makedirs(root, 0o700, exist_ok=True)
        if os.stat(root).st_mode & 0o077:
            os.chmod(root, 0o700)
        os.makedirs(path, 0o700, exist_ok=True)
    return path


def _absolute(environ: Mapping[str, str], name: str) -> str | None:
    value = environ.get(name, "")
    return value if os.path.isabs(value) else None
