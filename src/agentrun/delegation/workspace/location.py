"""Lets an attempt work at the path of an earlier attempt's workspace.

A resumed session is full of that path, and most CLIs resume nowhere else. While the path is lent,
the earlier attempt's folder is locked, its own workspace is moved aside, and a note names the
borrower. Afterwards both workspaces move to where they belong.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from agentrun._base.atomic import read_note, write_note
from agentrun._base.locks import lockable, try_lock
from agentrun._base.paths import remove_tree

WORKSPACE = "workspace"
#: Where bubblewrap shows a workspace. A session that ran there needs to borrow nothing.
CHECKOUT_INSIDE = "/run/agentrun/workspace"
_ASIDE, _NOTE = "workspace.aside", "lent.json"


@contextmanager
def working_at(wanted: str | None, folder: str) -> Iterator[str]:
    """Yield the path for the workspace of the attempt in `folder`: `wanted` if it can be had."""
    own, lender = os.path.join(folder, WORKSPACE), Path(wanted or folder).parent
    delegations = Path(folder).parent.parent
    with ExitStack() as stack:
        usable = wanted == os.path.realpath(lender / WORKSPACE) != own
        if not (usable and lender.parent.parent == delegations and _lock(lender, stack)):
            yield own
            return
        _restore(lender)
        stack.callback(_restore, lender)
        with suppress(FileNotFoundError):
            (lender / WORKSPACE).rename(lender / _ASIDE)
        write_note(lender / _NOTE, os.path.relpath(folder, delegations))
        yield str(lender / WORKSPACE)


def restore_locations(delegations: Path) -> None:
    """Move back the workspaces of borrowers that were killed."""
    for lender in {
        path.parent for name in (_ASIDE, _NOTE) for path in delegations.glob(f"*/*/{name}")
    }:
        with suppress(OSError, ValueError), ExitStack() as stack:
            if _lock(lender, stack):
                _restore(lender)


def _lock(lender: Path, stack: ExitStack) -> bool:
    """Keep `gc` and other borrowers away."""
    with suppress(OSError):
        record = stack.enter_context(lockable(lender.parent))
        return try_lock(record, shared=True) and try_lock(stack.enter_context(lockable(lender)))
    return False


def _restore(lender: Path) -> None:
    """This is safe to repeat after a kill at any point."""
    workspace = lender / WORKSPACE
    if borrower := read_note(lender / _NOTE):
        with suppress(FileNotFoundError):
            workspace.rename(lender.parent.parent / borrower / WORKSPACE)
        remove_tree(str(workspace))  # the borrower's folder may be gone
        (lender / _NOTE).unlink()
    with suppress(FileNotFoundError):
        (lender / _ASIDE).rename(workspace)
