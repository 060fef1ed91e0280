"""Ordinary work goes on inside: toolchains from the user's home, caches, a server on localhost."""

import os
import shutil
import sys

import pytest

from agentrun._base.locations import account_home
from agentrun.network.rules import NetworkPolicy
from delegation.harness import DelegationHarness
from support.servers import CorporateProxy, TcpServer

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


def test_the_jvm_gets_the_private_folders_and_the_proxy_after_the_user_s_options(cli):
    command = 'echo "$JAVA_TOOL_OPTIONS"; echo "$HOME $TMPDIR ${HTTPS_PROXY##*:}"'
    lines = cli.sh(command, "--env", "JAVA_TOOL_OPTIONS=-Xmx1g").expect(0).stdout.splitlines()
    (own, *options), (home, tmp, port) = map(str.split, lines)
    wanted = {f"-Duser.home={home}", f"-Djava.io.tmpdir={tmp}", f"-Dhttps.proxyPort={port}"}
    assert own == "-Xmx1g" and wanted <= {*options}


def test_ssh_connects_through_the_proxy_to_allowed_hosts_only(cli):
    """This ssh runs the ProxyCommand of its config. tests/interop has the real one."""
    cli.program("ssh", 'eval "$(sed -n "s/%h/$3/; s/%p/22/; s/^ProxyCommand //p" "$2")"')
    with TcpServer() as echo, CorporateProxy({"git.test:22": echo.port}) as parent:
        env = {"HTTPS_PROXY": f"http://127.0.0.1:{parent.port}"}
        command = "ssh other.test; (echo hello; until [ -s out ]; do sleep 0.02; done) | "
        done = cli.sh(f"{command} ssh git.test >out", "--allow-host", "git.test:22", env=env)
    assert (cli.cwd / "out").read_text() == "hello\n"
    assert "add --allow-host other.test:22" in done.expect(0).stderr


def test_only_the_known_keys_of_allowed_hosts_are_shown(cli):
    cli.program("ssh", "")
    shown = ["git.test,alias key", "[git.test]:2222 key", "|1|salt|hash key", "@revoked * key"]
    hidden = ["private.test key", "[git.test]:23 key", "# git.test", ""]
    cli.write(cli.home / ".ssh/known_hosts", "\r\n".join(hidden + shown))
    rules = ("--allow-host", "git.test:22", "--allow-host", "git.test:2222")
    assert cli.sh("cat ~/.agentrun/ssh/known_hosts", *rules).stdout.splitlines() == shown
    assert cli.sh("cat ~/.agentrun/ssh/known_hosts", "--allow-host", "@npm").expect(0).stdout == ""


BROWSERS = "Library/Caches/ms-playwright" if sys.platform == "darwin" else ".cache/ms-playwright"


@pytest.mark.parametrize("named", [False, True])
def test_playwright_s_browsers_are_read_only_and_more_can_be_installed(cli, named):
    folder = cli.root / "browsers" if named else cli.home / BROWSERS
    cli.program(folder / "chromium-1/chrome", "echo started")
    command = f"cd ~/{BROWSERS} && chromium-1/chrome && mkdir firefox-2 && ! touch chromium-1/new"
    done = cli.sh(command, env={"PLAYWRIGHT_BROWSERS_PATH": named and folder})
    assert done.expect(0).stdout == "started\n" and os.listdir(folder) == ["chromium-1"]


def test_a_link_in_a_delegation_s_cache_does_not_redirect_the_browsers(cli):
    cli.repo()
    cli.write(cli.home / BROWSERS / "chromium-1/chrome", "")
    outside = cli.folder("outside")
    setup = f"test -e ~/{BROWSERS}/chromium-1/chrome && rm -r ~/{BROWSERS}"
    setup += f" && ln -s {outside} ~/{BROWSERS}"
    DelegationHarness(cli).delegate("touch new", "--setup", setup, "--setup", "true")
    assert os.listdir(outside) == []


@pytest.mark.parametrize(
    ("preset", "hosts"),
    [
        ("@go", "storage.googleapis.com"),
        ("@npm", "repo.yarnpkg.com"),
        ("@maven", "repo.maven.apache.org repo1.maven.org"),
        ("@gradle", "repo.maven.apache.org plugins.gradle.org plugins-artifacts.gradle.org"),
        ("@gradle", "services.gradle.org github.com release-assets.githubusercontent.com"),
    ],
)
def test_a_preset_covers_the_hosts_that_its_tools_are_redirected_to(preset, hosts):
    assert all(NetworkPolicy.of(None, [preset]).grant(host, 443) for host in hosts.split())
