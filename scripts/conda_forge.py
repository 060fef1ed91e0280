"""Install a conda-forge package into a new folder, without conda or micromamba.

Usage: conda_forge.py PACKAGE FOLDER. It needs py-rattler; see `from_conda_forge` in system.sh.
"""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def main(package: str, folder: str) -> None:
    records = await solve(["conda-forge"], [package], virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)
    os._exit(0)  # rattler's threads can crash the interpreter while it shuts down


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
