"""An example observer. It appends one line to the file $RUN_LOG for each run that ends."""

import json
import os

from agentrun.events import End
from agentrun.plugin.observer import Event, Origin, hookimpl


@hookimpl
def agentrun_event(event: Event, origin: Origin) -> None:
    if isinstance(event, End) and (path := os.environ.get("RUN_LOG")):
        entry = {"status": event.status, "tokens": event.usage.tokens, "task": origin.task}
        with open(path, "a", encoding="utf-8") as log:
            log.write(json.dumps(entry) + "\n")
