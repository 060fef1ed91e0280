"""The initial files of a private HOME, which make shells and git behave as the user expects."""

from collections.abc import Mapping

from agentrun._base.locations import user_home
from agentrun._base.text import system_bytes
from agentrun.runner.setup.git_settings import git_files
from agentrun.runner.setup.toolchains import user_site_files
from agentrun.sandbox.policy import Policy


def home_files(
    policy: Policy, path: str, project: str, environ: Mapping[str, str]
) -> dict[str, str | bytes]:
    """The files, keyed by their path in HOME.

    `path` is the PATH inside the sandbox. The user's git settings are those for `project`.
    """
    # CLIs run tools in a login shell, where the system's profile resets PATH.
    profile = system_bytes("export PATH='{}':\"$PATH\"\n".format(path.replace("'", "'\\''")))
    return {
        ".profile": profile,
        ".zprofile": profile,
        **git_files(policy, project, environ),
        **dict(user_site_files(user_home(environ))),
    }
