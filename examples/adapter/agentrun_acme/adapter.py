"""Reads acme's stream. It exits 0 after an error too, so success needs its `done` line."""

from collections.abc import Iterator

from agentrun import plugin


class Acme:
    def __init__(self) -> None:
        self._done = False
        self._failure: plugin.Failure | None = None

    def plan(self, invocation: plugin.Invocation) -> plugin.Launch:
        model = ("--model", invocation.model) if invocation.model else ()
        env = {}
        if gateway := invocation.endpoint:
            env = {"ACME_BASE_URL": gateway.base_url, "ACME_API_KEY": gateway.placeholder}
        prompt = invocation.prompt_with_schema
        return plugin.Launch(args=(*model, *invocation.args), env=env, input=prompt)

    def translate(self, message: plugin.Json) -> Iterator[plugin.Record]:
        match message:
            case {"type": "say", "text": str(said)}:
                yield plugin.Said(said)
            case {"type": "run", "id": str(id), "command": str(command)}:
                yield plugin.ToolStarted(id, "bash", command)
            case {"type": "ran", "id": str(id), "code": int(code)}:
                yield plugin.ToolEnded(id, error=code != 0)
            case {"type": "error"}:
                detail = plugin.text(message, "message") or "acme failed"
                self._failure = plugin.failed(detail, plugin.count(message, "status"))
                yield plugin.Done()
            case {"type": "done"}:
                self._done = True
                yield plugin.Done()

    def conclude(self, exit: plugin.Exit) -> plugin.Failure | None:
        if self._done and exit.code == 0:
            return None
        return self._failure or plugin.unfinished("acme", exit)
