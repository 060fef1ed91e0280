"""Ordinary work goes on inside: toolchains from the user's home, caches, a server on localhost."""

import os
import shutil
import sys

import pytest

from agentrun.locations import account_home

pytestmark = pytest.mark.sandbox


def installed(lab, *folders):
    """Lends the lab's home the real toolchains of whoever runs the tests."""
    for folder in folders:
        real = os.path.join(account_home(), folder)
        if not os.path.isdir(real):
            pytest.skip(f"there is no ~/{folder} to try")
        (lab.home / folder).parent.mkdir(exist_ok=True)
        (lab.home / folder).symlink_to(real)


def test_a_pyenv_python(lab):
    installed(lab, ".pyenv")
    version = sorted(os.listdir(lab.home / ".pyenv/versions"))[-1]
    command = "python -c 'import sys, ssl; print(sys.prefix)'"
    done = lab.sh(command, "--path", lab.home / ".pyenv/shims", env={"PYENV_VERSION": version})
    assert done.expect(0).stdout.endswith(f"/versions/{version}\n")


def test_a_cargo_from_rustup(lab):
    installed(lab, ".rustup", ".cargo/bin")
    command = "cargo new -q --vcs none app && cd app && cargo run -q --offline"
    assert lab.sh(command, "--path", lab.home / ".cargo/bin").expect(0).stdout == "Hello, world!\n"
    assert os.listdir(lab.home / ".cargo") == ["bin"]


def test_a_program_in_a_hidden_folder_finds_its_libraries(lab):
    lab.write("npm/lib/node_modules/tool/data", "found\n")
    script = lab.program(lab.root / "npm/bin/tool", 'cat "${0%/*}/../lib/node_modules/tool/data"')
    assert lab.sh("tool", "--path", script.parent).stdout == "found\n"


def test_a_login_shell_keeps_the_path(lab):
    lab.program("mine", "echo found")
    assert lab.run("exec", "--", shutil.which("bash"), "-lc", "mine").stdout == "found\n"


def test_what_pip_installed_for_the_user_can_be_imported(lab):
    python = os.path.realpath(sys.executable)
    site = f".local/lib/python3.{sys.version_info.minor}/site-packages"
    lab.write(lab.home / site / "mine.py", "print('found')")
    done = lab.run("exec", "--allow-read", lab.home, "--", python, "-c", "import mine")
    assert done.stdout == "found\n"


def test_caches_are_private_even_with_the_caller_s_environment(lab):
    env = {"XDG_CACHE_HOME": lab.folder("cache"), "npm_config_cache": lab.root / "cache"}
    command = 'mkdir "${XDG_CACHE_HOME:-$HOME/.cache}" "${npm_config_cache:-$HOME/.npm}"'
    lab.sh(command, "--inherit-env", env=env).expect(0)
    assert os.listdir(lab.root / "cache") == [] and os.listdir(lab.home) == [".local"]
