"""Machines that are not the developer's: a deleted folder, a legacy locale, tight limits."""

import json
import os
import sys

import pytest

from support.fakes import RUN, emit, fake_claude, result

#: Python's file system encoding is then ASCII, which stands for any that is not UTF-8.
LEGACY_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
each_sandbox = pytest.mark.parametrize(
    "sandbox", ["off", pytest.param("on", marks=pytest.mark.sandbox)]
)


def after(commands):
    """A prefix that runs them in the shell that then becomes agentrun."""
    return ("/bin/bash", "-c", f'{commands}; exec "$@"', "bash")


def test_a_relative_path_in_a_deleted_folder_is_rejected(cli):
    fake_claude(cli)
    gone = after("mkdir gone; cd gone; rmdir ../gone")
    done = cli.run(*RUN, "--cwd", cli.cwd, "--path", "bin", prefix=gone)
    assert "the current folder no longer exists" in done.rejection()
    cli.run(*RUN, "--cwd", cli.cwd, prefix=gone).expect(0)


@each_sandbox
def test_a_python_that_was_built_for_an_old_c_library_works(cli, sandbox):
    """As conda's is."""
    code = """
import os, signal, sys
for name in ("memfd_create", "pidfd_open", "pidfd_send_signal", "copy_file_range"):
    vars(os).pop(name, None), vars(signal).pop(name, None)
from agentrun.cli.main import main
sys.exit(main())
"""
    fake_claude(cli)
    done = cli.run("-c", code, *RUN, "--sandbox", sandbox, executable=sys.executable)
    assert done.expect(0).end["status"] == "finished"


@each_sandbox
def test_an_environment_larger_than_any_buffer_arrives_whole(cli, sandbox):
    large = {f"LARGE_{number}": "x" * 60_000 for number in range(8)}
    names = [word for name in large for word in ("--env", name)]
    assert cli.sh("echo ${#LARGE_7}", *names, "--sandbox", sandbox, env=large).stdout == "60000\n"


@each_sandbox
def test_a_legacy_locale_passes_text_whole_and_still_redacts(cli, sandbox):
    secret = "ひみつのことばですよ"
    copy = 'cp ~/system-prompt.md .; printf %s "$1$MY_TOKEN" > token; echo "$MY_TOKEN" >&2'
    fake_claude(cli, "shift $(($# - 1))", copy, emit(result()))
    config = 'append_system_prompt = "Sé 短く"\nargs = ["引数"]\nenv_file = "鍵.env"\n'
    cli.write("鍵.env", f"MY_TOKEN={secret}\n")
    args = ("--config", cli.write("config.toml", config), "--sandbox", sandbox)
    assert cli.run(*RUN, *args, env=LEGACY_LOCALE).expect(0).stderr == "[redacted]\n"
    assert (cli.cwd / "system-prompt.md").read_text() == "Sé 短く"
    assert (cli.cwd / "token").read_text() == f"引数{secret}"


@pytest.mark.skipif(sys.platform != "linux", reason="macOS has no such names")
@each_sandbox
def test_a_folder_whose_name_is_not_utf_8_works(cli, sandbox):
    fake_claude(cli, "touch made", emit(result()))
    folder = cli.folder(os.fsdecode(b"caf\xe9"))
    done = cli.run(*RUN, "--cwd", folder, "--path", folder, "--sandbox", sandbox).expect(0)
    assert done.events[0]["cwd"].endswith("caf\ufffd") and (folder / "made").exists()


@pytest.mark.parametrize("sandbox", ["off", pytest.param("relax", marks=pytest.mark.sandbox)])
@pytest.mark.parametrize("limit", [8, 12, 16, 20])
def test_too_few_descriptors_give_the_fix_and_never_a_run_without_a_sandbox(cli, sandbox, limit):
    fake_claude(cli)
    done = cli.run(*RUN, "--sandbox", sandbox, prefix=after(f"ulimit -n {limit}"))
    assert "raise `ulimit -n`" in done.end["detail"] or done.end["status"] == "finished"
    assert "Traceback" not in done.stderr
    assert sandbox == "off" or "none" not in [start["sandbox"] for start in done.of("start")]


def test_a_descriptor_above_the_limit_is_named(cli):
    fake_claude(cli)
    done = cli.run(*RUN, prefix=after("exec 200</dev/null; ulimit -n 100"))
    assert done.rejection() == "the caller left descriptor 200 open; raise `ulimit -n`"


def test_the_python_api_raises_rejected_for_what_the_system_refuses(cli):
    program = (
        "import agentrun, os; os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone')\n"
        "try: agentrun.execute(['true'], cwd='/', path=['bin'])\n"
        "except agentrun.Rejected as error: print(error)"
    )
    # Without -P, Python 3.13.0 itself fails to import `socket` in a folder that is gone.
    done = cli.run("-P", "-c", program, executable=sys.executable)
    assert "no longer exists" in done.expect(0).stdout


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
@pytest.mark.parametrize("args", [("--version",), ("exec", "--dry-run", "--", "true")])
def test_a_full_stdout_is_one_line(cli, args):
    done = cli.run(*args, prefix=after("exec >/dev/full")).expect(1)
    assert done.stderr == "agentrun: No space left on device; free some disk space\n"


@pytest.mark.sandbox
def test_an_empty_runtime_dir_hides_nothing(cli):
    beside = cli.write(cli.cwd / "beside", "seen")
    options = ("--cwd", cli.folder("project/inner"), "--allow-read", cli.root)
    done = cli.sh(f"cat {beside}", *options, prefix=after("export XDG_RUNTIME_DIR="))
    assert done.expect(0).stdout == "seen"


@pytest.mark.sandbox
def test_a_run_that_starts_in_home_as_under_cron_is_warned(cli):
    fake_claude(cli)
    (warning,) = cli.run(*RUN, cwd=cli.home).expect(0).of("warning")
    assert "can change your whole home" in warning["message"]
    assert cli.run(*RUN, "--cwd", ".", cwd=cli.home).expect(0).of("warning") == []


def test_a_denial_that_no_sandbox_enforces_gives_a_warning(cli):
    fake_claude(cli)
    done = cli.run(*RUN, "--deny-read", cli.home).expect(0)
    assert done.events[0]["deny_read"] == []
    assert "--deny-read hides nothing" in json.dumps(done.of("warning"))
