"""What is imported before the spawn decides how long start-up takes."""

import sys

import pytest

from support.fakes import RUN, fake_claude

HEAVY = {"asyncio", "h11", "importlib.metadata", "jsonschema", "pydantic", "rich", "shutil"}
HEAVY |= {"genai_prices", "sqlite3", "ssl", "subprocess", "dotenv", "pathlib", "agentrun_codex"}
HEAVY |= {"argparse", "agentrun.events", "agentrun.runner.output.translator"}
SPY = """
import sys
from agentrun.cli.main import main
def spy(event, _):
    if event == "os.posix_spawn":
        print(*sys.modules, file=sys.stderr)
sys.addaudithook(spy)
sys.exit(main())
"""


@pytest.mark.parametrize("sandbox", ["off", pytest.param("on", marks=pytest.mark.sandbox)])
@pytest.mark.parametrize(
    ("args", "also"), [(RUN, set()), (("exec", "--", "true"), {"dataclasses", "json", "pluggy"})]
)
def test_nothing_heavy_is_imported_before_the_spawn(cli, sandbox, args, also):
    fake_claude(cli)
    cli.run("exec", "--sandbox", sandbox, "--", "true").expect(0)  # the first start has a trial
    done = cli.run("-c", SPY, *args, executable=sys.executable, env={"AGENTRUN_SANDBOX": sandbox})
    modules = set(done.expect(0).stderr.split())
    if sys.version_info >= (3, 14):
        modules.discard("dataclasses")  # argparse imports it, for its colours
    assert "agentrun.runner.setup.sandbox_setup" in modules and not modules & (HEAVY | also)


WHEN_IMPORTED = """
import sys
from agentrun.cli.main import main
module = sys.argv.pop(1)
def spy(event, args):
    if event == "import" and args[0] == module:
        open("imported", "w").close()
sys.addaudithook(spy)
sys.exit(main())
"""


@pytest.mark.parametrize(
    ("module", "args"),
    [
        ("shutil", ("exec", "--timeout", "60", "--", "codex")),
        ("genai_prices", ("codex", "--timeout", "60", "--script", "demo", "--prompt", "Go.")),
    ],
)
def test_what_the_end_needs_is_imported_while_the_command_runs(cli, module, args):
    cli.program("codex", "until [ -e imported ]; do sleep 0.05; done; touch seen")
    cli.run("-c", WHEN_IMPORTED, module, *args, executable=sys.executable)
    assert (cli.cwd / "seen").exists()


def test_the_quick_exit_still_joins_threads_calls_exit_handlers_and_flushes(cli):
    code = """
import atexit, sys, threading
from agentrun.cli import main
def late():
    threading.main_thread().join()
    print("thread", end=" ")
def run():
    atexit.register(print, "handler", end="")
    threading.Thread(target=late).start()
    return 7
main.main = run
sys.exit(main.program())
"""
    done = cli.run("-c", code, "exec", executable=sys.executable)
    assert done.expect(7).stdout == "thread handler"
