"""Bedrock's ids for the models that a CLI knows by their vendors' names."""

import re

from agentrun_clouds.claude import BACKGROUND_MODEL, parse_model

PREFIXES = ("us", "eu", "apac", "jp", "au", "us-gov", "global")
_REGION_PREFIXES = {"us-gov-": "us-gov", "us-": "us", "eu-": "eu", "ap-": "apac"}
_VERSIONS = {"claude-3-5-sonnet": "-v2:0", "claude-opus-4-6": "-v1"}
#: Claude Code's defaults where the newest models have no inference profile.
_REGIONAL_DEFAULTS = {
    "ANTHROPIC_DEFAULT_OPUS_MODEL": "claude-opus-5-5",
    "ANTHROPIC_DEFAULT_SONNET_MODEL": "claude-sonnet-4-5",
}


def region_prefix(region: str) -> str:
    """The prefix of the cross-region inference profiles that a region can use."""
    found = (prefix for start, prefix in _REGION_PREFIXES.items() if region.startswith(start))
    return next(found, "global")


def default_models(prefix: str) -> dict[str, str]:
    return BACKGROUND_MODEL | ({} if prefix in ("us", "us-gov", "global") else _REGIONAL_DEFAULTS)


def invoke_id(model: str, prefix: str) -> str:
    if not (claude := parse_model(model)):
        return model
    date, version = (f"-{claude.date}", "-v1:0") if claude.date else ("", "")
    return f"{prefix}.anthropic.{claude.name}{date}{_VERSIONS.get(claude.name, version)}"


def mantle_id(model: str) -> str:
    if claude := parse_model(model):
        return f"anthropic.{claude.name}"
    return f"openai.{model}" if model.startswith("gpt-") else model


def is_mantle_id(model: str) -> bool:
    return model.startswith("anthropic.") and not re.search(r"-v[0-9]+(:[0-9]+)?$", model)
