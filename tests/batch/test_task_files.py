"""A task file is read as it was meant, or rejected with its line, its field and the fix."""

import json
import os

import pytest

from agentrun.batch.local_executor import LocalExecutor
from agentrun.batch.taskfile.tasks import Tasks
from agentrun.errors import Rejected
from agentrun.options.values import Options

TOML = '''\
[defaults]
repo = "project"
agents = ["claude:good"]
check = ["test -f result.txt"]

[[task]]
id = "größe"
prompt = """
Do @größe@, in two
[[task]]
lines = 'of text'"""

[[task]]
id = 7
prompt_file = "prompts/seven.md"
scope = "result.txt"
'''
GOOD = {"id": "a", "repo": "project", "prompt": "Go.", "agents": ["claude"]}
SAVINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "blank lines": lambda text: f"\n \n{text}\n\t\n".encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.fixture
def read(batch, monkeypatch):
    """The requests of a file, as this process reads them in the harness's environment."""
    for name in os.environ.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in batch.cli.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(batch.cli.root)
    batch.cli.write("prompts/seven.md", "Do @7@")

    def read(name, content, **flags):
        batch.cli.write(name, content)
        tasks = Tasks(
            name, Options.parse({"script": "demo", **flags}, "batch"), LocalExecutor(print).validate
        )
        requests = {item.task: tasks.request(item) for item in tasks.items}
        tasks.close()
        return requests

    return read


def jsonl(*tasks):
    return "".join(f"{json.dumps(task, ensure_ascii=False)}\n" for task in tasks)


def test_toml_runs_with_paths_from_its_own_folder(batch):
    batch.file = batch.cli.write("tasks.toml", TOML)
    batch.cli.write("prompts/seven.md", "Do @7@".encode("utf-16"))
    results = batch.run(cwd="/")
    assert list(results) == ["größe", "7"]
    assert results["7"]["scope"] == ["result.txt"]
    assert results["größe"]["attempts"][0]["checks"][0]["command"] == "test -f result.txt"


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_file_reads_the_same_however_it_was_saved(read, saving):
    lines = jsonl(GOOD, GOOD | {"id": "ü", "prompt": "One\u2028line\nand another"})
    for name, text in (("tasks.toml", TOML), ("tasks.jsonl", lines)):
        clean = read(name, text)
        assert len(clean) == 2 and read(name, SAVINGS[saving](text)) == clean
        assert read(f"{name}.txt", SAVINGS[saving](text)) == clean


