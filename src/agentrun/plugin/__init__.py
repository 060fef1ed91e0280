"""The API of a runtime plugin and of a model service plugin. `API_VERSION` is its version."""

from agentrun._base.usage import Counts
from agentrun.errors import Rejected
from agentrun.plugin.failure import Failure, FailureKind, failed, kind_of_status, unfinished
from agentrun.plugin.invocation import Endpoint, Exit, Image, Invocation, Launch, McpServer
from agentrun.plugin.markers import hookimpl
from agentrun.plugin.reading import Json, count, number, objects, text
from agentrun.plugin.records import (
    Busy,
    CloseInput,
    Done,
    Limit,
    LimitReached,
    Record,
    Said,
    Send,
    Session,
    SubagentEnded,
    SubagentStarted,
    ToolEnded,
    ToolStarted,
    Used,
    Warned,
)
from agentrun.plugin.runtime import (
    API_VERSION,
    STANDARD_OPTIONS,
    Adapter,
    LoginStore,
    Option,
    Runtime,
)
from agentrun.plugin.service import Key, ProtocolName, Route, Service
from agentrun.plugin.settings import SettingsFile, SettingsRequest, UserSettings

__all__ = [
    "API_VERSION",
    "STANDARD_OPTIONS",
    "Adapter",
    "Busy",
    "CloseInput",
    "Counts",
    "Done",
    "Endpoint",
    "Exit",
    "Failure",
    "FailureKind",
    "Image",
    "Invocation",
    "Json",
    "Key",
    "Launch",
    "Limit",
    "LimitReached",
    "LoginStore",
    "McpServer",
    "Option",
    "ProtocolName",
    "Record",
    "Rejected",
    "Route",
    "Runtime",
    "Said",
    "Send",
    "Service",
    "Session",
    "SettingsFile",
    "SettingsRequest",
    "SubagentEnded",
    "SubagentStarted",
    "ToolEnded",
    "ToolStarted",
    "Used",
    "UserSettings",
    "Warned",
    "count",
    "failed",
    "hookimpl",
    "kind_of_status",
    "number",
    "objects",
    "text",
    "unfinished",
]
