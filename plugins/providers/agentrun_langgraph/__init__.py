"""The `langgraph` provider: one thread of a graph, checkpointed in SQLite.

The steps and the state stay in the checkpointer. A graph at an interrupt is active with no
process. Only a runner imports LangGraph or the graph.
"""

from collections.abc import Mapping

from agentrun.plugin.provider import (
    Job,
    Operation,
    Plan,
    Provider,
    Ref,
    Report,
    Request,
    Support,
    Turn,
    hookimpl,
    read_note,
    require_extra,
    write_note,
)
from agentrun_langgraph import arguments
from agentrun_langgraph.thread import (
    INTERRUPTED,
    Thread,
    checkpoints,
    interrupts_note,
    thread_note,
    thread_of,
)


class LangGraph(Provider):
    summary = "a LangGraph graph, with no sandbox"

    def capabilities(self) -> Mapping[Operation, Support]:
        return {"resume": "provider_native", "cancel": "emulated", "stream": "supported"}

    def prepare(self, request: Request) -> Plan:
        if request.resumes:
            answer = arguments.answer(request.args)
            if waiting := read_note(interrupts_note(request.resumes)):
                answer.to(waiting)
            plan = Plan(thread_of(request.resumes).graph)
        else:
            graph, _ = arguments.opening(request.args, request.cwd)
            plan = Plan(graph, [Ref.of_folder("langgraph", request.cwd)])
        require_extra("langgraph", "this provider", "langgraph", "langgraph.checkpoint.sqlite")
        return plan

    def start(self, job: Job) -> Report:
        from agentrun_langgraph.advance import advance

        graph, values = arguments.opening(job.args, job.cwd)
        # A rerun begins again, so it must not find the checkpoints of the try before it.
        thread = Thread(f"{job.execution_id}-{job.number}", graph, job.cwd)
        write_note(thread_note(job), thread)
        job.attach(Ref("SessionRef", "langgraph", thread.id))
        return advance(job, thread, values)

    def resume(self, job: Job) -> Report:
        from agentrun_langgraph.advance import advance

        return advance(job, thread_of(job), None)

    def observe(self, turn: Turn) -> Report:
        if not checkpoints(turn).exists():
            return Report("unknown", "it has no checkpoints")
        if interrupts_note(turn).exists():
            return INTERRUPTED
        return Report("unknown", "its runner is gone", resumable=True)

    def cancel(self, turn: Turn) -> Report:
        report = self.observe(turn)
        if report.state == "active":
            return Report("cancelled", "at an interrupt", resumable=True)
        return report


@hookimpl
def agentrun_provider() -> Provider:
    return LangGraph()
