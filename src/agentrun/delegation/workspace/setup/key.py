"""The key of a setup snapshot: a digest of the key files, the commands and the environment."""

import hashlib
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from agentrun._base.paths import which
from agentrun.delegation.workspace.folder import AttemptFolder
from agentrun.delegation.workspace.setup.snapshot import FORMAT
from agentrun.runner.context import RunContext
from agentrun.runner.setup.toolchains import PLACES

_TERMS = ("setup", "setup_key", "setup_allow_host", "check_dir")
#: These differ from one terminal to the next, and change nothing that setup makes.
_TERMINAL = ("TERM", "COLORTERM", "NO_COLOR", "SHLVL", "PWD", "_")
#: Programs that setup may run without naming them.
_TOOLCHAINS = (
    *("sh", "cc", "c++", "make", "node", "npm", "yarn", "pnpm", "bun", "deno", "python", "python3"),
    *("uv", "ruby", "php", "perl", "go", "cargo", "rustc", "java", "dotnet", "swift", "elixir"),
)
#: In a version manager's folder, the files that choose the version behind its shims.
_VERSION_FILES = ("version", "settings.toml", "config.toml", "toolchains", "versions", "installs")


def snapshot_key(folder: AttemptFolder, files: Mapping[str, str], *, mounted: bool) -> str:
    """`files` has the state of each key file. `mounted` means that the checkout has a fixed path.

    Secrets are part of the digest, and nothing else of them is stored.
    """
    task, context = folder.task, folder.context
    options = folder.options.for_command("exec").replace(timeout=None, debug=None, cwd=os.sep)
    run = RunContext(options, context.environ)
    variables = {name: value for name, value in run.chosen.items() if name not in _TERMINAL}
    variables |= context.setup_variables(task)
    system = os.uname()
    facts = (
        FORMAT,
        [getattr(task, name) for name in _TERMS],
        sorted(files.items()),
        sorted((name, value) for name, value in options.given.items() if value),
        sorted(variables.items()),
        [str(secret) for secret in run.secret_values],
        (
            folder.source.git_dir,
            folder.backend,
            mounted,
            system.sysname,
            system.machine,
            os.geteuid(),
        ),
        list(_stamps(_toolchain(task.setup, variables))),
    )
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def _toolchain(commands: Sequence[str], variables: Mapping[str, str]) -> list[str]:
    """The files that change when the system, or a program that setup may run, is replaced."""
    words = {word for line in commands for word in re.findall(r"[\w./+-]+", line)}
    programs = [which(name, variables["PATH"]) for name in sorted({*_TOOLCHAINS, *words})]
    roots = [variables[name] for name in PLACES if name in variables]
    chosen = (f"{root}/{name}" for root in roots for name in _VERSION_FILES)
    return ["/etc/os-release", *filter(None, programs), *chosen]


def _stamps(paths: Collection[str]) -> Iterator[tuple[str, int, int]]:
    for path in paths:
        with suppress(OSError):
            found = os.stat(path)
            yield os.path.realpath(path), found.st_size, found.st_mtime_ns
