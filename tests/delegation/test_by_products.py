"""What tools leave behind is no change, even in a repository with no .gitignore."""

import json
import os
import shutil
import sys

import pytest

from delegation.harness import verdicts
from support.programs import PATH

PYTHON = {
    "app/__init__.py": "ONE = 1\n",
    "tests/test_app.py": "import app\n\ndef test_one():\n    assert app.ONE == 1\n",
}
PYTEST = f"{sys.executable} -m pytest -q -p no:hypothesispytest"
PLAIN = ["--env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]


def test_an_agent_that_only_ran_the_python_tests_changed_nothing(cli, bare_delegation):
    cli.repo(PYTHON)
    script = f"{PYTEST}; {sys.executable} -m venv --without-pip tools"
    receipt = bare_delegation.delegate(script, *PLAIN, "--scope", "app/", code=5)
    assert verdicts(receipt) == [("unavailable", "no_change")]
    left_out = [".pytest_cache/", "app/__pycache__/", "tests/__pycache__/", "tools/"]
    assert receipt["attempts"][0]["left_out"] == left_out


@pytest.mark.tool("npm")
def test_what_npm_installs_is_left_out_of_a_real_change(cli, bare_delegation):
    package = {
        "dependencies": {"lib": "file:lib"},
        "scripts": {"test": "node -e 'require(\"lib\")'"},
    }
    lib = {"lib/package.json": '{"name": "lib", "version": "1.0.0"}', "lib/index.js": ""}
    cli.repo({"package.json": json.dumps(package), **lib})
    script = "npm install --offline --no-audit --no-package-lock; npm test; echo 1 > lib/index.js"
    tools = ["--path", os.path.dirname(shutil.which("npm", path=PATH))]
    receipt = bare_delegation.delegate(script, *tools, "--env", "npm_config_update_notifier=false")
    assert (receipt["changed_paths"], receipt["left_out"]) == (["lib/index.js"], ["node_modules/"])


def test_a_folder_with_an_ordinary_name_is_left_out_only_with_a_sign_of_its_tool(
    cli, bare_delegation
):
    cli.repo(dict.fromkeys(("java/pom.xml", "c [1]/CMakeLists.txt", "web/package.json"), ""))
    made = ["c [1]/out/CMakeCache.txt", "c [1]/out/a.o", "java/target/A.class", "web/coverage/a"]
    written = [".coveragerc", "build/make.sh", "coverage/notes.md", "java/src/target/A.java"]
    files = " ".join(f"'{path}'" for path in (*made, *written, ".coverage"))
    script = f'for path in {files}; do mkdir -p "$(dirname "$path")"; touch "$path"; done'
    receipt = bare_delegation.delegate(script)
    assert receipt["changed_paths"] == written
    assert receipt["left_out"] == [".coverage", "c [1]/out/", "java/target/", "web/coverage/"]


def test_a_by_product_is_delivered_if_it_is_tracked_or_asked_for(cli, bare_delegation):
    cli.repo({"old.pyc": "", "node_modules/lib/a.js": "", ".gitignore": "!/kept.pyc\n"})
    wanted = ["fixtures/sample.pyc", "htmlcov/index.html", "kept.pyc", "node_modules/lib/b.js"]
    script = f"""
        mkdir fixtures htmlcov __pycache__; echo new > old.pyc
        touch {" ".join(wanted)} other.pyc __pycache__/a.pyc
    """
    scope = ["--scope", "*", "--scope", "fixtures/*.pyc", "--scope", "htmlcov/"]
    receipt = bare_delegation.delegate(script, *scope)
    assert receipt["changed_paths"] == [*wanted, "old.pyc"]
    assert receipt["left_out"] == ["__pycache__/", "other.pyc"]
