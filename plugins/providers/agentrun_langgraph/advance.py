"""Runs a thread until it ends, fails, is cancelled or interrupts.

It uses LangGraph's async side, which runs both kinds of node. Each step is checkpointed before
the next begins.
"""

import asyncio
import importlib
import importlib.util
import json
import os
import sys
import traceback
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.types import Command, StateSnapshot

from agentrun.plugin.provider import Job, Ref, Rejected, Report, write_note
from agentrun_langgraph import arguments
from agentrun_langgraph.thread import INTERRUPTED, Thread, checkpoints, interrupts_note

_POLL_S = 0.05

Graph = Pregel[Any, Any, Any, Any]


def advance(job: Job, thread: Thread, values: Any) -> Report:
    """Run the graph. `values` is the input of a start, and None for a resume."""
    try:
        return asyncio.run(_advance(job, thread, _load(thread), values))
    except Rejected:
        raise
    except (Exception, SystemExit) as error:  # raised by the graph, so it has failed
        traceback.print_exc()
        detail = f"{type(error).__name__}; its log has the traceback"
        return Report("failed", detail, resumable=checkpoints(job).exists())


async def _advance(job: Job, thread: Thread, graph: Graph, values: Any) -> Report:
    config: RunnableConfig = {"configurable": {"thread_id": thread.id}}
    async with AsyncSqliteSaver.from_conn_string(str(checkpoints(job))) as saver:
        graph = graph.copy({"checkpointer": saver})
        job.attach(Ref.of_file("langgraph", checkpoints(job)))
        if values is None:
            values = _continuation(job, await graph.aget_state(config))
        steps = asyncio.create_task(_steps(job, graph, values, config))
        while not steps.done() and not job.cancelled.is_set():
            await asyncio.wait([steps], timeout=_POLL_S)
        if steps.cancel():  # a sync node finishes its call: `asyncio.run` waits for its thread
            await asyncio.wait([steps])
            return Report("cancelled", resumable=True)
        steps.result()
        return _conclude(job, await graph.aget_state(config))


def _continuation(job: Job, state: StateSnapshot) -> Command[Any] | None:
    if state.created_at is None:
        raise Rejected("the graph never reached a checkpoint; start a new Execution")
    answers = arguments.answer(job.args).to(list(_waiting(state)))
    return Command(resume=answers) if answers else None


async def _steps(job: Job, graph: Graph, values: Any, config: RunnableConfig) -> None:
    async for update in graph.astream(values, config, stream_mode="updates", durability="sync"):
        for node in update:
            if not node.startswith("__"):
                job.say(f"step {node}")


def _conclude(job: Job, state: StateSnapshot) -> Report:
    waiting = _waiting(state)
    if waiting or state.next:
        for name, value in waiting.items():
            job.say(f"interrupt {name}: {_json(value)}")
        if not waiting:
            job.say(f"paused before {', '.join(state.next)}")
        write_note(interrupts_note(job), list(waiting))
        return INTERRUPTED
    result = job.folder / "state.json"
    result.write_text(_json(state.values) + "\n", encoding="utf-8", errors="backslashreplace")
    return Report("succeeded", refs=[Ref.of_file("langgraph", result)])


def _waiting(state: StateSnapshot) -> dict[str, Any]:
    """A task that was answered keeps its interrupt until its whole step is over."""
    return {i.id: i.value for task in state.tasks if task.result is None for i in task.interrupts}


def _json(value: object) -> str:
    def plain(thing: Any) -> Any:
        return thing.model_dump() if hasattr(thing, "model_dump") else repr(thing)

    try:
        return json.dumps(value, ensure_ascii=False, default=plain)
    except (TypeError, ValueError):  # keys that are no strings, or a cycle
        return json.dumps(repr(value))


def _load(thread: Thread) -> Graph:
    place, _, name = thread.graph.rpartition(":")
    os.chdir(thread.cwd)
    sys.path.insert(0, thread.cwd)
    if place.endswith(".py"):
        path = os.path.abspath(place)
        sys.path.insert(0, os.path.dirname(path))
        # The name is stable, since checkpoints refer to the graph's classes by it.
        spec = importlib.util.spec_from_file_location("agentrun_graph", path)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    else:
        module = importlib.import_module(place)
    graph = getattr(module, name, None)
    if callable(graph) and not isinstance(graph, Pregel):
        graph = graph()
    if isinstance(graph, StateGraph):
        graph = graph.compile()
    if not isinstance(graph, Pregel):
        raise Rejected(
            f"{thread.graph} is not a graph; name a StateGraph, a compiled one, "
            "or a function that returns either"
        )
    return graph
