"""The completion scripts, with the Tab key pressed in each real shell."""

import importlib
import shutil

import pytest

from agentrun.cli.commands import run
from agentrun.cli.main import COMMANDS
from support.clis import RUNTIMES
from support.programs import PATH
from support.strangers import install_plugin
from support.terminal import Terminal

#: For each shell: its arguments, and what loads the script from where the help says to put it.
SHELLS = {
    "bash": (["--norc"], "script", "source ~/script"),
    "zsh": (["-f"], ".zfunc/_agentrun", "fpath+=~/.zfunc; autoload compinit; compinit -u -D"),
    "fish": (["--private"], ".config/fish/completions/agentrun.fish", "true"),
}
TYPED = {
    "doct": "doctor",
    "claude-c": "claude-code",
    "nigh": "nightly",
    "codex --max-tu": "codex --max-turns",
    "nightly --sandbox rel": "nightly --sandbox relax",
    "pi --timeout 5 --prompt-file ta": "pi --timeout 5 --prompt-file task.md",
    "exec --cwd so": "exec --cwd sources/",
    "work list --state com": "work list --state completed",
    "work start 12 subp": "work start 12 subprocess",
    "doctor codex gem": "doctor codex gemini",
    "delegate --agent nigh": "delegate --agent nightly",
    "completion fi": "completion fish",
}
#: bash takes what follows an @ for a host's name.
PRESET = {"exec --allow-host @py": "exec --allow-host @pypi"}
each_shell = pytest.mark.parametrize(
    "shell", [pytest.param(shell, marks=pytest.mark.tool(shell)) for shell in SHELLS]
)


@each_shell
def test_tab_completes_commands_runtimes_profiles_flags_and_values(cli, shell):
    args, place, load = SHELLS[shell]
    cli.write(cli.home / ".config/agentrun/config.toml", '[profiles.nightly]\nruntime = "pi"\n')
    cli.write(cli.home / place, cli.run("completion", shell).expect(0).stdout)
    cli.write(cli.cwd / "task.md", "")
    cli.write(cli.cwd / "some-file", "")
    cli.folder(cli.cwd / "sources")
    cli.folder(cli.home / ".local/share/fish/generated_completions")  # or fish reads every manual
    cli.program("agentrun", 'echo "ran $*."')
    executable = shutil.which(shell, path=PATH)
    with Terminal(cli, *args, executable=executable, env={"TERM": "vt100"}) as terminal:
        terminal.type(f"{load}; agentrun first\r")
        terminal.wait_for("ran first.")
        cases = TYPED if shell == "bash" else PRESET | TYPED
        for number, (typed, completed) in enumerate(cases.items()):
            terminal.type(f"agentrun {typed}\t\x05 {number}\r")
            rows = terminal.wait_for(f" {number}.")
            ran = [row for row in rows if row.startswith("ran ")][-1]
            assert ran.replace("/", "") == f"ran {completed.rstrip('/')} {number}."


@pytest.mark.parametrize("shell", SHELLS)
def test_the_script_has_every_command_runtime_and_flag(cli, shell):
    script = cli.run("completion", shell).expect(0).stdout
    commands = (importlib.import_module(f"agentrun.cli.commands.{name}") for name in COMMANDS)
    flags = {flag for each in (run, *commands) for flag in each.parser()._option_string_actions}
    words = {*COMMANDS, *RUNTIMES, *(flag.lstrip("-") for flag in flags)}
    assert [word for word in words if word not in script] == []


def test_a_name_that_a_shell_would_run_is_left_out(cli):
    install_plugin(cli, "a$(planted)", source="pass")
    install_plugin(cli, "acme", source="raise SystemExit('a plugin is not imported for this')")
    done = cli.run("completion", "bash").expect(0)
    assert "planted" not in done.stdout and "acme" in done.stdout and done.stderr == ""


def test_broken_settings_cost_only_the_profiles(cli):
    cli.write(cli.home / ".config/agentrun/config.toml", "not toml")
    done = cli.run("completion", "fish").expect(0)
    assert "codex" in done.stdout and "profiles are not completed" in done.stderr


def test_an_unknown_shell_is_rejected(cli):
    assert "bash" in cli.run("completion", "csh").expect(2).stderr
