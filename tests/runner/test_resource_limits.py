"""--max-memory and --max-processes. Every program here stops growing by itself."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentrun
from agentrun._base.resources import format_size, parse_size
from agentrun.runner.limits.process_tree import ProcessTree
from batch.harness import WRITE, BatchHarness
from delegation.harness import DelegationHarness
from support.fakes import INIT, RUN, emit, fake_claude, result
from support.harness import wait_for

pytestmark = pytest.mark.tool("perl")

#: Each takes about three times what `LIMITS` allow, and keeps it for a minute.
EAT = {
    "memory": """perl -e '$n = 150 << 20; $x = "x"; $x x= $n; sleep 60'""",
    "processes": "for i in $(seq 60); do sleep 60 & done; wait",
}
LIMITS = ("--max-memory", "50M", "--max-processes", "20")
#: As in a container, the cgroups are read-only.
NO_CGROUPS = [shutil.which("bwrap"), "--dev-bind", "/", "/", "--die-with-parent"]
NO_CGROUPS += ["--ro-bind", "/sys/fs/cgroup", "/sys/fs/cgroup"]
BACK_ENDS = {"off": ("--sandbox", "off"), "on": ()}
if sys.platform == "linux":
    BACK_ENDS["landlock"] = ("--sandbox-backend", "landlock")

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
each_resource = pytest.mark.parametrize("resource", EAT)


def v1_folders(pid="self"):
    lines = Path(f"/proc/{pid}/cgroup").read_text()
    found = re.findall(r"^\d+:(memory|pids):(.*)$", lines, re.MULTILINE)
    return [Path(f"/sys/fs/cgroup/{name}{path}") for name, path in found]


HAS_CGROUPS = sys.platform == "linux" and sum(os.access(f, os.W_OK) for f in v1_folders()) == 2
needs_cgroups = pytest.mark.skipif(not HAS_CGROUPS, reason="needs a writable cgroup v1")


@pytest.fixture(params=[pytest.param("cgroup", marks=needs_cgroups), "polling"])
def mechanism(request):
    return request.param


@pytest.fixture
def prefix(mechanism):
    return NO_CGROUPS if mechanism == "polling" and sys.platform == "linux" else ()


@pytest.mark.sandbox
@pytest.mark.parametrize("back_end", BACK_ENDS)
@each_resource
def test_a_command_is_killed_at_its_limit(cli, prefix, back_end, resource):
    done = cli.sh(EAT[resource], *LIMITS, *BACK_ENDS[back_end], prefix=prefix).expect(4)
    value = LIMITS[LIMITS.index(f"--max-{resource}") + 1]
    assert done.stderr.endswith(f" than --max-{resource} {value}\n")
    cli.expect_nothing_left()


@pytest.mark.sandbox
@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_a_command_within_its_limits_is_left_alone(cli, prefix, back_end):
    """It has exactly as many processes as it may: those of the sandbox do not count."""
    command = 'sleep 0.3 & sleep 0.3 & wait; read -r line; echo "$line"; ls -A ~ >&2; exit 7'
    limits = ("--max-memory", "20M", "--max-processes", "3", *BACK_ENDS[back_end])
    done = cli.sh(command, *limits, prefix=prefix, input="its own stdin\n").expect(7)
    assert done.stdout == "its own stdin\n" and "agentrun" not in done.stderr


@linux
@pytest.mark.sandbox
def test_memory_adds_up_over_processes_even_if_they_detach(cli, prefix):
    one = EAT["memory"].replace("150", "30")
    cli.sh(f"(setsid {one} &); (setsid {one} &); sleep 60", *LIMITS, prefix=prefix).expect(4)
    cli.expect_nothing_left()


@linux
@pytest.mark.sandbox
def test_pages_that_processes_share_count_once(cli, prefix):
    forks = """perl -e '$x = "x"; $x x= 30 << 20; fork; fork; select undef, undef, undef, 0.4'"""
    cli.sh(forks, *LIMITS, prefix=prefix).expect(0)


@linux
@pytest.mark.sandbox
def test_threads_count_as_processes(cli, prefix):
    code = "import threading as t, time\n"
    code += "for _ in range(40): t.Thread(target=time.sleep, args=[60]).start()"
    python = os.path.realpath(sys.executable)
    cli.run("exec", "--max-processes", "20", "--", python, "-c", code, prefix=prefix).expect(4)


@needs_cgroups
def test_a_cgroup_notices_an_excess_that_the_command_hides(cli):
    cli.sh(f"{EAT['memory']}; exit 0", *LIMITS).expect(4)
    cli.run("exec", "--max-processes", "1", "--", "perl", "-e", "fork; exit 0").expect(4)


@needs_cgroups
def test_cgroups_are_below_our_own_and_are_removed_even_after_a_kill(cli):
    def started():
        process = cli.start("exec", *LIMITS, "--", "sh", "-c", "echo $$; exec sleep 60")
        folders = v1_folders(int(process.stdout.readline()))
        assert [folder.parent for folder in folders] == v1_folders()
        return process, folders

    killed, left = started()
    killed.kill()
    wait_for(lambda: not cli.processes(), "the command to be gone")
    process, folders = started()
    process.terminate()
    cli.finish(process).expect(143)
    assert not any(folder.exists() for folder in (*left, *folders))


@pytest.mark.sandbox
@each_resource
def test_a_run_names_its_limits_and_the_one_that_ended_it(cli, mechanism, prefix, resource):
    fake_claude(cli, emit(INIT), f"({EAT[resource]})", emit(result()))
    done = cli.run(*RUN, *LIMITS, prefix=prefix).expect(4)
    assert done.events[0]["resource_limits"] == [
        {"resource": "memory", "max": 50 << 20, "enforced_by": mechanism},
        {"resource": "processes", "max": 20, "enforced_by": mechanism},
    ]
    assert (done.end["status"], done.end["resource_limit"]) == ("limit", resource)
    assert f"--max-{resource}" in done.end["detail"]


@pytest.mark.cli("codex")
def test_a_real_cli_works_under_limits_until_its_tool_exceeds_one(cli):
    eat = EAT["memory"].replace("150", "450")
    script = cli.script({"run": "touch worked"}, {"run": eat}, {"say": "Done."})
    limits = ("--max-memory", "400M", "--max-processes", "500")
    done = cli.run("codex", "--script", script, "--prompt", "Go.", *limits).expect(4)
    assert done.end["resource_limit"] == "memory" and (cli.cwd / "worked").exists()


@pytest.mark.sandbox
def test_a_dry_run_says_how_a_limit_is_enforced(cli, mechanism, prefix):
    done = cli.sh("true", "--dry-run", "--max-memory", "1.5GiB", prefix=prefix).expect(0)
    assert f"memory limit: --max-memory 1.5G, by {mechanism}\n" in done.stdout


def test_the_python_result_names_the_limit_and_still_unpacks(cli, monkeypatch):
    monkeypatch.setattr(os, "environ", cli.env)
    executed = agentrun.execute(["sh", "-c", EAT["memory"]], cwd=cli.cwd, max_memory="50M")
    _, status = executed
    assert (status, executed.resource_limit) == ("limit", "memory")


@pytest.mark.sandbox
def test_in_a_batch_only_the_task_that_exceeds_a_limit_ends(cli, prefix):
    batch = BatchHarness(cli)
    batch.delegation.agent(WRITE, "good")
    for resource, command in EAT.items():
        batch.delegation.agent(command, resource)
    batch.write(
        batch.task("before", check=["test -e result.txt"]),
        *(batch.task(resource, agents=[f"claude:{resource}"]) for resource in EAT),
        batch.task("check", check=[EAT["memory"]]),
        batch.task("roomy", check=[EAT["processes"].replace("sleep 60", ":")], max_processes=99),
    )
    results = batch.run("--jobs", "3", *LIMITS, prefix=prefix, code=1)
    attempts = {name: each["attempts"][0] for name, each in results.items()}
    assert {n: (a["verdict"], a["failure"], a["resource_limit"]) for n, a in attempts.items()} == {
        "before": ("pass", None, None),
        "memory": ("failed", "limit", "memory"),
        "processes": ("failed", "limit", "processes"),
        "check": ("failed", "check", "memory"),
        "roomy": ("pass", None, None),
    }
    assert attempts["check"]["reason"].endswith("exceeded --max-memory")
    page = (batch.out / "report.html").read_text()
    assert all(f"Exceeded --max-{resource}" in page for resource in EAT)


@each_resource
def test_a_check_that_exceeds_a_limit_without_the_code_is_no_proof(cli, resource):
    cli.repo()
    check = f"test -e code || {{ ({EAT[resource]}); exit 1; }}"
    receipt = DelegationHarness(cli).delegate("touch code", "--check", check, *LIMITS)
    assert receipt["proof"] == "unproven"
    assert receipt["proof_reason"].endswith(f"without the new code (it exceeded --max-{resource})")
    assert receipt["attempts"][0]["proof_checks"][0]["resource_limit"] == resource


def test_setup_is_limited_too(cli):
    cli.repo()
    attempt = DelegationHarness(cli).fail("touch code", "--setup", EAT["memory"], *LIMITS)
    assert (attempt["failure"], attempt["resource_limit"]) == ("setup", "memory")
    assert "more memory than --max-memory 50M" in Path(attempt["setup"][0]["log"]).read_text()


@pytest.mark.parametrize("use_proc", [pytest.param(True, marks=linux), False])
@pytest.mark.tool("ps")
def test_a_tree_has_the_descendants_and_nothing_else(use_proc):
    command = ["sh", "-c", "exec 3<&0; sh -c 'cat <&3 & echo [$$, $!]; wait'; :"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as top:
        pids = json.loads(top.stdout.readline())
        tree = ProcessTree(top.pid, use_proc=use_proc)
        assert list(tree.scan()) == list(tree.scan()) == pids
        assert 0 < tree.exact_memory(pids) < 50 << 20


@pytest.mark.parametrize("text", ["1536M", "1.5g", " 1.5 GiB ", "1.5GB", "1572864k", 3 << 29])
def test_sizes_are_read_as_people_write_them(text):
    assert parse_size(text) == 3 << 29


@pytest.mark.parametrize("text", ["512", "0", "-1G", "1e9", "2X", "G", "1,5G", "9999T", "1iB"])
def test_a_bad_size_is_rejected_with_an_example(text):
    with pytest.raises(agentrun.Rejected, match=r"--max-memory takes a size .* 512M or 2G"):
        agentrun.execute(["true"], max_memory=text)


@given(st.integers(1, 1 << 20), st.sampled_from([20, 28, 30]), st.sampled_from([0, 1, 256]))
def test_a_formatted_size_reads_back(count, shift, extra):
    size = min((count << shift) + extra, 1 << 50)
    assert parse_size(format_size(size)) == size
