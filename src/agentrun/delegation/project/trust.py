"""The project files that the user trusts, each as one content in one repository.

The records are in the state dir, which every sandbox denies. The repository counts because the same
text, such as `env = ["NPM_TOKEN"]`, is harmless in one and not in another.
"""

import hashlib
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agentrun._base.atomic import read_note, write_note
from agentrun._base.locations import make_state_dir, state_dir
from agentrun._base.paths import within
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.project.file import ProjectFile
from agentrun.errors import Rejected, reject_os_error
from agentrun.events import now

FORMAT = 1
FOLDER = "trust"


class Trust(NamedTuple):
    #: The repository's common git dir, so that its worktrees share the trust.
    git_dir: str
    sha256: str
    time: str


def is_trusted(project: ProjectFile, digests: Sequence[str], environ: Mapping[str, str]) -> bool:
    """`digests` are those of `--trust-project`."""
    if project.digest in digests:
        return True
    found = _read(_record_of(project, environ))
    return found is not None and found[:2] == (project.source.git_dir, project.digest)


def untrusted(project: ProjectFile, names: Sequence[str], why: str = "") -> Rejected:
    """The error for a file that sets these options without trust."""
    where = ["--base", project.commit[:12]] if project.commit else ["--working-tree"]
    command = shlex.join(["agentrun", "trust", "--repo", project.source.root, *where])
    return Rejected(
        f"{project} is not trusted, so it cannot set {', '.join(f'`{n}`' for n in names)}{why}",
        fix=f"read it, then run `{command}` or pass --trust-project {project.digest}",
    )


def grant(project: ProjectFile, environ: Mapping[str, str]) -> None:
    path = _record_of(project, environ)
    make_state_dir(environ, FOLDER)
    record = Trust(project.source.git_dir, project.digest, now())
    with reject_os_error(f"cannot write {path}"):
        write_note(path, {"format": FORMAT, **record._asdict()})


def revoke(source: Repository, environ: Mapping[str, str]) -> list[Trust]:
    """Remove and return every record of this repository."""
    own = {path: each for path, each in _records(environ) if each.git_dir == source.git_dir}
    for path in own:
        path.unlink(missing_ok=True)
    return list(own.values())


def granted(environ: Mapping[str, str]) -> list[Trust]:
    return sorted(each for _, each in _records(environ))


def require_state_outside(source: Repository, environ: Mapping[str, str]) -> None:
    """Otherwise a repository could bring its own records."""
    if within(state := os.path.realpath(state_dir(environ)), source.root):
        fix = "set AGENTRUN_STATE_DIR to a folder outside it"
        raise Rejected(f"the state dir {state} is inside the repository", fix=fix)


def _record_of(project: ProjectFile, environ: Mapping[str, str]) -> Path:
    require_state_outside(project.source, environ)
    name = hashlib.sha256(os.fsencode(f"{project.source.git_dir}\0{project.digest}")).hexdigest()
    return Path(state_dir(environ), FOLDER, f"{name}.json")


def _records(environ: Mapping[str, str]) -> Iterator[tuple[Path, Trust]]:
    for path in Path(state_dir(environ), FOLDER).glob("*.json"):
        if found := _read(path):
            yield path, found


def _read(path: Path) -> Trust | None:
    """A record that is missing, damaged or of a later format grants nothing."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        if (note := read_note(path))["format"] == FORMAT:
            return Trust(*(str(note[name]) for name in Trust._fields))
    return None
