"""Azure as a model service: Claude on Microsoft Foundry, and Azure OpenAI."""

from typing import TYPE_CHECKING

from agentrun.plugin import Key, Service, hookimpl

if TYPE_CHECKING:
    from agentrun.plugin.backend import Backend, ServiceRequest

_HOST = "https://services.ai.azure.com"
_FOUNDRY_KEYS = (
    Key("ANTHROPIC_FOUNDRY_AUTH_TOKEN"),
    Key("ANTHROPIC_FOUNDRY_API_KEY", "x-api-key", ""),
)
_OPENAI_KEYS = (
    Key("AZURE_OPENAI_API_KEY", "api-key", ""),
    Key("AZURE_API_KEY", "api-key", ""),
    Key("AZURE_OPENAI_AD_TOKEN"),
)


@hookimpl
def agentrun_service(name: str) -> tuple[Service, ...]:
    return (
        Service(name, "messages", _HOST, _FOUNDRY_KEYS, models=("*claude*",), connect=_connect),
        Service(name, "responses", f"{_HOST}/v1", _OPENAI_KEYS, connect=_connect),
        Service(name, "chat", f"{_HOST}/v1", _OPENAI_KEYS, connect=_connect),
    )


def _connect(request: "ServiceRequest") -> "Backend":
    from agentrun_azure.backend import AzureOpenAI, Foundry

    return (Foundry if request.service.protocol == "messages" else AzureOpenAI)(request)
