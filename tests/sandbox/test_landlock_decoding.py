"""Landlock's supervisor reads a path or a socket address as the kernel does."""

import ipaddress
import os
import socket
import struct
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

if sys.platform != "linux":
    pytest.skip("Linux only", allow_module_level=True)

from agentrun.sandbox.landlock import resolve
from agentrun.sandbox.landlock.calls import Call
from agentrun.sandbox.landlock.sockets import Sockets

NAMES = [*"dfx.", "..", "", "to-d", "to-f", "up", "absolute", "loop", "dangling", "slash", "é"]
PATHS = st.lists(st.sampled_from(NAMES), min_size=1, max_size=5).map("/".join)
ALLOWED, LISTENER = 8080, 40000


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    """A folder that is deep enough for every `..` to stay among the test's own files."""
    top = tmp_path_factory.mktemp("paths").joinpath(*"123456789")
    (top / "d/d").mkdir(parents=True)
    links = {"to-d": "d", "to-f": "f", "up": "..", "absolute": top / "d", "loop": "loop"}
    for folder in (top, top / "d"):
        (folder / "f").touch()
        for name, target in (links | {"dangling": "x", "slash": "f/"}).items():
            os.symlink(target, folder / name)
    return top


def outcome(find):
    try:
        return find().path
    except OSError as error:
        return error.errno


@given(path=PATHS, follow=st.booleans())
def test_a_path_leads_where_the_kernel_would_lead(top, path, follow):
    call, path = Call(-1, 0, os.getpid()), os.fsencode(f"./{path}")
    start = resolve.Found(os.open(top, os.O_PATH))
    flags = os.O_PATH | (0 if follow else os.O_NOFOLLOW)
    expected = outcome(lambda: resolve.Found(os.open(path, flags, dir_fd=start.descriptor)))
    assert outcome(lambda: resolve.resolve(call, start, path, follow=follow)) == expected
    assert outcome(lambda: resolve._walk(call, start, path, follow)) == expected
    if not follow and isinstance(expected, str):
        parent, name = resolve.resolve_parent(call, start, path)
        assert resolve.Found(os.open(name, flags, dir_fd=parent.descriptor)).path == expected


LOCAL = ["127.0.0.1", "0.0.0.0", "::1", "::"]
HOSTS = st.ip_addresses() | st.sampled_from(
    [*LOCAL, "127.0.0.2", "::ffff:127.0.0.1", "::127.0.0.1"]
).map(ipaddress.ip_address)


@given(HOSTS, st.sampled_from([ALLOWED, LISTENER, 0]), st.integers(3, 40), st.binary(max_size=12))
def test_an_address_is_refused_or_becomes_that_of_agentrun_s_listener(host, port, size, junk):
    """Only bytes are checked: no socket is connected."""
    family = socket.AF_INET if host.version == 4 else socket.AF_INET6
    start = struct.pack("H", family) + port.to_bytes(2) + bytes(4 * (host.version == 6))
    whole = start + host.packed
    is_local = str(getattr(host, "ipv4_mapped", None) or host) in LOCAL
    try:
        address = Sockets(None, {ALLOWED: LISTENER})._checked_port((whole + junk)[:size], None)
    except OSError:
        assert not (is_local and port == ALLOWED and size >= len(whole))
        return
    assert is_local and port == ALLOWED and int.from_bytes(address[2:4]) == LISTENER
    assert address[len(start) : len(whole)].endswith(socket.inet_aton("127.0.0.1"))
