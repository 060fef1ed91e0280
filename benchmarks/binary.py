"""Compares the start-up time of the binary and the wheel. Usage: `python benchmarks/binary.py`.

Run packaging/build.sh first. The wheel is the one that it installed, on the Python that it bundled.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from bench import RESULT, Machine, medians

ROOT = Path(__file__).resolve().parents[1]
ROUNDS = 40


def main() -> None:
    name = subprocess.check_output([ROOT / "packaging/check.sh", "name"], text=True).strip()
    binary, venv = str(ROOT / "dist" / name), ROOT / "build/runtime"
    if not (os.path.exists(binary) and venv.exists()):
        sys.exit("run packaging/build.sh first")
    subprocess.run([venv / "bin/python", "-m", "compileall", "-q", venv / "lib"], check=True)
    ways = {"binary": binary, "wheel": str(venv / "bin/agentrun")}
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")

    with tempfile.TemporaryDirectory() as root:
        machine = Machine(Path(root))
        jobs = {
            "--version": ["--version"],
            "exec -- true": ["exec", "--", "true"],
            "a run whose CLI ends at once": machine.fake(f"echo '{RESULT}'")[1:],
        }
        for job, args in jobs.items():
            times = {way: partial(machine.seconds, [path, *args]) for way, path in ways.items()}
            ours, wheels = (1000 * seconds for seconds in medians(ROUNDS, times).values())
            print(f"{job}: binary {ours:.0f} ms, wheel {wheels:.0f} ms, ratio {ours / wheels:.2f}")

        def first() -> float:
            shutil.rmtree(machine.root / "home/.cache")
            return machine.seconds([binary, "--version"])

        print(f"the first start, which unpacks: {1000 * medians(5, {0: first})[0]:.0f} ms")


if __name__ == "__main__":
    main()
