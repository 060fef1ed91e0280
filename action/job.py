"""What the steps of one use of the action share. It contains no token."""

import json
import os
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

AGENTRUN = str(Path(sys.executable).with_name("agentrun"))


@dataclass(frozen=True, kw_only=True)
class Job:
    folder: str
    command: str
    #: The arguments after `agentrun COMMAND`, and those after `agentrun publish ID`.
    args: list[str]
    publish_args: list[str]
    runtimes: list[str]
    upload: bool

    @property
    def artifact(self) -> Path:
        """The folder that is uploaded or downloaded. It has the layout of a state dir."""
        return Path(self.folder, "artifact")

    def save(self) -> None:
        Path(self.folder, "job.json").write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls) -> Self:
        return cls(**json.loads(Path(os.environ["JOB_FOLDER"], "job.json").read_text()))
