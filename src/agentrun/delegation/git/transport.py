"""Turns the tree of a change into the transport commit, a patch and a diffstat."""

from collections.abc import Sequence
from pathlib import Path

from agentrun._base.atomic import atomic_write
from agentrun._base.sanitize import one_line
from agentrun.delegation.git.object_store import ObjectStore
from agentrun.delegation.receipt import Credit
from agentrun.delegation.task import Task

_STAT_LINES = 40


def commit(
    store: ObjectStore, task: Task, tree: str, message: str, credits: Sequence[Credit]
) -> str:
    """Create the transport commit. Its only parent is the base, whatever the agent committed."""
    agents = dict.fromkeys((each.profile, each.model or "unknown") for each in credits)
    trailers = [pair for agent in agents for pair in zip(("Agent", "Model"), agent, strict=True)]
    trailers.append(("Receipt", task.id))
    flags = [f"--trailer=Agentrun-{name}: {one_line(value)}" for name, value in trailers]
    message = store.git.text("interpret-trailers", "--no-divider", *flags, input=f"{message}\n")
    identity = {
        f"GIT_{role}_{part}": value
        for role in ("AUTHOR", "COMMITTER")
        for part, value in (("NAME", task.author_name), ("EMAIL", task.author_email))
    }
    git = store.git.using(**identity)
    return git.text("commit-tree", "-p", task.base, tree, input=f"{message}\n")


def tree_of_patch(store: ObjectStore, patch: str) -> str:
    """The tree that a saved patch makes of the base."""
    git = store.indexed()
    git.run("apply", "--cached", "--whitespace=nowarn", patch)
    return git.text("write-tree")


def save_patch(store: ObjectStore, tree: str) -> str:
    """Atomically write a patch that `git apply` accepts on the base. Return its path."""
    path = Path(store.folder, "change.patch")
    with atomic_write(path, draft=Path(store.path, path.name)) as file:
        store.git.run("diff-tree", "-r", "-p", "-M", "--binary", store.base, tree, to=file)
    return str(path)


def diffstat(store: ObjectStore, tree: str) -> str:
    flags = ("--stat=96", f"--stat-count={_STAT_LINES}", "--stat-graph-width=30")
    git = store.git.using("core.quotePath=false")
    stat = git.run("diff-tree", "-r", "-M", *flags, store.base, tree)
    return stat.decode(errors="backslashreplace").rstrip()
