"""The suite's command line."""

import argparse
import difflib
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from acceptance.verdict import Refused

_CHECKOUT = Path(__file__).resolve().parents[2]
_MODEL_FLAG = re.compile(r"--(\w[\w.-]*)-model(=.*)?")
_EPILOG = """\
scenarios:
{usual}

only when named by --only:
{concurrent}

examples:
  scripts/accept
  scripts/accept --sandbox off --runtimes codex,pi --only basic-task,concurrent-same
  scripts/accept --agentrun dist/agentrun --label binary
  scripts/accept --real --runtimes claude-code --claude-model sonnet

It exits 1 if a case fails, and 2 if it cannot run.
"""


@dataclass(frozen=True)
class Options:
    agentrun: str
    #: Where the CLIs are looked for.
    path: str
    runtimes: list[str]
    sandbox: str
    #: The variables that choose the back end.
    backend: dict[str, str]
    label: str
    out: Path
    only: list[str]
    parallel: int
    real: bool
    isolated: bool
    #: Keyed by the name given in the flag.
    models: dict[str, str]


def parse(argv: Sequence[str], usual: Sequence[str], concurrent: Sequence[str]) -> Options:
    parser = _parser(usual, concurrent)
    named = {found[1] for found in map(_MODEL_FLAG.fullmatch, argv) if found}
    for name in named - {"RUNTIME"}:
        parser.add_argument(f"--{name}-model", dest=f"model {name}", help=argparse.SUPPRESS)
    flags = parser.parse_args(argv)
    groups = {"all": [*usual, *concurrent], "concurrent": concurrent}
    only = [each for name in flags.only for each in groups.get(name, [name])]
    for name in only:
        check_known("scenario", name, groups["all"])
    system = "macos" if sys.platform == "darwin" else sys.platform
    pinned = (_CHECKOUT / ".tools/clis/node_modules/.bin", _CHECKOUT / ".tools/bin")
    path = [str(folder) for folder in pinned if folder.is_dir() and not flags.agentrun]
    backend = {
        "AGENTRUN_SANDBOX_BACKEND": flags.sandbox_backend,
        "AGENTRUN_LANDLOCK_ABI": flags.landlock_abi,
    }
    return Options(
        agentrun=_executable(flags.agentrun),
        path=os.pathsep.join([*path, os.environ.get("PATH", os.defpath)]),
        runtimes=flags.runtimes,
        sandbox=flags.sandbox,
        backend={name: value for name, value in backend.items() if value},
        label=flags.label or f"{system}-sandbox-{flags.sandbox}",
        out=flags.out,
        only=only,
        parallel=flags.parallel,
        real=flags.real,
        isolated=flags.isolated,
        models={k[6:]: v for k, v in vars(flags).items() if k.startswith("model ") and v},
    )


def check_known(noun: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        close = difflib.get_close_matches(name, known, n=1)
        hint = f" (did you mean {close[0]!r}?)" if close else ""
        raise Refused(f"unknown {noun} {name!r}{hint}; choose from: {', '.join(known)}")


def _parser(usual: Sequence[str], concurrent: Sequence[str]) -> argparse.ArgumentParser:
    def wrapped(names: Sequence[str]) -> str:
        return textwrap.indent(textwrap.fill(" ".join(names), 90, break_on_hyphens=False), "  ")

    parser = argparse.ArgumentParser(
        prog="scripts/accept",
        description="Run real agent CLIs through agentrun, and check what it promises.",
        epilog=_EPILOG.format(usual=wrapped(usual), concurrent=wrapped(concurrent)),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--agentrun", metavar="PATH", help="default: this checkout's, with its pinned CLIs")
    add("--runtimes", type=_names, default=[], metavar="A,B", help="default: all installed")
    add("--sandbox", choices=("on", "relax", "off"), default="on")
    add("--sandbox-backend", choices=("bubblewrap", "landlock"), help="default: agentrun chooses")
    add("--landlock-abi", metavar="N", help="use no newer version of Landlock")
    add("--only", type=_names, default=[], metavar="A,B", help="scenarios, `concurrent` or `all`")
    add("--parallel", type=_runs, default=3, metavar="N", help="runs at once in concurrent-*")
    add("--label", type=_label, metavar="NAME", help="default: SYSTEM-sandbox-MODE")
    add("--out", type=Path, default=Path("accept-out"), metavar="DIR", help="default: accept-out")
    add("--real", action="store_true", help="use your accounts, and spend their money")
    add("--isolated", action="store_true", help="this machine has no network to keep CLIs from")
    add("--RUNTIME-model", dest="model RUNTIME", metavar="MODEL", help="as in --pi-model")
    return parser


def _executable(given: str | None) -> str:
    own = _CHECKOUT / ".venv/bin/agentrun"
    name = given or (str(own) if own.exists() else "agentrun")
    if not (found := shutil.which(name) or shutil.which(os.path.abspath(name))):
        raise Refused(f"{name} is not an executable; name agentrun's with --agentrun PATH")
    return os.path.abspath(found)


def _names(text: str) -> list[str]:
    if not (names := list(dict.fromkeys(text.replace(",", " ").split()))):
        raise argparse.ArgumentTypeError("it names nothing")
    return names


def _runs(text: str) -> int:
    if not (text.isdecimal() and 2 <= int(text) <= 64):
        raise argparse.ArgumentTypeError("it takes a number from 2 to 64")
    return int(text)


def _label(text: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,99}", text):
        raise argparse.ArgumentTypeError("it names a folder; use letters, digits and . + - _")
    return text
