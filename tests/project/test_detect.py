"""What `init` proposes for each layout. The layouts are those of open-source projects."""

import json
from fnmatch import fnmatch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.delegation.project.init.detect import find_recipes, joint_key
from agentrun.delegation.project.init.recipe import Folder
from agentrun.network.rules import PRESETS

PYTEST = ".venv/bin/python -m pytest"
VENV, PIP = "python3 -m venv .venv", ".venv/bin/pip install"
POETRY = "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction"
TEST = {"tests/test_a.py": "def test_a(): pass"}
UNITTEST = "import unittest"
PACKAGE = '[project]\nname = "a"\n'


def recipes(files):
    data = {
        path: text if isinstance(text, bytes) else text.encode() for path, text in files.items()
    }
    return find_recipes(Folder(data, data.__getitem__))


def node(*locks, scripts=(("test", "vitest"),), **more):
    package = {"scripts": dict(scripts), "devDependencies": {"vitest": "3"}, **more}
    return {"package.json": json.dumps(package), **dict.fromkeys(locks, "")}


LAYOUTS = {
    "uv with a group": (
        {"pyproject.toml": '[dependency-groups]\ndev = ["tox"]\ntests = ["pytest"]', **TEST}
        | {"uv.lock": 'name = "pytest"'},
        ["uv sync --frozen --group tests", PYTEST],
    ),
    "uv workspace without pytest": (
        {"pyproject.toml": '[tool.uv.workspace]\nmembers = ["a"]', "a/tests/test_a.py": ""},
        ["uv sync --all-packages", "uv pip install pytest", PYTEST],
    ),
    "poetry": (
        {"pyproject.toml": '[tool.poetry.group.test.dependencies]\npytest = "8"', **TEST},
        [f"{POETRY} --with test", PYTEST],
    ),
    "pip with an extra": (
        {"pyproject.toml": f'{PACKAGE}[project.optional-dependencies]\ndev = ["pytest"]', **TEST},
        [VENV, f"{PIP} -e '.[dev]'", PYTEST],
    ),
    "pip with a group": (
        {"pyproject.toml": f'{PACKAGE}[dependency-groups]\ntest = ["pytest"]', **TEST},
        [VENV, f"{PIP} --upgrade pip", f"{PIP} -e . --group test", PYTEST],
    ),
    "setup.py": (
        {"setup.py": 'setup(extras_require={"testing": ["pytest"]})', **TEST},
        [VENV, f"{PIP} -e '.[testing]'", PYTEST],
    ),
    "requirements": (
        {"requirements.txt": "flask", "requirements/dev.txt": "pytest", **TEST},
        [VENV, f"{PIP} -r requirements.txt -r requirements/dev.txt", PYTEST],
    ),
    "django": (
        {"requirements.txt": "django", "manage.py": "", "shop/tests.py": ""},
        [VENV, f"{PIP} -r requirements.txt", ".venv/bin/python manage.py test"],
    ),
    "unittest": ({"test_a.py": UNITTEST}, ["python3 -m unittest"]),
    "unittest in a folder": (
        {"tests/test_a.py": UNITTEST},
        ["python3 -m unittest discover -s tests"],
    ),
    "pytest alone": (TEST, [VENV, f"{PIP} pytest", PYTEST]),
    "npm": (node("package-lock.json"), ["npm ci", "CI=true npm test"]),
    "npm without a lock": (node(), ["npm install", "CI=true npm test"]),
    "no dependencies": (node(devDependencies={}), ["CI=true npm test"]),
    "no tests": (
        node(scripts={"test": 'echo "Error: no test specified"', "build": "tsc"}),
        ["npm install", "CI=true npm run build"],
    ),
    "pnpm": (node("pnpm-lock.yaml"), ["pnpm install --frozen-lockfile", "CI=true pnpm test"]),
    "yarn 1": (node("yarn.lock"), ["yarn install --frozen-lockfile", "CI=true yarn test"]),
    "yarn 4 with a stale lock of pnpm": (
        node("pnpm-lock.yaml", packageManager="yarn@4.4.1") | {"yarn.lock": "#\r\n__metadata:"},
        ["yarn install --immutable", "CI=true yarn test"],
    ),
    "bun": (node("bun.lock"), ["bun install --frozen-lockfile", "CI=true bun run test"]),
    "go": (
        {"go.mod": "require a v1", "Makefile": "test:\n"},
        ["go mod download", "go test ./..."],
    ),
    "go, vendored": ({"go.mod": "require a v1", "vendor/modules.txt": ""}, ["go test ./..."]),
    "cargo": (
        {"Cargo.toml": "[workspace]", "Cargo.lock": ""},
        ["cargo fetch --locked", "cargo test --offline --workspace"],
    ),
    "maven beside gradle": (
        {"pom.xml": "", "mvnw": "", "build.gradle": ""},
        ["./mvnw -B -q --fail-never dependency:go-offline", "./mvnw -B test"],
    ),
    "gradle": (
        {"settings.gradle.kts": "", "gradlew": ""},
        ["./gradlew --no-daemon -q dependencies", "./gradlew --no-daemon test"],
    ),
    "make": ({"Makefile": "test := 1\r\nall check: a\r\n", **TEST}, ["make check"]),
    "two at the root": (
        {"go.mod": ""} | node(devDependencies={}),
        ["CI=true npm test", "go test ./..."],
    ),
    "two folders": (
        {"my api/go.mod": "", "cli/go.mod": "", "docs/go.mod": ""},
        ["cd cli && go test ./...", "cd 'my api' && go test ./..."],
    ),
    "nothing": ({"README": "", "package.json": "[", "pyproject.toml": "["}, []),
}


