"""Tracks what each agent of a run is doing, from its events. Finished items are not kept."""

from collections import Counter
from dataclasses import dataclass, field

from agentrun import events
from agentrun._base.usage import Counts


@dataclass
class AgentActivity:
    started: float
    model: str | None
    depth: int = 0
    tokens: int = 0
    #: The summary of each open tool, by id, the oldest first.
    tools: dict[str, str] = field(default_factory=dict)


class Activity:
    def __init__(self, start: events.Start, now: float) -> None:
        self.start = start
        #: By id. The main agent has the id None.
        self.agents: dict[str | None, AgentActivity] = {None: AgentActivity(now, start.model)}
        self._runtime_usage = self._gateway_usage = Counts()
        self._subagent_tokens = 0
        self._by_model = Counter[str]()
        self._main_model_known = False

    @property
    def main(self) -> AgentActivity:
        return self.agents[None]

    @property
    def usage(self) -> Counts:
        """The usage so far. Prefers the gateway's, as some runtimes report only at the end."""
        return self._gateway_usage if self._gateway_usage.tokens else self._runtime_usage

    def update(self, event: events.Event, now: float) -> None:
        match event:
            case events.ToolStart():
                self._agent(event.parent).tools[event.id] = event.summary
            case events.Tool():
                for agent in (self._agent(event.parent), self.main):
                    agent.tools.pop(event.id, None)
            case events.SubagentStart():
                depth = self._agent(event.parent).depth + 1
                self.agents[event.id] = AgentActivity(now, event.model, depth)
            case events.SubagentEnd():
                self.agents.pop(event.id, None)
            case events.Usage():
                self._add_runtime_usage(event)
            case events.ModelCall() if event.status < 400:
                self._add_gateway_usage(event)
        self.main.tokens = max(0, self.usage.tokens - self._subagent_tokens)

    def _agent(self, id: str | None) -> AgentActivity:
        return self.agents.get(id, self.main)

    def _add_runtime_usage(self, usage: events.Usage) -> None:
        self._runtime_usage += usage
        agent = self._agent(usage.parent)
        if agent is not self.main:
            agent.tokens += usage.tokens
            self._subagent_tokens += usage.tokens
        if usage.model:
            agent.model = usage.model
            self._main_model_known |= agent is self.main

    def _add_gateway_usage(self, call: events.ModelCall) -> None:
        self._gateway_usage += call
        if (model := call.model or call.requested_model) and not self._main_model_known:
            # Show the most used model. Small extra calls, as for a title, go to another one.
            self._by_model[model] += call.tokens
            self.main.model = self._by_model.most_common(1)[0][0]
