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
def options(lab):
    with mock.patch.dict(os.environ, lab.env, clear=True):
        yield {"cwd": lab.cwd, "script": "demo"}
    lab.expect_nothing_left()


def hang(lab):
    fake_claude(lab, emit(INIT, said("Working.")), "sleep 999")


def test_a_run_gives_its_events_and_its_end(lab, options):
    fake_claude(lab, "echo noise >&2", emit(said("Hi."), result()))
    events, stderr, handlers = [], [], list(map(signal.getsignal, (signal.SIGINT, signal.SIGTERM)))
    end = agentrun.run("claude", "Go.", on_event=events.append, on_stderr=stderr.append, **options)
    assert [event.type for event in events] == ["start", "prompt", "text", "end"]
    assert (end, end.status, end.result, stderr) == (events[-1], "finished", "Done.", [b"noise\n"])
    assert handlers == list(map(signal.getsignal, (signal.SIGINT, signal.SIGTERM)))


def test_a_failed_run_is_a_result_and_a_bad_request_raises(lab, options):
    fake_claude(lab, "exit 1")
    assert agentrun.run("claude", "Go.", **options).status == "failed"
    for bad, cause in [({"timout": 1}, "did you mean"), ({"timeout": True}, "a number")]:
        with pytest.raises(agentrun.Rejected, match=cause):
            agentrun.run("claude", "Go.", **options, **bad)
    with pytest.raises(agentrun.Rejected, match="either a prompt"):
        agentrun.run("claude", **options)


def test_an_exception_from_a_callback_stops_the_run(lab, options):
    hang(lab)
    with pytest.raises(ZeroDivisionError):
        agentrun.run("claude", "Go.", on_event=lambda e: e.type == "text" and 1 / 0, **options)
    assert lab.processes() == []


def test_a_flag_interrupts_the_run(lab, options):
    hang(lab)
    flag = threading.Event()
    end = agentrun.run("claude", "Go.", on_event=lambda _: flag.set(), cancel=flag, **options)
    assert end.status == "interrupted"


def test_a_dry_run_and_a_plain_command(lab, options):
    fake_claude(lab)
    assert agentrun.dry_run("claude", "Go.", **options).startswith("command: ")
    with open(lab.root / "out", "w") as out:
        done = agentrun.execute(["sh", "-c", "echo $A; exit 4"], stdout=out, env={"A": "b"})
    assert (done.exit_code, done.status, (lab.root / "out").read_text()) == (4, "failed", "b\n")


def test_async_iteration_cancel_and_result(lab, options):
    hang(lab)

    async def main():
        kinds = []
        async with agentrun.start("claude", "Go.", **options) as run:
            async for event in run:
                kinds.append(event.type)
                if event.type == "text":
                    run.cancel()
            return kinds, (await run.result()).status

    assert asyncio.run(main()) == (["start", "prompt", "text", "end"], "interrupted")


def test_a_result_can_be_awaited_without_reading_events(lab, options):
    fake_claude(lab, emit(said("x" * 50_000)) + " | sed 'p;p;p;p' | sed 'p;p;p;p;p;p;p;p;p'")

    async def main():
        async with agentrun.start("claude", "Go.", **options) as run:
            return (await run.result()).status, len([event async for event in run])

    assert asyncio.run(main()) == ("failed", 53)


def test_leaving_the_block_or_cancelling_the_task_stops_the_run(lab, options):
    hang(lab)

    async def use(entered, stay):
        async with agentrun.start("claude", "Go.", **options) as run:
            entered.set()
            if stay:
                await run.result()

    async def main():
        await use(asyncio.Event(), stay=False)
        assert lab.processes() == []
        task = asyncio.create_task(use(entered := asyncio.Event(), stay=True))
        await entered.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert lab.processes() == []
        with pytest.raises(agentrun.Rejected):
            async with agentrun.start("no-such-runtime", "Go."):
                pytest.fail("it was entered")

    asyncio.run(main())


@pytest.mark.sandbox
def test_many_runs_from_threads_cross_no_events_and_leak_nothing(lab, options):
    lab.repo()
    fake_claude(lab, emit(said("NAME"), result("NAME")) + ' | sed "s/NAME/$NAME/"')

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
