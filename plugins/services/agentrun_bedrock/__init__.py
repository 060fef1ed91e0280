"""Amazon Bedrock as a model service, through InvokeModel or Mantle."""

from typing import TYPE_CHECKING

from agentrun.plugin import Key, Service, hookimpl

if TYPE_CHECKING:
    from agentrun.plugin.backend import Backend, ServiceRequest

_HOST = "https://bedrock-runtime.us-east-1.amazonaws.com"
_KEYS = (Key("AWS_BEARER_TOKEN_BEDROCK"),)


@hookimpl
def agentrun_service(name: str) -> tuple[Service, ...]:
    claude, gpt = ("*claude*", "arn:*"), ("gpt-[0-9]*", "openai.gpt-[0-9]*")
    return (
        Service(name, "messages", _HOST, _KEYS, models=claude, connect=_connect),
        Service(name, "responses", f"{_HOST}/v1", _KEYS, models=gpt, connect=_connect),
        Service(name, "chat", f"{_HOST}/v1", _KEYS, connect=_connect),
    )


def _connect(request: "ServiceRequest") -> "Backend":
    from agentrun_bedrock.backend import Bedrock

    return Bedrock(request)
