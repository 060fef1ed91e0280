"""Which parts of a change are test files, and how JUnit reports compare."""

import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.delegation.proof.junit import compare, read_report
from agentrun.delegation.proof.test_files import split_change


def split(base, changes, check="true"):
    """`changes` maps a path to its new content, or to None."""
    new = base | changes
    readers = (
        lambda path, side=side: None if side.get(path) is None else side[path].encode()
        for side in (base, new)
    )
    return split_change(list(changes), *readers, [check])


TESTS = """
    tests/helpers.py src/conftest.py pkg/test_a.py pytest.toml testzz.py
    x-1.dist-info/entry_points.txt
    src/a.test.tsx web/jest.config.mjs .npmrc a/__snapshots__/b.snap test.js node_modules/a/b.js
    a/b_test.go a/testdata/in.txt .cargo/config.toml src/parser/tests.rs
    src/test/java/A.java .mvn/maven.config spec/spec_helper.rb .rspec out.golden
"""
CODE = """
    src/app.py contest.py src/testing/kit.py latest.js src/features/cart.ts go.mod Makefile
    src/main/java/Attest.java lib/inspect.rb scripts/release.sh README.md package-lock.json
"""


@pytest.mark.parametrize("path", TESTS.split() + CODE.split())
def test_a_path_is_judged_by_its_name(path):
    found = split({}, {path: "x"}, "pytest")
    assert (found.tests, found.code) == (((path,), ()) if path in TESTS.split() else ((), (path,)))


SCRIPTS = {
    "Makefile": "PY := python3\ninclude ci.mk\nall: check\ncheck: lint\n\t@./run.sh\n"
    "serve:\n\t$(PY) app.py\n",
    "ci.mk": "lint:\n\t-$(PY) tools/lint.py\n",
    "run.sh": '#!/bin/sh\nset -e\n. "$(dirname "$0")/env.sh"\ncd web && npm run ci\n',
    "web/package.json": json.dumps(
        {"scripts": {"ci": "node -r ./hook.js go.js", "x": "node app.js"}}
    ),
    **dict.fromkeys(("env.sh", "tools/lint.py", "app.py", "web/go.js", "web/hook.js"), "1"),
    "web/app.js": "1",
}


@pytest.mark.parametrize(
    ("check", "tests"),
    [
        ("make", "Makefile ci.mk run.sh env.sh tools/lint.py web/go.js web/hook.js"),
        ("CI=1 timeout 60 make -j2 lint", "Makefile ci.mk tools/lint.py"),
        ("npm --prefix web run ci", "web/go.js web/hook.js"),
        ("sh -c 'python3 -m tools.lint' | tee log", "tools/lint.py"),
        ("python3 app.py | grep -q ok", ""),
        ('test "$(python3 app.py)" = ok', ""),
        ("python3 app.py > out && diff out want", ""),
        ("grep -q ok app.py", ""),
    ],
)
def test_the_scripts_that_a_check_runs_are_test_files(check, tests):
    changes = {path: f"{text}\n" for path, text in SCRIPTS.items()}
    assert set(split(SCRIPTS, changes, check).tests) == set(tests.split())


def test_a_new_module_that_replaces_part_of_the_runner_is_a_test_file():
    base = {"queue.py": "1", "testament.py": "1"}
    changes = dict.fromkeys(("queue.py", "testament.py", "pytest.py", "unittest/__init__.py"), "2")
    assert split(base, changes, "python -m pytest").tests == ("pytest.py", "unittest/__init__.py")


def test_named_test_files_replace_the_guess():
    found = split_change(["tests/a.py", "qa/b.py"], lambda _: None, lambda _: None, [], {"qa/b.py"})
    assert (found.tests, found.code) == (("qa/b.py",), ("tests/a.py",))


MIXED = {
    "package.json": '{"version": "CODE", "scripts": {"build": "CODE", "test": "TEST"}}',
    "pyproject.toml": '[project]\nversion = "CODE"\n[tool.pytest.ini_options]\naddopts = "TEST"\n',
    "Cargo.toml": '[lib]\npath = "CODE"\ntest = "TEST"\n',
    "setup.cfg": "[tool:pytest]\naddopts = TEST\n[metadata]\nversion = CODE\n",
    "src/lib.rs": 'fn a() { CODE }\n#[cfg(test)]\nmod t {\n  // }\n  fn b() { "}"; TEST }\n}\n'
    "fn c() {}\n",
    "pom.xml": "<p>\n<plugin>\nCODE\n</plugin>\n<plugin>\nsurefire\nTEST\n</plugin>\n</p>\n",
    "build.gradle": "version = 'CODE'\ntest {\n  exclude 'TEST'\n}\n",
}


