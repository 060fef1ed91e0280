"""Passes a prompt and its images to gemini so that gemini does not rewrite them.

On stdin, each `@word` is matched against the project's files, and one match rewrites the whole
prompt. A custom command's text avoids that, and can include images. It expands `!{shell}`,
`@{file}` and `{{args}}`, but an empty `!{}` inside each of those disables it and leaves no trace.
"""

import hashlib
import re

import tomli_w

from agentrun.plugin import Invocation

#: In HOME. gemini reads a file only from a folder that it was given.
IMAGES = "images"
_INSIDE_A_TRIGGER = re.compile(r"(?<=[!@])(?=\{)|(?<=\{)(?=\{args\}\})")
#: gemini echoes stdin to its stream, and on exit drops output that the pipe has not accepted.
_MAX_ECHO = 8000


def delivery(run: Invocation) -> tuple[str, dict[str, str | bytes]]:
    """Return the text for stdin, and the files in HOME that go with it."""
    prompt = run.prompt_with_schema
    if prompt.lstrip().startswith(("/", "?")):  # a command, and left out of a resumed history
        prompt = f"Task:\n{prompt}"
    if not (run.images or "@" in prompt or len(prompt) > _MAX_ECHO):
        return prompt, {}
    files: dict[str, str | bytes] = {}
    # A name that no repo's command can have taken.
    salt = run.endpoint.placeholder if run.endpoint else ""
    name = "task-" + hashlib.sha256(f"{salt}{run.home}".encode(errors="replace")).hexdigest()[:16]
    template = ""
    for number, image in enumerate(run.images, 1):
        files[f"{IMAGES}/{name}-{number}{image.suffix}"] = image.data
        template += f"@{{{name}-{number}{image.suffix}}}"
    template += _INSIDE_A_TRIGGER.sub("!{}", prompt)
    files[f".gemini/commands/{name}.toml"] = tomli_w.dumps({"prompt": template})
    return f"/{name}", files