@pytest.mark.parametrize(("files", "commands"), LAYOUTS.values(), ids=list(LAYOUTS))
def test_a_layout_gets_its_commands(files, commands):
    found, folder = recipes(files)
    assert [line for each in found for line in (*each.setup, *each.check)] == commands
    assert folder is None
    if patterns := joint_key(found).patterns:  # a key that matches no file is rejected
        assert any(fnmatch(name, pattern) for name in files for pattern in patterns)


def test_the_only_project_in_a_folder_becomes_the_check_dir():
    (recipe,), folder = recipes({"README": "", "api/go.mod": ""})
    assert (recipe.check, folder) == (("go test ./...",), "api")


def python(project="", **files):
    return {"pyproject.toml": PACKAGE + project, **TEST, **files}


def built_by(*tools):
    return f"[build-system]\nrequires = {json.dumps(tools)}\n"


def scripts(**more):
    return node("package-lock.json", scripts={"test": "vitest", **more})


def requirements(text, **files):
    return {"requirements.txt": text, **TEST, **files}


BUILDS = json.dumps({"scripts": {"prepare": "tsc"}})
#: A layout, paths that its key must match, and paths that it must not.
KEYED = {
    "npm": (
        scripts(prepare="husky", build="tsc", prepublishOnly="tsc") | {"demo/package.json": BUILDS},
        "package.json package-lock.json .npmrc .nvmrc .tool-versions patches/a.patch",
        "src/a.ts README.md",
    ),
    "pnpm workspace": (
        node("pnpm-lock.yaml", "pnpm-workspace.yaml", dependencies={"a": "workspace:*"}),
        "pnpm-lock.yaml pnpm-workspace.yaml .pnpmfile.cjs packages/a/package.json",
        "packages/a/index.js",
    ),
    "yarn": (node("yarn.lock"), "yarn.lock .yarnrc.yml .yarn/releases/yarn.cjs", "a.js"),
    "bun": (node("bun.lock"), "bun.lock bun.lockb bunfig.toml", "a.js"),
    "uv application": (python(**{"uv.lock": ""}), "uv.lock .python-version", "a/__init__.py"),
    "editable package": (
        python(built_by("setuptools>=61") + '[tool.setuptools]\npackage-dir = {"" = "src"}'),
        "pyproject.toml setup.py README.md LICENSE src/b/__init__.py",
        "src/a/core.py tests/test_a.py",
    ),
    "poetry": (LAYOUTS["poetry"][0], "poetry.lock poetry.toml a/__init__.py", "a/core.py"),
    "requirements": (
        requirements(
            "--index-url https://a.test/b\r\n-r requirements/base.txt  # a/b\r\na==1.0",
            **{"requirements/base.txt": "-c ../constraints.txt", "constraints.txt": ""},
            **{"docs/requirements.txt": "."},
        ),
        "requirements.txt requirements/base.txt constraints.txt",
        "app.py",
    ),
    "go in a folder": ({"api/go.mod": "require a v1"}, "api/go.mod api/go.sum", "api/a.go"),
    "cargo": ({"Cargo.toml": ""}, "Cargo.lock a/Cargo.toml .cargo/config.toml", "src/lib.rs"),
    "maven": ({"pom.xml": ""}, "a/pom.xml .mvn/extensions.xml", "src/main/java/A.java"),
    "gradle": (
        {"build.gradle": ""},
        "a/build.gradle.kts gradle/libs.versions.toml gradle.properties buildSrc/A.kt",
        "src/main/java/A.java",
    ),
}


