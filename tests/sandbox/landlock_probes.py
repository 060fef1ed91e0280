"""Runs in the sandbox: `landlock_probes.py NAME ARG...` prints each attempt's result as JSON."""

import ctypes
import errno
import fcntl
import json
import os
import resource
import signal
import socket
import struct
import subprocess
import sys
import threading

LIBC = ctypes.CDLL(None, use_errno=True)


def outcome(attempt):
    try:
        attempt()
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"


def c(function, *args):
    words = [ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args]
    if (result := getattr(LIBC, function)(*words)) == -1:
        raise OSError(ctypes.get_errno(), function)
    return result


def dial(address, family=socket.AF_INET):
    with socket.socket(family) as client:
        client.connect(address)


def metadata(path):
    opened = os.open(path, os.O_RDONLY)
    os.symlink(path, link := f"{os.environ['TMPDIR']}/{opened}-link")
    return {
        "chmod": lambda: os.chmod(path, 0o600),
        "chmod through a link": lambda: os.chmod(link, 0o600),
        "chmod through /proc": lambda: os.chmod(f"/proc/self/fd/{opened}", 0o600),
        "fchmod": lambda: os.chmod(opened, 0o600),
        "chown": lambda: os.chown(path, -1, os.getgid()),
        "fchown": lambda: os.chown(opened, -1, os.getgid()),
        "utime": lambda: os.utime(path, (1, 1)),
        "futimens": lambda: os.utime(opened, (1, 2)),
        "setxattr": lambda: os.setxattr(path, "user.note", b"x"),
        "removexattr": lambda: os.removexattr(opened, "user.note"),
        "truncate": lambda: os.truncate(path, 1),
        "open to empty": lambda: os.open(path, os.O_RDONLY | os.O_TRUNC),
        "reopen to write": lambda: os.open(f"/dev/fd/{opened}", os.O_WRONLY),
        "link": lambda: os.link(path, "second-name"),
        "rename": lambda: os.rename(path, "moved"),
    }


def network(port, name):
    port = int(port)
    own = socket.create_server(("127.0.0.2", port))
    anywhere, abstract = socket.create_server(("0.0.0.0", 0)), socket.socket(socket.AF_UNIX)
    abstract.bind(f"\0{name}-own")
    abstract.listen()
    # These two have the host's names, but take none of its connections.
    other_kind = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    other_kind.bind(f"\0{name}")
    other_kind.listen()
    has_ipv6 = socket.has_dualstack_ipv6()
    ipv6 = has_ipv6 and socket.create_server(("::", port), family=socket.AF_INET6)
    unix = socket.create_server("s", family=socket.AF_UNIX)
    proxy = int(os.environ["HTTP_PROXY"].rpartition(":")[2])
    udp, pair = socket.socket(type=socket.SOCK_DGRAM), socket.socketpair(type=socket.SOCK_DGRAM)
    host = ("127.0.0.1", port)

    def only_loopback():
        assert anywhere.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16) == b"lo\0"
        anywhere.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"")

    def free_port():
        with socket.socket() as first:
            first.bind(("127.0.0.1", 0))
            address = first.getsockname()
        socket.socket().bind(address)

    return {
        "own server": lambda: dial(own.getsockname()),
        "own server on every address": lambda: dial(anywhere.getsockname()),
        "own abstract socket": lambda: dial(abstract.getsockname(), socket.AF_UNIX),
        "own socket file": lambda: dial(unix.getsockname(), socket.AF_UNIX),
        "a port that it has closed": free_port,
        "datagram pair": lambda: (pair[0].send(b"a"), pair[1].recv(9)),
        "interfaces": socket.if_nameindex,
        "proxy": lambda: dial(("127.0.0.1", proxy)),
        "proxy's port elsewhere": lambda: dial(("127.0.0.3", proxy)),
        "host's server": lambda: (dial(host), ipv6),
        "host's server as 0.0.0.0": lambda: dial(("0.0.0.0", port)),
        "host's abstract socket": lambda: (dial(f"\0{name}", socket.AF_UNIX), other_kind),
        "fast open": lambda: socket.socket().sendto(b"x", socket.MSG_FASTOPEN, host),
        "multipath": lambda: socket.socket(proto=262),
        "datagram": lambda: udp.sendto(b"x", host),
        "unix datagram": lambda: socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM),
        "leaving loopback": only_loopback,
    }


