"""Finds the files that a Node project's install reads."""

import json
import posixpath
import re
from collections.abc import Iterator

from agentrun.delegation.project.init.recipe import Folder, Key

_OF_TOOL = {
    "npm": ("package-lock.json", "npm-shrinkwrap.json"),
    "pnpm": ("pnpm-*.yaml", ".pnpmfile.*"),
    "yarn": ("yarn.lock", ".yarnrc*", ".yarn/"),
    "bun": ("bun.lock*", "bunfig.toml"),
}
_OF_ALL = (".npmrc", "*.patch", ".nvmrc", ".node-version")
#: An install compiles an addon, or generates Prisma's client, without any script.
_BUILT = ("binding.gyp", "*.prisma")
_INSTALL_SCRIPT = re.compile(
    r"(pnpm:dev)?(pre|post)?(install|prepare|dependencies)|prepublish", re.I
)
#: These only install git hooks, or apply `*.patch` files.
_HARMLESS_SCRIPT = re.compile(r"(npx )?(husky( install)?|patch-package)( \|\| true)?")
_DEPENDENCIES = re.compile(r"(dev|optional)?dependencies(meta)?|overrides|resolutions|pnpm", re.I)
_LOCAL_PACKAGE = re.compile(r'"((git\+)?file:|exec:|\.{0,2}/)|"injected": true')
_LOCAL_IN_SETTINGS = re.compile(r"inject-?workspace-?packages|\bfile:", re.I)


def node_key(folder: Folder, tool: str) -> Key:
    patterns = ("package.json", *_OF_TOOL[tool], *_OF_ALL, *_BUILT)
    return Key.unless(_obstacles(folder), patterns)


def _obstacles(folder: Folder) -> Iterator[str]:
    is_workspace = "workspaces" in folder.table("package.json")
    is_workspace |= "pnpm-workspace.yaml" in folder.paths
    root = folder.root or folder
    for path in folder.installed_paths(is_workspace):
        name = posixpath.basename(path)
        if name == "package.json":
            yield from _obstacles_in_package(root, path)
        elif name == "binding.gyp":
            yield f"the install builds {path}"
        elif name in ("pnpm-workspace.yaml", ".npmrc") and _LOCAL_IN_SETTINGS.search(
            root.text(path)
        ):
            yield f"{path} makes the install copy a package of the repository"
    yield from (f"the install reads {path}" for path in root.paths if path.endswith(".prisma"))


def _obstacles_in_package(root: Folder, path: str) -> Iterator[str]:
    for name, script in root.table(path, "scripts").items():
        if _INSTALL_SCRIPT.fullmatch(name) and not _HARMLESS_SCRIPT.fullmatch(str(script)):
            yield f"{path} has the script `{name}`"
    for name, value in root.table(path).items():
        if _DEPENDENCIES.fullmatch(name) and _LOCAL_PACKAGE.search(json.dumps(value)):
            yield f"{path} has a local package in `{name}`"
