"""What is delegated, as plain data that can be stored or sent to another machine.

A secret variable appears only by name. The machine that makes an attempt supplies its value.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from functools import cache
from typing import Any, Self, cast

from agentrun.options.declarations.delegation import DelegationOptions
from agentrun.options.values import Options

#: The options that stored tasks have always had as fields. All others go under `options`, where a
#: worker rejects one that it does not know. Keys and batch ids are digests of this form.
_TOP_LEVEL = (
    *("agents", "repo", "base", "scope", "check", "setup", "setup_allow_host", "copy"),
    *("check_timeout", "repair", "allow_no_change", "message"),
)


@dataclass(frozen=True, kw_only=True)
class JsonRecord:
    """A record that is stored as JSON. Fields that a later version added are ignored."""

    def to_dict(self) -> dict[str, Any]:
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in asdict(self).items()
        }

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> Self:
        """Raises `ValueError` if a field is missing or has the wrong type."""
        return cast(Self, _adapter(cast(Any, cls)).validate_python(plain))


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter  # slow to import, and only reading needs it

    return TypeAdapter(kind)


@dataclass(frozen=True, kw_only=True)
class DelegationRequest(DelegationOptions):
    """A delegation as it was asked for. Its own options read as attributes, such as `check`."""

    prompt: str
    #: Its own options, and the run options that were given for every agent. Paths are absolute.
    options: Options
    #: Whether the prompt came from a file or from stdin.
    prompt_from_file: bool = False

    @property
    def given(self) -> Mapping[str, Any]:
        return self.options.given

    def with_options(self, **changes: object) -> Self:
        return replace(self, options=self.options.replace(**changes))

    def to_dict(self) -> dict[str, Any]:
        own = {n: value for n, value in vars(self).items() if n != "prompt_from_file"}
        rest = {name: value for name, value in self.given.items() if name not in _TOP_LEVEL}
        return own | {name: getattr(self, name) for name in _TOP_LEVEL} | {"options": rest}

    def identity(self) -> dict[str, Any]:
        """What a key or a continued batch compares. A prompt file's line ends do not count."""
        prompt = self.prompt
        if self.prompt_from_file:
            prompt = prompt.replace("\r\n" if "\n" in prompt else "\r", "\n")
        return self.to_dict() | {"prompt": prompt}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        terms = {name: stored[name] for name in _TOP_LEVEL if stored.get(name)}
        own = {each.name: stored[each.name] for each in fields(cls) if each.name in stored}
        own = {name: tuple(v) if isinstance(v, list) else v for name, v in own.items()}
        own["options"] = Options.from_json(terms | own.get("options", {}))
        return cls(**own)


@dataclass(frozen=True, kw_only=True)
class Task(DelegationRequest):
    """A valid request: `repo` is the repository's root, and `base` is a commit's id."""

    #: The delegation id, which is also the id of its receipt.
    id: str
    author_name: str
    author_email: str
    #: If `base` is a snapshot of uncommitted files: the user's commit under it, and those paths.
    committed_base: str | None = None
    uncommitted: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    #: Whether `message` is only the default, which the agent's own message replaces.
    message_from_prompt: bool = False
    #: For a follow-up: the delegation that began the chain.
    first_id: str | None = None
