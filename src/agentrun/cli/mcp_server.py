"""The MCP server's four tools. It needs the extra `mcp`.

This uses the SDK's low-level server, because the high-level one drops unknown arguments. A model
that asks for another sandbox or agent must learn that it cannot choose them.
"""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable
from contextlib import redirect_stdout
from typing import Any, NamedTuple

from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from pydantic import BaseModel, Field, ValidationError

from agentrun._base.sanitize import one_line, shortened
from agentrun.cli.views import mcp as answers
from agentrun.cli.views.mcp import Answer
from agentrun.delegation.task import Task
from agentrun.errors import Rejected, explain, system_error
from agentrun.tracking.mcp_jobs import McpJob, McpJobs
from agentrun.version import __version__

#: Some hosts give up on a call after 60 s. A tool waits for the first, and answers by the second.
WAIT_S, ANSWER_S = 45, 49
_POLL_S = 0.2
_ERROR_CHARACTERS = 1000
_INSTRUCTIONS = (
    "Hands a coding task in this repository to another agent, and checks its change. Call "
    "`delegate`, then `wait` until the job has ended. Jobs go on if this session ends; `result` "
    "with no id lists them."
)
_READS = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)


class _Arguments(BaseModel, extra="forbid", strict=True):
    pass


class _Delegate(_Arguments):
    prompt: str = Field(
        pattern=r"\S", description="The whole task, with a first line that sums it up."
    )
    continues: str = Field(
        "", description="For a follow-up: the id of the ended job whose change it builds on."
    )


class _Job(_Arguments):
    id: str = Field(description="The id that `delegate` returned.")


class _AnyJob(_Arguments):
    id: str = Field("", description="Leave it out to list the jobs.")


class _Tool(NamedTuple):
    call: Callable[..., Awaitable[Answer]]
    arguments: type[_Arguments]
    annotations: types.ToolAnnotations
    description: str


class _Calls:
    """What each tool does. Blocking steps run in threads, and none of them waits for a job."""

    def __init__(self, jobs: McpJobs, wait_s: float) -> None:
        self._jobs, self._wait_s = jobs, wait_s

    async def delegate(self, prompt: str, continues: str) -> Answer:
        job = await asyncio.to_thread(self._jobs.start, prompt, continues)
        # Until the runner has chosen the base, the host's next edit or commit could get into it.
        return await self._describe_when(job, lambda job: job.record)

    async def wait(self, id: str) -> Answer:
        return await self._describe_when(await asyncio.to_thread(self._jobs.find, id))

    async def result(self, id: str) -> Answer:
        if not id:
            return await asyncio.to_thread(lambda: answers.listing(self._jobs.all()))
        return await asyncio.to_thread(lambda: self._describe(self._jobs.find(id)))

    async def cancel(self, id: str) -> Answer:
        job = await asyncio.to_thread(self._jobs.find, id)
        await asyncio.to_thread(self._jobs.cancel, job)
        return await self._describe_when(job)

    async def _describe_when(
        self, job: McpJob, ready: Callable[[McpJob], object] = lambda _: False
    ) -> Answer:
        """Describe the job once it is ready or has ended, or when the time is up."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + self._wait_s
        while job.running and not ready(job) and clock() < deadline:
            await asyncio.sleep(_POLL_S)
            job = await asyncio.to_thread(self._jobs.observe, job)
        return await asyncio.to_thread(self._describe, job)

    def _describe(self, job: McpJob) -> Answer:
        return answers.describe(job, self._jobs.last_log_line(job))


def _tools(calls: _Calls, example: Task) -> dict[str, _Tool]:
    uncommitted = "including" if example.include_uncommitted else "without"
    return {
        "delegate": _Tool(
            calls.delegate,
            _Delegate,
            types.ToolAnnotations(destructive_hint=False),
            f"Give a coding task to another agent ({', then '.join(example.agents)}), and get the "
            "job's id at once. It does not see this conversation. It works in a copy of the "
            f"repository, {uncommitted} your uncommitted changes, and the project's checks then "
            "test its change. Your files stay as they are.",
        ),
        "wait": _Tool(
            calls.wait,
            _Job,
            _READS,
            f"Wait up to {WAIT_S} seconds for a job to end, and get its result. If the status is "
            "still running, call it again.",
        ),
        "result": _Tool(
            calls.result,
            _AnyJob,
            _READS,
            "Get a job's status or result without waiting. With no id, list this repository's "
            "jobs, including those of earlier sessions.",
        ),
        "cancel": _Tool(
            calls.cancel,
            _Job,
            types.ToolAnnotations(idempotent_hint=True, open_world_hint=False),
            "Stop a job. Its work so far is saved.",
        ),
    }


def build_server(jobs: McpJobs, example: Task, wait_s: float = WAIT_S) -> Server[Any]:
    """`example` is a task with the server's terms, for the tools' descriptions."""
    tools = _tools(_Calls(jobs, wait_s), example)

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_listed(name, tool) for name, tool in tools.items()])

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            answer = await _call(tools, call.name, call.arguments or {})
        except Rejected as error:
            text = shortened(one_line(str(error)), _ERROR_CHARACTERS)
            return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
        content = types.TextContent(text=json.dumps(answer, ensure_ascii=False))
        return types.CallToolResult(content=[content], structured_content=answer)

    return Server(
        "agentrun",
        version=__version__,
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


async def serve(server: Server[Any]) -> None:
    """Serve on stdin and stdout, until stdin is closed."""
    async with stdio_server() as (reading, writing):
        with redirect_stdout(sys.stderr):  # a buffered print would reach the host at exit
            await server.run(reading, writing, server.create_initialization_options())


def _listed(name: str, tool: _Tool) -> types.Tool:
    schema = tool.arguments.model_json_schema()
    for part in (schema, *schema["properties"].values()):
        del part["title"]  # it only repeats the name
    return types.Tool(
        name=name, description=tool.description, input_schema=schema, annotations=tool.annotations
    )


async def _call(tools: dict[str, _Tool], name: str, arguments: dict[str, Any]) -> Answer:
    """Raises `Rejected` for whatever the host's model or its user can correct."""
    if not (tool := tools.get(name)):
        raise Rejected(f"there is no tool {name!r:.40}", fix=f"use one of: {', '.join(tools)}")
    valid = _validated(name, tool, arguments)
    try:
        return await asyncio.wait_for(tool.call(**valid), ANSWER_S)
    except TimeoutError:
        cause = f"`{name}` did not finish in {ANSWER_S} s, and may still take effect"
        raise Rejected(cause, fix="call `result` with no id to list the jobs") from None
    except (OSError, RuntimeError) as error:
        if cause_of := system_error(error):
            raise Rejected(explain(cause_of)) from None
        raise


def _validated(name: str, tool: _Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    known = tool.arguments.model_fields
    if unknown := sorted(arguments.keys() - known.keys()):
        raise Rejected(
            f"`{name}` takes no {unknown[0]!r:.40}: only the user chooses a job's options",
            fix=f"give only: {', '.join(known)}",
        )
    try:
        # Some models send null for an argument that they leave out.
        present = {key: value for key, value in arguments.items() if value is not None}
        return tool.arguments.model_validate(present).model_dump()
    except ValidationError as error:
        raise Rejected(f"`{name}` needs `{error.errors()[0]['loc'][0]}` as text") from None
