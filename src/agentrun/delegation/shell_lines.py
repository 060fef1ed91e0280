"""Finds shell scripts in which a line can fail without making the script fail."""

import re
from collections.abc import Iterator
from itertools import pairwise

_TOKEN = re.compile(
    r"""
    (?P<skip> [^\S\n]+ | \\\n | \#[^\n]* )
    | (?<!<) << -? [ \t]* \\? ["']? (?P<delimiter> [A-Za-z_] [\w-]* ) ["']?
    | && | \|\| | [<>]& | [;&|()<>\n]
    | (?: \\[^\n] | '[^']*' | "(?:\\.|[^"\\])*" | `[^`]*` | \$\{[^}]*\} | [^\s;&|()<>\\] )+
    """,
    re.VERBOSE | re.DOTALL,
)
_CLOSERS = {"if": "fi", "case": "esac", "{": "}"} | dict.fromkeys(("for", "while", "until"), "done")
_OPERATORS = ("&&", "||", "|", ";", "&", "(", ")", "\n")
_BEFORE_COMMAND = (*_OPERATORS, "if", "then", "elif", "else", "while", "until", "do", "{", "!")
#: The start of a line that only prepares the next ones. Assignments and functions do too.
_PREPARATION = r"(set|export|unset|trap|umask|echo|printf|:|true)( |$)|\w+ \( \)"


def ignores_a_failure(script: str) -> bool:
    """Whether a line before the last can fail unnoticed. A compound command is one line."""
    stops_on_error = False
    for words, following in pairwise(_lines(script)):
        line = " ".join(words)
        for sign in re.findall(r"(?:^|; |&& )set(?: [-+]?\w+)*? ([-+])(?:\w*e|\w*o errexit)", line):
            stops_on_error = sign == "-"
        handled = "exit" in words or "$?" in " ".join(following) or words[-1] in ("&", "true", ":")
        assigns = all(re.match(r"\w+=", word) for word in words)
        prepares = assigns or (re.match(_PREPARATION, line) and not {"&&", "|"} & {*words})
        if not (stops_on_error or handled or prepares):
            return True
    return False


def _lines(script: str) -> Iterator[list[str]]:
    """The words and operators of each line that the shell reads as a whole."""
    words: list[str] = []
    closers: list[str] = []
    for token in _tokens(f"{script}\n"):
        starts_command = not words or words[-1] in _BEFORE_COMMAND
        if token == "\n" and (not words or words[-1] in ("&&", "||", "|")):
            continue
        if token == "\n" and not closers and words[-2:] != ["(", ")"]:
            yield words
            words = []
            continue
        words.append(token)
        if closers and token == closers[-1] and (starts_command or token == ")"):
            closers.pop()
        elif token == "(" or (starts_command and token in _CLOSERS):
            closers.append(_CLOSERS.get(token, ")"))


def _tokens(script: str) -> Iterator[str]:
    """Split a script, and leave out its comments and the text of its here-documents."""
    position, delimiters = 0, []
    while found := _TOKEN.match(script, position):
        position = found.end()
        if found["delimiter"]:
            delimiters.append(found["delimiter"])
        if not found["skip"]:
            yield found[0]
        while found[0] == "\n" and delimiters:
            end = re.compile(rf"^\t*{delimiters.pop(0)}$", re.MULTILINE).search(script, position)
            position = end.end() if end else len(script)
