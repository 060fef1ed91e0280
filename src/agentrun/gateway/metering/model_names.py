"""Compares the names of models.

One model has many names: `claude-sonnet-4.6`, `anthropic/claude-4.6-sonnet-20260217` and
`us.anthropic.claude-sonnet-4-6-v1:0`. A name is read as a family, a version, variants and a size.
Two names are different models only if these parts conflict. Anything else may be an alias.
"""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

Comparison = Literal["same", "different", "unknown"]

_MAX_NAME = 256
#: The families whose weights are not published, so that no local server can run them.
_HOSTED_FAMILIES = frozenset(("claude", "gpt", "o", "gemini", "grok"))
_FAMILIES = _HOSTED_FAMILIES | {
    *("codestral", "command", "deepseek", "devstral", "ernie", "gemma", "glm", "granite", "hermes"),
    *("hunyuan", "jamba", "kimi", "llama", "magistral", "mimo", "minimax", "ministral", "mistral"),
    *("mixtral", "nemotron", "nova", "olmo", "phi", "pixtral", "qwen", "qwq", "smollm", "sonar"),
}
#: Variants that name their family, and may stand alone.
_CLAUDE_VARIANTS = frozenset(("opus", "sonnet", "haiku", "fable", "mythos"))
_VARIANTS = _CLAUDE_VARIANTS | {
    *("air", "astra", "code", "coder", "codex", "flash", "image", "large", "lite", "luna"),
    *("maverick", "max", "medium", "micro", "mini", "nano", "o", "oss", "plus", "premier", "pro"),
    *("scout", "small", "sol", "spark", "terra", "turbo", "vl"),
}
#: The variant that answers when a name has none.
_DEFAULT_VARIANTS = {"sol"}
#: Words that say how a model is released or served. `v4`, `k2`, `m2` and `r1` are versions.
_IGNORED = {
    *("chat", "customtools", "exp", "hf", "instruct", "it", "latest", "maas", "meta", "preview"),
    *("low", "high", "k", "m", "r", "v"),
}

_VENDOR = re.compile(r"^([a-z-]+\.)+(?=[a-z])")
_FILE = re.compile(r"\.(gguf|bin|safetensors)$")
_SERVING = re.compile(
    r"(\[\w*\]|(?<=.)@.*|(?<=\d)-v1|(-v\d+)?:\d+(:\d+k)?|:(?![\dx.]+[bm]\b)[\w-]*)$"
)
_QUANTIZED = re.compile(r"-(i?q\d(-[01kmslx]+)*|(fp|bf|int)\d+|awq|gguf)\b")
_SNAPSHOT = re.compile(r"-(\d{8}|\d{4}-\d\d-\d\d|\d\d-\d{4}|\d\d-\d\d|0\d\d|\d{4})(-v\d)?\b")
_SIZE = re.compile(r"(?<=-)[ae]?(\d+x)?\d+(\.\d+)?[bem]\b(?!\.)")


class ModelName(NamedTuple):
    family: str
    #: Its digits alone, since 3.5 is also written as `3-5` and `35`.
    version: str
    variants: frozenset[str]
    sizes: frozenset[str]
    #: The words that mean nothing to agentrun.
    others: frozenset[str]
    #: Its owner may have chosen the name freely, as for a file or a deployment.
    private: bool


def plain_name(model: str) -> str:
    """The name without what a service adds to it, such as a vendor's prefix or a region."""
    name = _VENDOR.sub("", model[:_MAX_NAME].lower().rpartition("/")[2])
    return _SERVING.sub("", name)


def undated(name: str) -> str:
    return _SNAPSHOT.sub("", name)


@lru_cache(maxsize=64)  # each call compares the same few names
def parse(model: str) -> ModelName:
    name, is_file = _FILE.subn("", plain_name(model))
    name = undated(_QUANTIZED.sub("", re.sub("[:_ ]", "-", name)))
    sizes = frozenset(match[0] for match in _SIZE.finditer(name))
    name = re.sub(r"(?<=\d)p(?=\d)", ".", _SIZE.sub("", name))
    # The first group of numbers is the version. A later one may count deployments.
    version = re.search(r"\d+([.-]\d+)*", name)
    digits = re.sub(r"[.-]0$|[.-]", "", version[0]) if version else ""
    rest = name.replace(version[0], "-", 1) if version else name
    words = [word for word in re.findall(r"[^\W\d]+|\d+", rest) if word not in _IGNORED]
    first = words[0] if words else ""
    family = "claude" if first in _CLAUDE_VARIANTS else first if first in _FAMILIES else ""
    if family == "o" and not re.match(r"o\d", name):
        family = ""
    known = {word for word in words if word != family}
    variants, others = frozenset(known & _VARIANTS), frozenset(known - _VARIANTS)
    private = bool(is_file or not family or (others and not digits))
    return ModelName(family, digits, variants, sizes, others, private)


def compare(asked: str, answered: str) -> Comparison:
    """Whether `answered` is the model that `asked` names."""
    wanted, got = parse(asked), parse(answered)
    if asked.lower() == answered.lower() or _is_kind_of(got, wanted):
        return "same"
    if wanted.private or got.private:
        return "unknown"
    if wanted.family != got.family or _conflict(wanted.sizes, got.sizes):
        return "different"
    if _conflict(wanted.version, got.version):
        return "different"
    if wanted.version and got.version and not wanted.others and not got.others:
        return "different"  # only the variants are left to differ
    return "different" if _conflict(wanted.variants, got.variants) else "unknown"


def is_hosted_only(model: str) -> bool:
    """Whether the name is that of a model which only its vendor and the clouds can run."""
    name = parse(model)
    return name.family in _HOSTED_FAMILIES and "oss" not in name.variants and not name.private


def _is_kind_of(got: ModelName, wanted: ModelName) -> bool:
    """Whether the names are equal, except for parts that one may leave out."""
    if not (wanted.family or wanted.variants or wanted.others) or wanted.others != got.others:
        return False
    if wanted.family not in ("", got.family) or _conflict(wanted.sizes, got.sizes):
        return False
    if wanted.version not in ("", got.version):
        return False
    unnamed = not wanted.variants and got.variants == _DEFAULT_VARIANTS
    return wanted.variants == got.variants or unnamed


def _conflict(one: str | frozenset[str], other: str | frozenset[str]) -> bool:
    """Whether both state a value, and the values disagree."""
    if isinstance(one, frozenset) and isinstance(other, frozenset):
        return not (one <= other or other <= one)
    return bool(one and other and one != other)