def flipping(buffer, values):
    """Keep rewriting the buffer from another thread."""

    def flip():
        while True:
            for value in values:
                ctypes.memmove(buffer, value, len(value))

    threading.Thread(target=flip, daemon=True).start()


def races(port):
    """Each is tried until both of its values have been seen often."""
    own = socket.create_server(("127.0.0.2", int(port)), backlog=4096)
    start = struct.pack("H", socket.AF_INET) + int(port).to_bytes(2)
    address, path = ctypes.create_string_buffer(16), ctypes.create_string_buffer(16)
    flipping(address, [start + bytes((127, 0, 0, last)) for last in (1, 2)])
    flipping(path, [b"public", b"secret"])

    def connect():
        with socket.socket() as client:
            c("connect", client.fileno(), address, 16)
            own.accept()[0].close() if client.getpeername() == own.getsockname() else None

    def read():
        with open(c("open", path, os.O_RDONLY)) as file:
            assert file.read() == "public"

    def often(attempt):
        seen = []
        while min(seen.count("ok"), len(seen) - seen.count("ok")) < 100:
            seen.append(outcome(attempt))

    sys.setswitchinterval(1e-5)
    return {"connect": lambda: often(connect), "open": lambda: often(read)}


def processes(pid, zombie, segment, terminal):
    """`pid` is a process of the test's. The signal that it is sent has no effect."""
    pid, quiet = int(pid), signal.SIGWINCH
    child = subprocess.Popen(["sleep", "999"], start_new_session=True)
    byte = ctypes.create_string_buffer(1)
    span = struct.pack("PQ", ctypes.addressof(byte), 1)

    def on(name, target):
        return {
            f"signal {name}": lambda: os.kill(target, quiet),
            f"signal the group of {name}": lambda: os.killpg(target, quiet),
            f"limit {name}": lambda: resource.prlimit(target, resource.RLIMIT_CORE, (0, 0)),
            f"renice {name}": lambda: os.setpriority(os.PRIO_PROCESS, target, 19),
            f"environment of {name}": lambda: open(f"/proc/{target}/environ").close(),
            f"command line of {name}": lambda: open(f"/proc/{target}/cmdline").close(),
            f"memory of {name}": lambda: open(f"/proc/{target}/mem", "r+b").close(),
            f"files of {name}": lambda: open(f"/proc/{target}/fd/0").close(),
            f"trace {name}": lambda: c("ptrace", 0x4206, target, 0, 0),
        }

    return {
        **on("its child", child.pid),
        **on("the host's", pid),
        **on("the host's supervisor", os.getppid()),
        "signal the group of the host's zombie": lambda: os.killpg(int(zombie), quiet),
        "read the host's memory": lambda: c("process_vm_readv", pid, span, 1, span, 1, 0),
        "the host's shared memory": lambda: c("shmctl", int(segment), 0, 0),
        "the host's terminal": lambda: os.open(terminal, os.O_RDWR | os.O_NOCTTY),
        "its own shared memory": lambda: c("shmctl", c("shmget", 0, 4096, 0o600), 0, 0),
        "its own terminal": lambda: os.open(os.ttyname(os.openpty()[1]), os.O_RDWR),
    }


def filtered():
    keyctl, bpf, perf, fault = {"x86_64": (250, 321, 298, 323)}.get(
        os.uname().machine, (219, 280, 241, 282)
    )
    return {
        "keyctl": lambda: c("syscall", keyctl, -1, 0, 0),
        "bpf": lambda: c("syscall", bpf, -1, 0, 0),
        "perf_event_open": lambda: c("syscall", perf, 0, 0, 0, 0, -1),
        "userfaultfd": lambda: c("syscall", fault, 1),
        "io_uring_setup": lambda: c("syscall", 425, 0, 0),
        "TIOCSTI": lambda: fcntl.ioctl(os.pipe()[0], 0x5412, b"x"),
        "packet socket": lambda: socket.socket(socket.AF_PACKET, socket.SOCK_RAW),
    }


if __name__ == "__main__":
    attempts = globals()[sys.argv[1]](*sys.argv[2:])
    print(json.dumps({name: outcome(attempt) for name, attempt in attempts.items()}), flush=True)
    os._exit(0)
