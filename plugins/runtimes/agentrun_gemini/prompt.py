"""Gets a prompt and its images past gemini's own reading of them.

On stdin, any `@word` is matched against the project's files, and one hit rewrites the whole prompt.
A custom command's text is spared that, and can carry images. It has its own `!{shell}`, `@{file}`
and `{{args}}`, but an empty `!{}` breaks each of those up without leaving a trace.
"""

import hashlib
import json
import re

from agentrun.plugin import Invocation

#: In HOME. gemini reads a file only from a folder that it was given.
IMAGES = "images"
_INSIDE_A_TRIGGER = re.compile(r"(?<=[!@])(?=\{)|(?<=\{)(?=\{args\}\})")
#: It echoes stdin into its stream, and at its exit drops what the pipe has not yet taken.
_MAX_ECHO = 8000


def delivery(run: Invocation) -> tuple[str, dict[str, str | bytes]]:
    """The input, and the files in HOME that go with it."""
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
    # A JSON string is a TOML one, but for DEL and surrogate pairs.
    quoted = json.dumps(template, ensure_ascii=False).replace("\x7f", "\\u007f")
    files[f".gemini/commands/{name}.toml"] = f"prompt = {quoted}\n"
    return f"/{name}", files
