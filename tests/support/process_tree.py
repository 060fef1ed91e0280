"""Kills a process that a test started, as thoroughly as an MCP host or a supervisor would."""

import os
import signal
import subprocess
from contextlib import suppress


def kill_tree(leader):
    """SIGKILL a group's leader, all its descendants, and every group that one of them is in."""
    table = subprocess.check_output(["ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid="])
    rows = [tuple(map(int, row.split())) for row in table.splitlines()]
    tree = {leader}
    while children := {pid for pid, parent, _ in rows if parent in tree} - tree:
        tree |= children
    groups = {group for pid, _, group in rows if pid in tree}
    assert leader in groups and os.getpgrp() not in groups
    for group in groups:
        with suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)
