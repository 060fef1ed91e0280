"""The options of the Python API, for type checkers. Each is the flag of the same name."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

Path = str | os.PathLike[str]


class ExecOptions(TypedDict, total=False):
    cwd: Path | None
    timeout: float | None
    sandbox: Literal["on", "relax", "off"] | None
    allow_write: Sequence[Path] | None
    allow_read: Sequence[Path] | None
    deny_read: Sequence[Path] | None
    no_default_deny_read: bool | None
    network: Literal["none", "full", "custom"] | None
    allow_host: Sequence[str] | None
    path: Sequence[Path] | None
    #: `NAME=VALUE` or `NAME`; or a mapping, where None copies the caller's value.
    env: Sequence[str] | Mapping[str, str | None] | None
    env_file: Sequence[Path] | None
    inherit_env: bool | None
    config: Path | None
    debug: bool | None


class RunOptions(ExecOptions, total=False):
    image: Sequence[Path] | None
    append_system_prompt: str | None
    repo_instructions: bool | None
    no_subagents: bool | None
    #: A file, or what it would hold.
    mcp_config: Path | Mapping[str, Any] | None
    output_schema: Path | Mapping[str, Any] | None
    session_dir: Path | None
    resume: str | None
    work: str | None
    #: What follows `--` on the command line.
    args: Sequence[str] | None
    model: str | None
    effort: str | None
    auth: Literal["auto", "key", "login"] | None
    base_url: str | None
    script: Path | None
    idle_timeout: float | None
    max_turns: int | None
    max_tokens: int | None
    max_cost: float | None
    price: Sequence[str] | None
    raw: Path | None
