"""Tests one profile from end to end, with a delegation that must write a known marker."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from agentrun._base.locations import make_state_dir
from agentrun._base.locks import try_lock
from agentrun._base.paths import remove_tree
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.git.client import Git
from agentrun.delegation.git.object_store import store_in
from agentrun.delegation.plan import plan
from agentrun.delegation.probe import table
from agentrun.delegation.probe.table import ProbeRow
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.request import new_request
from agentrun.delegation.run import run_delegation
from agentrun.delegation.storage import records
from agentrun.delegation.task import Task
from agentrun.delegation.workspace.scan import content, scan
from agentrun.errors import Rejected
from agentrun.loading.observers import publish
from agentrun.options.settings import Settings
from agentrun.options.values import Options

GATE, PROFILE_VARIABLE = "RUN_REAL_AGENT_EXEC", "AGENT_EXEC_REAL_PROFILE"
BRANCH = "feature/u5-real-probe"
MARKER_PATH, MARKER_LINE = "src/u5-marker.txt", "U5-REAL-PROBE-MARKER"
MARKER = f"{MARKER_LINE}\n".encode()
TIMEOUT_S = 600
_PROMPT = (
    f"Create the file {MARKER_PATH}.\n\nIt must hold the text {MARKER_LINE} and one line feed, "
    "and nothing else. Change no other file."
)
# It uses only shell built-ins, so that it works with any PATH.
_CHECK = f'{{ IFS= read -r a && [ "$a" = {MARKER_LINE} ] && ! IFS= read -r b && [ -z "$b" ]; }}'
_SCRIPT = [{"write": MARKER_PATH, "content": MARKER.decode()}, {"say": "The marker is written."}]
_IDENTITY = ("user.name=agentrun", "user.email=agentrun@localhost")


def gated_profile(environ: Mapping[str, str]) -> str | None:
    """The one profile to probe for real, or None unless the gate variable is set."""
    if environ.get(GATE) != "1":
        return None
    name = environ.get(PROFILE_VARIABLE, "")
    if "," in name or name.split() != [name]:
        raise Rejected(
            f"{PROFILE_VARIABLE} must name exactly one profile, not {name!r:.60}; "
            f"set it as in {PROFILE_VARIABLE}=NAME"
        )
    return name


def probe(name: str, options: Options, context: DelegationContext, *, scripted: bool) -> ProbeRow:
    """Run a probe. Only a real probe that was not interrupted is saved in the table."""
    label = table.label_of(name, context.settings)
    settings = _with_only(name, context.settings)
    _, resolved = settings.for_agent(name, options)
    if resolved.script and not scripted:
        raise Rejected("a real probe cannot use a script; remove that setting, or add --scripted")
    context = replace(context, settings=settings, check_quota=False)
    model = options.model or _model(resolved)
    given = options.replace(agents=(name,), model=model, timeout=resolved.timeout or TIMEOUT_S)
    record = records.Record(records.new_id(), context.environ)
    with contextlib.nullcontext() if scripted else _locked(label, context.environ), record.held():
        try:
            task, context = _planned(record, given, context, scripted)
        except Rejected:
            remove_tree(str(record.folder))
            raise
        receipt = run_delegation(task, context)
        publish(receipt, delegation=receipt.id)
        row = _judged(label, receipt, context.environ, scripted)
        if not scripted and receipt.status != "interrupted":
            table.save(row, context.environ)
    return row


def _model(resolved: Options) -> str:
    """The CLI's default model, unless the profile has its own service, which may lack that."""
    has_service = resolved.base_url or resolved.service or "/" in (resolved.model or "")
    return (has_service and resolved.model) or "auto"


def _planned(
    record: records.Record, given: Options, context: DelegationContext, scripted: bool
) -> tuple[Task, DelegationContext]:
    given = given.replace(
        repo=str(record.folder / "fixture"),
        scope=(f"./{MARKER_PATH}",),
        check=(f"{_CHECK} < {MARKER_PATH}",),
        no_proof=True,  # the check is known to fail without the marker
    )
    if scripted:
        (script := record.folder / "script.json").write_text(json.dumps(_SCRIPT))
        given = given.replace(script=str(script))
    request, own = new_request(_PROMPT, given, context.settings, os.getcwd())
    context = replace(context, variables=own.variables)
    _make_fixture(request.repo, context.environ)
    return replace(plan(request, context), id=record.id), context


def _with_only(name: str, settings: Settings) -> Settings:
    """Settings with only this profile, enabled: a user probes a profile before enabling it."""
    return settings._replace(profiles={name: settings.profile(name)._replace(enabled=True)})


@contextlib.contextmanager
def _locked(label: str, environ: Mapping[str, str]) -> Iterator[None]:
    make_state_dir(environ, table.FOLDER)
    with table.file_of(label, environ).with_suffix(".lock").open("w") as lock:
        if not try_lock(lock.fileno()):
            raise Rejected(f"another probe of {label} is running; wait for it to end")
        yield


def _make_fixture(repo: str, environ: Mapping[str, str]) -> None:
    Path(repo, "src").mkdir(parents=True)
    Path(repo, "src/README.md").write_text("A repository for one probe.\n")
    git = Git.without_settings(repo, environ).using(*_IDENTITY)
    git.run("init", "-q", "--template=", f"--initial-branch={BRANCH}")
    git.run("add", "-A")
    git.run("commit", "-q", "-m", "Start the probe's repository")


def _judged(label: str, receipt: Receipt, environ: Mapping[str, str], scripted: bool) -> ProbeRow:
    attempt = receipt.attempts[-1] if receipt.attempts else None
    changed = attempt.changed_paths if attempt else ()
    intact = receipt.canonical_unchanged and not os.path.lexists(f"{receipt.repo}/{MARKER_PATH}")
    conclusion, reason = "failed", attempt.reason if attempt else receipt.reason
    if not intact:
        reason = "the canonical checkout changed"
    elif receipt.status == "interrupted":
        conclusion = "interrupted"
    elif not changed and not (attempt and attempt.failure in ("workspace", "transport")):
        conclusion = "unavailable"
    elif changed == (MARKER_PATH,) and _has_marker(receipt, environ):
        conclusion, reason = "PASS", "the marker arrived"
    elif receipt.passed or (attempt and attempt.failure == "check"):
        reason = f"{MARKER_PATH} does not contain exactly the marker"
    return ProbeRow(
        profile=label,
        probe="scripted" if scripted else "real",
        model_receipt=receipt.model_receipt_status,
        transport="created" if receipt.transport_created else "none",
        changed_paths=", ".join(changed) or "none",
        retention="restored" if receipt.exact_restore else "workspace kept",
        canonical_checkout="unchanged" if intact else "changed",
        conclusion=conclusion,
        reason=reason,
        receipt=receipt.id,
        time=receipt.time,
    )


def _has_marker(receipt: Receipt, environ: Mapping[str, str]) -> bool:
    """Whether both the workspace and the transport commit contain exactly the marker."""
    if not (receipt.passed and (workspace := receipt.workspace)):
        return False
    stamp = scan(workspace).get(MARKER_PATH)
    git = Git.without_settings(os.sep, environ).using(GIT_DIR=store_in(receipt.passed.folder))
    committed = git.run("cat-file", "blob", f"{receipt.transport_commit}:{MARKER_PATH}")
    return bool(stamp and content(workspace, MARKER_PATH, stamp) == committed == MARKER)
