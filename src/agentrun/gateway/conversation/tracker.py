"""Turns the requests and answers that pass the gateway into the entries of a transcript."""

from collections import deque
from dataclasses import replace

from agentrun import events
from agentrun._base.usage import Counts, Totals
from agentrun.gateway.conversation.agents import (
    MAX_AGENTS,
    MAX_CALLS,
    Agent,
    Answer,
    MadeCall,
    Tail,
    mentions,
    task_of,
)
from agentrun.gateway.conversation.formats import FORMATS
from agentrun.gateway.conversation.parts import Call, Draft, Part, Text
from agentrun.gateway.protocols.base import Json, content_text
from agentrun.gateway.request_filter import FilteredRequest
from agentrun.plugin import text
from agentrun.transcript.entries import Message, ModelCall, Role, ToolCall
from agentrun.transcript.recorder import Recorder
from agentrun.transcript.tools import STARTS_SUBAGENT

_KIND_KEYS = ("subagent_type", "agent_type", "agent_name")


class Conversations:
    """`knows_subagents` says that the CLI marks every call of a subagent with a header."""

    def __init__(self, recorder: Recorder, *, knows_subagents: bool) -> None:
        self.recorder = recorder
        self._knows_subagents = knows_subagents
        self._main = Agent(None)
        #: The last one made the latest request.
        self._agents = [self._main]
        #: The calls that start a subagent, until that subagent makes its first request.
        self.unstarted: deque[MadeCall] = deque(maxlen=MAX_CALLS)

    def read_request(self, call: FilteredRequest) -> Agent | None:
        """Record what is new in a request, and return its agent. None is for a side call."""
        self.recorder.sees_model_calls = True
        format, body = FORMATS[call.protocol], call.parsed
        tail = Tail(format, body)
        if not call.offers_tools or call.path.endswith("/compact"):
            # A request for a summary may be the only one that has the last results.
            if answer := self._continued(tail, self._agents):
                self._add_results(tail, answer)
            return None
        agent, answer = self._identify(tail, is_marked=call.subagent)
        self._agents.remove(agent)
        self._agents.append(agent)
        if agent.is_new and (system := content_text(format.system(body))):
            self.recorder.write(Message(agent=agent.id, role="system", text=system))
        if answer:
            self._add_results(tail, answer)
        self._add_texts(tail, agent, answer.step if answer else None)
        agent.is_new = agent.has_finished = False
        return agent

    def _identify(self, tail: Tail, *, is_marked: bool) -> tuple[Agent, Answer | None]:
        if self._knows_subagents and not is_marked:
            return self._main, self._continued(tail, [self._main])
        agents = [agent for agent in self._agents if agent.id or not is_marked]
        repeated = [each for each in agents if tail.digests and tail.digests == each.seen]
        if retried := [each for each in repeated if each.last_call_failed and not each.answers]:
            return retried[0], None
        # This comes early, since a subagent may start with a copy of its parent's conversation.
        asked = [made for made in self.unstarted if mentions(tail.texts, task_of(made.call))]
        if asked:
            return self._start(max(asked, key=lambda made: len(task_of(made.call)))), None
        if answer := self._continued(tail, agents):
            return answer.agent, answer
        if repeated:
            return repeated[-1], None
        if self.unstarted:
            return self._start(self.unstarted[0]), None
        # The session was resumed, or the conversation was replaced with a summary.
        at_work = (agent for agent in reversed(agents) if not (agent.id and agent.has_finished))
        return next(at_work, None) or self._start(None), None

    def _continued(self, tail: Tail, agents: list[Agent]) -> Answer | None:
        fits = {answer: tail.continues(answer) for agent in agents for answer in agent.answers}
        most = max(fits.values(), default=0)
        best = [answer for answer, fit in fits.items() if fit and fit == most]
        is_contested = len({answer.agent for answer in best}) > 1

        def rank(answer: Answer) -> tuple[int, bool, int]:
            task = answer.agent.task
            is_own = not is_contested or not task or tail.is_opened_by(task)
            is_waiting = not all(made.has_result for made in answer.calls)
            return len(task) if is_own else -1, is_waiting, answer.step

        return max(best, key=rank, default=None)

    def _start(self, made: MadeCall | None) -> Agent:
        if made:
            self.unstarted.remove(made)
        input, task = made.call.input if made else None, task_of(made.call) if made else ""
        id = self.recorder.start_subagent(
            made.agent.id if made else None,
            made.id if made else None,
            kind=next(filter(None, (text(input, key) for key in _KIND_KEYS)), "subagent"),
            description=text(input, "description") or text(input, "task_name") or task,
        )
        if len(self._agents) == MAX_AGENTS:
            others = [each for each in self._agents if each.id]
            self._agents.remove(min(others, key=lambda each: not each.has_finished))
        self._agents.append(agent := Agent(id, task, made))
        return agent

    def _add_results(self, tail: Tail, answer: Answer) -> None:
        for made, result in tail.pairs(answer):
            failed = self.recorder.add_output(made.agent.id, made.id, result.content, result.error)
            if failed and made in self.unstarted:
                self.unstarted.remove(made)
            for agent in self._agents:  # one in the background will make another request
                agent.has_finished |= agent.started_by is made

    def _add_texts(self, tail: Tail, agent: Agent, after: int | None) -> None:
        seen = agent.seen if after == agent.after else frozenset()
        agent.after, agent.seen = after, tail.digests
        for role, said in tail.texts:
            if hash(said) in seen or said.strip() in ("", self.recorder.prompt):
                continue
            if role == "system" and not (agent.is_new or after):
                continue  # repeated after a summary
            is_task = agent.is_new and role == "context" and agent.task and agent.task in said
            kind: Role = "prompt" if is_task else role
            self.recorder.write(Message(agent=agent.id, role=kind, text=said))


