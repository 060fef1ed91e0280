"""How Claude on a cloud differs from Anthropic's own API: model names and beta features."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from agentrun.plugin import objects
from agentrun.plugin.backend import Call
from agentrun_clouds.backend import Body
from agentrun_clouds.variables import Variables

#: On every cloud Claude Code's background model is this one, not Anthropic's newest Haiku.
BACKGROUND_MODEL = {"ANTHROPIC_DEFAULT_HAIKU_MODEL": "claude-haiku-4-5"}
#: The betas that every cloud accepts, without their dates. A cloud refuses an unknown one.
COMMON_BETAS = frozenset(
    {"compact", "computer-use", "context-1m", "fine-grained-tool-streaming"}
    | {"interleaved-thinking", "tool-search-tool"}
)
#: The models whose id has a date. Later ones have none.
_DATES = {
    "claude-3-5-haiku": "20241022",
    "claude-3-5-sonnet": "20241022",
    "claude-3-7-sonnet": "20250219",
    "claude-haiku-4-5": "20251001",
    "claude-opus-4": "20250514",
    "claude-opus-4-1": "20250805",
    "claude-opus-4-5": "20251101",
    "claude-sonnet-4": "20250514",
    "claude-sonnet-4-5": "20250929",
}
_RENAMED_BETAS = {"advanced-tool-use-2025-11-20": "tool-search-tool-2025-10-19"}
_TOOL_CHANGES = ("tool_addition", "tool_removal")


class ClaudeModel(NamedTuple):
    name: str
    date: str


def parse_model(model: str) -> ClaudeModel | None:
    """Split one of Anthropic's own model names. None means that it is a cloud's id already."""
    match = re.fullmatch(r"(claude(?:-[a-z]+|-[0-9]{1,2})+?)(?:-0|-latest|-([0-9]{8}))?", model)
    return ClaudeModel(match[1], match[2] or _DATES.get(match[1], "")) if match else None


def take_betas(
    call: Call, model: str, body: Body, accepted: Collection[str], settings: Variables
) -> tuple[Call, list[str]]:
    """Remove the beta header, and return the betas that the cloud accepts or the user asked for.

    The body loses the fields of the betas that are dropped.
    """
    headers = dict(call.headers)
    sent, names = _split(headers.pop("anthropic-beta", "")), set(accepted)
    sent = [beta if _undated(beta) in names else _RENAMED_BETAS.get(beta, beta) for beta in sent]
    if "haiku-4-5" in model and "context-management" not in names:
        names.discard("interleaved-thinking")
    blocks = (block for each in objects(body, "messages") for block in objects(each, "content"))
    if any(block.get("type") in _TOOL_CHANGES for block in blocks):
        names.add("mid-conversation-tool-changes")
    betas = [beta for beta in sent if _undated(beta) in names]
    betas = list(dict.fromkeys(betas + _split(settings.get("ANTHROPIC_BETAS"))))
    _remove_fields(body, set(map(_undated, betas)))
    return replace(call, headers=headers), betas


def api_version(call: Call, first: str) -> str:
    """The version for the body. Each cloud has its own name for Anthropic's 2023-06-01."""
    version = call.headers.get("anthropic-version", "2023-06-01")
    return first if version == "2023-06-01" else version


def with_betas(call: Call, betas: list[str]) -> Call:
    header = {"anthropic-beta": ",".join(betas)} if betas else {}
    return replace(call, headers={**call.headers, **header})


def _remove_fields(body: Body, betas: set[str]) -> None:
    if not betas & {"context-management", "compact"}:
        body.pop("context_management", None)
    if "per-turn-control" not in betas and (messages := objects(body, "messages")):
        # The request's own `output_config` still has the effort.
        emptied = [each.pop("output_config", None) and not each.get("content") for each in messages]
        body["messages"] = [
            each for each, empty in zip(messages, emptied, strict=True) if not empty
        ]
    match body.get("thinking"):
        case {"type": "enabled"}:  # the older models, for which a cloud has no such setting
            body["thinking"].pop("display", None)
        case {"display": "updates"} if "thinking-display-updates" not in betas:
            del body["thinking"]["display"]


def _split(betas: str) -> list[str]:
    return betas.replace(",", " ").split()


def _undated(beta: str) -> str:
    return re.sub(r"-[0-9]{4}-?[0-9]{2}-?[0-9]{2}$", "", beta)
