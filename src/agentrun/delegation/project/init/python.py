"""Detects a Python project's installer and test runner. Each installs into `.venv`."""

import re
from collections.abc import Mapping

from agentrun.delegation.project.init.python_key import python_key
from agentrun.delegation.project.init.recipe import Folder, Recipe

_PROJECT = "pyproject.toml"
_MANIFESTS = (_PROJECT, "setup.py", "setup.cfg", "requirements.txt")
#: The usual names of the extra, group or requirements file that tests need, preferred first.
_TEST_SETS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = (
    *("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "{}_requirements.txt"),
    *("requirements/{}.txt", "{}/requirements.txt"),
)
_TEST_FILE = re.compile(r"(^|/)(test[^/]*|[^/]*_test)\.py$")
_PYTEST = re.compile(r"\bpytest\b")
_SAMPLED = 5
_PYTHON = ".venv/bin/python"


def python_project(folder: Folder) -> Recipe | None:
    if not (folder.first(*_MANIFESTS) and (tests := _test_files(folder))):
        return None
    runner = _runner(folder, tests)
    if folder.first("uv.lock") or folder.table(_PROJECT, "tool", "uv"):
        tool, (setup, installed), add = "uv", _uv(folder), "uv pip install pytest"
    elif folder.first("poetry.lock") or folder.table(_PROJECT, "tool", "poetry"):
        tool, (setup, installed), add = "poetry", _poetry(folder), ".venv/bin/pip install pytest"
    else:
        tool, (setup, installed), add = "pip", _pip(folder), ".venv/bin/pip install pytest"
    setup += [add] if runner == "-m pytest" and not _PYTEST.search(installed) else []
    key = python_key(folder, tool, re.findall(r" -r (\S+)", " ".join(setup)))
    return Recipe(f"Python ({tool})", (f"{_PYTHON} {runner}",), tuple(setup), ("@pypi",), key=key)


def python_tests(folder: Folder) -> Recipe | None:
    """Tests with no manifest, which therefore need no library except perhaps pytest."""
    tests = [path for path in _test_files(folder) if re.match("tests?/|[^/]*$", path)]
    if not tests:
        return None
    if (runner := _runner(folder, tests)) != "-m pytest":
        return Recipe("Python", (f"python3 {runner}",))
    setup = ("python3 -m venv .venv", ".venv/bin/pip install pytest")
    return Recipe("Python (pip)", (f"{_PYTHON} {runner}",), setup, ("@pypi",))


def _test_files(folder: Folder) -> list[str]:
    return sorted(filter(_TEST_FILE.search, folder.paths), key=lambda path: (path.count("/"), path))


def _runner(folder: Folder, tests: list[str]) -> str:
    """The arguments of `python` that run the tests."""
    settings = (*_MANIFESTS, "tox.ini", *filter(None, [_test_requirements(folder)]))
    named = any(_PYTEST.search(folder.text(name)) for name in settings)
    if named or folder.first("pytest.ini", "conftest.py", "tests/conftest.py"):
        return "-m pytest"
    if folder.first("manage.py"):
        return "manage.py test"
    if not all("unittest" in folder.text(path) for path in tests[:_SAMPLED]):
        return "-m pytest"
    top = tests[0].partition("/")[0]
    is_found = top == tests[0] or folder.first(f"{top}/__init__.py")  # only packages are searched
    if is_found or top in ("test", "tests"):
        return "-m unittest" if is_found else f"-m unittest discover -s {top}"
    return "-m pytest"


def _uv(folder: Folder) -> tuple[list[str], str]:
    """The setup commands, and text that names what they install. So do `_poetry` and `_pip`."""
    groups, extras = folder.table(_PROJECT, "dependency-groups"), _extras(folder)
    words = ["uv sync", *(["--frozen"] if folder.first("uv.lock") else [])]
    words += ["--all-packages"] if folder.table(_PROJECT, "tool", "uv", "workspace") else []
    words += [f"--group {group}"] if (group := _for_tests(groups)) not in (None, "dev") else []
    words += [f"--extra {extra}"] if (extra := _for_tests(extras)) else []
    return [" ".join(words)], folder.text("uv.lock") or str((groups, extras))


def _poetry(folder: Folder) -> tuple[list[str], str]:
    own = folder.table(_PROJECT, "tool", "poetry")
    groups = folder.table(_PROJECT, "dependency-groups")
    groups |= folder.table(_PROJECT, "tool", "poetry", "group")
    extras = _extras(folder) | folder.table(_PROJECT, "tool", "poetry", "extras")
    words = ["POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction"]
    words += [f"--with {group}"] if (group := _for_tests(groups)) not in (None, "dev") else []
    words += [f"--extras {extra}"] if (extra := _for_tests(extras)) else []
    return [" ".join(words)], folder.text("poetry.lock") or str((own, groups, extras))


def _pip(folder: Folder) -> tuple[list[str], str]:
    extras, groups = _extras(folder), folder.table(_PROJECT, "dependency-groups")
    old_style = folder.text("setup.py") + folder.text("setup.cfg")
    if "extras_require" in old_style:
        declared = (
            name for name in _TEST_SETS if re.search(rf"(?m)(['\"]|^){name}(['\"]:| *=)", old_style)
        )
        extras |= dict.fromkeys(declared, old_style)
    setup, words, installed = ["python3 -m venv .venv"], [], ""
    extra, for_tests = _for_tests(extras), _test_requirements(folder)
    is_package = any(folder.table(_PROJECT, name) for name in ("project", "build-system"))
    if is_package or folder.first("setup.py"):
        words.append(f"-e '.[{extra}]'" if extra else "-e .")
        installed += str(extras.get(extra or ""))
    for name in filter(None, (folder.first("requirements.txt"), None if extra else for_tests)):
        words.append(f"-r {name}")
        installed += f"\n{folder.text(name)}"
    if not (extra or for_tests) and (group := _for_tests(groups)):
        setup.append(".venv/bin/pip install --upgrade pip")  # --group is from pip 25.1
        words.append(f"--group {group}")
        installed += str(groups[group])
    return setup + [f".venv/bin/pip install {' '.join(words)}"] * bool(words), installed


def _extras(folder: Folder) -> dict[str, object]:
    return folder.table(_PROJECT, "project", "optional-dependencies")


def _for_tests(sets: Mapping[str, object]) -> str | None:
    usual = [name for name in _TEST_SETS if name in sets]
    return min(usual, key=lambda name: not _PYTEST.search(str(sets[name])), default=None)


def _test_requirements(folder: Folder) -> str | None:
    return folder.first(*(form.format(name) for name in _TEST_SETS for form in _REQUIREMENTS))
