"""Turns the arguments of a Python call into a job for a background thread."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from agentrun._base.cancel import Cancel
from agentrun.api.keywords import Path
from agentrun.errors import Rejected
from agentrun.events import End
from agentrun.loading.observers import new_run_id, observing, publish
from agentrun.options.settings import load_settings
from agentrun.options.values import Options
from agentrun.runner.background import Job
from agentrun.runner.inputs.files import prompt_in_file
from agentrun.runner.output.outbox import Output
from agentrun.runner.request import RunRequest
from agentrun.tracking.runs import prepare_run


def prompt_text(prompt: str | None, prompt_file: Path | None) -> str:
    if (prompt is None) == (prompt_file is None):
        raise Rejected("either a prompt or a prompt_file is needed", fix="give one")
    return prompt_in_file(os.fspath(prompt_file or "")) if prompt is None else prompt


def run_request(
    name: str, prompt: str | None, prompt_file: Path | None, keywords: Mapping[str, object]
) -> RunRequest:
    given = Options.parse(keywords, "run")
    runtime, options = load_settings(given.config).for_agent(name, given)
    return RunRequest(name, given, runtime, options, prompt_text(prompt, prompt_file))


def agent_job(
    name: str, prompt: str | None, prompt_file: Path | None, keywords: Mapping[str, object]
) -> Job[End]:
    def job(output: Output, cancel: Cancel) -> End:
        with observing_rejections(), ExitStack() as cleanup:
            ready = prepare_run(run_request(name, prompt, prompt_file, keywords), cleanup)
            return ready.run(output, cancel).end

    return job


@contextmanager
def observing_rejections() -> Iterator[None]:
    """Where the caller gets `Rejected`, observers get the `end` event that the CLI would print."""
    with observing():
        try:
            yield
        except Rejected as error:
            end = End(status="rejected", detail=str(error), failure=error.failure)
            publish(end, run=new_run_id())
            raise
