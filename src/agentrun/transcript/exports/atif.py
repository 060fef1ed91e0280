"""Converts a transcript to ATIF, the trajectory format of Harbor. Our own fields are in `extra`."""

from collections.abc import Sequence
from typing import Any

from agentrun._base.usage import Counts
from agentrun.transcript.steps import Step, Subagent, ToolUse, Transcript

Json = dict[str, Any]

_SCHEMA = "ATIF-v1.8"
_SOURCES = {"prompt": "user", "answer": "agent", "side": "agent"}


def to_atif(transcript: Transcript) -> Json:
    header, end = transcript.header, transcript.end
    version = header.runtime_version or "unknown"
    agent = _known(name=header.runtime, version=version, model_name=header.model)
    trajectory = _trajectory(header.run_id, agent, transcript.steps)
    about = _known(cwd=header.cwd, service=header.service, delegation=header.delegation)
    if end:
        about |= _known(status=end.status, failure=end.failure, duration_ms=end.duration_ms)
        totals = {f"total_{name}": value for name, value in _metrics(end.usage).items()}
        trajectory["final_metrics"] = totals | {"total_steps": len(trajectory["steps"])}
    return trajectory | {"session_id": header.run_id, "extra": about}


def _trajectory(id: str, agent: Json, steps: Sequence[Step]) -> Json:
    subagents = [
        _trajectory(each.id, agent, each.steps or [_stand_in(each)])
        | {"extra": _known(kind=each.kind, description=each.description, status=each.status)}
        for step in steps
        for each in step.subagents
    ]
    converted = [{"step_id": n, **_step(step)} for n, step in enumerate(steps, 1)]
    return _known(
        schema_version=_SCHEMA,
        trajectory_id=id,
        agent=agent,
        # ATIF requires a step.
        steps=converted or [{"step_id": 1, "source": "system", "message": "Nothing was recorded."}],
        subagent_trajectories=subagents or None,
    )


def _stand_in(subagent: Subagent) -> Step:
    """The only step of a subagent whose CLI reports nothing of its work."""
    return Step(kind="prompt", time=subagent.started, text=subagent.description)


def _step(step: Step) -> Json:
    call, ids = step.call, [tool.id for tool in step.tools]
    results = [_result(tool, step.subagents) for tool in step.tools]
    results += (_references([each]) for each in step.subagents if each.tool not in ids)
    extra = _known(kind=step.kind, images=list(step.images) or None)
    if call:
        extra |= _known(status=call.status, failure=call.failure, duration_ms=call.duration_ms)
    metrics = _metrics(call.usage) if call else {}
    if call and call.usage.cache_write_tokens is not None:
        metrics["extra"] = {"cache_write_tokens": call.usage.cache_write_tokens}
    return _known(
        timestamp=step.time,
        source=_SOURCES.get(step.kind, "system"),
        model_name=call.model if call else None,
        message=step.text,
        reasoning_content=step.reasoning or None,
        tool_calls=list(map(_tool_call, step.tools)) or None,
        observation={"results": results} if results else None,
        metrics=metrics or None,
        extra=extra,
    )


def _tool_call(tool: ToolUse) -> Json:
    arguments = tool.input if isinstance(tool.input, dict) else _known(input=tool.input)
    return {"tool_call_id": tool.id, "function_name": tool.name, "arguments": arguments}


def _result(tool: ToolUse, subagents: Sequence[Subagent]) -> Json:
    extra = _known(error=tool.error, denied=tool.denied or None)
    result = _known(source_call_id=tool.id, content=tool.output, extra=extra or None)
    return result | _references([each for each in subagents if each.tool == tool.id])


def _references(subagents: Sequence[Subagent]) -> Json:
    return _known(subagent_trajectory_ref=[{"trajectory_id": s.id} for s in subagents] or None)


def _metrics(usage: Counts) -> Json:
    """ATIF's prompt count includes the cache."""
    return _known(
        prompt_tokens=None if usage.input_tokens is None else usage.prompt_tokens,
        completion_tokens=usage.output_tokens,
        cached_tokens=usage.cache_read_tokens,
        cost_usd=usage.cost_usd,
    )


def _known(**values: object) -> Json:
    return {name: value for name, value in values.items() if value is not None}
