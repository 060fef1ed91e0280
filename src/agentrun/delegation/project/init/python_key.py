"""Finds the files that a Python project's install reads."""

import json
import posixpath
import re
from collections.abc import Iterator

from agentrun.delegation.project.init.recipe import Folder, Key

_PROJECT = "pyproject.toml"
_OF_TOOL = {
    "uv": ("uv.lock", "uv.toml"),
    "poetry": ("poetry.lock", "poetry.toml"),
    "pip": ("*requirements*", "*constraints*"),
}
_OF_ALL = (_PROJECT, "setup.py", "setup.cfg", ".python-version")
#: Even an editable install looks for the packages, and reads the files that the metadata names.
_OF_BUILD = ("__init__.py", "README*", "LICEN?E*")
#: With these, an editable install only puts the source folder on the path.
_PLAIN_BUILD = re.compile(
    r"(flit.core|hatchling|poetry.core|setuptools|uv.build|wheel) *([<>=~!(].*)?", re.I
)
_INSTALL_TABLES = (
    *("project", "dependency-groups", "build-system"),
    *("tool.uv", "tool.poetry", "tool.hatch.build", "tool.setuptools", "tool.flit"),
)
#: In a table as JSON: a setting that runs code, copies files, or takes a value from them.
_BUILD_SETTING = re.compile(
    r'"(dynamic|(?:backend-)?path|find-links|build|hooks|cmdclass|ext-modules|force-include|data'
    r"|(?:shared|external)-data|shared-scripts|(?:data|script)-files|dev-mode-exact"
    r'|package-dir(?!": \{"": "src"\})|editable(?=": false))": |\b(file):'
)
_INCLUDE = re.compile(r"(?:-[rc]|--requirement|--constraint)[ =]*(\S+)")
_URL_OR_COMMENT = re.compile(r"\S*https?://\S+|(^|\s)#.*")
_LOCAL_REQUIREMENT = re.compile(r"/|(^|[ =]|-e)\.|^-f|--find-links|\.(whl|zip|gz)\b")


def python_key(folder: Folder, tool: str, requirements: list[str]) -> Key:
    """`requirements` are the files that pip is given."""
    # uv builds only a project that asks for it.
    tables = ("build-system", "tool.poetry", "tool.uv" if tool == "uv" else "project")
    is_built = any(folder.table(_PROJECT, *name.split(".")) for name in tables)
    patterns = (*_OF_ALL, *_OF_TOOL[tool], *(_OF_BUILD if is_built else ()))
    return Key.unless(_obstacles(folder, requirements), patterns)


def _obstacles(folder: Folder, requirements: list[str]) -> Iterator[str]:
    root = folder.root or folder
    for path in folder.installed_paths(bool(folder.table(_PROJECT, "tool", "uv", "workspace"))):
        name = posixpath.basename(path)
        if name == _PROJECT:
            yield from _obstacles_in_project(root, path)
        elif name == "setup.py" or (name == "setup.cfg" and "[metadata]" in root.text(path)):
            yield f"{path} may build from any file"
    yield from _local_requirements(folder, list(requirements))


def _obstacles_in_project(root: Folder, path: str) -> Iterator[str]:
    requires = root.table(path, "build-system").get("requires", [])
    if not (isinstance(requires, list) and all(_PLAIN_BUILD.fullmatch(str(r)) for r in requires)):
        yield f"the build tools of {path} may read any file"
    tables = [root.table(path, *name.split(".")) for name in _INSTALL_TABLES]
    if found := _BUILD_SETTING.search(json.dumps(tables, default=str)):
        yield f"{path} uses `{found[1] or found[2]}`"


def _local_requirements(folder: Folder, files: list[str]) -> Iterator[str]:
    for path in files:  # it grows by the files that these include
        for line in _URL_OR_COMMENT.sub("", folder.text(path)).splitlines():
            if not (include := _INCLUDE.fullmatch(line.strip())):
                if _LOCAL_REQUIREMENT.search(line.strip()):
                    yield f"{path} names a local package"
                continue
            other = posixpath.normpath(posixpath.join(posixpath.dirname(path), include[1]))
            if other not in folder.paths or not re.search("requirements|constraints", other):
                yield f"{path} includes another kind of file"
            elif other not in files:
                files.append(other)
