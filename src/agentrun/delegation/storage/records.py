"""The folders of delegations in the state dir.

    delegations/ID/task.json          what `gc` needs to recover one that was killed
    delegations/ID/terms.json         what `verify` needs to check it again
    delegations/ID/receipt.json       written last
    delegations/ID/N/                 an attempt: logs, patch, bundle, workspace, attempt.json

A process holds a shared lock on ID while it works there. So a folder without a lock is idle,
however its process ended.
"""

import fcntl
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from agentrun._base.atomic import read_note, write_note
from agentrun._base.locations import make_state_dir, state_dir
from agentrun._base.locks import lockable
from agentrun._base.times import seconds
from agentrun.delegation.receipt import FORMAT, Attempt, Receipt
from agentrun.delegation.task import Task
from agentrun.errors import Rejected, nearest

FOLDER = "delegations"
_ID = re.compile(r"[0-9a-z][0-9a-z-]{0,63}")


def new_id() -> str:
    return os.urandom(6).hex()


class Record:
    """The folder of one delegation."""

    def __init__(self, id: str, environ: Mapping[str, str]) -> None:
        if not _ID.fullmatch(id):
            raise Rejected(f"{id!r:.80} is not a delegation id; `agentrun show` lists them")
        self.id = id
        self._environ = environ
        self.folder = Path(os.path.realpath(state_dir(environ)), FOLDER, id)
        self.receipt_file = self.folder / "receipt.json"

    @contextmanager
    def held(self) -> Iterator[None]:
        """Create the folder, and lock it against `gc`."""
        while True:
            make_state_dir(self._environ, FOLDER, self.id)
            with self._locked(fcntl.LOCK_SH) as held:
                if held:
                    yield
                    return

    @contextmanager
    def at_rest(self) -> Iterator[bool]:
        """Yield whether the folder is idle. If so, it stays locked until the block ends."""
        with self._locked(fcntl.LOCK_EX | fcntl.LOCK_NB) as held:
            yield held

    def begin(self, task: Task) -> None:
        """Save the task for `gc`, without the prompt and commands: those may contain secrets."""
        self.receipt_file.unlink(missing_ok=True)
        if not (self.folder / "task.json").exists():
            options = task.options.only(lambda option: option.level == "delegation")
            options = options.replace(check=None, setup=None, hidden_check=None)
            bare = replace(task, prompt="", options=options)
            write_note(self.folder / "task.json", bare.to_dict())

    def task(self) -> Task | None:
        with suppress(OSError, ValueError, TypeError, AttributeError, Rejected):
            return Task.from_dict(read_note(self.folder / "task.json"))
        return None

    def new_attempt(self) -> str:
        for number in itertools.count(1):
            with suppress(FileExistsError):
                (self.folder / str(number)).mkdir(0o700)
                break
        return str(self.folder / str(number))

    def attempt_folders(self) -> list[Path]:
        numbers = sorted(int(name) for name in os.listdir(self.folder) if name.isdecimal())
        return [self.folder / str(number) for number in numbers]

    def save(self, receipt: Receipt) -> None:
        write_note(self.receipt_file, asdict(receipt))

    def receipt(self) -> Receipt | None:
        """Read the receipt and update its paths: the state dir may have moved, or `gc` have run."""
        try:
            if (plain := read_note(self.receipt_file)) is None:
                return None
            if plain["format"] > FORMAT:
                raise Rejected(f"receipt {self.id} is from a newer agentrun; upgrade this one")
            receipt = Receipt.from_dict(plain)
            seconds(receipt.time)  # it must be a time
            return receipt.with_attempts(tuple(map(self._with_current_paths, receipt.attempts)))
        except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
            raise Rejected(
                f"{self.receipt_file} is damaged; `agentrun gc --all` removes it when it is old"
            ) from None

    def require_receipt(self) -> Receipt:
        if receipt := self.receipt():
            return receipt
        with self.at_rest() as at_rest:
            if at_rest:
                raise Rejected(
                    f"delegation {self.id} was killed; `agentrun gc` saves its work and its receipt"
                )
        raise Rejected(f"delegation {self.id} is still running; wait for it to end")

    @property
    def applied(self) -> str | None:
        """The branch that `apply` made."""
        with suppress(OSError, ValueError, TypeError, KeyError):
            return str(read_note(self.folder / "applied.json")["branch"])
        return None

    def save_applied(self, branch: str) -> None:
        write_note(self.folder / "applied.json", {"branch": branch})

    @property
    def verified(self) -> "Record | None":
        """The last `verify` of this delegation that passed, unless that has been removed."""
        with suppress(OSError, ValueError, TypeError, KeyError, Rejected):
            found = Record(read_note(self.folder / "verified.json")["id"], self._environ)
            return found if found.receipt_file.exists() else None
        return None

    def save_verified(self, id: str) -> None:
        write_note(self.folder / "verified.json", {"id": id})

    def _with_current_paths(self, attempt: Attempt) -> Attempt:
        if attempt.folder:
            attempt = attempt.moved_to(str(self.folder / os.path.basename(attempt.folder)))
        gone = attempt.workspace and not os.path.isdir(attempt.workspace)
        return replace(attempt, workspace=None) if gone else attempt

    @contextmanager
    def _locked(self, mode: int) -> Iterator[bool]:
        with ExitStack() as stack:
            held = False
            with suppress(BlockingIOError, FileNotFoundError):  # `gc` may have removed it meanwhile
                lock = stack.enter_context(lockable(self.folder))
                fcntl.flock(lock, mode)
                held = os.path.samestat(os.fstat(lock), self.folder.stat())
            yield held


