"""Google Vertex AI as a model service, for Claude and Gemini."""

from typing import TYPE_CHECKING

from agentrun.plugin import Key, Service, hookimpl

if TYPE_CHECKING:
    from agentrun.plugin.backend import Backend, ServiceRequest

_HOST = "https://aiplatform.googleapis.com"
_KEYS = tuple(
    Key(name, "x-goog-api-key", "") for name in ("GOOGLE_API_KEY", "GOOGLE_CLOUD_API_KEY")
)


@hookimpl
def agentrun_service(name: str) -> tuple[Service, ...]:
    return (
        Service(name, "messages", _HOST, (), models=("claude*",), connect=_connect),
        Service(name, "gemini", _HOST, _KEYS, connect=_connect),
    )


def _connect(request: "ServiceRequest") -> "Backend":
    from agentrun_vertex.backend import VertexClaude, VertexGemini

    return (VertexClaude if request.service.protocol == "messages" else VertexGemini)(request)
