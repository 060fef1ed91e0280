"""Checks for one of agentrun's extras, and says how to add it to this installation.

The command names the extra's packages and never agentrun: on PyPI that name is another project's.
"""

import importlib.util
import os
import sys

from agentrun._base import locations, selfexec
from agentrun.errors import Rejected
from agentrun.install import discovery


def require_extra(extra: str, needed_by: str, *modules: str) -> None:
    """Raises `Rejected` unless each of the modules can be imported."""
    discovery.extend_path()
    if not all(map(_importable, modules)):
        raise Rejected(
            f"{needed_by} needs agentrun's extra `{extra}`; "
            f"install it with: {_command(_requirements(extra))}"
        )


def _importable(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:  # the package above it
        return False


def _requirements(extra: str) -> list[str]:
    from importlib import metadata

    own = (discovery.own_source() or "agentrun").split()[0]
    declared = (line.partition(";") for line in metadata.requires(own) or ())
    return [
        requirement.strip()
        for requirement, _, marker in declared
        if f"extra == '{extra}'" in marker.replace('"', "'")
    ]


def _installed_in(folder: str) -> list[str]:
    """The requirements of any extra that have a package in the folder."""
    import re
    from importlib import metadata

    return [
        requirement
        for requirement in _requirements("all")
        if any(metadata.distributions(name=re.split(r"[^\w.-]", requirement)[0], path=[folder]))
    ]


def _command(requirements: list[str]) -> str:
    import shlex

    if selfexec.FROZEN:
        folders = discovery.plugin_path()
        default = os.path.join(locations.user_home(os.environ), ".local/share/agentrun/plugins")
        folder = folders[0] if folders else default
        python = f"{sys.version_info.major}.{sys.version_info.minor}"
        pip = ["python3", "-m", "pip", "install", "--target", folder, "--python-version", python]
        # pip skips a folder that exists, such as `google`, which several extras share. With
        # --upgrade it replaces that folder, so the extras that are there are installed again.
        if earlier := _installed_in(folder):
            requirements = ["--upgrade", *sorted({*earlier, *requirements})]
        install = shlex.join([*pip, "--only-binary", ":all:", *requirements])
        export = f" && export AGENTRUN_PLUGIN_PATH={shlex.quote(folder)}"
        return install if folders else install + export
    if os.path.exists(os.path.join(sys.prefix, "pipx_metadata.json")):
        installer = ["pipx", "inject", os.path.basename(sys.prefix)]
    elif importlib.util.find_spec("pip"):
        installer = [sys.executable, "-m", "pip", "install"]
    elif _made_by_uv():
        installer = ["uv", "pip", "install", "--python", sys.executable]
    else:
        installer = ["python3", "-m", "pip", "--python", sys.executable, "install"]
    return shlex.join([*installer, *requirements])


def _made_by_uv() -> bool:
    try:
        with open(os.path.join(sys.prefix, "pyvenv.cfg"), "rb") as settings:
            return any(line.startswith(b"uv =") for line in settings)
    except OSError:
        return False
