"""The Work ledger: a durable record of each objective and of everything that was done for it."""

from agentrun.plugin.provider import Job, Plan, Ref, Report, Turn
from agentrun.work.ledger import Ledger
from agentrun.work.model import (
    AskedQuestion,
    Attachment,
    Dispatch,
    Execution,
    Projection,
    Work,
    WorkEvent,
    WorkSummary,
)
from agentrun.work.registry import Descriptor, providers
from agentrun.work.storage.schema import SCHEMA_VERSION

__all__ = [
    "SCHEMA_VERSION",
    "AskedQuestion",
    "Attachment",
    "Descriptor",
    "Dispatch",
    "Execution",
    "Job",
    "Ledger",
    "Plan",
    "Projection",
    "Ref",
    "Report",
    "Turn",
    "Work",
    "WorkEvent",
    "WorkSummary",
    "providers",
]
