"""Validates the options of checks and proof against the repository and the agents."""

import os
from collections.abc import Sequence

from agentrun.delegation.candidate import Candidate
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.git.object_store import GITLINK
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.proof import hidden
from agentrun.delegation.task import DelegationRequest
from agentrun.delegation.workspace.patterns import checked_scope
from agentrun.errors import Rejected
from agentrun.options.settings import Settings


def checked_terms(
    request: DelegationRequest,
    context: DelegationContext,
    source: Repository,
    base: str,
    candidates: Sequence[Candidate],
) -> DelegationRequest:
    """The request with its paths normalised, and with all that is hidden denied to the agents."""
    # A setting may be there for other tasks.
    needs = {
        "hidden_files": request.hidden_check,
        "setup_env": request.setup,
        "setup_key": request.setup,
        "junit": request.check,
    }
    request = request.with_options(**{name: None for name in needs if not needs[name]})
    context.setup_variables(request)
    hidden.read_files(request.hidden_files)
    request = checked_paths(request, source.root)
    if folder := request.check_dir:
        entry = source.git.text("ls-tree", base, "--", f":(literal){folder}")
        if not entry.startswith(("040000", GITLINK)):
            cause = f"--check-dir {folder} is not a folder of the base commit"
            raise Rejected(cause, fix="write it from the repository's root", option="check_dir")
    if not (request.agents and (request.hidden_check or context.hidden_places)):
        return request
    own = hidden.places_of(hidden_paths(request, context.settings), context.environ)
    places = {**context.hidden_places, **own}
    hidden.require_not_delivered(request, places, source, base)
    for each in candidates:
        hidden.require_sandbox_hides(each.options, places, context.environ, confined=each.confined)
    return request.with_options(deny_read=(*request.options.deny_read, *places))


def checked_paths(request: DelegationRequest, root: str) -> DelegationRequest:
    return request.with_options(
        tests=checked_scope(request.tests, root, "tests") or None,
        setup_key=checked_scope(request.setup_key, root, "setup_key") or None,
        junit=tuple(map(_checked_report, request.junit)) or None,
        check_dir=checked_folder(request.check_dir or "."),
    )


def hidden_paths(request: DelegationRequest, settings: Settings) -> list[str]:
    """The hidden files' folder, and the config file if it has a hidden check."""
    profiles = (settings.defaults, *settings.profiles.values())
    in_config = request.hidden_check and any("hidden_check" in each.values for each in profiles)
    return list(filter(None, (request.hidden_files, settings.path if in_config else None)))


def checked_folder(path: str) -> str | None:
    """None is the repository's root."""
    if _leaves_checkout(name := os.path.normpath(path)):
        fix = "write it from the repository's root, as in packages/web"
        cause = f"--check-dir {path} is not a path in the checkout"
        raise Rejected(cause, fix=fix, option="check_dir")
    return None if name == "." else name


def _leaves_checkout(name: str) -> bool:
    return os.path.isabs(name) or bool({"..", ".git"} & set(name.split("/")))


def _checked_report(path: str) -> str:
    if (name := os.path.normpath(path)) == "." or _leaves_checkout(name):
        fix = "write it from the repository's root, as in build/junit.xml"
        raise Rejected(f"--junit {path} is not a path in the checkout", fix=fix, option="junit")
    return name
