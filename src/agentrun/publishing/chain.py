"""A delegation with those that it follows up or verifies. They share one pull request.

    delegations/ID/published.json   the remote, branch and number, so that no flag is needed twice
    delegations/ID/publish.lock     locked while one of the chain is published

The note is only a hint. It never decides where a token goes, or what may be overwritten.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Self

from agentrun._base.atomic import read_note, write_note
from agentrun._base.locks import try_lock
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.storage.records import Record
from agentrun.delegation.task import JsonRecord
from agentrun.errors import Rejected
from agentrun.publishing.request import PublishContext

FORMAT = 1
_NOTE, _LOCK = "published.json", "publish.lock"
_SHORTEST_COMMIT_ID = 40


@dataclass(frozen=True, kw_only=True)
class Published(JsonRecord):
    format: int = FORMAT
    remote: str
    branch: str
    target: str
    #: None until the pull request is known to exist.
    number: int | None = None
    url: str | None = None

    @classmethod
    def of(cls, record: Record) -> Self | None:
        with suppress(OSError, ValueError):
            note = cls.from_dict(read_note(record.folder / _NOTE))
            if note.format > FORMAT:
                cause = f"delegation {record.id} was published by a newer agentrun"
                raise Rejected(cause, fix="upgrade this one")
            return note
        return None


def verifies_a_commit(receipt: Receipt) -> bool:
    return len(receipt.verifies or "") >= _SHORTEST_COMMIT_ID


class Chain:
    def __init__(self, receipt: Receipt, environ: Mapping[str, str]) -> None:
        #: Newest first. It skips to the first where `gc` has removed a receipt.
        self.ids = [receipt.id]
        self._environ = environ
        while True:
            before = receipt.continues or (None if verifies_a_commit(receipt) else receipt.verifies)
            if not before or before in self.ids:
                break
            self.ids.append(before)
            if not (earlier := Record(before, environ).receipt()):
                self.ids += {receipt.first_id or before} - {before}
                break
            receipt = earlier

    @property
    def first(self) -> str:
        return self.ids[-1]

    def note(self) -> Published | None:
        return next(filter(None, map(Published.of, self._records())), None)

    def save(self, note: Published) -> None:
        """Every record gets it, so that another follow-up of any of them finds it."""
        for record in self._records():
            with suppress(FileNotFoundError):  # `gc` has just removed it
                write_note(record.folder / _NOTE, note.to_dict())

    @contextmanager
    def locked(self, context: PublishContext) -> Iterator[None]:
        with open(self._records()[-1].folder / _LOCK, "ab") as lock:
            while not try_lock(lock.fileno()):
                context.wait(0.1)
            yield

    def _records(self) -> list[Record]:
        records = (Record(id, self._environ) for id in self.ids)
        return [record for record in records if record.folder.is_dir()]
