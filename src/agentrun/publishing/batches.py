"""Publishes every pass of a batch: one pull request for each task, one after the other."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from agentrun.delegation.storage import records
from agentrun.delegation.storage.records import Record
from agentrun.errors import Rejected, explain
from agentrun.history.batch_index import BatchEntry, read_entries
from agentrun.history.batches import batch_records
from agentrun.publishing.chain import Published
from agentrun.publishing.destination import Destination, Destinations, Server
from agentrun.publishing.request import Publication, PublishContext, PublishRequest
from agentrun.publishing.run import Publisher

_RESULTS = "results.jsonl"
_PROOFS = ("proven", "unproven", None, "tests-changed", "weakened")  # the best first


def find_batch(name: str, environ: Mapping[str, str]) -> Path | None:
    """The results of the batch with this id or report. None if `name` may be a delegation's."""
    prefix = name.strip().lower()
    batches = [each for each in batch_records(environ) if prefix and each.id.startswith(prefix)]
    delegations = [r for r in records.records(environ) if prefix and r.id.startswith(prefix)]
    if batches and len(batches) + len(delegations) > 1:
        raise Rejected(f"several ids start with {prefix}", fix="give more of the id")
    for batch in batches:
        if batch.running or not batch.index_file.exists():
            raise Rejected(f"batch {batch.id} has not ended", fix="wait for it, or continue it")
        return batch.index_file
    paths = (Path(name, _RESULTS), Path(name)) if name and not delegations else ()
    return next(filter(os.path.isfile, paths), None)


def publish_batch(
    results: Path, request: PublishRequest, context: PublishContext
) -> Iterator[Publication]:
    """Yield the outcome of each task. One that fails does not stop the others."""
    tasks: dict[tuple[str, str], list[BatchEntry]] = defaultdict(list)
    for entry in read_entries(results):
        tasks[entry.task, entry.origin].append(entry)
    origins = [origin for _, origin in tasks]
    for flag in ("repo", "remote") if len(set(origins)) > 1 else ():
        value = getattr(request, flag) or ""
        if value and (flag == "repo" or "/" in value or ":" in value):
            cause = f"--{flag} names one repository, and this batch has several"
            raise Rejected(cause, fix="drop it, or publish each task by its id", option=flag)
    if request.branch is not None and len(set(origins)) < len(origins):
        cause = "--branch names one branch, and this batch has several tasks in one repository"
        raise Rejected(cause, fix="drop it", option="branch")
    destinations = Destinations(request, context)
    chosen = [_best(entries, context.environ) for entries in tasks.values()]
    planned = [_planned(entry, request, destinations, context) for entry in chosen]
    servers: dict[str, set[Server]] = defaultdict(set)
    for to in (each.destination for each in planned if isinstance(each, Publisher)):
        servers[to.variable.name].add(to.server)
    for entry, each in zip(chosen, planned, strict=True):
        context.wait(0)
        if isinstance(each, Publisher):
            try:
                _require_one_server(each.destination, servers)
                each = each.run()
            except (Rejected, OSError) as error:
                each = _failed(entry, error, context)
        yield replace(each, task=entry.task, dry_run=request.dry_run)


def _best(entries: list[BatchEntry], environ: Mapping[str, str]) -> BatchEntry:
    """Of a task's tries and agents: the one published before, or the pass with the best proof."""

    def rank(entry: BatchEntry) -> tuple[bool, bool, int]:
        published = None
        with suppress(Rejected):
            published = Published.of(Record(entry.id, environ))
        proof = _PROOFS.index(entry.proof if entry.proof in _PROOFS else None)
        return not published, entry.status != "pass", proof

    return min(entries, key=rank)


def _planned(
    entry: BatchEntry, request: PublishRequest, destinations: Destinations, context: PublishContext
) -> Publisher | Publication:
    context.wait(0)
    try:
        record = Record(entry.id, context.environ)
        if entry.status != "pass" and not record.verified:
            return Publication(id=entry.id, status="skipped", reason=f"it is {entry.status}")
        return Publisher(records.find(entry.id, context.environ), request, destinations, context)
    except (Rejected, OSError) as error:
        return _failed(entry, error, context)


def _require_one_server(to: Destination, servers: Mapping[str, set[Server]]) -> None:
    """A token that nothing ties to a server would go to each one that the batch has."""
    if to.assumed and len(servers[to.variable.name]) > 1:
        cause = f"this batch has several servers, and {to.variable.name} may be for another"
        how = next(iter(to.variable.server_variables), "--forge-url")
        raise Rejected(cause, fix=f"name its server with {how}")


def _failed(entry: BatchEntry, error: Exception, context: PublishContext) -> Publication:
    reason = explain(error) if isinstance(error, OSError) else str(error)
    return Publication(id=entry.id, status="failed", reason=context.redactor.text(reason))