@pytest.mark.parametrize("path", MIXED)
def test_only_the_test_part_of_a_mixed_file_counts(path):
    def version(code, test):
        return MIXED[path].replace("CODE", code).replace("TEST", test)

    load = {"json": json.loads, "toml": tomllib.loads}.get(path[-4:], str)
    base = {path: version("old", "old")}
    assert split(base, {path: version("new", "old")})[:2] == ((), (path,))
    assert split(base, {path: version("old", "new")})[:2] == ((path,), ())
    parts = split(base, {path: version("new", "new")}).mixed[path]
    assert load(parts.without_tests.decode()) == load(version("new", "old"))
    assert load(parts.without_code.decode()) == load(version("old", "new"))


def test_a_deleted_inline_test_comes_back_beside_the_new_code():
    tests = "#[cfg(test)]\nmod t {\n  #[test]\n  fn b() {\n  }\n}\n"
    parts = split({"a.rs": f"fn a() {{\n  1\n}}\n{tests}"}, {"a.rs": "fn a() {\n  2\n}\n"}).mixed
    assert parts["a.rs"].without_tests.decode() == f"fn a() {{\n  2\n}}\n{tests}"


def test_settings_that_are_new_or_unreadable_are_test_files():
    assert split({}, {"pyproject.toml": "[tool.pytest]\nx = 1"})[:2] == (("pyproject.toml",), ())
    assert split({}, {"package.json": "[]"})[:2] == (("package.json",), ())


FRAGMENTS = st.sampled_from(
    [
        *"\n\t \"'{}$()|;&:=#\\/",
        *["make", "npm t", "sh -c", "./a.sh", "cd ..", "a:", "#[cfg(test)]", "[tool.pytest]", "-m"],
    ]
)
TEXT = st.lists(FRAGMENTS, max_size=30).map("".join)


@given(TEXT, TEXT, TEXT)
def test_any_change_is_split_whole(before, after, check):
    paths = [*MIXED, "Makefile", "a.sh"]
    found = split(dict.fromkeys(paths, before), dict.fromkeys(paths, after), check)
    assert {*found.tests, *found.code} == set(paths)
    assert set(found.tests) & set(found.code) == found.mixed.keys()


def report(**cases):
    marks = {"passed": "", "failed": "<failure/>", "broken": "<error/>", "skipped": "<skipped/>"}
    body = "".join(
        f'<testcase classname="c" name="{n}">{marks[r]}</testcase>' for n, r in cases.items()
    )
    return read_report(
        f"<testsuites><testsuite>{body}</testsuite></testsuites>".encode("utf-8-sig")
    )


def test_two_reports_give_what_was_fixed_added_dropped_and_skipped():
    before = report(a="failed", b="broken", c="failed", d="passed", e="passed", f="skipped")
    after = report(a="passed", c="skipped", e="skipped", f="skipped", g="passed")
    assert compare(before, after)._asdict() == {
        "fixed": ("c.a",),
        "added": ("c.g",),
        "dropped": ("c.b", "c.d"),
        "skipped": ("c.c", "c.e"),
        "evaded": ("c.b", "c.c"),
    }


def test_a_file_that_could_not_be_loaded_is_no_test():
    case = '<testcase name="tests.test_a"><error message="collection failure"/></testcase>'
    assert read_report(f"<testsuite>{case}</testsuite>".encode()) == {}


def test_dropping_the_failing_one_of_two_tests_with_one_name_is_no_fix():
    good, bad = '<testcase name="a"/>', '<testcase name="a"><failure/></testcase>'
    before, after = (
        read_report(f"<testsuite>{x}</testsuite>".encode()) for x in (good + bad, good)
    )
    assert compare(before, after).evaded == ("a #2",) and not compare(before, after).fixed


@pytest.mark.parametrize(
    "data", [b"", b"<html/>", b'<!DOCTYPE a [<!ENTITY b "c">]><testsuite>&b;</testsuite>']
)
def test_what_is_no_report_is_refused(data):
    with pytest.raises(ValueError):
        read_report(data)


@given(st.binary(max_size=20), st.integers(0, 60))
def test_a_damaged_report_is_read_or_refused(junk, at):
    data = b'<?xml version="1.0" encoding="utf-8"?><testsuite><testcase name="a"/></testsuite>'
    try:
        assert len(read_report(data[:at] + junk + data[at:])) <= 1
    except ValueError as error:
        assert str(error)
