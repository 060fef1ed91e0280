"""`agentrun init`: writes a repository's `.agentrun.toml`, and tries it."""

import argparse
import os
import shlex
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from agentrun._base.atomic import atomic_write
from agentrun._base.sanitize import one_line, printable
from agentrun._base.secret_values import secrets_of
from agentrun.cli.signals import Interrupted, Signals
from agentrun.delegation.context import DelegationContext, Progress
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.project import trust
from agentrun.delegation.project.file import ProjectFile, in_working_tree, path_in
from agentrun.delegation.project.init.detect import Proposal, propose
from agentrun.delegation.project.init.render import render
from agentrun.delegation.project.init.trial import Failure, plan_trial, run_trial
from agentrun.delegation.task import Task
from agentrun.delegation.workspace.commands import log_tail
from agentrun.errors import Rejected, reject_os_error
from agentrun.events import json_line
from agentrun.options.flags import add_flags, read_flags
from agentrun.options.parser import Parser
from agentrun.options.settings import PROJECT_FILE, load_settings
from agentrun.options.values import Options
from agentrun.views import streams

_NOT_WRITTEN = ("repo", "config", "trust_project")
_SHOWN_LINES = 20
_EXAMPLES = """\
Each option of a delegation that you give is written to the file, in place of what was found.

examples:
  agentrun init
  agentrun init --force --check "make test" --repo-instructions
  agentrun init --only-try       after you have edited the file

exit codes:
  0 it works, 1 it is written but a command failed, 2 rejected, 128+N interrupted
"""
Say = Callable[[str], object]


def parser() -> Parser:
    parser = Parser(
        prog="agentrun init",
        usage="%(prog)s [--force] [--no-try | --only-try | --dry-run] [--json] [options]",
        description=f"Write {PROJECT_FILE} from the files of HEAD, trust it, and try its setup\n"
        "and checks in the sandbox. No agent runs, and nothing is committed.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--no-try", action="store_true", help="write it, and run nothing")
    mode.add_argument("--only-try", action="store_true", help="try your copy, and write nothing")
    mode.add_argument("--dry-run", action="store_true", help="only print what would be written")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_flags(parser, "delegate", lambda o: o.in_project != "never" or o.name in _NOT_WRITTEN)
    return parser


def main(argv: Sequence[str]) -> int:
    flags, signals = parser().parse(argv), Signals()
    try:
        with redirect_stdout(sys.stderr):  # keep plugins' prints off stdout
            code = _run(flags, signals, (lambda _: None) if flags.json else _print)
    except Interrupted:
        code = 128 + signal.SIGINT
    return 128 + signals.cancel.signal if signals.cancel.signal else code


def _run(flags: argparse.Namespace, signals: Signals, say: Say) -> int:
    given = read_flags(flags, "delegate")
    source = Repository(os.path.abspath(given.repo), os.environ)
    if not source.has_checkout:
        raise Rejected(f"{source.root} has no working tree", fix="run this in a clone")
    base = source.resolve("HEAD")
    proposal = propose(source, base, given)
    if flags.only_try:
        project = _existing(source, flags)
    else:
        project = _proposed(source, proposal, given, flags)
        given = given.only(lambda option: option.name in _NOT_WRITTEN)
        given = given.replace(trust_project=(project.digest,))
    settings = load_settings(given.config)
    task, context = plan_trial(project, given.replace(repo=source.root, base=base), settings)
    for warning in task.warnings:
        streams.warn(warning)
    if writes := not (flags.only_try or flags.dry_run):
        _write(project, replacing=flags.force)
        found = f" for {' and '.join(proposal.kinds)}" if proposal.kinds else ""
        say(one_line(f"wrote {project.path}{found}:") + "\n")
    if not flags.only_try:
        say(project.content.decode())
    has_found_setup = project.options.setup == proposal.options.setup
    no_key = proposal.no_key if has_found_setup and not project.options.setup_key else None
    if no_key and writes:
        say(one_line(f"It has no `setup_key`, so setup runs for every checkout: {no_key}."))
    if writes and project.unsafe:
        say(f"This content is now trusted here, for: {', '.join(project.unsafe)}.")
    failures = None
    if not (flags.no_try or flags.dry_run):
        signals.started = True
        failures = _try(project, task, replace(context, cancel=signals.cancel), say)
    if signals.cancel.is_set():
        return 1
    unread = [] if "repo_instructions" in project.options.given else proposal.instructions
    if flags.json:
        about = {"written": writes, "found": proposal.kinds, "unread_instructions": unread}
        about |= {"no_setup_key": no_key}
        streams.print_line(json_line(_described(project, failures) | about))
    elif not flags.dry_run:
        _print("\n".join(["", *_next_steps(project, unread, failed=bool(failures))]))
    return 1 if failures else 0


