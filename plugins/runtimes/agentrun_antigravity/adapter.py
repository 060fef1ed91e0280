"""Reads `agy --output-format stream-json`. Success needs SUCCESS with no `finished_reason`."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from agentrun import plugin
from agentrun.plugin import Failure, Json, Record, count, objects, text
from agentrun_antigravity import launch

#: A longer message is reported in parts, to limit memory.
MAX_MESSAGE = 16 << 20
_SUBJECTS = ("CommandLine", "Query", "query", "Pattern", "Url", "ToolName")
_PATHS = ("TargetFile", "AbsolutePath", "DirectoryPath")
_ERROR_LINE = re.compile(r"^AGY_ERROR: (\{.*\})\s*$", re.MULTILINE)
_RESET = re.compile(r"Resets in (?=\d)(?:(\d{1,6})h)?(?:(\d{1,6})m)?(?:(\d{1,6})s)?")


class Antigravity:
    def __init__(self) -> None:
        self._resume: str | None = None
        self._session: str | None = None
        self._model: str | None = None
        self._result: Json | None = None
        #: The step whose text is coming in, and that text.
        self._speaking: int | None = None
        self._deltas: list[str] = []
        self._size = 0
        self._said = False
        #: A step may be reported again after it has ended.
        self._ended: set[int] = set()
        self._counted: set[int] = set()

    def plan(self, invocation: plugin.Invocation) -> plugin.Launch:
        self._resume = invocation.resume
        return launch.plan(invocation)

    def translate(self, message: Json) -> Iterator[Record]:
        match message:
            case {"event": "init", "conversation_id": str(session)} if not self._session:
                self._session, self._model = session, text(message, "init", "model")
                yield plugin.Session(session)
            case {"event": "step_update", "step_update": dict(step)}:
                if text(step, "conversation_id") in (None, self._session) or not self._session:
                    yield from self._step(step)
            case {"event": "result", "result": dict(result)}:
                yield from self._finish(result)

    def conclude(self, exit: plugin.Exit) -> Failure | None:
        result = self._result
        if result is None:
            return _reported_failure(exit.stderr) or plugin.unfinished("agy", exit)
        if result.get("status") != "SUCCESS" or result.get("finished_reason"):
            why = text(result, "finished_reason") or text(result, "status") or "no status"
            detail = text(result, "error") or f"agy did not finish its turn ({why})"
            return _reported_failure(exit.stderr) or Failure("agent", detail)
        if self._resume and self._session not in (None, self._resume):
            return Failure("agent", f"agy began a new conversation in place of {self._resume}")
        if exit.code:
            late = Failure("agent", f"agy exited {exit.code} after its result")
            return _reported_failure(exit.stderr) or late
        return None

    def _step(self, step: Json) -> Iterator[Record]:
        index, kind = count(step, "step_index"), step.get("step_type")
        if index is None:
            return
        ended = step.get("state") in ("DONE", "ERROR")
        if index not in self._ended:
            if kind == "agent_response":
                yield from self._delta(index, text(step, "text_delta") or "", ended=ended)
            elif kind in ("tool", "subagent"):
                yield from _tool(f"step-{index}", step, ended=ended)
        if ended:
            self._ended.add(index)
            counts = _counts(step.get("usage"))
            if counts.tokens and index not in self._counted:
                self._counted.add(index)
                yield plugin.Used(counts, self._model, context_tokens=counts.prompt_tokens)

    def _delta(self, index: int, delta: str, *, ended: bool) -> Iterator[Record]:
        if index != self._speaking or self._size > MAX_MESSAGE:
            yield from self._flush()
        self._speaking, self._size = index, self._size + len(delta)
        self._deltas += filter(None, [delta])
        if ended:
            yield from self._flush()

    def _flush(self) -> Iterator[Record]:
        said, self._deltas, self._size = "".join(self._deltas), [], 0
        if said.strip():
            self._said = True
            yield plugin.Said(said)

    def _finish(self, result: Json) -> Iterator[Record]:
        self._result = result
        yield from self._flush()
        # The result counts the whole conversation, which is this run only if it is the first.
        if not (self._counted or self._resume) and (counts := _counts(result.get("usage"))).tokens:
            yield plugin.Used(counts, self._model, cumulative=True)
        if denied := objects(result, "denied_actions"):
            names = (text(each, "display_name") or text(each, "action") or "?" for each in denied)
            yield plugin.Warned(f"agy was denied: {', '.join(names)}")
        if result.get("structured_output") is not None:
            yield plugin.Done(json.dumps(result["structured_output"], ensure_ascii=False))
        else:  # its `response` contains all of the turn's messages
            yield plugin.Done(None if self._said else text(result, "response") or None)


def _tool(id: str, step: Json, *, ended: bool) -> Iterator[Record]:
    """Translate a tool step. A subagent counts as a tool, since agy does not report its end."""
    info = step.get("tool_info")
    name = text(step, "tool_name") or text(info, "name") or str(step["step_type"])
    subjects = [text(info, "parameters", key) for key in _SUBJECTS]
    subjects += (text(each, "role") for each in objects(step, "subagent_info", "subagents"))
    subject = next(filter(None, subjects), "")
    paths = () if subject else tuple(filter(None, (text(info, "parameters", k) for k in _PATHS)))
    input = info.get("parameters") if isinstance(info, dict) else None
    yield plugin.ToolStarted(id, name, subject, paths, input=input)  # a second start is dropped
    if ended:
        failed = step["state"] == "ERROR" or bool(isinstance(info, dict) and info.get("error"))
        denied = (text(info, "error", "message") or "").startswith("permission check failed")
        # A command is DONE whatever its exit code.
        error = None if name == "run_command" and not failed else failed
        output = text(info, "error", "message") or text(info, "output")
        yield plugin.ToolEnded(id, error, denied, output)


def _counts(usage: object) -> plugin.Counts:
    """agy's output count includes thinking, and its input count excludes the cache."""
    return plugin.Counts(
        input_tokens=count(usage, "input_tokens"),
        output_tokens=count(usage, "output_tokens"),
        cache_read_tokens=count(usage, "cache_read_tokens"),
    )


def _reported_failure(stderr: str) -> Failure | None:
    """Read the `AGY_ERROR: {...}` line that `agy` leaves on stderr when a turn fails."""
    try:
        error = json.loads(_ERROR_LINE.findall(stderr)[-1])
    except (IndexError, ValueError, RecursionError):
        return None
    detail = text(error, "short_error") or text(error, "status") or "agy reported an error"
    status = count(error, "error_code") if error.get("code_kind") == "http" else None
    failure = plugin.failed(detail, status)
    # `retryable` is true even of a quota that resets in days. Only the message says when.
    if failure.kind == "quota" and (reset := _RESET.search(detail)):
        hours, minutes, seconds = (int(part or 0) for part in reset.groups())
        return replace(failure, retry_after_s=(hours * 60 + minutes) * 60 + seconds or None)
    return failure
