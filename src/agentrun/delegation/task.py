"""What is delegated, as plain data that can be stored or sent to another machine.

It holds no value of a secret variable: such a variable is there by name alone, and whoever makes
an attempt supplies the value.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

CHECK_TIMEOUT_S = 1800.0


@dataclass(frozen=True, kw_only=True)
class JsonRecord:
    """A record that goes to JSON and back. Fields that a later version added are passed over."""

    def to_dict(self) -> dict[str, Any]:
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in asdict(self).items()
        }

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> Self:
        known = {each.name: plain[each.name] for each in fields(cls) if each.name in plain}
        read: dict[str, Any] = {n: tuple(v) if isinstance(v, list) else v for n, v in known.items()}
        return cls(**read | cls._nested(read))

    @classmethod
    def _nested(cls, read: Mapping[str, Any]) -> dict[str, Any]:
        """The fields that are records themselves."""
        return {}


@dataclass(frozen=True, kw_only=True)
class DelegationRequest(JsonRecord):
    """A delegation as it was asked for. Each field is the flag of the same name."""

    prompt: str
    #: The candidates in order: each a profile, a runtime or `runtime:model`.
    agents: tuple[str, ...]
    repo: str
    base: str = "HEAD"
    scope: tuple[str, ...] = ()
    check: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    setup_allow_host: tuple[str, ...] = ()
    copy: tuple[str, ...] = ()
    check_timeout: float = CHECK_TIMEOUT_S
    repair: int = 0
    allow_no_change: bool = False
    message: str = ""
    #: The run options for every candidate, with absolute paths.
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Task(DelegationRequest):
    """An order that was found sound: `repo` is the repository's root, and `base` a commit's id."""

    #: The receipt's.
    id: str
    author_name: str
    author_email: str
    warnings: tuple[str, ...] = ()
