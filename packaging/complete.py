"""Adds to PyInstaller's folder what makes it start anywhere, and quickly.

Usage: complete.py FOLDER NATIVE_JSON. The libraries that it adds are added to that list too.
"""

import compileall
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from py_compile import PycInvalidationMode

# All of glibc that an extension or an NSS module may ask for: its parts fit only one another.
_GLIBC = (
    *("libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "libresolv.so.2"),
    *("librt.so.1", "libutil.so.1"),
)


def add_glibc(folder: Path) -> list[Path]:
    needed = subprocess.check_output(["ldd", folder / "agentrun-frozen"], text=True)
    paths = [Path(path) for path in re.findall(r"(/\S+) \(0x", needed)]
    loader = next(path for path in paths if path.name.startswith("ld-"))
    libraries = next(path for path in paths if path.name == "libc.so.6").parent
    shutil.copy(loader, folder)
    for name in _GLIBC:
        shutil.copy(libraries / name, folder / "_internal")
    return [loader, *(libraries / name for name in _GLIBC)]


def strip_extensions(folder: Path) -> None:
    """Some wheels are nine tenths debug information."""
    for extension in folder.glob("_internal/**/*.cpython-*.so"):
        subprocess.run(["strip", "--strip-debug", extension], check=True)


def add_bytecode(folder: Path) -> None:
    """Unchecked, since an unpacked file has a new date, and the frozen Python writes none."""
    mode = PycInvalidationMode.UNCHECKED_HASH
    internal = folder / "_internal"
    if not compileall.compile_dir(internal, 99, quiet=1, invalidation_mode=mode, stripdir=internal):
        sys.exit("complete.py: a bundled module does not compile")


def main() -> None:
    folder, listing = map(Path, sys.argv[1:])
    add_bytecode(folder)
    if sys.platform == "linux":
        strip_extensions(folder)
        added = map(str, add_glibc(folder))
        listing.write_text(json.dumps([*json.loads(listing.read_text()), *added]))


if __name__ == "__main__":
    main()
