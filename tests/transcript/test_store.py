"""Writing, reading, following and removing the files of transcripts."""

import errno
import io
import json
import os
import tempfile
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun._base.usage import Counts, Totals
from agentrun.errors import Rejected
from agentrun.redact import Redactor
from agentrun.transcript import store as store_module
from agentrun.transcript.entries import (
    End,
    Header,
    Message,
    ModelCall,
    Note,
    SubagentStart,
    ToolCall,
    ToolResult,
    parse_entry,
)
from agentrun.transcript.steps import MAX_DEPTH, walk
from agentrun.transcript.store import Store
from agentrun.transcript.writer import MAX_CONTEXT, Writer

ID = "0123456789abcdef"
SECRET = 'tok-"0123456789"-abcdef'
DAY = 86400
FULL = "the transcript is incomplete: No space left on device; free some disk space"


@pytest.fixture
def store(tmp_path):
    return Store({"AGENTRUN_STATE_DIR": str(tmp_path / "state")})


@pytest.fixture
def begin(store):
    writers = []

    def begin(*entries, id=ID, title="", **options):
        writers.append(
            writer := Writer(store.create(id), Redactor([SECRET]), pytest.fail, **options)
        )
        for entry in (Header(run_id=id, runtime="pi", cwd="/project", title=title), *entries):
            writer.write(entry)
        return writer

    yield begin
    for writer in writers:
        writer.close()


def totals(tokens):
    return Totals.of([("gpt-5", Counts(output_tokens=tokens))])


def test_a_summary_shows_a_run_that_lives_is_killed_or_has_ended(store, begin):
    looks_like_a_line = ToolResult(id="1", output='\n{"type":"end","status":"finished"}\n')
    writer = begin(*(ModelCall(step=n, total=totals(n)) for n in (1, 2)), looks_like_a_line)
    assert (store.summary(ID).status, store.summary(ID).usage) == ("running", totals(2))

    writer.close()
    with store.path(ID).open("ab") as file:
        file.write(b'{"type":"model_call","step":3,"to')
    assert (store.summary(ID).status, store.summary(ID).usage) == ("killed", totals(2))
    assert len(list(store.entries(ID))) == 4

    begin(End(status="timeout", usage=totals(9)), id="f" * 16)
    assert (store.summary("f" * 16).status, store.summary("f" * 16).usage) == ("timeout", totals(9))
    begin(id="e" * 16)
    assert store.summary("e" * 16).usage == Totals()


def test_following_waits_for_whole_lines_and_ends_with_the_run(store, begin):
    writer, line = begin(), f"{Note(text='late').to_json()}\n".encode()
    pieces = [line[:10], line[10:]]

    def write_more():
        if pieces:
            with store.path(ID).open("ab") as file:
                file.write(pieces.pop(0))
        else:
            writer.close()
        return False

    assert list(store.follow(ID, write_more))[1:] == [Note(text="late")]
    begin(id="f" * 16)
    assert len(list(store.follow("f" * 16, lambda: True))) == 1


def test_a_secret_is_redacted_everywhere_even_where_a_text_is_cut(store, begin):
    at_the_cut = f"{'x' * 100}{SECRET}"
    begin(
        ToolCall(step=1, id="1", name="bash", input={"command": at_the_cut, SECRET: [SECRET]}),
        ToolResult(id="1", output=json.dumps({"key": SECRET})),
        Message(role="context", text=f"{'x' * (MAX_CONTEXT // 2 - 16)}{SECRET}{'y' * MAX_CONTEXT}"),
        SubagentStart(id="1", description=at_the_cut),
        ModelCall(step=1, model=SECRET, total=Totals.of([(SECRET, Counts())])),
        End(status="failed", detail=SECRET),
        title=at_the_cut,
    )

    text = store.path(ID).read_text()
    assert "tok-" not in text and text.count("[redacted]") == 11


def test_a_full_transcript_shortens_texts_then_leaves_steps_out_and_still_ends(store, begin):
    results = [ToolResult(id=str(n), output=f"start{'x' * 10_000}end") for n in range(50)]
    begin(*results, End(status="finished"), sizes=(25_000, 35_000))

    found = list(store.entries(ID))[1:]
    assert found[:2] == results[:2] and store.path(ID).stat().st_size < 36_000
    assert "long texts are shortened" in found[2].text
    assert found[3].output.startswith("start") and found[3].output.endswith("end")
    assert "[8,008 characters are left out]" in found[3].output
    assert "all steps are left out" in found[-2].text and found[-1] == End(status="finished")


def test_a_full_disk_is_one_warning():
    if not os.path.exists("/dev/full"):
        pytest.skip("needs /dev/full")
    warnings = []
    writer = Writer(open("/dev/full", "wb", 0), Redactor(), warnings.append)  # noqa: SIM115
    for _ in range(3):
        writer.write(Note(text="lost"))
    writer.close()

    assert warnings == [FULL]


class SmallFile(io.FileIO):
    """It cannot grow beyond `room`, as on a full disk."""

    room = 0

    def write(self, data):
        if self.tell() >= self.room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return super().write(data[: self.room - self.tell()])


