"""A task file with one wrong value is rejected with its place, in JSON Lines and in TOML."""

import json

import tomli_w
from hypothesis import assume, given
from hypothesis import strategies as st

from agentrun.batch.taskfile.fields import TaskFields, read_layer
from agentrun.batch.taskfile.reader import TaskFile
from agentrun.errors import Rejected
from support.strategies import damaged, text_of

PASSWORD = "made-up-4f9Xq27LmZ"
TASK = {"id": "a", "prompt": "Go.", "repos": ["../shop", "git@a.test:me/shop.git", "/code/api"]}
TASK |= {"check": ["make"], "env": {"A": "1"}, "max_memory": "1G", "timeout": 5}
REPOS = text_of(*"a/:.@[] ~", ".git", "shop", "https://", f"https://me:{PASSWORD}@a.test/")
TASKS = damaged(TASK) | REPOS.map(lambda repo: TASK | {"repos": [repo]})


def read(path, content):
    path.write_bytes(content)
    try:
        layers = [read_layer(table, "/tasks") for table in TaskFile(str(path)).tasks]
    except Rejected as error:
        assert str(path) in str(error) and PASSWORD not in str(error)
        return None
    return [(id, each.given) for layer in layers for id, each in TaskFields(layer).by_repo("a")]


@given(task=TASKS, encoding=st.sampled_from(["utf-8-sig", "utf-16"]))
def test_both_formats_give_the_same_tasks_or_a_rejection(tmp_path, task, encoding):
    found = read(tmp_path / "tasks.jsonl", json.dumps(task).encode())
    try:
        toml = tomli_w.dumps({"task": [task]}).replace("\n", "\r\n").encode(encoding)
    except (TypeError, UnicodeEncodeError):
        assume(False)  # TOML has no null, and no half characters
    assert read(tmp_path / "tasks.toml", toml) == found


@given(
    repos=st.lists(text_of(*"ab/", ".git", "../", "a.test:", max_size=4), min_size=1, max_size=3)
)
def test_each_repository_gets_a_task_with_a_name_of_its_own(tmp_path, repos):
    tasks = read(tmp_path / "tasks.jsonl", json.dumps({"repos": repos}).encode())
    assume(tasks)
    assert len({id for id, _ in tasks}) == len({each["repo"] for _, each in tasks}) == len(tasks)
