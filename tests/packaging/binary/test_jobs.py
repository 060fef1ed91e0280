"""The binary does all that the wheel does. packaging/test.sh puts it through more of the suite."""

import json
import os
import re
import shutil
import signal
import sys
import zipfile
from pathlib import Path

import pytest

from agentrun.testing.model_server import ModelServer
from support.clis import RUNTIMES, provider_args
from support.fakes import INIT, RUN, emit, fake_claude, result
from support.harness import KEY, wait_for
from support.install import call
from support.programs import ROOT

BINARY = Path(os.environ["TEST_BINARY"])


def tool_errors(done):
    return [tool["error"] for tool in done.expect(0).of("tool")]


@pytest.mark.cli("codex")
def test_at_its_first_start_it_runs_a_real_cli_in_the_sandbox(cold):
    done = cold.run("codex", "--script", "demo", "--prompt", "Go.")
    assert tool_errors(done) == [False]
    assert done.events[0]["sandbox"] != "none"
    cold.expect_nothing_left()


@pytest.mark.cli("claude")
def test_it_reaches_a_provider_over_tls(warm):
    with ModelServer([{"say": "Über TLS."}], key=KEY, tls=True) as server:
        args = [*provider_args(RUNTIMES["claude-code"], server), "--prompt", "Go."]
        assert warm.run(*args).expect(1).end["failure"] == "network"
        trusting = warm.run(*args, env={"SSL_CERT_FILE": server.ca_file})
    assert trusting.expect(0).end["result"] == "Über TLS."


@pytest.mark.cli("codex")
def test_it_delegates_and_applies(warm):
    warm.repo({"answer": "41\n"})
    script = warm.script({"run": "echo 42 > answer"}, {"say": "Done."})
    task = ["--scope", "answer", "--check", "grep -q 42 answer", "--prompt", "Correct it."]
    done = warm.run("delegate", "--agent", "codex", "--script", script, *task).expect(0)
    receipt = json.loads(done.stdout.splitlines()[-1])
    branch = warm.run("apply", receipt["id"]).expect(0).stdout.strip()
    assert warm.git("show", f"{branch}:answer") == "42\n"


@pytest.mark.cli("codex")
def test_a_detached_execution_outlives_its_caller_and_the_file_that_started_it(warm):
    own = shutil.copy(BINARY, warm.bin / "agentrun")
    work = warm.run("work", "create", "Wait").expect(0).stdout.strip()
    script = warm.script({"run": "until [ -e go ]; do sleep 0.05; done; touch done"}, {"say": "Ok"})
    start = ["work", "start", work, "agent", "--", "codex", "--script", script, "--prompt", "Go."]
    execution = warm.run(*start, executable=own).expect(0).stdout.strip()
    os.unlink(own)
    (warm.cwd / "go").touch()
    warm.run("execution", "wait", execution).expect(0)
    assert (warm.cwd / "done").exists()


@pytest.mark.sandbox
@pytest.mark.install
def test_it_loads_the_example_plugins_from_a_folder(warm):
    examples = ROOT / "examples"
    folder = warm.root / "plugins"
    pip = [sys.executable, "-m", "pip", "install", "--target", folder]
    call(*pip, examples / "adapter", examples / "provider")
    shutil.copy(examples / "adapter/bin/acme", warm.bin)
    task = ["acme", "--script", "demo", "--prompt", "Go."]
    assert "unknown" in warm.run(*task).rejection()

    warm.env["AGENTRUN_PLUGIN_PATH"] = str(folder)
    assert tool_errors(warm.run(*task)) == [False]
    work = warm.run("work", "create", "Wait").expect(0).stdout.strip()
    execution = warm.run("work", "start", work, "await-file", "--", "here").expect(0).stdout.strip()
    (warm.cwd / "here").touch()
    warm.run("execution", "wait", execution).expect(0)


@pytest.mark.install
def test_the_hint_for_a_missing_extra_makes_it_work(warm):
    shutil.copy(ROOT / "tests/work/graphs.py", warm.cwd)
    work = warm.run("work", "create", "Review").expect(0).stdout.strip()
    start = ["work", "start", work, "langgraph", "--", "graphs.py:review"]
    start += ["--input", '{"trail": []}']
    cause, _, command = warm.run(*start).expect(2).stderr.partition("; install it with: ")
    assert cause.endswith("needs agentrun's extra `langgraph`")

    path = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    said = call("sh", "-c", f"{command}\nprintenv AGENTRUN_PLUGIN_PATH", env=os.environ | path)
    warm.env["AGENTRUN_PLUGIN_PATH"] = said.splitlines()[-1]
    execution = warm.run(*start).expect(0).stdout.strip()
    wait_for(
        lambda: "Publish the notes?" in warm.run("execution", "logs", execution).stdout,
        "the graph's question",
    )


