"""Recognises the caches and other by-products that running the usual tools leaves in a project."""

import fnmatch
import re
from collections.abc import Collection, Sequence

_FOLDERS = (
    *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox"),
    *("*.egg-info", ".eggs", "htmlcov", ".ipynb_checkpoints", "node_modules", ".nyc_output"),
    *(".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".gradle", ".kotlin", ".yardoc"),
    *(".dart_tool", ".terraform", ".phpunit.cache"),
)
_FILES = (
    *("*.pyc", "*.pyo", ".coverage", ".coverage.*", ".dmypy.json", ".eslintcache", "*.tsbuildinfo"),
    *(".stylelintcache", "npm-debug.log", "yarn-error.log", "coverage.out", ".rspec_status"),
    *(".phpunit.result.cache", ".DS_Store"),
)
#: A folder of any name is a by-product if it contains one of these files.
_MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt", ".resultset.json")
#: A folder with an ordinary name is a by-product only next to the project file of its tool.
_BESIDE = {
    "target/": ("Cargo.toml", "pom.xml", "build.sbt"),
    "build/": ("build.gradle", "build.gradle.kts"),
    "build/lib/": ("setup.py", "pyproject.toml"),
    "vendor/bundle/": ("Gemfile",),
    "coverage/": ("package.json",),
}
_FOLDER, _FILE = (re.compile("|".join(map(fnmatch.translate, n))) for n in (_FOLDERS, _FILES))


def roots(paths: Sequence[str], present: Collection[str], tracked: Collection[str]) -> set[str]:
    """The by-products among the new paths: files, and folders with a trailing slash.

    `present` is every file of the workspace. `tracked` is every folder that has a file of the base.
    """
    found = set()
    known: dict[str, bool] = {}
    for path in paths:
        for folder in (path[: slash.end()] for slash in re.finditer("/", path)):
            if folder not in known:
                known[folder] = folder not in tracked and _is_by_product(folder, present)
            if known[folder]:
                found.add(folder)
                break
        else:
            if _FILE.match(path.rpartition("/")[2]):
                found.add(path)
    return found


def is_named_by(pattern: str, found: Collection[str]) -> bool:
    """Whether a `--scope` pattern asks for a by-product by name, as `*.pyc` does and `src/` not."""
    names = {root.rstrip("/").rpartition("/")[2] for root in found}
    return any(
        part in names or _FILE.match(part) or _FOLDER.match(part) for part in pattern.split("/")
    )


def _is_by_product(folder: str, present: Collection[str]) -> bool:
    beside = (
        folder.removesuffix(name) + file
        for name, files in _BESIDE.items()
        if f"/{folder}".endswith(f"/{name}")
        for file in files
    )
    signs = (*(folder + name for name in _MARKERS), *beside)
    return bool(_FOLDER.match(folder[:-1].rpartition("/")[2])) or any(p in present for p in signs)
