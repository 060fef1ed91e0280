"""Runs a project file's setup and checks as a delegation would, and explains failures."""

import hashlib
import os
import re
from dataclasses import replace
from typing import NamedTuple

from agentrun._base.locations import make_state_dir
from agentrun._base.locks import lockable, try_lock
from agentrun._base.paths import remove_tree
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.plan import caller_context, plan_checks
from agentrun.delegation.project.file import ProjectFile
from agentrun.delegation.project.terms import given_options, locating_errors, merged_terms
from agentrun.delegation.proof.checker import Checker
from agentrun.delegation.proof.decide import CheckRun
from agentrun.delegation.receipt import Check
from agentrun.delegation.request import new_request, require_consistent, resolve_terms
from agentrun.delegation.task import Task
from agentrun.delegation.workspace import copies
from agentrun.delegation.workspace.commands import log_tail
from agentrun.delegation.workspace.folder import AttemptFolder
from agentrun.delegation.workspace.workspace import clear
from agentrun.errors import Rejected
from agentrun.options.settings import Settings
from agentrun.options.values import Options

FOLDER = "init"
_READ_BYTES = 32_000
_DENIED_HOST = re.compile(r"(?m)^agentrun: net denied (\S+?)(?::(?:80|443))? \(")
_NO_DNS = re.compile("EAI_AGAIN|Temporary failure in name resolution|Could not resolve host")


class Failure(NamedTuple):
    #: `setup` or `check`.
    stage: str
    check: Check
    advice: str


def plan_trial(
    project: ProjectFile, given: Options, settings: Settings
) -> tuple[Task, DelegationContext]:
    """Validate the file as a delegation would, except for its agents."""
    terms = resolve_terms(given, settings)
    request, context = new_request("Try it.", terms, settings, os.getcwd(), given=given)
    terms = merged_terms(given_options(request, context), project, context)
    terms = terms.replace(agents=None, hidden_check=None, include_uncommitted=None)
    with locating_errors(project, terms):
        require_consistent(terms, project.options)
        return plan_checks(replace(request, options=terms), context), context


def run_trial(project: ProjectFile, task: Task, context: DelegationContext) -> list[Failure]:
    """The logs stay in the state dir until the next trial of this repository."""
    name = hashlib.sha256(os.fsencode(project.source.root)).hexdigest()[:24]
    parent = os.path.realpath(make_state_dir(context.environ, FOLDER, name))
    with lockable(parent) as lock:
        if not try_lock(lock):
            raise Rejected("another `agentrun init` is trying this repository", fix="wait for it")
        remove_tree(path := os.path.join(parent, "trial"))
        os.mkdir(path)
        options = context.settings.resolve("run", context.run_options(task))
        redactor = caller_context(task, context).redactor
        redactor.add(copies.secrets_in(task.repo, task.copy))
        context = context.isolating_setup(task, options, redactor)
        try:
            folder = AttemptFolder(path, task, project.source, options, redactor, context)
            run = Checker(folder).run(task.base, 0, "result", "all")
        finally:
            clear(path, keep_workspace=False)
    stage = "setup" if run.setup_failed else "check"
    return [Failure(stage, each, _advice(each, run)) for each in run.checks if not each.passed]


def _advice(check: Check, run: CheckRun) -> str:
    output = log_tail(check.log, _READ_BYTES)
    if hosts := ", ".join(f'"{host}"' for host in dict.fromkeys(_DENIED_HOST.findall(output))):
        if run.setup_failed:
            return f"it could not reach {hosts}; add what you expect to `setup_allow_host`"
        return (
            f"it could not reach {hosts}; download in `setup`, or add what you expect to "
            "`allow_host`, which opens it to the agent too"
        )
    if _NO_DNS.search(output):
        return "the sandbox blocks direct connections; make it use the proxy in $HTTPS_PROXY"
    if check.stopped:
        limit = f"max_{check.resource_limit}" if check.resource_limit else "check_timeout"
        return f"raise `{limit}`, or name a smaller command that ends by itself"
    if check.exit_code in (126, 127) or check.command in run.not_started:
        return "a program that it needs cannot be started; put it on PATH, or install it in `setup`"
    if "Read-only file system" in output:
        return "it writes outside its checkout; change that, or add the folder to `allow_write`"
    if run.setup_failed:
        return (
            "correct `setup`; it does not see your package manager's settings, so give it a "
            "private registry with `setup_env` and `setup_allow_host`"
        )
    return (
        "if the tests also fail outside the sandbox, the file may be right, and only a change that "
        "fixes them will pass; otherwise add what they need to `setup`, or change `check`"
    )