def test_a_task_overrides_a_flag_and_a_flag_over_the_defaults(read):
    text = """
    [defaults]
    repo = "project"
    prompt = "Go."
    timeout = 1
    max_turns = 1
    repair = 1
    env = {A = "1"}
    deny_read = "/one"
    [[task]]
    id = "a"
    timeout = 3
    env = ["C=3"]
    deny_read = ["/three"]
    prompt_file = "prompts/seven.md"
    """
    request = read("t.toml", text, timeout="2", max_turns="2", env=["B=2"], agents=["claude"])["a"]
    assert (request.options.timeout, request.options.max_turns, request.repair) == (3, 2, 1)
    assert request.options.env == ("A=1", "B=2", "C=3")
    assert request.options.deny_read == ("/one", "/three")
    assert (request.prompt, request.agents) == ("Do @7@", ("claude",))


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"chek": "true"}, "unknown field `chek` (did you mean 'check'?)"),
        ({"allow-host": "a"}, "(did you mean 'allow_host'?)"),
        ({"id": "a"}, "`id` 'a' is already used by tasks.jsonl, line 1; give each task its own"),
        ({"id": None}, "the task has no `id`; give it a name"),
        ({"id": "two\nlines"}, "`id` takes one line"),
        ({"id": True}, "`id` takes one line"),
        ({"repo": None}, "the task has no `repo`; give a path or a git URL"),
        ({"repo": 3}, "`repo` takes a path"),
        ({"repo": "C:\\work"}, "`repo`: this is a Windows path"),
        ({"repo": "ext::sh -c true"}, "`repo`: this is not a git URL"),
        ({"repo": "https://me:hunter2@host.invalid/a"}, "`repo`: the URL contains a credential"),
        ({"prompt": None}, "the task has no `prompt`; give one, or a `prompt_file`"),
        ({"prompt": " "}, "`prompt` takes text that is not blank"),
        ({"prompt_file": "x"}, "`prompt_file` comes with a `prompt`; keep one"),
        ({"prompt": None, "prompt_file": "gone.md"}, "`prompt_file`: cannot read"),
        ({"agents": []}, "`agents`: there is no agent"),
        ({"agents": None}, "the task has no `agents`"),
        ({"agents": ["codx"]}, "`agents`: unknown runtime 'codx' (did you mean 'codex'?)"),
        ({"timeout": "soon"}, "`timeout` takes a number above 0, not 'soon'"),
        ({"repair": -1}, "`repair` takes a whole number"),
        ({"check": [["make", "test"]]}, "`check` takes text"),
        ({"scope": ["../other"]}, "`scope`: --scope ../other leaves the repository"),
        ({"allow_host": ["http://a b"]}, "`allow_host`"),
        ({"setup_allow_host": "@npm"}, "`setup_allow_host`: --setup-allow-host opens hosts"),
        ({"env": ["UNSET"]}, "`env`: --env UNSET"),
        ({"env_file": "gone.env"}, "`env_file`: cannot read"),
        ({"cwd": "."}, "a batch's task takes no `cwd`; name the repository with --repo"),
        ({"work": "w404"}, "`work`: "),
    ],
)
def test_a_bad_field_is_named_with_its_line(read, change, told):
    with pytest.raises(Rejected) as caught:
        read("tasks.jsonl", f"{jsonl(GOOD)}\n{jsonl(GOOD | {'id': 'b'} | change)}")
    assert str(caught.value).startswith("tasks.jsonl, line 3: ") and told in str(caught.value)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "text", "told"),
    [
        ("t.toml", TOML + "timeout = 0\n", "t.toml, task 2 (7): `timeout` takes"),
        ("t.toml", TOML.replace("check =", "checks ="), "[defaults]: unknown field `checks`"),
        ("t.toml", TOML.replace("claude:good", "claud"), "[defaults]: `agents`: unknown runtime"),
        ("t.toml", TOML.replace("id = 7", ""), "task 2: the task has no `id`"),
        ("t.toml", TOML.replace("id = 7", "id = seven"), "line 14, column 6"),
        ("t.toml", TOML + 'check = "unclosed', "not valid TOML"),
        ("t.toml", TOML + "[[tasks]]\n", "unknown key `tasks` (did you mean 'task'?)"),
        ("t.toml", "\n[task]\nid = 1\n", "`task` is not a list of tables; write [[task]]"),
        ("t.toml", "task = [\n{id = 1, x = 2}]", "task 1 (1): unknown field `x`"),
        ("t.toml", "[defaults]\nid = 1\n", "[defaults]: `id` is each task's own"),
        ("t.toml", "# nothing yet\n", "has no task"),
        ("t.toml", "[[task]]\nid =\xa01", "retype the no-break space"),
        ("t.jsonl", '{"id": “a”}', "retype the left double quotation mark"),
        ("t.jsonl", "", "has no task"),
        ("t.jsonl", jsonl(GOOD) + '{"id": "b" x}', "line 2, column 12: not valid JSON"),
        ("t.jsonl", '{"check": "a", "check": "b"}', "line 1: `check` is there twice"),
        (
            "t.jsonl",
            '{"id": "a", "check": "\\ud83d"}',
            "line 1: `check` takes text without half a char",
        ),
        ("t.json", json.dumps([GOOD], indent=2), "as one JSON object on one line"),
        ("t.jsonl", "[" * 100_000, "line 1: a value is too deep"),
        ("t.jsonl", jsonl(GOOD).encode() + b'{"id": "\xfc"}', "is not UTF-8 (line 2)"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_file_is_rejected_at_the_right_place(read, name, text, told):
    with pytest.raises(Rejected) as caught:
        read(name, text)
    assert told in str(caught.value)


def test_a_fault_on_the_last_line_starts_nothing(batch):
    batch.write("one", "two", batch.task("three", max_turns="many"))
    assert batch.rejection() == (
        f"{batch.file}, line 3: `max_turns` takes a whole number above 0, not 'many'"
    )
    assert not batch.out.exists() and not list(batch.state.glob("batches/*"))


def test_bad_flags_start_nothing(batch):
    batch.write("one")
    assert batch.rejection("--jobs", "0").startswith("--jobs takes a whole number from 1 to 1,024")
    assert batch.rejection("--budget", "$5").startswith("--budget takes a number above 0")
    assert batch.rejection("--timeout", "x").startswith("--timeout takes a number")
    assert batch.rejection("--artifacts", "x").endswith("add --temporal ADDRESS")
    assert batch.rejection("--out", batch.file).startswith("cannot write to --out")


def test_settings_fill_in_what_a_task_leaves_out(read, batch):
    config = (
        'agents = ["strict"]\nrepair = 2\n[profiles.strict]\nruntime = "claude"\ncheck = "make"'
    )
    batch.cli.write(batch.cli.home / ".config/agentrun/config.toml", config)
    bare = {"repo": "project", "prompt": "Go."}
    found = read("t.jsonl", jsonl(bare | {"id": "a"}, bare | {"id": "b", "check": "true"}))
    assert (found["a"].agents, found["a"].check, found["a"].repair) == (("strict",), ("make",), 2)
    assert found["b"].check == ("true",)


def test_a_batch_option_can_be_a_setting(batch):
    batch.write("one")
    done = batch.cli.run("batch", batch.file, env={"AGENTRUN_JOBS": "0"})
    assert done.expect(2).stderr.startswith("agentrun: AGENTRUN_JOBS takes a whole number")
