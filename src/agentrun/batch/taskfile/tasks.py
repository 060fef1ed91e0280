"""All the tasks of a file, validated. Checks that need a repository wait for each task's turn.

Requests are kept in a temporary file. So memory does not grow with the prompts, and a later edit
of a prompt file changes nothing.
"""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

from agentrun._base.locations import make_state_dir
from agentrun.batch.repos.mirror import checked_url, is_url
from agentrun.batch.result import item_name
from agentrun.batch.taskfile.fields import Layer, TaskFields, read_layer
from agentrun.batch.taskfile.reader import TaskFile
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.project.file import ProjectFile, in_commit
from agentrun.delegation.proof.hidden import places_of, read_files
from agentrun.delegation.proof.terms import checked_paths, hidden_paths
from agentrun.delegation.request import (
    new_request,
    require_consistent,
    resolve_terms,
    split_secrets,
)
from agentrun.delegation.task import DelegationRequest
from agentrun.delegation.workspace.patterns import checked_scope
from agentrun.errors import Rejected, about_option, reject_os_error
from agentrun.options.settings import load_settings
from agentrun.options.values import Options
from agentrun.runner.inputs.files import prompt_in_file
from agentrun.work import Ledger

MAX_TASKS = 100_000
#: Each is a mount in every sandbox.
MAX_HIDDEN = 1000
#: With the prompt, these decide what a pass means.
_GOAL = ("base", "check", "hidden_check", "scope", "require_proof")
#: Rejects a request that could not be run in any repository.
Validator = Callable[[DelegationRequest, DelegationContext], object]


class Item(NamedTuple):
    """One delegation: a try of a task, under `--compare` with one of its agents."""

    task: str
    agent: str | None
    try_number: int | None
    #: A digest of its whole definition, so an edited task is a new item.
    digest: str
    #: As in `Result`.
    goal: str
    work: str | None
    #: Where its request is in the temporary file.
    offset: int
    size: int

    @property
    def name(self) -> str:
        return item_name(self.task, self.agent, self.try_number)


