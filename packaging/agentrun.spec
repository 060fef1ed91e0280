"""PyInstaller's recipe for the folder that seal.py makes one file of. Its argument: site-packages.

Nothing is found by following imports. Every installed package goes in whole, with its data and
metadata, so whatever works in the wheel works here: lazy imports, plugins, templates. Nearly all of
the standard library goes in too, for the plugins that users add.
"""

import json
import pkgutil
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

site = Path(sys.argv[1]).resolve()
stdlib = Path(sysconfig.get_path("stdlib"))

LEFT_OUT = {
    # They link to libraries under the GPL, or that nothing here needs.
    *("readline", "_dbm", "_gdbm", "_crypt", "crypt", "nis", "_uuid", "ossaudiodev"),
    *("curses", "_curses", "_curses_panel", "tkinter", "_tkinter", "turtle", "turtledemo"),
    # Tools for working on Python itself.
    *("distutils", "ensurepip", "idlelib", "lib2to3", "pydoc_data", "test", "venv"),
    *("antigravity", "this", "__main__"),
}
INSTALLERS_NOTES = {"direct_url.json", "uv_build.json", "uv_cache.json", "RECORD"}


def with_submodules(name):
    yield name
    folder = stdlib.joinpath(*name.split("."))
    for module in pkgutil.iter_modules([str(folder)]):
        if module.name not in ("__main__", "test", "tests"):
            yield from with_submodules(f"{name}.{module.name}")


def is_standard(name):
    return name.partition(".")[0] in sys.stdlib_module_names or name.startswith("_sysconfigdata")


def installed(path):
    if path.parent.suffix == ".dist-info" and path.name in INSTALLERS_NOTES:
        return False  # they contain paths of the machine that built this
    return path.is_file() and path.parent.name != "__pycache__" and path.suffix != ".pth"


def is_native(path):
    return ".so" in path.suffixes or path.suffix == ".dylib"


files = sorted(filter(installed, site.rglob("*")))
standard = [
    module
    for name in sorted(sys.stdlib_module_names - LEFT_OUT)
    if find_spec(name)
    for module in with_submodules(name)
]
analysis = Analysis(
    [str(Path(SPECPATH, "entry.py"))],
    binaries=[(str(path), str(path.parent.relative_to(site))) for path in files if is_native(path)],
    hiddenimports=standard,
    excludes=[*LEFT_OUT - {"__main__"}, "agentrun", "setuptools", "pkg_resources", "packaging"],
)
modules = [module for module in analysis.pure if is_standard(module[0])]
# PyInstaller's run-time hooks import inspect, pkgutil and multiprocessing at every start.
scripts = [script for script in analysis.scripts if script[0] == "entry"]
packages = [(str(p.relative_to(site)), str(p), "DATA") for p in files if not is_native(p)]

program = EXE(
    PYZ(modules),
    scripts,
    # The host's locales may be missing, or be of another C library.
    [("X utf8", None, "OPTION")],
    exclude_binaries=True,
    name="agentrun-frozen",
)
COLLECT(program, analysis.binaries, analysis.datas, packages, name="frozen")

# The libraries that came with no Python package, for complete.py.
sources = [source for _, source, kind in analysis.binaries if kind == "BINARY"]
native = sorted(source for source in sources if not Path(source).is_relative_to(site))
Path(DISTPATH, "native.json").write_text(json.dumps(native))
