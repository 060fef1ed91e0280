"""Reads the variables that the user passes: env files first, then `--env`.

No error shows a value. That includes a value given in place of a name, as in `--env $GH_TOKEN`.
"""

import io
import re
from collections.abc import Iterable, Iterator, Mapping

from agentrun._base.text import read_text
from agentrun.errors import Rejected, about_option
from agentrun.options.values import Options

MAX_VALUE_BYTES = 128_000  # Linux cannot start a program with a longer variable
RESERVED = ("HOME", "TMPDIR", "PWD")
# One word of a name, between underscores. Random text is longer, or mixes cases and digits more.
_WORD = (
    r"[A-Z]{,23}|[a-z]{,23}|[A-Za-z][a-z]{1,22}([A-Z][a-z]{2,})*"
    r"|(?=.{,12}$)([A-Z]*\d{1,4}[A-Z]*|[a-z]*\d{1,4}[a-z]*)"
)
# The stricter form that a name must have for an error to show it: EDITOR or MY_VAR_2.
_CONVENTIONAL_NAME = r"[A-Z]{1,10}|[A-Z\d]{,14}(_[A-Z\d]{,14})+"


def passed_variables(options: Options, environ: Mapping[str, str]) -> dict[str, str]:
    passed: dict[str, str] = {}
    with about_option("env_file"):
        for path in options.env_file:
            passed.update(_read_env_file(path, environ))
    with about_option("env"):
        return passed | named_variables(options.env, environ, "--env")


def named_variables(items: Iterable[str], environ: Mapping[str, str], flag: str) -> dict[str, str]:
    """The variables of a flag that takes `NAME[=VALUE]`."""
    named = {}
    for item in items:
        name, equals, value = item.partition("=")
        if name not in environ and may_be_a_value(item, environ):
            cause = f"{flag} got something that may be a value and not a name, so it is not shown"
            fix = f"write NAME=VALUE, or export the variable and write {flag} NAME with no $"
            raise Rejected(cause, fix=fix)
        named[name] = _checked(name, value if equals else None, environ, flag)
    return named


def is_name(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def may_be_a_value(item: str, environ: Mapping[str, str], *, any_case: bool = False) -> bool:
    """Whether an `--env` item may be a secret. Its name would appear in errors and events.

    `any_case` accepts a bare name in lower case, for a variable that another machine supplies.
    """
    name, _, value = item.partition("=")
    exported = {each.strip() for each in environ.values()}
    has_words = all(re.fullmatch(_WORD, word) for word in name.split("_"))
    if value.strip().strip("="):
        return name in exported and not has_words
    # What remains is a bare name, an empty value, or a token that ends in `=` padding.
    if item.strip() in exported or not has_words:
        return True
    return not (
        item == f"{name}=" or re.fullmatch(_CONVENTIONAL_NAME, name, re.I if any_case else 0)
    )


def _read_env_file(path: str, environ: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    from dotenv.parser import parse_stream

    # newline=None reads CRLF as LF, also inside a quoted value of several lines.
    for binding in parse_stream(io.StringIO(read_text(path, "--env-file"), newline=None)):
        source = binding.original.string
        line = binding.original.line + source[: len(source) - len(source.lstrip())].count("\n")
        where = f"--env-file {path}, line {line}"
        if binding.error or (binding.key and binding.value is None and binding.key not in environ):
            raise Rejected(f"{where} is not NAME=VALUE", fix="add the =, or close the quote")
        if binding.key is not None:
            yield binding.key, _checked(binding.key, binding.value, environ, where)


def _checked(name: str, value: str | None, environ: Mapping[str, str], where: str) -> str:
    """Validate one variable and return its value. None copies the value from `environ`."""
    if not is_name(name):
        raise Rejected(f"{where}: a name is letters, digits and _", fix="write NAME=VALUE")
    if name in RESERVED:
        raise Rejected(f"{where}: agentrun sets {name} for each run", fix="remove it")
    if value is None:
        if name not in environ:
            raise Rejected(f"{where} {name}: it is not set", fix=f"export it, or pass {name}=VALUE")
        value = environ[name]
    if len(value.encode(errors="replace")) > MAX_VALUE_BYTES:
        raise Rejected(f"{where}: {name} is over {MAX_VALUE_BYTES:,} bytes; pass it in a file")
    return value
