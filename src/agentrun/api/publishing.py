"""Publishing from Python. The keywords are the flags of `agentrun publish`."""

import os
from collections.abc import Callable
from typing import TypedDict, TypeVar, Unpack

from agentrun._base.cancel import Flag
from agentrun.api.keywords import Path
from agentrun.delegation.storage import records
from agentrun.errors import Rejected
from agentrun.publishing import batches, run
from agentrun.publishing.request import Publication, PublishContext, PublishRequest
from agentrun.runner.background import pass_on_stderr, run_with_callbacks

_T = TypeVar("_T")


class PublishOptions(TypedDict, total=False):
    remote: str | None
    forge: str | None
    forge_url: str | None
    branch: str | None
    target: str | None
    note: str | None
    ready: bool
    sign: bool
    dry_run: bool


def publish(
    id: str,
    *,
    repo: Path | None = None,
    cancel: Flag | None = None,
    **options: Unpack[PublishOptions],
) -> Publication:
    """Push a delegation's result, and open or update its pull request. Raises `Rejected`."""
    request, record = _request(repo, options), records.find(id, os.environ)
    return _in_background(lambda context: run.publish(record, request, context), cancel)


def publish_batch(
    id: Path,
    *,
    repo: Path | None = None,
    cancel: Flag | None = None,
    **options: Unpack[PublishOptions],
) -> list[Publication]:
    """Publish each task of a batch, given its id or its report's folder.

    A task that cannot be published has the status `failed`, and does not stop the others.
    """
    request = _request(repo, options)
    if not (results := batches.find_batch(os.fspath(id), os.environ)):
        raise Rejected(f"there is no batch {os.fspath(id)!r:.80}", fix="give its id or its report")
    return _in_background(lambda each: list(batches.publish_batch(results, request, each)), cancel)


def _request(repo: Path | None, options: PublishOptions) -> PublishRequest:
    return PublishRequest(repo=None if repo is None else os.fspath(repo), **options)


def _in_background(job: Callable[[PublishContext], _T], cancel: Flag | None) -> _T:
    """The caller's thread may have an event loop already, and each call to a forge starts one."""

    def notice(text: str) -> None:
        pass_on_stderr(f"agentrun: {text}\n".encode())

    environ = dict(os.environ)
    return run_with_callbacks(
        lambda _, stop: job(PublishContext(environ=environ, cancel=stop, on_notice=notice)),
        None,
        pass_on_stderr,
        cancel,
    )
