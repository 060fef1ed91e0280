"""Each conformance check catches the fault that it is for, and fixture files are read leniently."""

import gc
import json
import os
import time
from dataclasses import replace
from pathlib import Path

import pytest

from agentrun import plugin
from agentrun.plugin import Done, Key, Launch, Rejected, Runtime, Said, Service
from agentrun.testing import Fixture, check_runtime, fixtures_in, replay

SERVICE = Service("made-up", "chat", "https://example.com/v1", (Key("OPENAI_API_KEY"),))
LINES = ['{"type": "say", "text": "Größe."}', '{"type": "done"}']


class Sound:
    done = False

    def plan(self, run):
        env = {"URL": run.endpoint.base_url, "KEY": run.endpoint.placeholder}
        return Launch(args=run.args, env=env, input=run.prompt)

    def translate(self, message):
        match message:
            case {"type": "say", "text": str(text)}:
                yield Said(text)
            case {"type": "done"}:
                self.done = True
                yield Done()

    def conclude(self, exit):
        return None if self.done and not exit.code else plugin.unfinished("sound", exit)


SOUND = Runtime(name="sound", executable="sound", adapter=Sound, services=(SERVICE,))
BARE = Fixture(scenario="task", origin="constructed", lines=LINES)
FIXTURE = replace(BARE, events=replay(SOUND, BARE).events)


def planning(change):
    """`change` gives the fields of the launch to replace."""

    def plan(self, run):
        return replace(Sound.plan(self, run), **change(run) or {})

    return {"adapter": type("Odd", (Sound,), {"plan": plan})}


def translating(also):
    def translate(self, message):
        return [*Sound.translate(self, message), *(also(self, message) or ())]

    return {"adapter": type("Odd", (Sound,), {"translate": translate})}


def concluding(succeeds):
    def conclude(self, exit):
        return None if succeeds(self, exit) else plugin.unfinished("odd", exit)

    return {"adapter": type("Odd", (Sound,), {"conclude": conclude})}


def ends_early(adapter, message):
    adapter.done = True
    return [Done()]


def needs_a_text(adapter, message):
    if message.get("type") == "say":
        message["text"].strip()


def minds_new_fields(adapter, message):
    return [Said("What?")] if len(message) > 2 else []


def test_a_valid_adapter_passes_every_check():
    assert len(check_runtime(SOUND, [FIXTURE])) == 10


def test_what_a_garbage_collection_calls_is_not_the_adapter_s_io():
    threshold = gc.get_threshold()
    gc.callbacks.append(lambda *_: time.time())
    gc.set_threshold(1)
    try:
        assert "purity" in check_runtime(SOUND, [FIXTURE], rounds=1)
    finally:
        gc.callbacks.pop()
        gc.set_threshold(*threshold)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"options": {"resume"}}, "declaration: `resume` and session_paths"),
        (
            {"services": (replace(SERVICE, keys=(Key("NEW_KEY"),)),)},
            "declaration: .* lacks NEW_KEY",
        ),
        (translating(lambda *_: [Said("More.")]), "replays: event 2 of task"),
        (planning(lambda _: os.path.exists("/") and None), "purity: .*I/O: stat"),
        (planning(lambda _: Path(__file__).read_text() and None), "purity: .*open"),
        (planning(lambda _: os.environ.get("PATH") and None), "purity: .*os.environ"),
        (translating(lambda *_: time.time() and None), "purity: .*time"),
        (translating(lambda *_: print(end="")), "purity: .*print"),
        (planning(lambda run: {"args": (run.prompt,)}), "secrecy: the prompt .* argv"),
        (planning(lambda run: {"env": {"P": run.prompt}}), "secrecy: the prompt .* variable"),
        (planning(lambda run: {"args": (run.endpoint.placeholder,)}), "secrecy: .*placeholder"),
        (
            {"options": {"mcp_config"}, **planning(lambda run: {"args": (repr(run.mcp_servers),)})},
            "secrecy: an MCP server's secret",
        ),
        (planning(lambda _: {"input": ""}), "delivery: the prompt"),
        (planning(lambda _: {"args": ()}), "delivery: the runtime args"),
        (planning(lambda _: {"env": {}}), "delivery: .*gateway"),
        ({"options": {"effort"}}, "options: it claims effort"),
        (concluding(lambda _, exit: not exit.code), "cut_streams: .* after 0 lines"),
        (concluding(lambda adapter, _: adapter.done), "bad_exits"),
        (translating(minds_new_fields), "news: event 1 of task"),
        (translating(needs_a_text), "damage: task: the adapter raised .*after this damage"),
    ],
)
def test_a_check_catches_its_fault(change, message):
    with pytest.raises(AssertionError, match=f"^sound: {message}"):
        check_runtime(replace(SOUND, **change), [FIXTURE])


def test_a_done_record_that_comes_too_early_is_caught():
    fixture = replace(FIXTURE, lines=['{"type": "start"}', *LINES])
    with pytest.raises(AssertionError, match=r"cut_streams: .* after 1 lines"):
        check_runtime(replace(SOUND, **translating(ends_early)), [fixture])


def test_a_folder_with_no_fixture_passes_nothing(tmp_path):
    with pytest.raises(AssertionError, match="needs a fixture of a run that succeeds"):
        check_runtime(SOUND, tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_fixture_reads_the_same_however_an_editor_saved_it(tmp_path, encoding):
    FIXTURE.save(tmp_path)
    for path in tmp_path.iterdir():
        path.write_text(path.read_text("utf-8") + "\n", encoding, newline="\r\n")
    assert fixtures_in(tmp_path) == [FIXTURE]


@pytest.mark.parametrize(
    ("meta", "cause"),
    [
        ({"origin": "recorded", "exit": 1}, "unknown key 'exit'"),
        ({"origin": "found"}, "Fixture.origin takes"),
        ({"origin": "recorded", "exit_code": "1"}, "Fixture.exit_code takes int"),
        ({}, "origin"),
        ({"format": 2}, "format 1"),
    ],
)
def test_a_fixture_with_a_wrong_meta_file_is_rejected(tmp_path, meta, cause):
    FIXTURE.save(tmp_path)
    (tmp_path / "task.meta.json").write_text(json.dumps(meta))
    with pytest.raises(Rejected, match=f"task.meta.json.*{cause}"):
        fixtures_in(tmp_path)
