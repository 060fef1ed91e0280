"""Splits a change into test files and code. Pure.

Test files are the tests and whatever decides how they run: a runner's settings, files that it loads
by itself, and the scripts that a check runs.
"""

import posixpath
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from fnmatch import translate
from typing import NamedTuple

from agentrun.delegation.proof.check_scripts import CheckScripts, Read
from agentrun.delegation.proof.mixed_files import Mixed, split_file
from agentrun.options.settings import PROJECT_FILE

#: Everything below a folder with one of these names.
_FOLDERS = """
    test tests Tests spec specs __tests__ __mocks__ __snapshots__ __fixtures__ snapshots fixtures
    testdata test_data test-data testutil testutils test_utils test-utils testhelpers test_helpers
    test-helpers testFixtures integrationTest androidTest integration_tests integration-tests e2e
    cypress step_definitions node_modules *.dist-info *.egg-info .mvn
"""
_NAMES = {
    "any": f"""
        {PROJECT_FILE} *.golden *.snap *.feature *.bats expected expected[._-]* *.expected
        *.expected.*
    """,
    "Python": """
        test_*.py *_test.py *_tests.py test.py tests.py conftest.py sitecustomize.py
        usercustomize.py *.pth *.pyc pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini
        tox.toml noxfile.py nose2.cfg unittest.cfg .coveragerc mypy.ini .mypy.ini ruff.toml
        .ruff.toml .flake8 .pylintrc pyrightconfig.json
    """,
    "JavaScript": """
        *.test.* *.spec.* *.cy.* *[_-]test.*[jt]s test[._-]*[jt]s setupTests.* jest.*.* jest-setup.*
        vitest.*.* ava.config.* karma.conf.* playwright.config.* cypress.config.* jasmine.json
        .mocharc* .nycrc* .c8rc* .taprc .npmrc .yarnrc* bunfig.toml node.config.json .eslintrc*
        .eslintignore eslint.config.*
    """,
    "Go": "*_test.go .golangci.*",
    "Rust": "tests.rs *_tests.rs *_test.rs nextest.toml clippy.toml .clippy.toml",
    "Java": """
        *Test.java *Tests.java *Test.kt *Tests.kt *Spec.groovy junit-platform.properties testng.xml
        mvnw gradlew
    """,
    "Ruby": "*_spec.rb *_test.rb test_*.rb .rspec .rspec-local .simplecov .rubocop*",
}
_TEST_FOLDER = re.compile("|".join(map(translate, _FOLDERS.split())))
_TEST_NAME = re.compile("|".join(map(translate, " ".join(_NAMES.values()).split())))
_CARGO_SETTINGS = re.compile(r"(^|/)\.cargo/config(\.toml)?$")
#: Python prefers a module in the working directory to an installed one.
_PYTHON_RUNNERS = {"pytest", "_pytest", "pluggy", "py", "iniconfig", "nose2", "coverage"}


class Split(NamedTuple):
    tests: tuple[str, ...]
    code: tuple[str, ...]
    #: The files of which both parts changed. They are in `tests` and in `code`.
    mixed: Mapping[str, Mixed]


def split_change(
    paths: Sequence[str],
    read_base: Read,
    read_new: Read,
    checks: Sequence[str],
    named: Collection[str] | None = None,
    check_dir: str = "",
) -> Split:
    """`named` are the changed paths that `--tests` matches. They replace the guess.

    The project file is a test file in any case, since it decides the checks of later changes.
    """
    if named is not None:
        named = {*named, PROJECT_FILE}
        chosen = tuple(path for path in paths if path in named)
        return Split(chosen, tuple(path for path in paths if path not in named), {})
    scripts = CheckScripts(checks, read_base, read_new, folder=check_dir)
    tests, code, mixed = [], [], {}
    for path in paths:
        if is_test_path(path) or path in scripts.paths or _is_loaded(path, read_base, scripts):
            tests.append(path)
        elif not (parts := split_file(path, read_base, read_new, scripts.package_scripts)):
            code.append(path)
        else:
            tests += [path] * parts.tests_changed
            code += [path] * (parts.code_changed or not parts.tests_changed)
            if parts.tests_changed and parts.code_changed:
                mixed[path] = parts
    return Split(tuple(tests), tuple(code), mixed)


def is_test_path(path: str) -> bool:
    *folders, name = path.split("/")
    in_folder = any(map(_TEST_FOLDER.match, folders))
    return in_folder or bool(_TEST_NAME.match(name) or _CARGO_SETTINGS.search(path))


def _is_loaded(path: str, read_base: Read, scripts: CheckScripts) -> bool:
    """Whether a Python runner loads this file by itself, as a test or in place of its code."""
    if not path.endswith(".py"):
        return False
    if posixpath.basename(path).startswith("test"):  # unittest discovers test*.py
        before = read_base(path)
        return before is None or bool(re.search(rb"(?m)^(import|from) (unittest|pytest)", before))
    if not scripts.runs_python:
        return False
    start = f"{scripts.folder}/" if path.startswith(f"{scripts.folder}/") else ""
    start += "src/" * path.startswith(f"{start}src/")
    top = path.removeprefix(start).partition("/")[0].removesuffix(".py")
    if top not in sys.stdlib_module_names and top not in _PYTHON_RUNNERS | scripts.python_modules:
        return False
    root = start + top
    return read_base(f"{root}.py") is None and read_base(f"{root}/__init__.py") is None