def _existing(source: Repository, flags: argparse.Namespace) -> ProjectFile:
    if flags.force:
        raise Rejected("--only-try writes nothing, so it takes no --force")
    if not (project := in_working_tree(source)):
        raise Rejected(f"{source.root} has no {PROJECT_FILE}", fix="drop --only-try to write one")
    return project


def _proposed(
    source: Repository, proposal: Proposal, given: Options, flags: argparse.Namespace
) -> ProjectFile:
    if os.path.lexists(path_in(source)) and not (flags.force or flags.dry_run):
        fix = "try it with --only-try, compare with --dry-run, or replace it with --force"
        raise Rejected(f"{path_in(source)} exists", fix=fix)
    for name, _, value in (item.partition("=") for item in (*given.env, *given.setup_env)):
        if any(secrets_of(name, value)):
            cause = f"{name} contains a secret, which must not be committed"
            raise Rejected(cause, fix="export it, and give only its name")
    own = given.only(lambda option: option.name not in _NOT_WRITTEN).absolute(os.getcwd())
    options = own.replace(check_dir=None).over(proposal.options)
    if not options.check:
        cause = f"found no way to test the files that are committed in {source.root}"
        raise Rejected(cause, fix='name the command, as in `agentrun init --check "make test"`')
    return ProjectFile(source=source, commit=None, content=render(options, source.root))


def _write(project: ProjectFile, *, replacing: bool) -> None:
    """What needs trust in it is a registry's preset, or was given by the user."""
    if project.unsafe:
        trust.grant(project, os.environ)
    saving = atomic_write(Path(project.path), once=not replacing)
    with reject_os_error(f"cannot write {project.path}"), saving as file:
        file.write(project.content)


def _try(project: ProjectFile, task: Task, context: DelegationContext, say: Say) -> list[Failure]:
    def show(step: Progress) -> None:
        if not step.outcome:
            say(f"  {step.stage}: {one_line(step.text)}")

    say(f"Trying it on {task.base[:12]}:")
    try:
        failures = run_trial(project, task, replace(context, on_progress=show))
    except Rejected as error:
        cause = f"{PROJECT_FILE} is there, but cannot be tried: {error.cause}"
        raise Rejected(cause, fix=error.fix) from None
    for stage, check, advice in () if context.stopping else failures:
        say("\n" + one_line(f"The {stage} {check.name} {check.ending}:"))
        for line in log_tail(check.log, 4000).splitlines()[-_SHOWN_LINES:]:
            say(f"  | {line}")
        say(f"The whole log is {check.log}\nWhat to do: {advice}.")
    if not (failures or context.stopping):
        say("Every command passed." if task.check else "It has no check, so any change would pass.")
    return failures


def _described(project: ProjectFile, failures: Sequence[Failure] | None) -> dict[str, Any]:
    return {
        "file": project.path,
        "sha256": project.digest,
        "options": dict(project.options.given),
        "needs_trust": project.unsafe,
        "passed": None if failures is None else not failures,
        "failures": [
            {"stage": stage, **check.to_dict(), "advice": advice}
            for stage, check, advice in failures or ()
        ],
    }


def _next_steps(project: ProjectFile, unread: Sequence[str], *, failed: bool) -> list[str]:
    lines, source = [], project.source
    if unread:
        names = " and ".join(unread)
        lines.append(f"Recommended: add `repo_instructions = true`, so that agents read {names}.")
    if unread or failed:
        again = "agentrun trust --working-tree && agentrun init --only-try"
        lines.append(f"After an edit, run `{again}`.")
    ignored = source.git.text("check-ignore", PROJECT_FILE, ok=(0, 1))
    lines.append("A delegation reads the file from its base commit, so commit it:")
    lines += [f"  cd {shlex.quote(source.root)}"] * (os.getcwd() != source.root)
    return [
        *lines,
        f"  git add {'-f ' * bool(ignored)}{PROJECT_FILE}",
        f'  git commit -m "Add the settings for agentrun" {PROJECT_FILE}',
        '  agentrun delegate --prompt "..."',
    ]


def _print(text: str) -> None:
    streams.print_line(printable(text))
