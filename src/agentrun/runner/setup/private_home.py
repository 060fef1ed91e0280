"""Fills a private HOME, so that shells, git, ssh and toolchains behave as the user expects."""

import os

from agentrun._base.locations import user_home
from agentrun._base.paths import which
from agentrun._base.text import system_bytes
from agentrun.network.rules import NetworkPolicy
from agentrun.runner.context import RunContext
from agentrun.runner.setup import toolchains
from agentrun.runner.setup.environment import sandbox_variables
from agentrun.runner.setup.git_settings import git_files
from agentrun.runner.setup.scratch import Scratch
from agentrun.sandbox.policy import Policy
from agentrun.sandbox.process import Sandbox


def set_up_home(
    context: RunContext, scratch: Scratch, sandbox: Sandbox, policy: Policy, network: NetworkPolicy
) -> dict[str, str]:
    """Write the initial files, and return the command's environment."""
    home = user_home(context.environ)
    env = context.chosen | sandbox_variables(sandbox, context.cwd_inside)
    java = [env.get("JAVA_TOOL_OPTIONS", ""), *toolchains.java_options(sandbox, home)]
    env["JAVA_TOOL_OPTIONS"] = " ".join(java).lstrip()
    if toolchains.browsers_to_link(context.chosen, context.passed):
        del env[toolchains.BROWSERS]
    # Without a sandbox, ssh has the user's own settings and network.
    if sandbox.name != "none" and network.mode != "none" and (ssh := which("ssh", env["PATH"])):
        from agentrun.runner.setup.ssh import write_wrapper

        wrapper = write_wrapper(ssh, scratch, sandbox, policy, network, home)
        folders = env["PATH"].split(os.pathsep)
        place = [os.path.join(folder, "ssh") for folder in folders].index(ssh)
        env["PATH"] = os.pathsep.join([*folders[:place], wrapper, *folders[place:]])
    # CLIs run tools in a login shell, where the system's profile resets PATH.
    quoted = env["PATH"].replace("'", "'\\''")
    profile = system_bytes(f"export PATH='{quoted}':\"$PATH\"\n")
    project = os.sep if context.disposable else context.cwd
    scratch.write(
        {
            ".profile": profile,
            ".zprofile": profile,
            **git_files(policy, project, context.environ),
            **dict(toolchains.user_site_files(home)),
        }
    )
    return env