@pytest.mark.parametrize(("files", "inside", "outside"), KEYED.values(), ids=list(KEYED))
def test_the_key_has_what_setup_reads_and_no_sources(cli, files, inside, outside):
    patterns = joint_key(recipes(files)[0]).patterns
    repo = cli.repo({".gitignore": "\n".join(patterns), "a": ""})
    paths = [*inside.split(), *outside.split()]
    assert cli.git("check-ignore", "--no-index", *paths, cwd=repo).split() == inside.split()


UNKEYED = [
    *((scripts(**{name: "tsc"}), f"`{name}`") for name in ("prepare", "postinstall", "install")),
    (scripts(prepare="husky && tsc"), "`prepare`"),
    (node(workspaces=["a"]) | {"a/package.json": BUILDS}, "a/package.json"),
    (node("pnpm-workspace.yaml") | {"a/package.json": BUILDS}, "a/package.json"),
    ({"package.json": BUILDS, "a/package.json": node()["package.json"]}, "package.json has"),
    (node("binding.gyp"), "binding.gyp"),
    (node("db/schema.prisma"), "schema.prisma"),
    *((node(dependencies={"a": spec}), "local") for spec in ("file:a", "./a", "../a.tgz")),
    (node() | {"pnpm-workspace.yaml": "injectWorkspacePackages: true"}, "copy"),
    (python(**{"setup.py": ""}), "setup.py"),
    (python(**{"setup.cfg": "[metadata]\nversion = attr: a.V"}), "setup.cfg"),
    *((python(built_by("wheel", tool)), "build tools") for tool in ("maturin", "setuptools-scm")),
    (python('dynamic = ["version"]'), "`dynamic`"),
    (python('dependencies = ["b @ file:///b"]'), "`file`"),
    (python('[tool.uv.sources]\nb = {path = "b"}'), "`path`"),
    (python("[tool.uv.sources]\nb = {workspace = true, editable = false}"), "`editable`"),
    (python("[tool.uv.workspace]\nmembers = []", **{"b/setup.py": ""}), "b/setup.py"),
    (python('[tool.poetry.build]\nscript = "b.py"'), "`build`"),
    (python("[tool.hatch.build.hooks.custom]"), "`hooks`"),
    (python('[tool.setuptools]\next-modules = [{name = "a"}]'), "`ext-modules`"),
    (python('[tool.setuptools]\npackage-dir = {a = "lib"}'), "`package-dir`"),
    *((requirements(line), "local") for line in (".", "-e .[a]", "libs/a", "a.whl", "-f wheels")),
    (requirements("-r pins.txt", **{"pins.txt": ""}), "includes"),
    (requirements("-r a-requirements.txt", **{"a-requirements.txt": "./a"}), "local"),
    ({"go.mod": "require a v1"} | scripts(prepare="tsc"), "`prepare`"),
]


@pytest.mark.parametrize(("files", "told"), UNKEYED)
def test_a_setup_that_may_read_sources_gets_no_key(files, told):
    key = joint_key(recipes(files)[0])
    assert not key.patterns and told in key.obstacle


_KEYS = ("scripts", "test", "packageManager", "devDependencies", "workspaces", "prepare")
_JSON = st.recursive(
    st.one_of(st.none(), st.integers(), st.sampled_from(["; evil", "yarn@; evil"])),
    lambda inner: st.one_of(st.lists(inner), st.dictionaries(st.sampled_from(_KEYS), inner)),
    max_leaves=6,
).map(json.dumps)
_TOML = st.builds(
    "{} = {}".format,
    st.sampled_from(["project", "tool.uv", "tool.poetry.group", "dependency-groups", "tool"])
    | st.just("build-system.requires"),
    st.sampled_from(["1", "[]", '{"; evil" = ["pytest"]}', "{test = 1}"]),
)
_NAMES = sorted({name for files, _ in LAYOUTS.values() for name in files})


@given(st.dictionaries(st.sampled_from(_NAMES), st.one_of(st.binary(max_size=9), _JSON, _TOML)))
def test_no_content_breaks_it_or_reaches_a_command_or_host(files):
    for recipe in recipes(files)[0]:
        assert "evil" not in str(recipe)
        assert {*recipe.setup_allow_host, *recipe.allow_host} <= PRESETS.keys()
