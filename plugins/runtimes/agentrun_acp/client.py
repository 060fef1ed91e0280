"""The client's side of one ACP turn, without I/O. Success needs the stop reason `end_turn`.

Every request from the agent is answered, or it would wait forever. Only permission requests are
granted, since the sandbox enforces the limits. File and terminal requests would run outside it.
"""

import json
from collections.abc import Iterator

from agentrun import plugin
from agentrun.plugin import Failure, Json, Record, objects, text
from agentrun_acp.rpc import NO_SUCH_METHOD, Ask, Refused, Stop, reply
from agentrun_acp.transcript import Transcript
from agentrun_acp.turn import PromptTurn

_STOPS: dict[str | None, Failure | None] = {
    "end_turn": None,
    "max_tokens": Failure("model", "the last answer was cut off at the model's output limit"),
    "refusal": Failure("model", "the model refused to go on"),
    "max_turn_requests": Failure("agent", "the agent stopped at its own limit of model calls"),
    "cancelled": Failure("agent", "the agent cancelled its turn"),
}


class Client:
    """An ACP client. `name` names the agent in errors; `mode` is set before the prompt is sent."""

    def __init__(
        self,
        name: str,
        run: plugin.Invocation,
        *,
        mode: str | None = None,
        transcript: Transcript | None = None,
    ) -> None:
        self._name = name
        self._transcript = transcript or Transcript()
        self._turn = PromptTurn(name, run, mode)
        self._steps = self._turn.steps()
        self._asked = 0
        #: The method of the one request that is still unanswered.
        self._awaited: str | None = None
        self._failure: Failure | None = None

    def opening(self) -> str:
        """The first line for the agent's stdin."""
        return json.dumps(self._ask(next(self._steps))) + "\n"

    def translate(self, message: Json) -> Iterator[Record]:
        method, id = text(message, "method"), message.get("id")
        if method and type(id) in (int, str):
            yield from self._on_request(id, method, message.get("params"))
        elif method == "session/update":
            # Before the prompt, updates replay a loaded session's history.
            if self._is_about_the_turn(message.get("params")):
                yield from self._transcript.update(message["params"].get("update"))
        elif self._awaited and "method" not in message:
            # An error without an id is for a request that the agent could not even read.
            unread = id is None and "jsonrpc" in message and "error" in message
            if unread or (id == self._asked and message.keys() & {"result", "error"}):
                yield from self._on_response(self._awaited, message)

    def conclude(self, exit: plugin.Exit) -> Failure | None:
        if self._failure or self._awaited:
            return self._failure or plugin.unfinished(self._name, exit)
        if exit.code:
            return Failure("agent", f"{self._name} exited {exit.code} after its turn")
        if not (self._transcript.answered or self._transcript.acted):
            return Failure("agent", f"{self._name} ended its turn without a word or a tool call")
        return None

    def _ask(self, ask: Ask) -> Json:
        self._asked, self._awaited = self._asked + 1, ask.method
        return {"jsonrpc": "2.0", "id": self._asked, "method": ask.method, "params": ask.params}

    def _is_about_the_turn(self, params: object) -> bool:
        return self._awaited == "session/prompt" and text(params, "sessionId") == self._turn.session

    def _on_response(self, method: str, response: Json) -> Iterator[Record]:
        known, result = self._turn.session, response.get("result")
        result = result if isinstance(result, dict) else {}
        try:
            if (error := response.get("error")) is not None:
                ask = self._steps.throw(Refused(self._name, method, error))
            else:
                ask = self._steps.send(result)
        except Stop as stop:
            yield from self._end(stop.failure, {})
        except StopIteration:
            reason = text(result, "stopReason")
            unknown = Failure("protocol", f"{self._name} ended its turn with the reason {reason!r}")
            yield from self._end(_STOPS.get(reason, unknown), result)
        else:
            if self._turn.session and not known:
                yield plugin.Session(self._turn.session)
            yield plugin.Send(self._ask(ask))

    def _end(self, failure: Failure | None, result: Json) -> Iterator[Record]:
        self._awaited, self._failure = None, failure
        yield from self._transcript.end(result)
        yield plugin.Done()
        yield plugin.CloseInput()

    def _on_request(self, id: object, method: str, params: object) -> Iterator[Record]:
        if method != "session/request_permission" or not isinstance(params, dict):
            yield plugin.Send(
                reply(id, error={"code": NO_SUCH_METHOD, "message": "Method not found"})
            )
            return
        offered = {text(o, "kind"): text(o, "optionId") for o in objects(params, "options")[::-1]}
        # `allow_always` may be written to the project's settings.
        allowed = offered.get("allow_once") or offered.get("allow_always")
        choice = allowed or offered.get("reject_once")
        if self._is_about_the_turn(params):
            yield from self._transcript.permission(params.get("toolCall"), given=bool(allowed))
        picked = {"outcome": "selected", "optionId": choice} if choice else {"outcome": "cancelled"}
        yield plugin.Send(reply(id, result={"outcome": picked}))
