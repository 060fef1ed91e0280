"""Finds the command that the first argument names. Any other word is a runtime or a profile."""

import atexit
import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

from agentrun.errors import Rejected, explain, system_error
from agentrun.version import __version__

#: Each is the module `agentrun.cli.commands.NAME`, with `parser()` and `main(argv)`.
COMMANDS = {
    "exec": "run a plain command in the same sandbox",
    "init": "write and try a repository's .agentrun.toml: its setup and checks",
    "trust": "let a repository's .agentrun.toml widen the sandbox or choose agents",
    "delegate": "get a commit that passed your checks, or a receipt that says why not",
    "verify": "give the verdict and proof of any commit, or check an attempt again",
    "show": "list delegations, or print one's receipt or diff",
    "runs": "list runs, delegations and batches, with status and cost",
    "log": "print what an agent did, or export it",
    "apply": "create a branch at a delegation's commit",
    "publish": "push a delegation's or a batch's results, and open draft pull requests",
    "gc": "remove old workspaces, and save the work of killed delegations",
    "mcp": "let a host agent delegate, as an MCP server",
    "batch": "delegate every task of a file, and write a report",
    "worker": "make attempts for the batches of a Temporal fleet",
    "probe": "test a profile from end to end",
    "work": "the ledger: create, list, show and complete Work",
    "execution": "watch, answer, resume or cancel one Execution of a Work",
    "providers": "list the providers of Executions",
    "config": "show the settings in effect, and where each comes from",
    "doctor": "check that a run would work here, and say how to fix it",
    "runtimes": "list the runtimes, and what each supports",
    "completion": "print a completion script for bash, zsh or fish",
}
#: The commands that came after the first release. A profile or runtime of that name is preferred.
_NEWER_COMMANDS = ("config", "init", "log", "mcp", "publish", "runs", "trust", "verify")
_HELP = """\
usage: agentrun RUNTIME|PROFILE [options] [-- runtime args]
       agentrun COMMAND ...

Run a coding-agent CLI unattended: one sandbox, one event stream, honest exit codes.

runtimes:
  {runtimes}

commands:
{commands}

examples:
  agentrun codex --script demo --prompt "Look around"     try it with no account
  agentrun claude-code --prompt-file task.md --timeout 900 > events.jsonl
  agentrun exec --allow-host @npm -- npm test

`agentrun RUNTIME --help` and `agentrun COMMAND --help` list the options.
If a profile has the name of a command, `agentrun --command COMMAND` runs the command.
"""


def program() -> int:
    """`main`, for a process that does nothing else.

    After a run or an `exec` the interpreter is not torn down, which would take a tenth of their
    time. Threads are still joined, and exit handlers called: ours is the first, so it runs last.
    """
    first = "".join(sys.argv[1:2])
    code: int | None = None

    def leave() -> None:
        if code is not None and (first == "exec" or first not in COMMANDS):
            for stream in filter(None, (sys.stdout, sys.stderr)):
                with suppress(OSError):  # `main` has reported what it could not write
                    stream.flush()
            os._exit(code)

    if first not in ("batch", "worker"):  # over a night, garbage would pile up
        gc.set_threshold(50_000)  # imports make many objects and no garbage
    atexit.register(leave)
    atexit.register(gc.freeze)  # nor is a last collection of any use
    code = main()
    return code


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    _repair_inheritance()
    try:
        return _dispatch(words)
    except Rejected as error:
        from agentrun.views.streams import warn

        warn(str(error))
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _drop_unwritable_output()
        return 128 + signal.SIGPIPE
    except (OSError, RuntimeError) as error:
        from agentrun.views.streams import warn

        if not (cause := system_error(error)):
            raise
        warn(explain(cause))
        _drop_unwritable_output()
        return 1


def _dispatch(words: list[str]) -> int:
    first = words[0] if words else ""
    if first in ("--version", "-V"):
        print(f"agentrun {__version__}", flush=True)
        return 0
    if first in ("--help", "-h", "help"):
        print(_help(), end="", flush=True)
        return 0
    if first == "_watchdog":
        from agentrun.sandbox.host import watchdog

        return watchdog.main()
    if first == "_landlock":
        from agentrun.sandbox.landlock import supervisor

        return supervisor.main()
    if first == "_refresher":
        from agentrun.runner.auth.logins import refresher

        return refresher.main()
    if first == "--command" and words[1:] and words[1] in COMMANDS:
        module, rest = words[1], words[2:]
    elif first in COMMANDS and not (first in _NEWER_COMMANDS and _names_an_agent(words)):
        module, rest = first, words[1:]
    else:
        module, rest = "run", words
    code: int = importlib.import_module(f"agentrun.cli.commands.{module}").main(rest)
    if sys.stdout:
        sys.stdout.flush()
    return code


def _names_an_agent(words: list[str]) -> bool:
    from agentrun.install import discovery
    from agentrun.options.settings import load_settings
    from agentrun.options.words import split_args, value_of

    config = value_of("--config", split_args(words)[0])
    runtimes = (entry.name for entry in discovery.entries(discovery.RUNTIMES))
    return words[0] in (*runtimes, *load_settings(config and os.path.expanduser(config)).profiles)


def _help() -> str:
    from agentrun.install import discovery

    names = sorted({entry.name for entry in discovery.entries(discovery.RUNTIMES)})
    commands = (f"  {name:<12}{purpose}" for name, purpose in COMMANDS.items())
    return _HELP.format(runtimes=", ".join(names), commands="\n".join(commands))


def _drop_unwritable_output() -> None:
    """Or the last flush would raise again."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _repair_inheritance() -> None:
    """A caller may leave SIGCHLD ignored, which loses exit codes, or stdio closed."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for descriptor in range(3):
        try:
            os.fstat(descriptor)
        except OSError:
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)
