"""What each agent of one run is doing, as its events tell it. It keeps only what is still open."""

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
        #: By id. The main agent's is None.
        self.agents: dict[str | None, AgentActivity] = {None: AgentActivity(now, start.model)}
        self._reported = self._carried = Counts()
        self._of_subagents = 0
        self._by_model = Counter[str]()
        self._main_is_named = False

    @property
    def main(self) -> AgentActivity:
        return self.agents[None]

    @property
    def usage(self) -> Counts:
        """The gateway sees each call as it ends; some runtimes count only at the end of the run."""
        return self._carried if self._carried.tokens else self._reported

    def follow(self, event: events.Event, now: float) -> None:
        match event:
            case events.ToolStart():
                self._agent(event.parent).tools[event.id] = event.summary
            case events.Tool():
                for agent in (self._agent(event.parent), self.main):
                    agent.tools.pop(event.id, None)
            case events.SubagentStart():
                self.agents[event.id] = AgentActivity(
                    now, event.model, self._agent(event.parent).depth + 1
                )
            case events.SubagentEnd():
                self.agents.pop(event.id, None)
            case events.Usage():
                self._count_reported(event)
            case events.ModelCall() if event.status < 400:
                self._count_carried(event)

    def _agent(self, id: str | None) -> AgentActivity:
        return self.agents.get(id, self.main)

    def _count_reported(self, usage: events.Usage) -> None:
        self._reported += usage
        agent = self._agent(usage.parent)
        if agent is not self.main:
            agent.tokens += usage.tokens
            self._of_subagents += usage.tokens
        if usage.model:
            agent.model = usage.model
            self._main_is_named |= agent is self.main
        self._give_main_the_rest()

    def _count_carried(self, call: events.ModelCall) -> None:
        self._carried += call
        if (model := call.model or call.requested_model) and not self._main_is_named:
            # A side call, as for a title, goes to another model and is small.
            self._by_model[model] += call.tokens
            self.main.model = self._by_model.most_common(1)[0][0]
        self._give_main_the_rest()

    def _give_main_the_rest(self) -> None:
        self.main.tokens = max(0, self.usage.tokens - self._of_subagents)
