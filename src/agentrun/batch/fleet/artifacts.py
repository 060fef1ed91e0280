"""The files that a batch's submitter and workers share, in a folder or S3. Writes are atomic.

    BATCH/repos/COMMIT.zip        the history of a base
    BATCH/inputs/DIGEST           a file that a task's options name
    BATCH/tasks/ID/task.json      a task
    BATCH/tasks/ID/STEP-*.zip     an attempt at it
    BATCH/tasks/ID/original.zip   the attempt that it follows up on

Every failure is an `ArtifactError`, whose message contains no credential.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit

import fsspec  # type: ignore[import-untyped]

from agentrun._base.atomic import atomic_write
from agentrun.errors import Rejected
from agentrun.install.extras import require_extra

_CHUNK_BYTES = 1 << 20
_ONE_REQUEST_BYTES = 5 << 20


class ArtifactError(Exception):
    pass


def checked_url(url: str) -> str:
    """Normalise to an absolute path or an S3 URL. Errors omit it, since it may contain a secret."""
    if "://" not in url and url.strip():
        return os.path.abspath(os.path.expanduser(url))
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme == "file" and parts.netloc in ("", "localhost") and parts.path:
            return os.path.abspath(unquote(parts.path))
        if parts.scheme == "s3" and parts.netloc and not {*"@?#"} & {*url}:
            require_extra("s3", "--artifacts s3://", "s3fs")
            return url.rstrip("/")
    raise Rejected(
        "--artifacts takes a folder or s3://BUCKET/PREFIX; "
        "S3's keys and endpoint come from the AWS_* variables"
    )


class Artifacts:
    def __init__(self, url: str, batch: str) -> None:
        self.url, self.batch = url, batch
        self.is_folder = not url.startswith("s3://")
        self._root = f"{url}/{batch}"
        self._store = fsspec.filesystem(
            "file" if self.is_folder else "s3", use_listings_cache=False
        )

    def put(self, name: str, source: IO[bytes]) -> None:
        path = f"{self._root}/{name}"
        size = source.seek(0, os.SEEK_END)
        source.seek(0)
        with self._errors("write to"):
            if self.is_folder:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with atomic_write(Path(path)) as target:
                    shutil.copyfileobj(source, target, _CHUNK_BYTES)
            elif size <= _ONE_REQUEST_BYTES:
                self._store.pipe_file(path, source.read())
            else:  # with autocommit, a failed copy would leave a partial object
                with self._store.open(path, "wb", autocommit=False) as upload:
                    shutil.copyfileobj(source, upload, _CHUNK_BYTES)
                upload.commit()

    def get(self, name: str, target: IO[bytes]) -> None:
        with self._errors("read from"), self._store.open(f"{self._root}/{name}", "rb") as source:
            shutil.copyfileobj(source, target, _CHUNK_BYTES)
        target.seek(0)

    def has(self, name: str) -> bool:
        with self._errors("read from"):
            return bool(self._store.exists(f"{self._root}/{name}"))

    def names(self, folder: str) -> list[str]:
        with self._errors("read from"):
            try:
                paths = self._store.ls(f"{self._root}/{folder}", detail=False)
            except FileNotFoundError:
                return []
        names = (os.path.basename(path.rstrip("/")) for path in paths)
        return sorted(name for name in names if not name.startswith("."))

    def remove(self) -> None:
        """Remove all artifacts of the batch."""
        with self._errors("remove from"), suppress(FileNotFoundError):
            self._store.rm(self._root, recursive=True)

    @contextmanager
    def _errors(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # botocore's errors are not OSErrors
            detail = error.strerror if self.is_folder and isinstance(error, OSError) else None
            cause = detail or type(error).__name__
            raise ArtifactError(f"cannot {action} the artifacts at {self.url}: {cause}") from None
