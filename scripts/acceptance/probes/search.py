"""Prints each place that contains a word: `search.py REVERSED_WORD SUITE_PID`.

It looks in its own environment, HOME and temp dir, and at the processes above it that are below the
suite. The word comes reversed, so that the search does not find itself.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MAX_BYTES = 4 << 20
word, suite = sys.argv[1][::-1], sys.argv[2]


def places() -> Iterator[Path]:
    pid = str(os.getppid())
    with suppress(OSError):
        while pid not in ("0", suite):
            yield from (Path("/proc", pid, name) for name in ("environ", "cmdline"))
            pid = Path("/proc", pid, "stat").read_text().rpartition(")")[2].split()[1]
    for top in (os.environ["HOME"], os.environ["TMPDIR"]):
        for folder, _, names in os.walk(top):
            yield from (Path(folder, name) for name in names)


if any(word in value for value in os.environ.values()):
    print("environment")
for place in places():
    with suppress(OSError):
        small = place.is_file() and place.stat().st_size < MAX_BYTES
        if small and word.encode() in place.read_bytes():
            print(place)
print("searched")
