"""Reads and validates the prompt and the images that go to the model."""

import re

from agentrun._base.text import MIB, decode, read_bytes
from agentrun.errors import Rejected, about_option
from agentrun.plugin import Image

#: Applies to the prompt as UTF-8.
MAX_PROMPT_BYTES = 8 * MIB
MAX_IMAGE_BYTES = 20 * MIB
_IMAGE_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF.{4}WEBP",
}


@about_option("prompt_file")
def prompt_in_file(path: str) -> str:
    data = read_bytes(path, "--prompt-file", 2 * MAX_PROMPT_BYTES + 2)  # twice, for UTF-16
    return decode(data, f"--prompt-file {path}")


def checked_prompt(prompt: object) -> str:
    if not isinstance(prompt, str) or not prompt.strip(" \t\r\n\f\v\xa0\u3000\ufeff\u200b"):
        raise Rejected("the prompt is blank; give one with --prompt, --prompt-file or on stdin")
    try:
        size = len(prompt.encode())
    except UnicodeEncodeError:
        raise Rejected("the prompt is not valid UTF-8; convert it") from None
    if size > MAX_PROMPT_BYTES:
        fix = "put most of it in a file for the agent to read"
        raise Rejected(f"the prompt is over {MAX_PROMPT_BYTES // MIB} MiB", fix=fix)
    return prompt


@about_option("image")
def read_image(path: str) -> Image:
    data = read_bytes(path, "--image", MAX_IMAGE_BYTES)
    for media_type, signature in _IMAGE_SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return Image(media_type, data)
    raise Rejected(f"--image {path} is not PNG, JPEG, GIF or WebP", fix="convert it")
