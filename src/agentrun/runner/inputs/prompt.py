"""Takes the prompt from `--prompt`, `--prompt-file` or stdin."""

import os
import select
import time
from typing import TYPE_CHECKING

from agentrun._base.text import decode
from agentrun.errors import Rejected, reject_os_error
from agentrun.runner.inputs.files import MAX_PROMPT_BYTES, checked_prompt, prompt_in_file

if TYPE_CHECKING:
    from argparse import ArgumentParser

    from agentrun.options.flags import Flags

PROMPT_FLAGS = {"--prompt": "prompt", "--prompt-file": "prompt_file"}
_FIX = "give one with --prompt, --prompt-file or a pipe"


def add_prompt_options(parser: "ArgumentParser") -> None:
    group = parser.add_argument_group("prompt (one of these, else stdin)")
    group.add_argument("--prompt", metavar="TEXT", help="what the agent should do")
    group.add_argument(
        "--prompt-file", metavar="FILE", help="read the prompt from a file, up to 8 MiB"
    )


def read_prompt(flags: "Flags", timeout: float | None, folder: str = "") -> str:
    """Read and validate the prompt. A relative `--prompt-file` starts at `folder`."""
    if flags.prompt is not None and flags.prompt_file is not None:
        raise Rejected("--prompt and --prompt-file are both given; drop one")
    if flags.prompt is not None:
        return checked_prompt(flags.prompt)
    if flags.prompt_file not in (None, "-"):
        return checked_prompt(prompt_in_file(os.path.join(folder, flags.prompt_file)))
    if os.isatty(0):
        raise Rejected("there is no prompt, and stdin is a terminal", fix=_FIX)
    with reject_os_error("cannot read the prompt from stdin", fix=_FIX):
        return checked_prompt(decode(_read_stdin(timeout), "the prompt on stdin"))


def _read_stdin(timeout: float | None) -> bytes:
    data, started = bytearray(), time.monotonic()
    while len(data) <= 2 * MAX_PROMPT_BYTES + 2:  # twice, for UTF-16
        if timeout and time.monotonic() - started > timeout:
            raise Rejected(f"stdin was still open after --timeout {timeout:g} s", fix=_FIX)
        if select.select([0], [], [], 0.1)[0]:
            if not (chunk := os.read(0, 1 << 20)):
                return bytes(data)
            data += chunk
    return b"." * len(data)  # over the limit; the real bytes may end inside a character
