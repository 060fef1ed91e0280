"""The model protocols, one per module."""

from collections.abc import Mapping

from agentrun.gateway.protocols.base import Dialect
from agentrun.gateway.protocols.chat import Chat
from agentrun.gateway.protocols.gemini import GenerateContent
from agentrun.gateway.protocols.messages import Messages
from agentrun.gateway.protocols.responses import Responses
from agentrun.plugin.service import ProtocolName

DIALECTS: Mapping[ProtocolName, Dialect] = {
    "messages": Messages(),
    "responses": Responses(),
    "chat": Chat(),
    "gemini": GenerateContent(),
}
