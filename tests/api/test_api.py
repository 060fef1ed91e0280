import asyncio
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

import agentrun
from support.fakes import INIT, emit, fake_claude, result, said


@pytest.fixture
def options(cli):
    with mock.patch.dict(os.environ, cli.env, clear=True):
        yield {"cwd": cli.cwd, "script": "demo"}
    cli.expect_nothing_left()


def hang(cli):
    fake_claude(cli, emit(INIT, said("Working.")), "sleep 999")


def test_a_run_gives_its_events_and_its_end(cli, options):
    fake_claude(cli, "echo noise >&2", emit(said("Hi."), result()))
    events, stderr, handlers = [], [], list(map(signal.getsignal, (signal.SIGINT, signal.SIGTERM)))
    end = agentrun.run("claude", "Go.", on_event=events.append, on_stderr=stderr.append, **options)
    assert [event.type for event in events] == ["start", "prompt", "text", "end"]
    assert (end, end.status, end.result, stderr) == (events[-1], "finished", "Done.", [b"noise\n"])
    assert handlers == list(map(signal.getsignal, (signal.SIGINT, signal.SIGTERM)))


def test_a_failed_run_is_a_result_and_a_bad_request_raises(cli, options):
    fake_claude(cli, "exit 1")
    assert agentrun.run("claude", "Go.", **options).status == "failed"
    for bad, cause in [({"timout": 1}, "did you mean"), ({"timeout": True}, "a number")]:
        with pytest.raises(agentrun.Rejected, match=cause):
            agentrun.run("claude", "Go.", **options, **bad)
    with pytest.raises(agentrun.Rejected, match="either a prompt"):
        agentrun.run("claude", **options)


def test_an_exception_from_a_callback_stops_the_run(cli, options):
    hang(cli)
    with pytest.raises(ZeroDivisionError):
        agentrun.run("claude", "Go.", on_event=lambda e: e.type == "text" and 1 / 0, **options)
    assert cli.processes() == []


def test_a_lack_of_threads_ends_the_run_and_names_the_fix(cli, options, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")  # root is exempt from `ulimit -u`

    hang(cli)
    monkeypatch.setattr("agentrun.runner.supervise.Supervisor.run", refuse)
    end = agentrun.run("claude", "Go.", **options)
    assert end.failure == "sandbox" and "cannot start a thread; raise `ulimit -u`" in end.detail


def test_a_character_on_stderr_may_be_split_over_two_writes(cli, options):
    chunks, seen = [], cli.cwd / "seen"
    first, second = r"printf 'a\345\244' >&2", r"printf '\247\345' >&2"
    fake_claude(cli, first, f"until [ -e {seen} ]; do sleep 0.05; done", second, emit(result()))
    agentrun.run("claude", "Go.", on_stderr=lambda b: (chunks.append(b), seen.touch()), **options)
    assert "".join(chunk.decode(errors="replace") for chunk in chunks) == "a大\ufffd"


def test_a_flag_interrupts_the_run(cli, options):
    hang(cli)
    flag = threading.Event()
    end = agentrun.run("claude", "Go.", on_event=lambda _: flag.set(), cancel=flag, **options)
    assert end.status == "interrupted"


def test_a_dry_run_and_a_plain_command(cli, options):
    fake_claude(cli)
    assert agentrun.dry_run("claude", "Go.", **options).startswith("command: ")
    with open(cli.root / "out", "w") as out:
        done = agentrun.execute(["sh", "-c", "echo $A; exit 4"], stdout=out, env={"A": "b"})
    assert (done.exit_code, done.status, (cli.root / "out").read_text()) == (4, "failed", "b\n")


def test_async_iteration_cancel_and_result(cli, options):
    hang(cli)

    async def main():
        kinds = []
        async with agentrun.start("claude", "Go.", **options) as run:
            async for event in run:
                kinds.append(event.type)
                if event.type == "text":
                    run.cancel()
            return kinds, (await run.result()).status

    assert asyncio.run(main()) == (["start", "prompt", "text", "end"], "interrupted")


def test_a_result_can_be_awaited_without_reading_events(cli, options):
    fake_claude(cli, emit(said("x" * 50_000)) + " | sed 'p;p;p;p' | sed 'p;p;p;p;p;p;p;p;p'")

    async def main():
        async with agentrun.start("claude", "Go.", **options) as run:
            return (await run.result()).status, len([event async for event in run])

    assert asyncio.run(main()) == ("failed", 53)


def test_leaving_the_block_or_cancelling_the_task_stops_the_run(cli, options):
    hang(cli)

    async def use(entered, stay):
        async with agentrun.start("claude", "Go.", **options) as run:
            entered.set()
            if stay:
                await run.result()

    async def main():
        await use(asyncio.Event(), stay=False)
        assert cli.processes() == []
        task = asyncio.create_task(use(entered := asyncio.Event(), stay=True))
        await entered.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert cli.processes() == []
        with pytest.raises(agentrun.Rejected):
            async with agentrun.start("no-such-runtime", "Go."):
                pytest.fail("it was entered")

    asyncio.run(main())


@pytest.mark.sandbox
def test_many_runs_from_threads_cross_no_events_and_leak_nothing(cli, options):
    cli.repo()
    fake_claude(cli, emit(said("NAME"), result("NAME")) + ' | sed "s/NAME/$NAME/"')

    def one(name):
        events = []
        agentrun.run("claude", name, env={"NAME": name}, on_event=events.append, **options)
        return {events[1].text, events[2].text, events[3].result}

    one("warm")
    before = (sorted(os.listdir("/dev/fd")), threading.active_count())
    names = [f"run-{number}" for number in range(32)]
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(one, names)) == [{name} for name in names]
    assert (sorted(os.listdir("/dev/fd")), threading.active_count()) == before
