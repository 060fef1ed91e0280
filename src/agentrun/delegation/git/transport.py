"""Turns the tree of a change into the transport commit, a patch and a diffstat."""

from pathlib import Path

from agentrun._base.atomic import atomic_write
from agentrun._base.sanitize import one_line
from agentrun.delegation.git.object_store import ObjectStore
from agentrun.delegation.task import Task

_STAT_LINES = 40


def commit(store: ObjectStore, task: Task, tree: str, agent: str, model: str | None) -> str:
    """Create the transport commit. Its only parent is the base, whatever the agent committed."""
    trailers = {"Agent": agent, "Model": model or "unknown", "Receipt": task.id}
    flags = [f"--trailer=Agentrun-{name}: {one_line(value)}" for name, value in trailers.items()]
    message = store.git.text(
        "interpret-trailers", "--no-divider", *flags, input=f"{task.message}\n"
    )
    identity = {
        f"GIT_{role}_{part}": value
        for role in ("AUTHOR", "COMMITTER")
        for part, value in (("NAME", task.author_name), ("EMAIL", task.author_email))
    }
    git = store.git.using(**identity)
    return git.text("commit-tree", "-p", task.base, tree, input=f"{message}\n")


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