def records(environ: Mapping[str, str]) -> list[Record]:
    try:
        names = os.listdir(os.path.join(state_dir(environ), FOLDER))
    except OSError:
        return []
    return [Record(name, environ) for name in sorted(names) if _ID.fullmatch(name)]


def find(prefix: str, environ: Mapping[str, str]) -> Record:
    """Find a delegation by its id, a prefix of that, or the name of its default branch."""
    prefix = prefix.strip().removeprefix("agentrun/").lower()
    if _ID.fullmatch(prefix) and (record := Record(prefix, environ)).folder.is_dir():
        return record
    known = records(environ)
    found = [record for record in known if prefix and record.id.startswith(prefix)]
    if len(found) > 1:
        raise Rejected(f"{len(found)} delegations start with {prefix}; give more of the id")
    if not found:
        hint = nearest(prefix, [record.id for record in known])
        raise Rejected(f"there is no delegation {prefix!r:.80}{hint}; `agentrun show` lists them")
    return found[0]


def save_attempt(attempt: Attempt) -> None:
    """Save an attempt's result, which marks its folder as finished."""
    write_note(Path(attempt.folder, "attempt.json"), attempt.to_dict())


def read_attempt(folder: Path) -> Attempt | None:
    with suppress(OSError, ValueError):
        return Attempt.from_dict(read_note(folder / "attempt.json")).moved_to(str(folder))
    return None


def save_start(folder: str, **facts: Any) -> None:
    """Record that an agent may have worked in the folder's workspace."""
    write_note(Path(folder, "started.json"), facts)


def read_start(folder: Path) -> dict[str, Any] | None:
    with suppress(OSError, ValueError, TypeError):
        return dict(read_note(folder / "started.json"))
    return None


def killed_attempt(folder: Path, default_profile: str = "") -> Attempt:
    """The result of an attempt whose process was killed before it could save one."""
    events = folder / "events.jsonl"
    return Attempt(
        profile=(read_start(folder) or {}).get("profile", default_profile),
        verdict="interrupted",
        reason="agentrun was killed",
        folder=str(folder),
        events=str(events) if events.exists() else None,
    )