def test_it_holds_every_file_of_the_wheel(cache):
    (wheel,) = BINARY.parent.glob("*.whl")
    (internal,) = cache.glob("agentrun-unpacked/*/_internal")
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/RECORD")]
        assert "agentrun/batch/report/page.html" in names
        assert [n for n in names if (internal / n).read_bytes() != archive.read(n)] == []


def test_each_of_its_modules_and_what_a_plugin_may_need_can_be_imported(warm, probe):
    source = """
import importlib, pathlib, sys
top = pathlib.Path(sys._MEIPASS)
ours = [".".join(p.relative_to(top).with_suffix("").parts) for p in top.glob("agentrun*/**/*.py")]
standard = "asyncio bz2 configparser ctypes decimal email.mime.text glob http.server lzma pty "
standard += "logging.handlers sqlite3 termios urllib.request uuid xml.etree.ElementTree zoneinfo"
for name in [*ours, *standard.split(), "zstandard", "pydantic_core", "rpds", "encodings.idna"]:
    try:
        name.endswith("__main__") or importlib.import_module(name.removesuffix(".__init__"))
    except ModuleNotFoundError as error:
        print(error.name.partition(".")[0])
print(len(ours))
"""
    said = (
        warm.run("probing", "--prompt=Go.", env={"AGENTRUN_PLUGIN_PATH": probe(source)})
        .expect(0)
        .stdout.split()
    )
    assert int(said.pop()) > 100
    extras = {"fsspec", "langchain_core", "langgraph", "mcp", "opentelemetry", "temporalio"}
    assert set(said) <= extras | {"pytest"}


@pytest.mark.parametrize("sandbox", ["off", pytest.param("on", marks=pytest.mark.sandbox)])
@pytest.mark.parametrize(
    "own",
    [{}, {"LD_LIBRARY_PATH": "/my/lib", "VIRTUAL_ENV": "/my/venv", "_PYI_ARCHIVE_FILE": "/my/app"}],
    ids=["plain", "the caller's own"],
)
def test_an_agents_environment_is_what_the_wheel_would_give(warm, sandbox, own):
    def seen(executable):
        command = ["exec", "--sandbox", sandbox, "--inherit-env", "--", "env"]
        lines = warm.run(*command, env=own, executable=executable).expect(0).stdout.splitlines()
        per_run = r"(127\.0\.0\.1:|proxyPort=)\d+|/agentrun-\d+/\w+"
        return sorted(re.sub(per_run, "", line) for line in lines)

    binarys = seen(BINARY)
    assert binarys == seen(Path(sys.executable).with_name("agentrun"))
    assert {f"{name}={value}" for name, value in own.items()} <= set(binarys)


@pytest.mark.skipif(sys.platform != "linux", reason="it is about the bundled glibc")
def test_the_callers_libraries_do_not_replace_its_own(warm):
    for name in ("libc.so.6", "libz.so.1", "libpython3.11.so.1.0"):
        warm.write(f"lib/{name}", "no library")
    env = {"LD_LIBRARY_PATH": warm.root / "lib", "LD_PRELOAD": warm.root / "lib/libz.so.1"}
    assert warm.run("runtimes", env=env).expect(0).stderr == ""


@pytest.mark.parametrize("sandbox", ["off", pytest.param("on", marks=pytest.mark.sandbox)])
def test_one_ctrl_c_to_the_whole_group_is_one(warm, sandbox):
    count = "trap 'echo INT >> got' INT; touch started; until [ -e got ]; do sleep 0.05; done"
    fake_claude(warm, emit(INIT), count, "sleep 1", emit(result()))
    process = warm.start(*RUN, "--sandbox", sandbox, start_new_session=True)
    wait_for((warm.cwd / "started").exists, "the fake CLI")
    os.killpg(process.pid, signal.SIGINT)
    assert warm.finish(process).expect(130).end["exit_code"] == 0  # a second one would kill it
    assert (warm.cwd / "got").read_text() == "INT\n"


def test_the_licences_and_the_sbom_name_all_that_it_holds(cache):
    (folder,) = cache.glob("agentrun-unpacked/*")
    text = (BINARY.parent / "THIRD-PARTY-LICENSES.txt").read_text()
    assert text == (folder / "THIRD-PARTY-LICENSES.txt").read_text()
    assert text.startswith((ROOT / "THIRD-PARTY-LICENSES.txt").read_text())

    def spelt(name):
        return name.lower().replace("_", "-")

    sbom = json.loads(Path(f"{BINARY}.cdx.json").read_text())
    listed = {(spelt(each["name"]), each["version"]) for each in sbom["components"]}
    held = [path.stem.rpartition("-") for path in folder.glob("_internal/*.dist-info")]
    own = sbom["metadata"]["component"]
    assert {(spelt(name), version) for name, _, version in held} - listed == {
        (spelt(own["name"]), own["version"])
    }
    assert {"cpython", "openssl", "pyinstaller"} <= {name for name, _ in listed}
    assert [each for each in listed if "\n{} {}".format(*each) not in text.lower()] == []
