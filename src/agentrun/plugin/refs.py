"""A Ref points at something that another system owns. Size limits keep content out of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from agentrun._base.sanitize import printable
from agentrun.errors import Rejected

RefType = Literal["SessionRef", "RunRef", "WorkspaceRef", "ArtifactRef"]
REF_TYPES: tuple[RefType, ...] = get_args(RefType)

MAX_NAME = 64
MAX_ID = 1024
MAX_URI = 4096
MAX_METADATA = 16
MAX_VALUE = 256


@dataclass(frozen=True)
class Ref:
    type: RefType
    #: The system that owns the target, and the target's id in that system.
    provider: str
    native_id: str
    uri: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if self.type not in REF_TYPES:
            raise Rejected(f"unknown ref type {self.type!r}; use one of: {', '.join(REF_TYPES)}")
        check_text("a ref's provider", self.provider, MAX_NAME)
        check_text("a ref's native id", self.native_id, MAX_ID)
        if self.uri is not None:
            check_text("a ref's URI", self.uri, MAX_URI)
        if len(self.metadata) > MAX_METADATA:
            raise Rejected(
                f"a ref's metadata has {len(self.metadata)} entries, over the limit of "
                f"{MAX_METADATA}; keep the rest in a file and give its URI"
            )
        for name, value in self.metadata.items():
            check_text("a metadata name", name, MAX_NAME)
            check_text(f"the metadata value {name!r}", value, MAX_VALUE, blank=True)
        object.__setattr__(self, "metadata", dict(self.metadata))

    @classmethod
    def of_file(cls, provider: str, path: Path, **metadata: str) -> "Ref":
        """An ArtifactRef whose id is the file's name."""
        return cls("ArtifactRef", provider, printable(path.name), _uri(path), metadata)

    @classmethod
    def of_folder(cls, provider: str, path: str | Path) -> "Ref":
        """A WorkspaceRef. A very long or unprintable path is shortened or escaped for its id."""
        return cls("WorkspaceRef", provider, printable(str(path))[-MAX_ID:], _uri(Path(path)))


def _uri(path: Path) -> str | None:
    uri = path.absolute().as_uri()
    return uri if len(uri) <= MAX_URI else None


def check_text(what: str, value: object, limit: int, *, blank: bool = False) -> None:
    """Raise `Rejected` unless `value` is a storable string of at most `limit` characters."""
    if not isinstance(value, str):
        raise Rejected(f"{what} is {type(value).__name__}; give a string")
    if len(value) > limit:
        raise Rejected(f"{what} has {len(value)} characters, over the limit of {limit}; shorten it")
    if not (blank or value.strip()):
        raise Rejected(f"{what} is blank; give some text")
    if "\0" in value or value.encode(errors="replace").decode() != value:
        raise Rejected(f"{what} contains a NUL or bytes that are not UTF-8; remove them")
