"""The variables that the user passes: env files, then `--env`. No error shows a value."""

from collections.abc import Iterator, Mapping

from agentrun._base.text import read_text
from agentrun.errors import Rejected
from agentrun.options.values import Options

MAX_VALUE_BYTES = 128_000  # Linux starts no program with a longer variable
_OURS = ("HOME", "TMPDIR", "PWD")


def passed_variables(request: Options, environ: Mapping[str, str]) -> dict[str, str]:
    passed: dict[str, str] = {}
    for path in request.env_file:
        passed.update(_in_file(path, environ))
    for item in request.env:
        name, equals, value = item.partition("=")
        passed[name] = _checked(name, value if equals else None, environ, "--env")
    return passed


def is_name(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def _in_file(path: str, environ: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    import io

    from dotenv.parser import parse_stream

    for binding in parse_stream(io.StringIO(read_text(path, "--env-file"), newline=None)):
        source = binding.original.string
        line = binding.original.line + source[: len(source) - len(source.lstrip())].count("\n")
        where = f"--env-file {path}, line {line}"
        if binding.error or (binding.key and binding.value is None and binding.key not in environ):
            raise Rejected(f"{where} is not NAME=VALUE; correct it, and close any quote")
        if binding.key is not None:
            yield binding.key, _checked(binding.key, binding.value, environ, where)


def _checked(name: str, value: str | None, environ: Mapping[str, str], where: str) -> str:
    """The value to pass. None copies the caller's."""
    if not is_name(name):
        raise Rejected(
            f"{where}: a name is letters, digits and _, then = and the value; correct it"
        )
    if name in _OURS:
        raise Rejected(f"{where}: agentrun sets {name} for each run; remove it")
    if value is None:
        if name not in environ:
            raise Rejected(f"{where} {name}: it is not set; export it, or pass {name}=VALUE")
        value = environ[name]
    if len(value.encode(errors="replace")) > MAX_VALUE_BYTES:
        raise Rejected(f"{where}: {name} is over {MAX_VALUE_BYTES:,} bytes; pass it in a file")
    return value
