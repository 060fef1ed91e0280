"""Ordinary work goes on inside: toolchains from the user's home, caches, a server on localhost."""

import os
import shutil
import sys

import pytest

from agentrun._base.locations import account_home

pytestmark = pytest.mark.sandbox


def installed(cli, *folders):
    """Link the real toolchains of the user who runs the tests into the test's home."""
    for folder in folders:
        real = os.path.join(account_home(), folder)
        if not os.path.isdir(real):
            pytest.skip(f"there is no ~/{folder} to try")
        (cli.home / folder).parent.mkdir(exist_ok=True)
        (cli.home / folder).symlink_to(real)


def test_a_pyenv_python(cli):
    installed(cli, ".pyenv")
    version = sorted(os.listdir(cli.home / ".pyenv/versions"))[-1]
    command = "python -c 'import sys, ssl; print(sys.prefix)'"
    done = cli.sh(command, "--path", cli.home / ".pyenv/shims", env={"PYENV_VERSION": version})
    assert done.expect(0).stdout.endswith(f"/versions/{version}\n")


def test_a_cargo_from_rustup(cli):
    installed(cli, ".rustup", ".cargo/bin")
    command = "cargo new -q --vcs none app && cd app && cargo run -q --offline"
    assert cli.sh(command, "--path", cli.home / ".cargo/bin").expect(0).stdout == "Hello, world!\n"
    assert os.listdir(cli.home / ".cargo") == ["bin"]


def test_a_program_in_a_hidden_folder_finds_its_libraries(cli):
    cli.write("npm/lib/node_modules/tool/data", "found\n")
    script = cli.program(cli.root / "npm/bin/tool", 'cat "${0%/*}/../lib/node_modules/tool/data"')
    assert cli.sh("tool", "--path", script.parent).stdout == "found\n"


def test_a_login_shell_keeps_the_path(cli):
    cli.program("mine", "echo found")
    assert cli.run("exec", "--", shutil.which("bash"), "-lc", "mine").stdout == "found\n"


def test_what_pip_installed_for_the_user_can_be_imported(cli):
    python = os.path.realpath(sys.executable)
    site = f".local/lib/python3.{sys.version_info.minor}/site-packages"
    cli.write(cli.home / site / "mine.py", "print('found')")
    done = cli.run("exec", "--allow-read", cli.home, "--", python, "-c", "import mine")
    assert done.stdout == "found\n"


def test_caches_are_private_even_with_the_caller_s_environment(cli):
    env = {"XDG_CACHE_HOME": cli.folder("cache"), "npm_config_cache": cli.root / "cache"}
    command = 'mkdir "${XDG_CACHE_HOME:-$HOME/.cache}" "${npm_config_cache:-$HOME/.npm}"'
    cli.sh(command, "--inherit-env", env=env).expect(0)
    assert os.listdir(cli.root / "cache") == [] and os.listdir(cli.home) == [".local"]
