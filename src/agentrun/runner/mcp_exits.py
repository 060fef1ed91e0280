"""Reports MCP servers that exit with an error. Most CLIs go on without them, and say nothing.

Each server's command is started through a shell script in the private HOME, which logs the exit
code. The agent can write to that log, so only the names of the run's own servers are read from it.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from agentrun.plugin import McpServer
from agentrun.sandbox.git.nested import read_start

_SCRIPT = ".agentrun/mcp-server"
_MAX_LOG_BYTES = 1 << 16
#: The files that the private HOME needs.
FILES = {
    _SCRIPT: """\
exec 3<&0
(shift; exec "$@" <&3 3<&-) &
trap 'kill $!; exit 143' HUP INT TERM
wait $! && exit
code=$?
echo "$1 $code" >>"$0.log"
exit $code
"""
}
_FIXES = {126: "make its command executable", 127: "check that its command exists in the sandbox"}


def logging_exits(servers: Mapping[str, McpServer], home: str) -> dict[str, McpServer]:
    """Wrap each server's command in the script. `home` is the private HOME as the agent sees it."""
    return {
        name: replace(
            server,
            command="/bin/sh",
            args=(f"{home}/{_SCRIPT}", name, server.command, *server.args),
        )
        if server.command
        else server
        for name, server in servers.items()
    }


class McpExits:
    def __init__(self, names: Iterable[str], home: str) -> None:
        """`home` is the private HOME on the host."""
        self._running = set(names)
        self._log = f"{home}/{_SCRIPT}.log"

    def new_warnings(self) -> Iterator[str]:
        """Yield one warning for each server that has failed since the last call."""
        if not self._running:
            return
        log = read_start(self._log, _MAX_LOG_BYTES).decode(errors="replace")
        for name, code in re.findall(r"^(\S+) ([0-9]{1,3})$", log, re.MULTILINE):
            if name in self._running:
                self._running.remove(name)
                fix = _FIXES.get(int(code), "run its command with `agentrun exec` to see why")
                yield f"the MCP server {name} exited {code}; {fix}"