class Recording:
    """Records the answer to one try of a model call. With no agent, it is a side call."""

    def __init__(
        self, conversations: Conversations, call: FilteredRequest, agent: Agent | None
    ) -> None:
        self._conversations = conversations
        self._recorder = conversations.recorder
        self._format = FORMATS[call.protocol]
        self._agent = agent
        self._agent_id = agent.id if agent else None
        self._step = self._recorder.next_step()
        self._answer: Answer | None = None
        self._draft = Draft(self._add)

    def read(self, event: Json) -> None:
        self._format.read(event, self._draft)

    def end(self, event: events.ModelCall, total: Totals) -> events.ModelCall:
        """Record the call's end, and return its event with the agent added."""
        self._draft.finish_all()
        usage = Counts() + event
        self._recorder.write(
            ModelCall(
                agent=self._agent_id,
                step=self._step,
                model=event.model,
                requested_model=event.requested_model,
                status=event.status,
                failure=event.failure,
                duration_ms=event.duration_ms,
                side=self._agent is None,
                usage=usage,
                total=total,
            )
        )
        if self._agent:
            self._agent.last_call_failed = bool(event.failure) or event.status >= 300
        if (answer := self._answer) and answer.agent.id and not (answer.calls or event.failure):
            answer.agent.has_finished = True
            self._recorder.end_subagent(answer.agent.id, "finished")
        return replace(event, parent=self._agent_id)

    def _add(self, part: Part) -> None:
        if self._agent and not self._answer:
            self._answer = Answer(self._agent, self._step)
            self._agent.answers.append(self._answer)
        agent, step, answer = self._agent_id, self._step, self._answer
        if isinstance(part, Text):
            if part.text.strip():
                self._recorder.write(
                    Message(agent=agent, step=step, role=part.role, text=part.text)
                )
            if answer and part.role == "assistant":
                answer.add_text(part.text)
        elif isinstance(part, Call):
            self._add_call(part)
        else:  # of a tool that the service ran itself
            self._recorder.add_output(agent, part.id, part.content, part.error)

    def _add_call(self, call: Call) -> None:
        answer, id = self._answer, call.id
        earlier = answer.calls if answer else []
        if not id or any(made.id == id for made in earlier):
            id = f"call-{self._step}-{len(earlier) + 1}"
        self._recorder.add_call(
            ToolCall(agent=self._agent_id, step=self._step, id=id, name=call.name, input=call.input)
        )
        if answer and len(earlier) < MAX_CALLS:
            earlier.append(made := MadeCall(call, answer.agent, id))
            if call.name.lower() in STARTS_SUBAGENT:
                self._conversations.unstarted.append(made)
