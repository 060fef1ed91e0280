"""All the tasks of a file, found sound. What needs a repository is left for each task's turn.

Orders wait in a nameless file, so that memory does not grow with the prompts, and a prompt file
that changes in the night changes nothing.
"""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, NamedTuple

from agentrun._base.locations import make_state_dir
from agentrun.batch.repos.mirror import is_url
from agentrun.batch.taskfile.fields import Layer, Layers, flag_layer
from agentrun.batch.taskfile.reader import TaskFile
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.plan import check_setup_hosts
from agentrun.delegation.request import read_order
from agentrun.delegation.task import DelegationRequest
from agentrun.delegation.workspace.patterns import checked_scope
from agentrun.errors import Rejected
from agentrun.options.settings import Settings, load_settings
from agentrun.runner.inputs.files import prompt_in_file
from agentrun.work import Ledger

MAX_TASKS = 100_000

#: Raises `Rejected` for an order that could not be carried out, whatever its repository.
Vetting = Callable[[DelegationRequest, DelegationContext], object]


class Item(NamedTuple):
    """One delegation: a task, or under `--compare` a task with one of its agents."""

    task: str
    agent: str | None
    #: Of all that defines it. A task that was edited is another item.
    digest: str
    work: str | None
    offset: int
    size: int

    @property
    def name(self) -> str:
        return f"{self.task} [{self.agent}]" if self.agent else self.task


class Tasks:
    """Raises `Rejected` for the first fault in the file. Threads may share one."""

    def __init__(
        self, path: str, given: Mapping[str, Any], vet: Vetting, *, compare: bool = False
    ) -> None:
        self.compare = compare
        self.items: list[Item] = []
        #: Each repository and base, as the tasks name them.
        self.bases: dict[tuple[str, str], None] = {}
        self._vet = vet
        self._vetted: set[str] = set()
        self._secrets: dict[int, dict[str, str]] = {}
        self._settings: Callable[[str | None], Settings] = cache(
            lambda config: load_settings({"config": config})
        )
        self._prompt_in = lru_cache(1)(prompt_in_file)
        self._open_work = cache(_open_work)
        flags, file = flag_layer(given), TaskFile(path)
        self.name = file.name
        #: The same for the same command.
        self.identity = _digest([file.identity, compare, _without_secrets(flags.fields)])
        self._spool = tempfile.TemporaryFile(dir=make_state_dir(os.environ))  # noqa: SIM115
        try:
            self._read(file, flags)
            self._spool.flush()
        except OSError as error:
            raise Rejected(f"cannot write to the state dir: {error.strerror}; make room") from None

    def close(self) -> None:
        self._spool.close()

    def order(self, item: Item) -> DelegationRequest:
        order = DelegationRequest.from_dict(
            json.loads(os.pread(self._spool.fileno(), item.size, item.offset))
        )
        return replace(order, agents=(item.agent,)) if item.agent else order

    def host(self, item: Item, order: DelegationRequest) -> DelegationContext:
        return self._host(order, self._secrets.get(item.offset, {}))

    def _host(self, order: DelegationRequest, secrets: Mapping[str, str]) -> DelegationContext:
        return DelegationContext(
            variables=secrets, settings=self._settings(order.options.get("config"))
        )

    def _read(self, file: TaskFile, flags: Layer) -> None:
        defaults = Layer(file.defaults, file.folder)
        if "id" in defaults.fields:
            raise defaults.fault("id", "`id` is each task's own; move it to a [[task]]")
        places: dict[str, Callable[[str | None], str]] = {}
        for table in file.tasks:
            own = Layer(table, file.folder)
            layers = Layers(defaults, flags, own)
            layers.require(["id"], 'give it a name of its own, such as "fix-login"')
            if (id := own.fields["id"]) in places:
                first = places[id]("id").removeprefix(f"{file.name}, ")
                raise own.fault("id", f"`id` {id!r} is already on {first}; give each task its own")
            places[id] = table.place
            self._add(id, layers)
            if len(self.items) > MAX_TASKS:
                raise Rejected(f"{own.place()}: a batch has up to {MAX_TASKS:,} tasks; split it")
        if not self.items:
            raise Rejected(f"{file.name} has no task; see `agentrun batch --help` for an example")

    def _add(self, id: str, layers: Layers) -> None:
        order, secrets = self._order(layers)
        with layers.blaming("work"):
            work = layers.fields.get("work") and self._open_work(layers.fields["work"])
        plain = order.to_dict()
        offset, size = self._spool.tell(), self._spool.write(json.dumps(plain).encode())
        if secrets:
            self._secrets[offset] = secrets
        self.bases[order.repo, order.base] = None
        for agent in dict.fromkeys(order.agents) if self.compare else [None]:
            digest = _digest([id, work, plain | ({"agents": [agent]} if agent else {})])
            self.items.append(Item(id, agent, digest, work, offset, size))

    def _order(self, layers: Layers) -> tuple[DelegationRequest, dict[str, str]]:
        layers.require(["repo"], "give a path or a git URL")
        layers.require(["prompt", "prompt_file"], "give one, or a `prompt_file`")
        layers.require(["agents"], 'give a list such as ["codex"], or pass --agent')
        fields = {
            name: value for name, value in layers.fields.items() if name not in ("id", "work")
        }
        prompt, path, repo = fields.pop("prompt"), fields.pop("prompt_file"), fields["repo"]
        with layers.blaming("prompt_file"):
            if not (prompt := prompt or self._prompt_in(path)).strip():
                raise Rejected(f"--prompt-file {path} is blank; write the task there")
            order, secrets = read_order(prompt, fields, "/")
        order = replace(order, repo=repo) if is_url(repo) else order
        with layers.blaming("scope"):
            checked_scope(order.scope, order.repo)
        shape = _digest([order.agents, order.options, order.setup_allow_host, order.copy, secrets])
        if shape not in self._vetted:
            self._vetted.add(shape)
            with layers.blaming("setup_allow_host"):
                check_setup_hosts(order)
            with layers.blaming("config"):
                host = self._host(order, secrets)
            with layers.blaming("agents"):
                self._vet(order, host)
        return order, secrets


def _open_work(prefix: str) -> str:
    with Ledger() as ledger:
        return ledger.require_open(prefix)


def _without_secrets(flags: Mapping[str, Any]) -> Mapping[str, Any]:
    """A token that has rotated since the crash leaves the command the same."""
    order, _ = read_order("?", {"agents": "?", "env": flags.get("env")}, "/")
    return {**flags, **order.options}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]
