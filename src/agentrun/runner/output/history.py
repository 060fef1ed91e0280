"""Keeps a run's transcript in the state dir. A failure to do so is a warning."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from agentrun import events
from agentrun.errors import Rejected, explain
from agentrun.loading.observers import current_origin
from agentrun.runner.prepare import PreparedRun
from agentrun.runner.release import packaged_version
from agentrun.transcript.entries import End, Header, Message, Note
from agentrun.transcript.recorder import Recorder
from agentrun.transcript.store import Store
from agentrun.transcript.writer import Writer

if TYPE_CHECKING:
    from agentrun.runner.output.outbox import Item


class History:
    def __init__(self, run: PreparedRun, run_id: str, emit: Callable[[events.Event], None]) -> None:
        self.run_id = run_id
        self.recorder = Recorder()
        self._run = run
        self._emit = emit
        self._store = Store(run.context.environ)
        self._writer: Writer | None = None
        #: Warnings that have to wait for the `start` event.
        self._early: list[str] | None = []

    def open(self, start: events.Start, prompt: events.Prompt) -> list[str]:
        """Start the transcript, unless `--no-history` is set. Returns the warnings."""
        if not self._run.options.no_history:
            try:
                self._start(start, prompt)
            except (Rejected, OSError) as error:
                cause = explain(error) if isinstance(error, OSError) else error
                self._warn(f"this run has no transcript: {cause}")
        warnings, self._early = self._early or [], None
        return warnings

    def _start(self, start: events.Start, prompt: events.Prompt) -> None:
        run, origin, run_id = self._run, current_origin(), self.run_id
        self._writer = writer = Writer(self._store.create(run_id), run.context.redactor, self._warn)
        self.recorder = Recorder(writer.write, prompt.text)
        header = Header(
            time=start.time,
            run_id=run_id,
            runtime=start.runtime,
            cwd=start.cwd,
            model=start.model,
            service=start.auth.service,
            title=prompt.text,
            resumes=run.options.resume,
            batch=origin.get("batch"),
            task=origin.get("task"),
            delegation=origin.get("delegation"),
            runtime_version=packaged_version(run.runtime, run.program),
        )
        try:
            writer.write(header)
        except OSError:
            writer.close()
            self._store.path(run_id).unlink(missing_ok=True)
            raise
        writer.write(Message(role="prompt", text=prompt.text, images=prompt.images))

    def note(self, item: "Item") -> None:
        """Record an event if it is a warning or a refused connection."""
        match item:
            case events.Notice(message=message):
                self.recorder.write(Note(text=message))
            case events.Network(allowed=False):
                self.recorder.write(Note(text=f"a connection to {item.target} was refused"))

    def end(self, end: events.End) -> None:
        self.recorder.finish()
        self.recorder.write(
            End(
                time=end.time,
                status=end.status,
                failure=end.failure,
                detail=end.detail,
                duration_ms=end.duration_ms,
                usage=end.usage,
                session_id=end.session_id,
            )
        )
        if self._writer:
            self._store.prune(self._writer.size)
        self.close()

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def _warn(self, message: str) -> None:
        if self._early is None:
            self._emit(events.Notice(message=message))
        else:
            self._early.append(message)
