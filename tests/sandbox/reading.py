"""Finds out what a sandboxed command can read."""

import sys
from pathlib import Path

SECRET = "made-up-secret-0123456789"
#: Seatbelt cannot show a copy of a file in its place.
SHOWS_COPIES = sys.platform != "darwin"


def readable(cli, paths, *options, **more):
    """The paths in which a command finds `SECRET`. The hidden temp dir is first made readable."""
    search = ["sh", "-c", f'grep -ls {SECRET} "$@"; true', "sh", *paths]
    done = cli.run("exec", "--allow-read", cli.root, *options, "--", *search, **more)
    return list(map(Path, done.expect(0).stdout.splitlines()))
