"""A batch on one machine: fallback, comparison, budget, repositories and progress."""

import json
import os
import signal
import socket
import subprocess
from xml.etree import ElementTree

import pytest

from agentrun.testing.model_server import ModelServer
from batch.office import HOLD, WRITE, statuses
from delegation.desk import CALL_MODEL, regular, verdicts
from support.lab import KEY, wait_for
from support.terminal import Terminal


def test_each_task_ends_by_itself_and_what_passed_can_be_applied(lab, office):
    bad, idle = office.agent("bad", "exit 3"), office.agent("idle", ":")
    office.write(
        office.task("no-repo", repo="gone"),
        office.task("no-clone", repo=f"file://{lab.root}/gone.git"),
        office.task("no-base", base="v404"),
        office.task("fails", check="echo 'not today'; false"),
        office.task("falls-back", agents=[bad, "claude:good"], check="test -f result.txt"),
        office.task("nobody", agents=["codex"]),
        office.task("nothing", agents=[idle], allow_no_change=True),
    )
    before = office.desk.checkout()
    results = office.run(code=1)
    assert list(statuses(results).values()) == [
        *["failed"] * 4,
        *("pass", "host-fallback-authorized", "unchanged"),
    ]
    assert office.desk.checkout() == before
    for task, cause in (
        ("no-repo", "not a folder"),
        ("no-clone", "cannot fetch"),
        ("no-base", "v404"),
    ):
        assert cause in results[task]["reason"] and cause in office.last.stderr
    assert "codex is unavailable: codex is not on PATH" in office.last.stderr
    passed = results["falls-back"]
    shown = json.loads(lab.run("show", passed["id"], "--json").expect(0).stdout)
    assert shown == {name: passed[name] for name in shown}
    assert office.desk.apply(passed)["result.txt"] == regular(b"falls-back\n")

    executions = office.executions()
    assert {each["provider"] for each in executions} == {"delegate"}
    outcomes = sorted(each["projection"]["outcome"] for each in executions)
    assert outcomes == ["failed"] * 5 + ["succeeded"] * 2

    suite = ElementTree.parse(office.out / "junit.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["7", "4", "1"]
    assert "not today" in suite.find("testcase[@name='fails']/failure").text


def test_once_a_batch_has_ended_the_same_command_starts_anew_on_the_new_base(office):
    office.write("one")
    first = office.run()["one"]
    moved = office.commit("later")
    second = office.run()["one"]
    assert office.starts()["one"] == 2
    assert second["id"] != first["id"] and second["base"] == moved != first["base"]
    assert [path.name for path in office.state.glob("batches/*")] == ["commands"]


def test_jobs_is_how_many_run_at_once_and_the_same_command_is_kept_out(lab, office):
    office.agent("good", f"{HOLD}; {WRITE}")
    office.write(*"abcde")
    running = office.start("--jobs", "3")
    office.wait_for_start(*"abc")
    assert "running already" in lab.run(*office.args()).expect(2).stderr
    assert sorted(office.starts()) == [*"abc"]
    assert set(statuses(office.results()).values()) == {"pending"}
    office.release()
    lab.finish(running).expect(0)
    assert office.starts() == dict.fromkeys("abcde", 1)


def test_compare_gives_every_task_to_every_agent(office):
    agents = ["claude:good", office.agent("sloppy", "touch README.bak")]
    office.write(*(office.task(id, agents=None) for id in "ab"))
    flags = [word for agent in agents for word in ("--agent", agent)]
    results = office.run("--compare", *flags, "--scope", "result.txt", code=1)
    assert statuses(results) == {
        (task, agent): status
        for task in "ab"
        for agent, status in zip(agents, ("pass", "failed"), strict=True)
    }
    assert sorted(office.log()) == ["a good", "a sloppy", "b good", "b sloppy"]


@pytest.mark.tool("curl")
def test_one_task_that_meets_a_quota_spares_all_the_others(office):
    limited = office.agent("limited", CALL_MODEL)
    office.write(*(office.task(id, agents=[limited, "claude:good"]) for id in "abc"))
    with ModelServer([{"fail": 429, "retry_after": 3600}]) as server:
        results = office.run(
            "--base-url", server.url, "--jobs", "1", env={"ANTHROPIC_API_KEY": KEY}
        )
    assert len(server.requests) == 1
    assert office.log() == ["a limited", "a good", "b good", "c good"]
    for result in results.values():
        assert verdicts(result) == [("unavailable", "quota"), ("pass", None)]


def test_no_task_starts_once_the_budget_is_spent(office):
    office.charge(costUSD=0.4)
    office.write(*"abcde")
    results = office.run("--budget", "0.8", "--jobs", "1", code=1)
    assert list(statuses(results).values()) == ["pass", "pass", "skipped", "skipped", "skipped"]
    assert sorted(office.starts()) == ["a", "b"] and "budget of $0.8" in results["c"]["reason"]
    assert [result["cost_usd"] for result in results.values()] == [0.4, 0.4, None, None, None]
    office.run("--budget", "0.4", "--jobs", "1", code=1)  # that was an end: the next night starts
    assert office.starts() == {"a": 2, "b": 1}


def test_tokens_with_no_cost_get_a_list_price_and_an_unknown_price_is_not_zero(office):
    office.write(*"ab")
    office.charge("claude-sonnet-4-5")
    results = office.run("--budget", "1", "--jobs", "1")
    assert results["a"]["cost_usd"] == pytest.approx(1000 * 3e-6 + 100 * 15e-6)
    office.charge("home-grown")
    results = office.run("--budget", "1", "--jobs", "1", code=1)
    assert (results["a"]["cost_usd"], results["b"]["status"]) == (None, "skipped")
    assert "home-grown) is not known" in results["b"]["reason"]


def test_a_url_is_cloned_once_and_its_result_applies_to_any_clone(lab, office):
    first = office.head()
    lab.git("tag", "v1")
    lab.git("checkout", "-qb", "next")
    second = office.commit("second")
    lab.git("update-ref", "refs/pull/7/head", office.commit("proposed"))
    proposed = office.head()
    lab.git("reset", "--hard", second)
    lab.git("checkout", "main")
    bases = {"HEAD": first, "next": second, "v1": first, "refs/pull/7/head": proposed}
    url = f"file://{office.repo}"
    office.write(*(office.task(f"t{n}", repo=url, base=base) for n, base in enumerate(bases)))
    results = office.run()
    assert [result["base"] for result in results.values()] == list(bases.values())
    (clone,) = office.state.glob("repos/*/*.git")
    assert (results["t1"]["origin"], results["t1"]["repo"]) == (url, str(clone))
    assert "second" in office.desk.apply(results["t1"], cwd=clone)
    lab.run("apply", results["t1"]["id"], "--repo", office.repo, "--branch", "mine").expect(0)
    assert lab.git("show", "mine:result.txt") == "t1\n"

    moved = office.commit("third")
    office.write(office.task("again", repo=url))
    assert office.run()["again"]["base"] == moved
    assert lab.git("branch", "--list", "agentrun/*", cwd=clone).strip()


def test_ctrl_c_ends_a_clone_that_hangs(lab, office):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        office.write(office.task("a", repo=f"git://127.0.0.1:{silent.getsockname()[1]}/a"))
        running = office.start()
        silent.settimeout(120)
        with silent.accept()[0]:
            running.send_signal(signal.SIGINT)
            lab.finish(running).expect(130)
            lab.expect_nothing_left()


def test_a_dry_run_tells_of_each_repository_and_starts_nothing(lab, office):
    office.write("fine", office.task("lost", copy=".env"))
    lines = lab.run(*office.args("--dry-run")).expect(1).stdout.splitlines()
    assert lines[0].startswith(f"[fine] ok {office.repo} at {office.head()[:12]}")
    assert lines[1].startswith("[lost] failed ") and ".env" in lines[1]
    assert not office.starts() and not office.out.exists()


def test_a_report_inside_the_repository_does_not_disturb_its_tasks(lab, office):
    office.out = office.repo / "report"
    office.write("a")
    (result,) = office.run().values()
    assert result["canonical_unchanged"] and result["warnings"] == []


def test_without_out_the_report_is_in_the_state_dir_and_tasks_may_come_by_a_pipe(lab, office):
    office.write("a")
    args = ("batch", "-", "--script", "demo", "--format", "text")
    lines = lab.run(*args, input=office.file.read_bytes()).expect(0).stdout.splitlines()
    (page,) = office.state.glob("batches/*/report.html")
    assert lines[1].startswith("[a] pass claude:good: 1 path changed")
    assert lines[2:] == ["[end] finished 1 pass", f"[report] {page}"]


def test_a_secret_is_in_no_file_that_the_batch_leaves(lab, office):
    secret = "made-up-secret-0123456789"
    office.script("a", f'echo "$API_TOKEN"; {WRITE}')
    office.write(office.task("a", env={"API_TOKEN": secret}, check='echo "got $API_TOKEN"; false'))
    office.run(code=1)
    assert "got [redacted]" in (office.out / "report.html").read_text()
    for path in (*office.state.rglob("*"), *office.out.iterdir()):
        assert not path.is_file() or secret.encode() not in path.read_bytes(), path


def test_a_reader_that_stalls_or_leaves_holds_up_no_task(lab, office):
    office.write(*"ab")
    source, sink = os.pipe()
    os.set_blocking(sink, False)
    with pytest.raises(BlockingIOError):
        while True:
            os.write(sink, b"x" * 4096)
    os.set_blocking(sink, True)
    running = office.start("--jobs", "1", stdout=sink, stderr=subprocess.DEVNULL)
    os.close(sink)
    office.wait_for_start("b")
    wait_for(lambda: statuses(office.results()) == {"a": "pass", "b": "pass"}, "the report")
    os.close(source)
    lab.finish(running).expect(0)


def test_a_terminal_shows_progress_and_no_agent_can_write_to_it(lab, office):
    office.script("slow", f"{HOLD}; {WRITE}")
    office.write(office.task("quick", check="false \x1b]0;title\x07"), "slow")
    with Terminal(lab, *office.args(), columns=160) as terminal:
        rows = terminal.wait_for("1/2  1 did not pass", "slow  claude:good")
        assert any(row.startswith("[quick] failed") for row in rows)
        office.release()
        assert terminal.finish() == 1
        assert terminal.rows[-2] == "[end] finished 1 pass, 1 failed"
        assert not any("━" in row for row in terminal.rows) and b"\x1b]" not in terminal.written


@pytest.mark.cli("claude", "codex", "pi")
def test_real_clis_are_compared(lab, office):
    (lab.bin / "claude").unlink()
    script = lab.script({"run": "echo 'print(2)' > src/app.py"}, {"say": "Done."})
    agents = ["claude", "codex", "pi"]
    check = "git log && grep -x 'print(2)' src/app.py"
    office.write(office.task("right", repo=f"file://{office.repo}", agents=agents, check=check))
    results = office.run("--script", script, "--compare", "--scope", "src/", "--budget", "5")
    assert statuses(results) == {("right", agent): "pass" for agent in agents}
    for result in results.values():
        assert office.desk.apply(result, cwd=result["repo"])["src/app.py"] == regular(b"print(2)\n")
        assert result["cost_usd"] > 0
