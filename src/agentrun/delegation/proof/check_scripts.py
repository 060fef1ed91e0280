"""Finds the scripts, Makefiles and package scripts that the checks run. Pure.

It reads shell commands loosely, without running them. It follows both the base's and the agent's
version of each script, since either may name further ones.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

#: Gives a file's content in a commit, or None if it has no such file.
Read = Callable[[str], bytes | None]

MAX_COMMANDS = 2000
_INTERPRETER = re.compile(r"(ba|da|z|k)?sh|\.|source|python[\d.]*|node|tsx|ts-node|ruby|perl|php")
#: Words that run the words after them.
_PREFIX = re.compile(
    r"\w+=.*|-.*|\d+[smh]?|!|\{|if|then|else|elif|do|while|until|time|exec|env|command|nice|timeout"
    r"|xargs|npx|bunx|cross-env|uv|uvx|poetry|pipenv|pdm|hatch|bundle|run"
)
#: A program whose output goes to one of these is the thing under test, and not a test.
_COMPARERS = {"grep", "egrep", "rg", "diff", "cmp", "jq", "sha256sum", "wc"}
#: Flags that name a runner's settings, or code for it to load.
_SETTINGS_FLAGS = {"-c", "--config", "--config-file", "--rcfile", "-r", "--require", "--import"}
_TASK_FILES = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "rake": ("Rakefile", "rakefile"),
    "invoke": ("tasks.py",),
    "tsc": ("tsconfig.json",),
    "vitest": ("vite.config.js", "vite.config.ts", "vite.config.mjs", "vite.config.mts"),
    "jest": ("babel.config.js", "babel.config.json", ".babelrc"),
}
_PACKAGE_MANAGERS = {"npm", "pnpm", "yarn", "bun", "run-s", "run-p", "npm-run-all"}
_RULE = re.compile(r"(?m)^([^\s:=#][^:=\n]*?) *::?(?!=)([^\n;]*);?((?:.*)(?:\n[\t ].*|\n(?=\n))*)")
_VARIABLE = re.compile(r"(?m)^(?:export +)?(\w+) *[:?+]*= *(.*)")


class CheckScripts:
    def __init__(self, checks: Sequence[str], *readers: Read, folder: str = "") -> None:
        #: Where the checks start.
        self.folder = folder
        #: Files that a check runs, or that configure a program that it runs. Some may not exist.
        self.paths: set[str] = set()
        #: The names of the package.json scripts that a check runs.
        self.package_scripts: set[str] = set()
        #: The top-level modules that a check runs with `python -m`.
        self.python_modules: set[str] = set()
        self.runs_python = False
        self._readers = readers
        self._waiting = [(check, folder) for check in checks]
        seen: set[tuple[str, str]] = set()
        while self._waiting and len(seen) < MAX_COMMANDS:
            if (script := self._waiting.pop()) not in seen:
                seen.add(script)
                self._read_script(*script)

    def _read_script(self, text: str, folder: str) -> None:
        for words in _commands(text):
            while words and _PREFIX.fullmatch(words[0]):
                words = words[1:]
            if words[:1] == ["cd"] and words[1:] and "$" not in words[1]:
                folder = _join(folder, words[1])
            elif words:
                self._read_command(words[0], words[1:], folder)

    def _read_command(self, program: str, args: list[str], folder: str) -> None:
        name = posixpath.basename(program)
        self.runs_python |= name.startswith(("python", "pytest", "tox", "nox", "coverage"))
        if "/" in program:
            self._add_script(program, folder)
        if name in _TASK_FILES:
            self._read_tasks(name, args, _join(folder, _value(args, "-C", "--directory") or ""))
        elif name in _PACKAGE_MANAGERS:
            self._read_package(args, _join(folder, _value(args, "--prefix", "-C", "--cwd") or ""))
        elif name.endswith("sh") and (inline := _value(args, "-c", "-ec", "-lc")):
            self._waiting.append((inline, folder))
        elif _INTERPRETER.fullmatch(name):
            self._read_interpreter(args, folder)
        elif name not in _COMPARERS and name not in ("cp", "rm", "cat", "cc", "gcc", "test"):
            self._add_settings(args, folder)

    def _read_interpreter(self, args: list[str], folder: str) -> None:
        self._add_settings(args, folder)
        if module := _value(args, "-m"):
            self.python_modules.add(module.partition(".")[0])
            for ending in (".py", "/__main__.py"):
                self._add_script(module.replace(".", "/") + ending, folder)
        elif not {"-c", "-e", "-p", "-n", "--eval", "--check"} & set(args):
            values = {_value(args, flag) for flag in _SETTINGS_FLAGS}
            for script in [arg for arg in args if arg[:1] != "-" and arg not in values][:1]:
                self._add_script(script, folder)

    def _add_settings(self, args: list[str], folder: str) -> None:
        self.paths |= {_join(folder, path) for f in _SETTINGS_FLAGS if (path := _value(args, f))}
        if plugin := _value(args, "-p"):  # a pytest plugin
            self.paths.add(_join(folder, plugin.replace(".", "/") + ".py"))

    def _add_script(self, word: str, folder: str) -> None:
        # `$(dirname "$0")/x` and `$ROOT/x` start in a folder that is not known: try the known ones.
        starts = {folder, "", *map(posixpath.dirname, self.paths)} if "$" in word else {folder}
        word = re.sub(r".*\$[^/]*/", "", word)
        for path in {_join(start, word) for start in starts} - self.paths:
            for text in self._texts(path):
                self.paths.add(path)
                if path.endswith((".sh", ".bash")) or re.match(r"#!.*\b(ba|da|z)?sh\b", text):
                    self._waiting.append((text, folder))

    def _read_tasks(self, program: str, args: list[str], folder: str) -> None:
        named = _value(args, "-f", "--file", "--project", "-p", "--config")
        files = [_join(folder, name) for name in ([named] if named else _TASK_FILES[program])]
        self.paths.update(files)
        for text in (text for file in files for text in self._texts(file)):
            if program in ("make", "just"):
                for line in re.findall(r"(?m)^-?include +(.*)", text):
                    included = [_join(folder, word) for word in line.split()]
                    self.paths.update(included)
                    text = "\n".join([text, *(t for path in included for t in self._texts(path))])
                self._waiting += ((recipe, folder) for recipe in _recipes(text, args))

    def _read_package(self, args: list[str], folder: str) -> None:
        names = {"test" if arg == "t" else arg for arg in args}
        names |= {f"{when}{name}" for name in names for when in ("pre", "post")}
        self.package_scripts |= names
        for text in self._texts(_join(folder, "package.json")):
            with suppress(ValueError, AttributeError, RecursionError):
                scripts = json.loads(text).get("scripts", {})
                self._waiting += ((str(scripts[name]), folder) for name in scripts.keys() & names)

    def _texts(self, path: str) -> set[str]:
        found = (read(path) for read in self._readers if path and not path.startswith(("/", "..")))
        return {data.decode("utf-8-sig", "replace") for data in found if data is not None}


def _commands(text: str) -> Iterator[list[str]]:
    """The words of each simple command, except one whose output is what a check compares."""
    for line in text.replace("\r\n", "\n").replace("\\\n", " ").split("\n"):
        line = re.sub(r"\$\([^()]*\)|`[^`]*`", "$OUTPUT", line)
        lexer = shlex.shlex(line, posix=True, punctuation_chars="();&|")
        lexer.whitespace_split = True
        words: list[str] = []
        with suppress(ValueError):  # a quote that continues on the next line
            words += lexer
        compared = bool(_COMPARERS & set(words))
        command: list[str] = []
        for word in [*words, ";"]:
            if word.strip("();&|"):
                command.append(word)
                continue
            redirected = any(each.startswith(">") for each in command)
            if not (compared and (word == "|" or redirected)):
                yield command
            command = []


def _recipes(makefile: str, args: Sequence[str]) -> Iterator[str]:
    """The recipes of these targets and of their prerequisites. With none, of the first target."""
    makefile = makefile.replace("\r\n", "\n").replace("\\\n", " ")
    variables = {"MAKE": "make"} | dict(_VARIABLE.findall(makefile))

    def expand(text: str) -> str:
        return re.sub(r"\$[({](\w+)[)}]", lambda found: variables.get(found[1], ""), text)

    rules = [(targets.split(), needs, body) for targets, needs, body in _RULE.findall(makefile)]
    known = [target for targets, _, _ in rules for target in targets if target[0] != "."]
    waiting = [arg for arg in args if arg in known] or known[:1]
    for target in waiting:  # it grows
        for _, needs, body in (rule for rule in rules if target in rule[0]):
            waiting.extend({*expand(needs).split()} - {*waiting})
            yield re.sub(r"(?m)^\s*[@+-]+", "", expand(expand(body)))


def _value(args: Sequence[str], *flags: str) -> str | None:
    for arg, following in zip(args, [*args[1:], None], strict=False):
        flag, equals, value = arg.partition("=")
        if flag in flags:
            return value if equals else following
    return None


def _join(folder: str, path: str) -> str:
    joined = posixpath.normpath(posixpath.join(folder, path))
    return "" if joined == "." else joined
