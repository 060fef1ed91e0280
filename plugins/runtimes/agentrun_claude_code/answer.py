"""Joins an answer that stopped at the output limit and went on. The `result` has only its end."""

import re

from agentrun.plugin import Json, objects, text

#: How claude asks the model to continue a text. Its other such prompts ask for a new attempt.
_CONTINUE = "Output token limit hit. Resume"
#: Older releases may not print that prompt. One message then directly follows another.
_PRINTS_PROMPT = (2, 1, 358)


class AnswerParts:
    def __init__(self) -> None:
        #: The main agent's text since its last tool call or prompt, by message id.
        self._texts: dict[str | None, str] = {}
        self._prints_prompt = True
        self._is_asked_to_continue = False

    @property
    def joined(self) -> str | None:
        """The whole answer, or None if it came in one message."""
        return "".join(self._texts.values()) if len(self._texts) > 1 else None

    def read(self, line: Json) -> None:
        if line.get("parent_tool_use_id") or text(line, "message", "model") == "<synthetic>":
            return
        blocks = objects(line, "message", "content")
        if line.get("subtype") == "init":
            version = re.findall("[0-9]{1,9}", text(line, "claude_code_version") or "")
            self._prints_prompt = not version or tuple(map(int, version)) >= _PRINTS_PROMPT
            self._texts.clear()
        elif line.get("type") == "user":
            prompts = (text(block, "text") or "" for block in blocks)
            self._is_asked_to_continue = any(each.startswith(_CONTINUE) for each in prompts)
            if not self._is_asked_to_continue:
                self._texts.clear()
        elif line.get("type") == "assistant":
            for said in filter(None, (text(block, "text") for block in blocks)):
                self._add(text(line, "message", "id"), said)

    def _add(self, id: str | None, said: str) -> None:
        if id not in self._texts and self._prints_prompt and not self._is_asked_to_continue:
            self._texts.clear()  # it is a new attempt at a call that broke off
        self._texts[id] = self._texts.get(id, "") + said
        self._is_asked_to_continue = False
