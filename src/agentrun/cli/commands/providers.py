"""`agentrun providers`: lists the providers that can run an Execution."""

from collections.abc import Sequence

from agentrun._base.sanitize import one_line
from agentrun.events import json_line
from agentrun.options.parser import Parser
from agentrun.views.events import aligned
from agentrun.views.streams import print_lines
from agentrun.work import Descriptor, providers


def parser() -> Parser:
    top = Parser(
        prog="agentrun providers",
        description="List the Work providers, and what each supports.",
    )
    top.add_argument("--json", action="store_true", help="print JSON")
    return top


def main(argv: Sequence[str]) -> int:
    as_json = parser().parse(argv).json
    found = providers()
    heading = ("PROVIDER", "SOURCE", "SUPPORTS", "WHAT IT RUNS")
    print_lines([json_line(found)] if as_json else aligned([heading, *map(_row, found)]))
    return 0


def _row(provider: Descriptor) -> list[str]:
    supported = ", ".join(
        operation if support == "supported" else f"{operation} ({support})"
        for operation, support in provider.capabilities.items()
        if support != "unsupported"
    )
    cells = (provider.name, provider.source, supported or "-", provider.error or provider.summary)
    return list(map(one_line, cells))
