"""Finds the scripted model's next move from the conversation alone.

No state is kept between requests, so retries, side calls, subagents and resumes cannot skip a
step. Each time, the script is replayed against the tool calls in the request's history.
"""

import json
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import takewhile

from agentrun._base.valueclass import valueclass
from agentrun.gateway.protocols.base import ConversationItem, ToolCall, ToolSpec
from agentrun.gateway.scripted.steps import Billing, Fail, Say, Script, Step, Subagent, Wait
from agentrun.gateway.scripted.tools import background_task, calls_for, last_call, working_directory

_MARK = re.compile(r"\[script step (\d{1,9}(?:\.\d{1,9})*)\]")
_SCRIPT_IN_ID = re.compile(r"scr([0-9a-f]{8})x")
_DONE = Say("Done.")
_WAITING = Say("Waiting for the subagent.")

#: A step with its number, such as `2.1` for the first step of the subagent in step 2.
_Numbered = tuple[str, Step]


@valueclass(kw_only=True)
class Move:
    #: The same for a retry, and different for every other call of the conversation.
    id: str
    #: The position in the script, however the CLI got there.
    step: str
    #: The waits and failures that come before the answer.
    before: tuple[Wait | Fail, ...]
    answer: ToolCall | Say
    billing: Billing


class Player:
    def __init__(self, script: Script) -> None:
        self._steps = script.steps
        # It is part of each call's id, so it depends on the script's keys and not on class names.
        self._fingerprint = f"{zlib.crc32(json.dumps(asdict(script)['steps']).encode()):08x}"

    def move(self, history: Sequence[ConversationItem], tools: Sequence[ToolSpec]) -> Move:
        owner, steps = self._steps_for(history)
        turns = list(_turns(owner, steps))
        finished, results = self._progress(history, steps)
        serial = sum(entry.kind in ("call", "said") for entry in history)
        turn = turns[finished % len(turns)]
        cwd = working_directory(history)
        replayed = _replay(turn, results, tools, serial, cwd) if tools else _side_call(turn)
        waiting = tools and _awaits_subagent(history)
        before, answer, billing = ((), _WAITING, Billing()) if waiting else replayed
        name = f"scr{self._fingerprint}x{owner.replace('.', 'x')}n{serial}"
        step = f"{owner}/{finished}/{len(results)}"
        return Move(id=name, step=step, before=before, answer=answer, billing=billing)

    def _steps_for(self, history: Sequence[ConversationItem]) -> tuple[str, Sequence[Step]]:
        """The main steps or, if the first prompt has a subagent's mark, that subagent's."""
        for entry in history:
            if entry.kind != "prompt":
                break
            if marks := _MARK.findall(entry.text):
                steps = self._steps
                for number in map(int, marks[-1].split(".")):
                    step = steps[number - 1] if 0 < number <= len(steps) else None
                    steps = step.steps if isinstance(step, Subagent) else ()
                return f"{marks[-1]}.", steps
        return "", self._steps

    def _progress(
        self, history: Sequence[ConversationItem], steps: Sequence[Step]
    ) -> tuple[int, list[ConversationItem]]:
        """How many turns have ended, and the result of each of this script's calls since."""
        broken = [step for step in steps if isinstance(step, Say) and step.end]
        finished, results, last = 0, list[ConversationItem](), ConversationItem("prompt")
        for index, entry in enumerate(history):
            if entry.kind == "call":
                last = entry
                if self._is_own(entry):
                    results.append(ConversationItem("result"))
            elif entry.kind == "result" and results and self._is_own(last):
                results[-1] = entry
            elif _ends_turn(entry, last, broken, history[index + 1 : index + 2]):
                finished, results, last = finished + 1, [], entry
        return finished, results

    def _is_own(self, call: ConversationItem) -> bool:
        """A turn that was interrupted may have come from another script."""
        found = _SCRIPT_IN_ID.search(call.id)
        return found is None or found[1] == self._fingerprint


def _awaits_subagent(history: Sequence[ConversationItem]) -> bool:
    awaited = None
    for entry in history:
        if entry.kind == "result":
            awaited = background_task(entry)
        elif entry.kind == "prompt" and awaited and awaited in entry.text:
            awaited = None
    return awaited is not None


def _ends_turn(
    entry: ConversationItem,
    last: ConversationItem,
    broken: list[Say],
    after: Sequence[ConversationItem],
) -> bool:
    if entry.kind == "prompt":
        # A CLI may stop at its structured output without asking the model for a final answer.
        return last.kind == "call" and last.text == "StructuredOutput"
    if entry.kind != "said" or entry.text == _WAITING.say:
        return False
    if any(following.kind == "call" for following in after):
        return False
    # A CLI that asks the model to go on after a broken answer is still in the same turn.
    return not any(
        step.say.startswith(entry.text) and (step.end == "length" or entry.text != step.say)
        for step in broken
    )


def _turns(owner: str, steps: Sequence[Step]) -> Iterator[list[_Numbered]]:
    """Split the steps after each `say`. The last turn may have none, and then says "Done."."""
    turn: list[_Numbered] = []
    for number, step in enumerate(steps, 1):
        turn.append((f"{owner}{number}", step))
        if isinstance(step, Say):
            yield turn
            turn = []
    if turn or not steps:
        yield turn


def _side_call(turn: list[_Numbered]) -> tuple[tuple[Wait | Fail, ...], Say, Billing]:
    """Answer a call without tools, such as for a title. It consumes no step and no `times`."""
    steps = [step for _, step in turn]
    opening = takewhile(lambda step: isinstance(step, Wait | Fail), steps)
    lasting = tuple(step for step in opening if isinstance(step, Fail) and step.times is None)
    say = next((step for step in steps if isinstance(step, Say)), _DONE)
    return lasting, Say(say.say), Billing()


def _replay(
    turn: list[_Numbered],
    results: list[ConversationItem],
    tools: Sequence[ToolSpec],
    serial: int,
    cwd: str,
) -> tuple[tuple[Wait | Fail, ...], ToolCall | Say, Billing]:
    pending = results[::-1]
    before: list[Wait | Fail] = []
    say = _DONE
    for number, step in turn:
        if isinstance(step, Wait | Fail):
            before.append(step)
        elif isinstance(step, Say):
            say = step
        else:
            calls = calls_for(step, tools, f"[script step {number}]", serial, cwd)
            call: ToolCall | None = next(calls)
            while call and pending:
                before.clear()
                try:
                    call = calls.send(pending.pop())
                except StopIteration:
                    call = None
            if call:
                return tuple(before), call, step
    if pending:  # the answer has been given through a tool
        return (), Say(say.say), say
    call = None if say.end else last_call(say.say, tools)
    return tuple(before), call or say, say
