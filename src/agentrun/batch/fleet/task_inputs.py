"""Sends a task to a worker, with the history of its base and its input files.

A repository that is named by a URL is not sent: each worker fetches it. Files that may contain a
secret are never sent.
"""

import hashlib
import io
import json
import os
import re
import shutil
import tempfile
import threading
import time
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote_to_bytes

from agentrun._base.cancel import Flag
from agentrun._base.locations import make_state_dir
from agentrun._base.paths import remove_tree
from agentrun._base.text import MIB, read_bytes
from agentrun.batch.fleet.artifacts import Artifacts
from agentrun.batch.repos.mirror import Mirror, checked_url, is_url
from agentrun.delegation.git.client import Git
from agentrun.delegation.git.repository import Repository, read
from agentrun.delegation.proof import hidden
from agentrun.delegation.task import Task
from agentrun.errors import Rejected
from agentrun.options.values import Options

#: Increase it when an older worker would misread a task. A new option needs no increase: workers
#: reject options that they do not know. Those of format 1 ignored them, hidden checks included.
FORMAT = 2
MAX_FILE_BYTES = 20 * MIB
_BASES = "bases"
#: The option whose value is a folder. It is sent as a zip.
_FOLDER = "hidden_files"
#: A worker drops the history of a base that it has not used for this long. No attempt lasts longer.
_KEPT_S = 7 * 86400


