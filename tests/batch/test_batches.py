"""A batch on one machine: fallback, comparison, budget, repositories and progress."""

import json
import os
import signal
import socket
import subprocess
from xml.etree import ElementTree

import pytest

from agentrun.testing.model_server import ModelServer
from batch.harness import HOLD, WRITE, statuses
from delegation.harness import CALL_MODEL, regular, verdicts
from support.harness import KEY, wait_for
from support.terminal import Terminal


def test_each_task_ends_by_itself_and_what_passed_can_be_applied(cli, batch):
    bad, idle = batch.agent("bad", "exit 3"), batch.agent("idle", ":")
    batch.write(
        batch.task("no-repo", repo="gone"),
        batch.task("no-clone", repo=f"file://{cli.root}/gone.git"),
        batch.task("no-base", base="v404"),
        batch.task("fails", check="echo 'not today'; false"),
        batch.task("falls-back", agents=[bad, "claude:good"], check="test -f result.txt"),
        batch.task("nobody", agents=["codex"]),
        batch.task("nothing", agents=[idle], allow_no_change=True),
    )
    before = batch.delegation.checkout()
    results = batch.run(code=1)
    assert list(statuses(results).values()) == [
        *["failed"] * 4,
        *("pass", "host-fallback-authorized", "unchanged"),
    ]
    assert batch.delegation.checkout() == before
    for task, cause in (
        ("no-repo", "not a folder"),
        ("no-clone", "cannot fetch"),
        ("no-base", "v404"),
    ):
        assert cause in results[task]["reason"] and cause in batch.last.stderr
    assert "codex is unavailable: codex is not on PATH" in batch.last.stderr
    passed = results["falls-back"]
    shown = json.loads(cli.run("show", passed["id"], "--json").expect(0).stdout)
    assert shown == {name: passed[name] for name in shown}
    assert batch.delegation.apply(passed)["result.txt"] == regular(b"falls-back\n")

    executions = batch.executions()
    assert {each["provider"] for each in executions} == {"delegate"}
    outcomes = sorted(each["projection"]["outcome"] for each in executions)
    assert outcomes == ["failed"] * 5 + ["succeeded"] * 2

    suite = ElementTree.parse(batch.out / "junit.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["7", "4", "1"]
    assert "not today" in suite.find("testcase[@name='fails']/failure").text


def test_once_a_batch_has_ended_the_same_command_starts_anew_on_the_new_base(batch):
    batch.write("one")
    first = batch.run()["one"]
    moved = batch.commit("later")
    second = batch.run()["one"]
    assert batch.starts()["one"] == 2
    assert second["id"] != first["id"] and second["base"] == moved != first["base"]
    assert {path.name for path in batch.state.glob("batches/*")} == {
        "commands",
        "outputs",
        "reports",
    }


def test_jobs_is_how_many_run_at_once_and_the_same_command_is_kept_out(cli, batch):
    batch.agent("good", f"{HOLD}; {WRITE}")
    batch.write(*"abcde")
    running = batch.start("--jobs", "3")
    batch.wait_for_start(*"abc")
    assert "running already" in cli.run(*batch.args()).expect(2).stderr
    assert sorted(batch.starts()) == [*"abc"]
    assert set(statuses(batch.results()).values()) == {"pending"}
    batch.release()
    cli.finish(running).expect(0)
    assert batch.starts() == dict.fromkeys("abcde", 1)


def test_compare_gives_every_task_to_every_agent(batch):
    agents = ["claude:good", batch.agent("sloppy", "touch README.bak")]
    batch.write(*(batch.task(id, agents=None) for id in "ab"))
    flags = [word for agent in agents for word in ("--agent", agent)]
    results = batch.run("--compare", *flags, "--scope", "result.txt", code=1)
    assert statuses(results) == {
        (task, agent): status
        for task in "ab"
        for agent, status in zip(agents, ("pass", "failed"), strict=True)
    }
    assert sorted(batch.log()) == ["a good", "a sloppy", "b good", "b sloppy"]


@pytest.mark.tool("curl")
def test_one_task_that_meets_a_quota_spares_all_the_others(batch):
    limited = batch.agent("limited", CALL_MODEL)
    batch.write(*(batch.task(id, agents=[limited, "claude:good"]) for id in "abc"))
    with ModelServer([{"fail": 429, "retry_after": 3600}]) as server:
        results = batch.run("--base-url", server.url, "--jobs", "1", env={"ANTHROPIC_API_KEY": KEY})
    assert len(server.requests) == 1
    assert batch.log() == ["a limited", "a good", "b good", "c good"]
    for result in results.values():
        assert verdicts(result) == [("unavailable", "quota"), ("pass", None)]


def test_no_task_starts_once_the_budget_is_spent(batch):
    batch.charge(costUSD=0.4)
    batch.write(*"abcde")
    results = batch.run("--budget", "0.8", "--jobs", "1", code=1)
    assert list(statuses(results).values()) == ["pass", "pass", "skipped", "skipped", "skipped"]
    assert sorted(batch.starts()) == ["a", "b"] and "budget of $0.8" in results["c"]["reason"]
    assert [result["cost_usd"] for result in results.values()] == [0.4, 0.4, None, None, None]
    batch.run("--budget", "0.4", "--jobs", "1", code=1)  # that was an end: the next night starts
    assert batch.starts() == {"a": 2, "b": 1}


def test_tokens_with_no_cost_get_a_list_price_and_an_unknown_price_is_not_zero(batch):
    batch.write(*"ab")
    batch.charge("claude-sonnet-4-5")
    results = batch.run("--budget", "1", "--jobs", "1")
    assert results["a"]["cost_usd"] == pytest.approx(1000 * 3e-6 + 100 * 15e-6)
    batch.charge("home-grown")
    results = batch.run("--budget", "1", "--jobs", "1", code=1)
    assert (results["a"]["cost_usd"], results["b"]["status"]) == (None, "skipped")
    assert "home-grown) is not known" in results["b"]["reason"]


def test_a_url_is_cloned_once_and_its_result_applies_to_any_clone(cli, batch):
    first = batch.head()
    cli.git("tag", "v1")
    cli.git("checkout", "-qb", "next")
    second = batch.commit("second")
    cli.git("update-ref", "refs/pull/7/head", batch.commit("proposed"))
    proposed = batch.head()
    cli.git("reset", "--hard", second)
    cli.git("checkout", "main")
    bases = {"HEAD": first, "next": second, "v1": first, "refs/pull/7/head": proposed}
    url = f"file://{batch.repo}"
    batch.write(*(batch.task(f"t{n}", repo=url, base=base) for n, base in enumerate(bases)))
    results = batch.run()
    assert [result["base"] for result in results.values()] == list(bases.values())
    (clone,) = batch.state.glob("repos/*/*.git")
    assert (results["t1"]["origin"], results["t1"]["repo"]) == (url, str(clone))
    assert "second" in batch.delegation.apply(results["t1"], cwd=clone)
    cli.run("apply", results["t1"]["id"], "--repo", batch.repo, "--branch", "mine").expect(0)
    assert cli.git("show", "mine:result.txt") == "t1\n"

    moved = batch.commit("third")
    batch.write(batch.task("again", repo=url))
    assert batch.run()["again"]["base"] == moved
    assert cli.git("branch", "--list", "agentrun/*", cwd=clone).strip()


def test_ctrl_c_ends_a_clone_that_hangs(cli, batch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        batch.write(batch.task("a", repo=f"git://127.0.0.1:{silent.getsockname()[1]}/a"))
        running = batch.start()
        silent.settimeout(120)
        with silent.accept()[0]:
            running.send_signal(signal.SIGINT)
            cli.finish(running).expect(130)
            cli.expect_nothing_left()


def test_a_dry_run_reports_each_repository_and_starts_nothing(cli, batch):
    batch.write("fine", batch.task("lost", copy=".env"))
    lines = cli.run(*batch.args("--dry-run")).expect(1).stdout.splitlines()
    assert lines[0].startswith(f"[fine] ok {batch.repo} at {batch.head()[:12]}")
    assert lines[1].startswith("[lost] failed ") and ".env" in lines[1]
    assert not batch.starts() and not batch.out.exists()


def test_a_report_inside_the_repository_does_not_disturb_its_tasks(cli, batch):
    batch.out = batch.repo / "report"
    batch.write("a")
    (result,) = batch.run().values()
    assert result["canonical_unchanged"] and result["warnings"] == []


def test_without_out_the_report_is_in_the_state_dir_and_tasks_may_come_by_a_pipe(cli, batch):
    batch.write("a")
    args = ("batch", "-", "--script", "demo", "--format", "text")
    lines = cli.run(*args, input=batch.file.read_bytes()).expect(0).stdout.splitlines()
    (page,) = batch.state.glob("batches/*/report.html")
    assert lines[1].startswith("[a] pass claude:good: 1 path changed")
    assert lines[2] == "[proof] passed, but not proven: 1 unproven"
    assert lines[3:] == ["[end] finished 1 pass", f"[report] {page}"]


def test_a_secret_is_in_no_file_that_the_batch_leaves(cli, batch):
    secret = "made-up-secret-0123456789"
    batch.script("a", f'echo "$API_TOKEN"; {WRITE}')
    batch.write(batch.task("a", env={"API_TOKEN": secret}, check='echo "got $API_TOKEN"; false'))
    batch.run(code=1)
    assert "got [redacted]" in (batch.out / "report.html").read_text()
    for path in (*batch.state.rglob("*"), *batch.out.iterdir()):
        assert not path.is_file() or secret.encode() not in path.read_bytes(), path


def test_a_reader_that_stalls_or_leaves_delays_no_task(cli, batch):
    batch.write(*"ab")
    source, sink = os.pipe()
    os.set_blocking(sink, False)
    with pytest.raises(BlockingIOError):
        while True:
            os.write(sink, b"x" * 4096)
    os.set_blocking(sink, True)
    running = batch.start("--jobs", "1", stdout=sink, stderr=subprocess.DEVNULL)
    os.close(sink)
    batch.wait_for_start("b")
    wait_for(lambda: statuses(batch.results()) == {"a": "pass", "b": "pass"}, "the report")
    os.close(source)
    cli.finish(running).expect(0)


def test_a_terminal_shows_progress_and_no_agent_can_write_to_it(cli, batch):
    batch.script("slow", f"{HOLD}; {WRITE}")
    batch.write(batch.task("quick", check="false \x1b]0;title\x07"), "slow")
    with Terminal(cli, *batch.args(), columns=160) as terminal:
        rows = terminal.wait_for("1/2  1 did not pass", "slow  claude:good")
        assert any(row.startswith("[quick] failed") for row in rows)
        batch.release()
        assert terminal.finish() == 1
        assert terminal.rows[-2] == "[end] finished 1 pass, 1 failed"
        assert not any("━" in row for row in terminal.rows) and b"\x1b]" not in terminal.written


@pytest.mark.cli("claude", "codex", "pi")
def test_real_clis_are_compared(cli, batch):
    (cli.bin / "claude").unlink()
    script = cli.script({"run": "echo 'print(2)' > src/app.py"}, {"say": "Done."})
    agents = ["claude", "codex", "pi"]
    check = "git log && grep -x 'print(2)' src/app.py"
    batch.write(batch.task("right", repo=f"file://{batch.repo}", agents=agents, check=check))
    results = batch.run("--script", script, "--compare", "--scope", "src/", "--budget", "5")
    assert statuses(results) == {("right", agent): "pass" for agent in agents}
    for result in results.values():
        assert batch.delegation.apply(result, cwd=result["repo"])["src/app.py"] == regular(
            b"print(2)\n"
        )
        assert result["cost_usd"] > 0
