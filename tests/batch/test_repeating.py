"""One task for several repositories, several tries of a task, and a retry of what failed."""

import json
import re
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.batch.report.summary import AgentSummary
from batch.harness import HOLD, WRITE, statuses

CHECK = "test -e result.txt"
WRONG = "echo > other.txt"


def lines(folder):
    return list(map(json.loads, (folder / "results.jsonl").read_text().splitlines()))


def test_repos_gives_one_task_for_each(cli, batch):
    for folder in ("shop", "old/api", "new/api"):
        cli.repo({"README": folder}, cwd=cli.folder(folder))
    file = cli.write(
        "tasks.toml",
        """
        [defaults]
        repos = ["shop", "old/api", "new/api", "./shop"]
        agents = ["claude:good"]
        prompt = "Do @a@"
        [[task]]
        id = "a"
        [[task]]
        id = "b"
        repo = "shop"
        """,
    )
    cli.run("batch", file, "--script", "demo", "--out", batch.out).expect(0)
    assert {name: each["origin"] for name, each in batch.results().items()} == {
        "a/shop": f"{cli.root}/shop",
        "a/old/api": f"{cli.root}/old/api",
        "a/new/api": f"{cli.root}/new/api",
        "b": f"{cli.root}/shop",
    }
    assert len({each["base"] for each in batch.results().values()}) == 3


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"repos": ["a"]}, "`repos` comes with a `repo`"),
        ({"repo": None, "repos": []}, "`repos` takes a list"),
        ({"repo": None, "repos": "a"}, "`repos` takes a list"),
        ({"repo": None, "repos": ["https://me:made-up@example.com/a"]}, "contains a credential"),
    ],
)
def test_bad_repos_are_rejected(batch, fields, cause):
    batch.write(batch.task("a", **fields))
    assert cause in batch.rejection()


def test_tries_repeat_each_task_and_give_pass_at_k(cli, batch):
    batch.charge(costUSD=0.5)
    batch.script("rare", f"if mkdir {cli.root}/once; then {WRITE}; else {WRONG}; fi")
    batch.write(*(batch.task(id, check=CHECK) for id in ("always", "rare")))
    done = cli.run(*batch.args("--tries", "3", "--jobs", "1", "--format", "text")).expect(1)
    assert [(each["task"], each["try_number"], each["status"]) for each in lines(batch.out)] == [
        *(("always", number, "pass") for number in (1, 2, 3)),
        *(("rare", 1, "pass"), ("rare", 2, "failed"), ("rare", 3, "failed")),
    ]
    assert len({each["id"] for each in lines(batch.out)}) == 6
    assert re.search(r"claude:good\W+pass@1 66% +pass@3 100% +\$0.75 per pass", done.stdout)
    assert "pass@3" in (batch.out / "report.html").read_text()
    assert 'name="rare #2"' in (batch.out / "junit.xml").read_text()

    cli.run(*batch.args("--tries", "3", "--retry-failed")).expect(1)
    assert batch.starts() == {"always": 3, "rare": 5}
    assert "pass@3" not in (batch.out / "report.html").read_text()


@given(st.lists(st.booleans(), min_size=1, max_size=7), st.integers(1, 7))
def test_pass_at_k_is_the_share_of_the_sets_of_k_tries_with_a_pass(passes, k):
    found = AgentSummary("codex", tries={"a": passes}).pass_at(k)
    sets = list(map(any, combinations(passes, k)))
    assert found == (pytest.approx(sum(sets) / len(sets)) if sets else None)


def test_a_retry_runs_only_what_did_not_pass_or_has_a_new_goal(batch):
    batch.charge(costUSD=0.5)
    batch.script("failed", WRONG)
    tasks = {id: batch.task(id, check=CHECK) for id in ("passed", "edited", "failed", "skipped")}
    batch.write(*tasks.values())
    first = batch.run("--jobs", "1", "--budget", "1.5", code=1)
    assert list(statuses(first).values()) == ["pass", "pass", "failed", "skipped"]

    batch.script("failed", WRITE)
    tasks["edited"]["prompt"] += " with more care"
    batch.write(*tasks.values())
    second = batch.run("--retry-failed", "--jobs", "1", "--budget", "1.5", "--timeout", "900")
    assert batch.starts() == {"passed": 1, "edited": 2, "failed": 2, "skipped": 1}
    assert second["passed"] == first["passed"] | {"kept": True}
    assert "result.txt" in batch.delegation.apply(second["passed"])
    assert "4 of 4 tasks passed" in (batch.out / "report.html").read_text()


def test_a_killed_retry_continues_and_needs_no_out(cli, batch):
    command = ("batch", batch.file, "--script", "demo", "--jobs", "1", "--check", CHECK)
    for id in "bc":
        batch.script(id, WRONG)
    batch.write(*"abc")
    assert "no earlier report" in cli.run(*command, "--retry-failed").expect(2).stderr
    cli.run(*command).expect(1)
    (page,) = batch.state.glob("batches/*/report.html")

    (cli.root / "starts").unlink()
    batch.script("c", f"{HOLD}; {WRITE}")
    running = cli.start(*command, "--retry-failed")
    batch.wait_for_start("c")
    running.kill()
    running.wait()
    batch.release()
    cli.run(*command, "--retry-failed").expect(1)
    assert batch.starts() == {"b": 1, "c": 2}
    assert [each["status"] for each in lines(page.parent)] == ["pass", "failed", "pass"]


def test_a_retry_with_no_usable_report_is_rejected_and_the_report_stays(cli, batch):
    def refusal():
        return cli.run(*batch.args("--retry-failed")).expect(2).stderr

    batch.write("a")
    assert "--retry-failed cannot read" in refusal()
    batch.run()
    before = (batch.out / "results.jsonl").read_text()
    batch.write("other")
    assert "has none of these tasks" in refusal()
    assert (batch.out / "results.jsonl").read_text() == before
    (batch.out / "results.jsonl").write_text(before + "{")
    assert "line 2, is not a task's result" in refusal()