def map_files(options: Options, change: Callable[[str, str], str]) -> Options:
    """The options, with `change(option, path)` in place of each file that is sent to a worker."""

    def changed(name: str, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(changed(name, item) for item in value)
        is_file = isinstance(value, str) and "/" in value  # and not a built-in name, such as `demo`
        return change(name, value) if is_file else value

    shipped = options.only(lambda option: option.shipped).given
    return options.replace(**{name: changed(name, value) for name, value in shipped.items()})


class Uploader:
    """The submitter's side. Threads may share one."""

    def __init__(self, artifacts: Artifacts, environ: Mapping[str, str]) -> None:
        self._artifacts, self._environ = artifacts, environ
        self._mutex = threading.Lock()
        self._sent: set[str] = set()

    def send(self, task: Task, origin: str) -> None:
        """Upload a task. `task.json` is written last, so its presence means that all is there."""
        if self._artifacts.has(name := f"tasks/{task.id}/task.json"):
            return
        if not is_url(origin):
            self._once(f"repos/{task.base}.zip", lambda name: self._send_history(name, task))
        task = replace(task, options=map_files(task.options, self._send_file))
        plain = {
            "format": FORMAT,
            "url": origin if is_url(origin) else None,
            "task": task.to_dict(),
        }
        self._artifacts.put(name, io.BytesIO(json.dumps(plain).encode()))

    def _once(self, name: str, send: Callable[[str], None]) -> None:
        with self._mutex:
            if name not in self._sent and not self._artifacts.has(name):
                send(name)
            self._sent.add(name)

    def _send_file(self, option: str, path: str) -> str:
        data = _zipped(path) if option == _FOLDER else read_bytes(path, option, MAX_FILE_BYTES)
        suffix = re.sub(r"[^\w.]", "", os.path.splitext(path)[1])  # it selects a script's format
        name = f"inputs/{hashlib.sha256(data).hexdigest()[:24]}{suffix}"
        self._once(name, lambda name: self._artifacts.put(name, io.BytesIO(data)))
        return name

    def _send_history(self, name: str, task: Task) -> None:
        """Upload a pack, since a shallow clone cannot be bundled. Checks may name its refs."""
        source, scratch = Repository(task.repo, self._environ), make_state_dir(self._environ)
        source.borrow_snapshot(task.base)
        format = "--format=%(objectname) %(refname)"
        tags = source.git.text("for-each-ref", format, f"--merged={task.base}", "refs/tags")
        branches = (
            f"{ref.id} {n}" for n, ref in source.refs.items() if not n.startswith("refs/tags/")
        )
        refs = "\n".join(filter(None, [*branches, tags]))
        tips = "".join(f"{line.split()[0]}\n" for line in [task.base, *refs.split("\n")] if line)
        with (
            tempfile.TemporaryFile(dir=scratch) as file,
            tempfile.TemporaryFile(dir=scratch) as pack,
        ):
            source.git.run("pack-objects", "--revs", "--stdout", "--quiet", input=tips, to=pack)
            pack.seek(0)
            with zipfile.ZipFile(file, "w") as zip:
                zip.writestr("packed-refs", os.fsencode(refs and f"{refs}\n"))
                zip.writestr("shallow", read(os.path.join(source.git_dir, "shallow")))
                zip.writestr("exclude", source.ignore_rules)
                with zip.open("pack", "w", force_zip64=True) as entry:
                    shutil.copyfileobj(pack, entry)
            self._artifacts.put(name, file)


def receive(
    artifacts: Artifacts, id: str, folder: str, environ: Mapping[str, str], cancel: Flag
) -> Task:
    """Download a task, with its files into `folder`, and give it local paths."""
    artifacts.get(f"tasks/{id}/task.json", data := io.BytesIO())
    plain = json.load(data)
    if plain["format"] > FORMAT:
        raise Rejected("the task comes from a newer agentrun; upgrade the workers")
    task = Task.from_dict(plain["task"])
    task = replace(task, options=Options.parse(task.options.given, "delegate"))
    if not re.fullmatch("[0-9a-f]{40,64}", task.base) or task.id != id:
        raise Rejected("the task's artifact is damaged")

    def fetch(option: str, name: str) -> str:
        with open(path := os.path.join(folder, os.path.basename(name)), "wb") as file:
            artifacts.get(name, file)
        return _unzipped(path) if option == _FOLDER else path

    if plain["url"]:
        mirror = Mirror(checked_url(plain["url"]), environ, cancel)
        mirror.require(task.base)
        repo = mirror.path
    else:
        repo = _history(artifacts, task.base, folder, environ)
    return replace(task, options=map_files(task.options, fetch).replace(repo=repo))


def _zipped(folder: str) -> bytes:
    """The same files always give the same bytes."""
    with zipfile.ZipFile(data := io.BytesIO(), "w") as zip:
        for path, file in hidden.read_files(folder).items():
            entry = zipfile.ZipInfo(quote(os.fsencode(path)))
            entry.external_attr = (0o755 if file.executable else 0o644) << 16
            zip.writestr(entry, file.data, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def _unzipped(archive: str) -> str:
    with zipfile.ZipFile(archive) as zip:
        files = {
            os.fsdecode(unquote_to_bytes(entry.filename)): hidden.HiddenFile(
                bool(entry.external_attr >> 16 & 0o100), zip.read(entry)
            )
            for entry in zip.infolist()
        }
    if any({"", ".", ".."} & {*path.split("/")} for path in files):
        raise Rejected("the artifact of the hidden files is damaged")
    hidden.lay_over(folder := f"{archive}.d", files)
    return folder


def _history(artifacts: Artifacts, base: str, scratch: str, environ: Mapping[str, str]) -> str:
    """The path of a bare repository that has the base. If workers race, the first one wins."""
    parent = Path(os.path.realpath(make_state_dir(environ, _BASES)))
    repo = parent / f"{artifacts.batch}-{base}.git"
    if not repo.is_dir():
        git, draft = Git.without_settings(scratch, environ), Path(scratch, "repo.git")
        format = "sha1" if len(base) == 40 else "sha256"
        git.run("init", "-q", "--bare", "--template=", f"--object-format={format}", str(draft))
        (draft / "info").mkdir(exist_ok=True)
        with tempfile.TemporaryFile(dir=scratch) as file:
            artifacts.get(f"repos/{base}.zip", file)
            with zipfile.ZipFile(file) as zip:
                for name in ("packed-refs", "shallow", "info/exclude"):
                    if content := zip.read(os.path.basename(name)):
                        (draft / name).write_bytes(content)
                with open(zip.extract("pack", scratch), "rb") as pack:
                    os.unlink(pack.name)
                    git.using(GIT_DIR=str(draft)).run("index-pack", "--stdin", input=pack)
        with suppress(OSError):
            draft.rename(repo)
        for other in parent.iterdir():
            with suppress(OSError):
                if other.stat().st_mtime < time.time() - _KEPT_S:
                    remove_tree(str(other))
    os.utime(repo)
    return str(repo)
