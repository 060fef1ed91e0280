"""`--hidden-files`: reads them, lays them over a checkout, and keeps them from the agent."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from agentrun._base.locations import state_dir
from agentrun._base.paths import within, within_any
from agentrun.delegation.git.object_store import listing
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.task import DelegationRequest
from agentrun.delegation.workspace.scan import content, git_mode, scan
from agentrun.delegation.workspace.tracked import vacated
from agentrun.errors import Rejected, about_option, reject_os_error
from agentrun.options.values import Options

MAX_BYTES, MAX_FILES = 64 << 20, 10_000
#: A shorter file, such as an empty `__init__.py`, may be in a repository by chance.
_MIN_TELLING_BYTES = 8


class HiddenFile(NamedTuple):
    executable: bool
    data: bytes


@about_option("hidden_files")
def read_files(folder: str | None) -> dict[str, HiddenFile]:
    if folder is None:
        return {}
    name = f"--hidden-files {folder}"
    with reject_os_error(f"cannot read {name}", fix="name a folder"):
        stamps = {p: stamp for p, stamp in scan(folder, repairs=False).items() if git_mode(stamp)}
        if not stamps:
            raise Rejected(f"{name} has no file", fix="put the files there, as in the repository")
        if len(stamps) > MAX_FILES or sum(stamp[1] for stamp in stamps.values()) > MAX_BYTES:
            limits = f"{MAX_FILES:,} files and {MAX_BYTES >> 20} MiB"
            raise Rejected(f"{name} is over the limit of {limits}", fix="keep only the tests there")
        for path in (path for path in stamps if git_mode(stamps[path]) == "120000"):
            cause = f"{name} has the link {path}, whose target would not be hidden"
            raise Rejected(cause, fix="put a copy there")
        return {
            path: HiddenFile(git_mode(stamp) == "100755", content(folder, path, stamp))
            for path, stamp in sorted(stamps.items())
        }


def lay_over(root: str, files: Mapping[str, HiddenFile]) -> None:
    for path, file in files.items():
        with open(vacated(root, path), "xb") as target:
            target.write(file.data)
            os.fchmod(target.fileno(), 0o755 if file.executable else 0o644)


def digest(files: Mapping[str, HiddenFile]) -> str:
    parts = [(p, file.executable, hashlib.sha256(file.data).digest()) for p, file in files.items()]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def places_of(paths: Iterable[str], environ: Mapping[str, str]) -> dict[str, str]:
    """Map each place where a path can be read to that path: itself, and a git dir that has it."""
    places = {}
    for path in map(os.path.realpath, paths):
        places[path] = path
        with suppress(Rejected):
            owner = Repository(path if os.path.isdir(path) else os.path.dirname(path), environ)
            if owner.git.run("ls-files", "--", f":(literal){path}"):
                places[owner.git_dir] = path
    return places


def require_not_delivered(
    request: DelegationRequest, places: Mapping[str, str], source: Repository, base: str
) -> None:
    """Reject hidden things that would reach the workspace, or the history that git shows there."""
    if path := places.get(source.git_dir):
        cause = f"{path} is tracked in {source.root}, so the agent could read the hidden checks"
        raise Rejected(cause, fix="keep it outside the repository", option="hidden_check")
    for path in (path for path in places if within(source.root, path)):
        cause = f"{path} must be hidden, but contains the repository"
        raise Rejected(cause, fix="name a folder with only the hidden files", option="hidden_files")
    for name in request.copy:
        copied = os.path.realpath(os.path.join(source.root, name))
        if any(within(copied, path) or within(path, copied) for path in places):
            cause = f"--copy {name} would show the hidden checks to the agent"
            raise Rejected(cause, fix="copy less", option="copy")
    ids = {
        hashlib.new(source.object_format, b"blob %d\0%b" % (len(data), data)).hexdigest(): path
        for path, (_, data) in read_files(request.hidden_files).items()
        if len(data.strip()) >= _MIN_TELLING_BYTES
    }
    if not ids:
        return
    asked = ("cat-file", "--batch-check=%(objectname)")
    stored = ids.keys() & source.git.text(*asked, input="\n".join(ids)).split("\n")
    # A copy of a file in the base is no secret.
    visible = (entry.split()[2] for entry in listing(source.git, base).values()) if stored else ()
    for id in sorted(stored.difference(visible)):
        raise Rejected(
            f"the hidden file {ids[id]} is in the history of {source.root}, which the agent can "
            "read",
            fix="delegate in a clone without it, as `git clone --no-local --single-branch` makes",
            option="hidden_files",
        )


def require_sandbox_hides(
    options: Options, places: Iterable[str], environ: Mapping[str, str], *, confined: bool
) -> None:
    """Reject run options under which an agent could read these places, or the checks' logs."""
    if not confined:
        cause = "nothing can be hidden from an agent that has no sandbox"
        raise Rejected(cause, fix="use --sandbox on, or drop --hidden-check", option="hidden_check")
    closed = [*places, os.path.realpath(state_dir(environ))]
    for name, flag in (("allow_read", "--allow-read"), ("allow_write", "--allow-write")):
        for path in map(os.path.realpath, getattr(options, name)):
            if within_any(path, closed):
                cause = f"{flag} {path} would show the hidden checks to the agent"
                raise Rejected(cause, fix="name a path outside it", option=name)