@given(st.lists(st.integers(0, 3000), max_size=12), st.integers(1500, 9000))
def test_a_transcript_that_fills_the_disk_keeps_its_lock_its_first_steps_and_its_end(sizes, room):
    notes, warnings = [Note(text="x" * size) for size in sizes], []
    with tempfile.TemporaryDirectory() as folder:
        store = Store({"AGENTRUN_STATE_DIR": folder})
        with store.create(ID) as created:
            file = SmallFile(os.dup(created.fileno()), "w")
        file.room = room
        assert store.ids() == []
        writer = Writer(file, Redactor(), warnings.append)
        for entry in (Header(run_id=ID, runtime="pi", cwd="/project", title=""), *notes):
            writer.write(entry)
        assert store.summary(ID).status == "running"
        writer.write(End(status="timeout"))
        writer.close()

        assert store.summary(ID).status == "timeout"
        _, *kept, _ = store.entries(ID)
        assert all(map(json.loads, store.path(ID).read_bytes().splitlines()))
    if warnings:
        assert (warnings, kept.pop()) == ([FULL], Note(text=FULL))
    assert kept == (notes[: len(kept)] if warnings else notes)


def test_any_input_becomes_strict_json_on_one_line(store, begin):
    deep = []
    for _ in range(5000):
        deep = [deep]
    odd = {"deep": deep, "n": float("nan"), "text": "\ud800\u2028\x1b[2J", 7: b"bytes"}
    begin(ToolCall(step=1, id="1", name="x", input=odd))

    _, line = store.path(ID).read_text().splitlines()
    input = json.loads(line, parse_constant=pytest.fail)["input"]
    assert (input["n"], input["text"], input["7"]) == ("nan", "\ufffd\u2028\x1b[2J", "b'bytes'")
    assert "nested too deeply" in line and line.isprintable()


def test_subagents_that_nest_too_deeply_are_all_kept(store, begin):
    begin(*(SubagentStart(agent=str(n - 1) if n else None, id=str(n)) for n in range(2000)))

    steps = list(walk(store.load(ID).steps))
    assert max(depth for depth, _ in steps) < MAX_DEPTH
    assert sum(len(step.subagents) for _, step in steps) == 2000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is damaged in its first line"),
        (b'{"type":"note","text":"x"}\n', "is not a transcript"),
        (b'{"type":"transcript","version":2,"run_id":"","runtime":"","cwd":""}\n', "newer"),
        (b'{"type":"transcript","run_id":"../../x","runtime":"","cwd":""}\n', "not the id"),
        (b'HEADER{"type":"note","text":7}\n', "is damaged in line 2"),
        (b"HEADER[]\n", "is damaged in line 2"),
    ],
)
def test_a_bad_file_is_not_added(store, tmp_path, content, message):
    header = f"{Header(run_id=ID, runtime='pi', cwd='/').to_json()}\n".encode()
    (tmp_path / "given").write_bytes(content.replace(b"HEADER", header))

    with pytest.raises(Rejected, match=message):
        store.add(tmp_path / "given")
    assert store.ids() == []


def test_a_transcript_moves_to_another_store_with_what_a_later_release_added(
    store, begin, tmp_path
):
    begin().close()
    with store.path(ID).open("a") as file:
        file.write('{"type":"new"}\n{"type":"end","status":"finished","new":1,"usage":{"new":2}}\n')
    other = Store({"AGENTRUN_STATE_DIR": str(tmp_path / "other")})

    assert other.add(store.path(ID)) == other.add(store.path(ID)) == ID
    assert other.path(ID).read_bytes() == store.path(ID).read_bytes()
    assert other.path(ID).stat().st_mode & 0o777 == 0o600
    assert [type(entry) for entry in other.entries(ID)] == [Header, End]


def test_an_unknown_id_is_rejected_and_a_damaged_file_is_not_listed(store, begin):
    begin()
    store.path("01" + "0" * 14).write_text("garbage")

    assert [each.header.run_id for each in store.summaries()] == [ID]
    with pytest.raises(Rejected, match="--no-history"):
        store.load("f" * 16)


def test_pruning_removes_the_old_and_the_oldest_but_never_a_running_one(store, begin, monkeypatch):
    ages = {"a": 0, "b": 1, "c": 2, "d": 31, "e": 40}
    for name, days in ages.items():
        writer = begin(Note(text="x" * 1000), id=name * 16)
        if name != "e":
            writer.close()
        os.utime(store.path(name * 16), (time.time() - days * DAY,) * 2)

    store.prune(0)
    assert [id[0] for id in store.ids()] == ["a", "b", "c", "e"]
    monkeypatch.setattr(store_module, "MAX_STORE_BYTES", 3000)
    store.prune(0)
    assert len(store.ids()) == 4  # it has just looked
    store.prune(1 << 20)
    assert [id[0] for id in store.ids()] == ["a", "b", "e"]


@given(
    st.sampled_from([ModelCall(step=1, total=totals(1)), Message(role="prompt", text="")]),
    st.sampled_from(["type", "step", "usage", "total", "images", "role", "time"]),
    st.recursive(
        st.none() | st.integers() | st.text(max_size=3),
        lambda inner: st.lists(inner) | st.dictionaries(st.just("by_model"), inner),
        max_leaves=3,
    ),
)
def test_a_line_is_a_valid_entry_or_a_value_error(entry, key, value):
    line = json.dumps(json.loads(entry.to_json()) | {key: value}).encode()
    try:
        parsed = parse_entry(line)
    except ValueError:
        return
    assert parsed is None or parse_entry(parsed.to_json().encode()) == parsed