class Tasks:
    """Raises `Rejected` for the first error in the file. Threads may share one."""

    def __init__(
        self,
        path: str,
        flags: Options,
        validate: Validator,
        *,
        compare: bool = False,
        tries: int = 1,
    ) -> None:
        self.compare, self.tries = compare, tries
        self.items: list[Item] = []
        #: Each repository and base, as the tasks name them.
        self.bases: dict[tuple[str, str], None] = {}
        self._validate = validate
        self._validated: set[str] = set()
        self._secrets: dict[int, dict[str, str]] = {}
        self._explicit: dict[int, Collection[str] | None] = {}
        self._project_of = cache(_project_of)
        self._hidden: dict[str, None] = {}
        self._settings = cache(load_settings)
        self._shared = DelegationContext(settings=self._settings(flags.config))
        self._prompt_in = lru_cache(1)(prompt_in_file)
        self._open_work = cache(_open_work)
        flags = flags.only(lambda o: o.level != "command" or o.name == "work").absolute(os.getcwd())
        if is_url(flags.repo):
            checked_url(flags.repo)
        file = TaskFile(path)
        self.name, self.file_identity = file.name, file.identity
        #: The same for the same command, even after a token in `--env` has rotated.
        public, _ = split_secrets(flags, self._shared.settings)
        self.identity = _digest([file.identity, compare, public.given])
        self._spool = tempfile.TemporaryFile(dir=make_state_dir(os.environ))  # noqa: SIM115
        with reject_os_error("cannot write to the state dir", fix="free some disk space"):
            self._read(file, Layer("", flags, {}))
            self._spool.flush()
        if len(self._hidden) > MAX_HIDDEN:
            cause = f"a batch has at most {MAX_HIDDEN} different folders of hidden files"
            raise Rejected(cause, fix="split the file, or let tasks share a folder")
        #: Each task's agent must be kept from the hidden checks of all tasks.
        self._hidden_places = places_of(self._hidden, os.environ)

    def close(self) -> None:
        self._spool.close()

    def request(self, item: Item) -> DelegationRequest:
        stored, from_file = json.loads(os.pread(self._spool.fileno(), item.size, item.offset))
        return replace(DelegationRequest.from_dict(stored), prompt_from_file=from_file)

    def context(self, item: Item, request: DelegationRequest) -> DelegationContext:
        return DelegationContext(
            variables=self._secrets.get(item.offset, {}),
            explicit=self._explicit[item.offset],
            settings=self._settings(request.options.config),
            candidates=self._shared.candidates,
            results=self._shared.results,
            hidden_places=self._hidden_places,
        )

    def _read(self, file: TaskFile, flags: Layer) -> None:
        defaults = read_layer(file.defaults, file.folder)
        if defaults.sets("id"):
            raise Rejected(
                f"{defaults.place}: `id` is each task's own", fix="move it to a [[task]]"
            )
        places: dict[str, str] = {}
        for table in file.tasks:
            fields = TaskFields(defaults, flags, own := read_layer(table, file.folder))
            if not (id := fields.own.get("id")):
                raise fields.missing("id", 'give it a name of its own, such as "fix-login"')
            for name, given in fields.by_repo(id):
                if name in places:
                    cause = f"{table.place}: `id` {name!r} is already used by {places[name]}"
                    raise Rejected(cause, fix="give each task its own")
                places[name] = table.place
                self._add_task(name, given, fields)
            if os.path.isfile(file.identity) and any(
                each.sets("hidden_check") for each in (defaults, own)
            ):
                self._hidden[file.identity] = None
        if not self.items:
            fix = "see `agentrun batch --help` for an example"
            raise Rejected(f"{file.name} has no task", fix=fix)

    def _add_task(self, id: str, given: Options, fields: TaskFields) -> None:
        with fields.locating_errors("config"):
            settings = self._settings(given.config)
        inherited = settings.resolve("batch", given)
        if not fields.own.keys() & {"prompt", "prompt_file"}:
            raise fields.missing("prompt", "give one, or a `prompt_file`")
        if "agents" not in inherited.given and not self._names_agents(inherited):
            raise fields.missing("agents", 'give a list such as ["codex"], or pass --agent')
        with fields.locating_errors("prompt_file"):
            path = fields.own.get("prompt_file")
            if not (prompt := self._prompt_in(path) if path else fields.own["prompt"]).strip():
                raise Rejected(f"{path} is blank", fix="write the task there")
        with fields.locating_errors("work"):
            work = given.work and self._open_work(given.work)
        compared = dict.fromkeys(inherited.agents) if self.compare else ()
        for agent in compared or [None]:
            with fields.locating_errors("agents"):
                asked = given.replace(agents=(agent,)) if agent else given
                self._require_consistent(terms := resolve_terms(asked, settings), asked)
            if "repo" not in terms.given:
                raise fields.missing("repo", "give a path or a git URL")
            with fields.locating_errors("agents"):
                request, context = new_request(
                    prompt, terms, settings, os.getcwd(), from_file=bool(path), given=asked
                )
                self._check(request, replace(context, candidates=self._shared.candidates))
            stored = json.dumps([request.to_dict(), request.prompt_from_file]).encode()
            offset, size = self._spool.tell(), self._spool.write(stored)
            self._explicit[offset] = context.explicit
            if context.variables:
                self._secrets[offset] = dict(context.variables)
            self.bases[request.repo, request.base] = None
            identity = request.identity()
            digest = _digest([id, work, identity])
            goal = _digest([identity["prompt"], *(getattr(request, name) for name in _GOAL)])
            for number in range(1, self.tries + 1):
                shown = number if self.tries > 1 else None
                own = digest if number == 1 else f"{digest} {number}"
                self.items.append(Item(id, agent, shown, own, goal, work, offset, size))
            if len(self.items) > MAX_TASKS:
                cause = f"a batch has at most {MAX_TASKS:,} tasks, counting each repo and try"
                raise Rejected(cause, fix="split the file")

    def _names_agents(self, options: Options) -> bool:
        """Whether the task gets agents from the delegation that it continues, or its project."""
        if options.continues:
            return True
        project = not options.no_project and self._project_of(options.repo, options.base)
        return bool(project and project.options.agents) and not self.compare

    def _require_consistent(self, terms: Options, given: Options) -> None:
        """What is missing may be in the repository's project file, which is read at its turn."""
        try:
            require_consistent(terms, given)
        except Rejected:
            repo = terms.repo
            if terms.no_project or not (is_url(repo) or self._project_of(repo, terms.base)):
                raise

    def _check(self, request: DelegationRequest, context: DelegationContext) -> None:
        with about_option("scope"):
            checked_scope(request.scope, request.repo)
        checked_paths(request, request.repo)
        if request.hidden_check:
            if request.hidden_files not in self._hidden:
                read_files(request.hidden_files)
            self._hidden |= dict.fromkeys(hidden_paths(request, context.settings))
        terms = (request.agents, request.copy, request.setup_env, bool(request.hidden_check))
        shape = _digest([terms, sorted(context.variables), context.run_options(request).given])
        if shape not in self._validated:
            self._validated.add(shape)
            self._validate(request, context)


def _project_of(repo: str, base: str) -> ProjectFile | None:
    """The project file of a repository that is on this machine."""
    with suppress(Rejected):
        source = Repository(repo, os.environ)
        return in_commit(source, source.resolve(base))
    return None


def _open_work(prefix: str) -> str:
    with Ledger() as ledger:
        return ledger.require_open(prefix)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]
