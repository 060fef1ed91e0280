"""Renders a policy as a profile for macOS's sandbox-exec. Not yet run on macOS.

No path is part of the profile's text: each is a parameter, so none can be read as a rule.

Seatbelt takes the last rule that matches, except that a rule for one operation beats a later one
for its family (`file-write*`). So every path's rule names the same operations, folders come before
their contents, and the narrower operations come last.
"""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from agentrun.sandbox.policy import BLOCKED, Access, Policy

PROGRAM = "/usr/bin/sandbox-exec"  # never from PATH, which may lead into the project

_SYSTEM = """\
(version 1)
(deny default)

; The default does not cover these. Other processes' environments contain the keys.
(deny process-info* file-link)
; F_MAKECOMPRESSED and F_TRANSFEREXTENTS alter a file that is open only for reading.
(deny system-fcntl (fcntl-command 80 110))

(allow process-exec process-fork)
(allow process-info* (target same-sandbox))
(allow signal (target same-sandbox))
(allow mach-priv-task-port (target same-sandbox))

; By name, because the family also exposes every process's arguments and environment.
(allow sysctl-read
  (sysctl-name-prefix "hw.")
  (sysctl-name-prefix "machdep.cpu.")
  (sysctl-name-prefix "kern.os")
  (sysctl-name-prefix "kern.max")
  (sysctl-name-prefix "kern.proc.pid.")
  (sysctl-name-prefix "kern.proc.pgrp.")
  (sysctl-name-prefix "net.routetable.")
  (sysctl-name "kern.argmax")
  (sysctl-name "kern.boottime")
  (sysctl-name "kern.hostname")
  (sysctl-name "kern.ngroups")
  (sysctl-name "kern.secure_kernel")
  (sysctl-name "kern.usrstack64")
  (sysctl-name "kern.version")
  (sysctl-name "sysctl.proc_cputype")
  (sysctl-name "sysctl.proc_translated")
  (sysctl-name "vm.loadavg"))
(allow sysctl-write (sysctl-name "kern.grade_cputype"))

; Not the keychain, the pasteboard, the resolver or whatever launches programs.
; pip and Go cannot check a certificate without trustd.
(allow mach-lookup
  (global-name "com.apple.FSEvents")
  (global-name "com.apple.PowerManagement.control")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.logd")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.trustd.agent"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow ipc-posix-sem)
(allow ipc-posix-shm-read-data (ipc-posix-name "apple.shm.notification_center"))

; Programs read managed preferences at start-up, and some stop if they cannot. Nothing is written.
(allow user-preference-read)
(allow ipc-posix-shm-read* (ipc-posix-name-prefix "apple.cfprefs."))
(allow mach-lookup
  (global-name "com.apple.cfprefsd.daemon")
  (global-name "com.apple.cfprefsd.agent")
  (local-name "com.apple.cfprefsd.agent"))

(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound (local ip "localhost:*"))

; Metadata stays readable everywhere: realpath needs it, and fstat on a redirected stdout.
(allow file-read* file-test-existence file-map-executable)
"""

_LAST = """\
; A clone of a folder would bring along what is denied in it.
(deny file-clone (vnode-type DIRECTORY))

(allow file-write-data file-ioctl
  (literal "/dev/null")
  (literal "/dev/zero")
  (literal "/dev/dtracehelper")
  (literal "/dev/tty")
  (literal "/dev/ptmx")
  (subpath "/dev/fd"))

; Only terminals that were made inside can be opened. An inherited one can be set, not typed into.
(allow pseudo-tty)
(deny file-read-data file-write-data (regex #"^/dev/ttys[0-9]+$"))
(allow file-read-data file-write-data file-write*
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow file-ioctl (regex #"^/dev/ttys[0-9]+$"))
; That is TIOCSTI, as a number: macOS 14.2 rejects a profile with the name.
(deny file-ioctl (ioctl-command 2147578994))
"""

_READ = "file-read-data file-read-xattr"
_WRITE = "file-write* file-link file-clone"


def command(policy: Policy, ports: Sequence[int], argv: Sequence[str]) -> list[str]:
    """Wrap `argv` to run under the policy. It may connect only to these loopback `ports`."""
    policy = policy._replace(writable=(*policy.writable, policy.home, policy.tmp))
    parameters: dict[str, str] = {}

    def param(path: str) -> str:
        name = parameters.setdefault(path, f"PATH_{len(parameters)}")
        return f'(param "{name}")'

    rules = [f'(allow network-outbound (remote tcp "localhost:{port:d}"))' for port in ports]
    for path, access in policy.rules.items():
        rules += _rules_for(param(path), access)
    # Bun, and so Claude Code, opens each folder above its own.
    for folder in map(str, PurePosixPath(policy.cwd).parents):
        if policy.access(folder) in BLOCKED:
            rules.append(f"(allow file-read-data (literal {param(folder)}))")
    # A link put in place of a writable folder would widen the next run's sandbox.
    for path in dict.fromkeys((*policy.writable, *policy.pinned)):
        rules.append(f"(deny file-write-unlink (literal {param(path)}))")
    profile = "\n".join([_SYSTEM, *rules, "", _LAST])
    definitions = [f"-D{name}={path}" for path, name in parameters.items()]
    # Through a shell, so that a missing program exits 127 as it does in the other sandboxes.
    inside = ["/bin/sh", "-c", 'exec "$@"', "agentrun", *argv]
    return [PROGRAM, "-p", profile, *definitions, "--", *inside]


def _rules_for(path: str, access: Access) -> Iterator[str]:
    tree = f"(subpath {path})"
    write = "allow" if access is Access.WRITABLE else "deny"
    yield f"({'deny' if access in BLOCKED else 'allow'} {_READ} {tree})"
    yield f"({write} {_WRITE} {tree})"
    # Reading a socket's folder gives no right to connect: only writing there, or naming it.
    yield f"({write} network-bind network-inbound (local unix-socket {tree}))"
    yield f"({write} network-outbound (remote unix-socket {tree}))"
    if access is Access.READABLE:
        yield f"(allow network-outbound (remote unix-socket (path-literal {path})))"
