import asyncio
import contextlib
import io
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.network import socks
from network.harness import Running, echoes
from support.servers import TcpServer, closed_port, has_ipv6, read_all, read_exactly

GREETING = b"\x05\x01\x00"
IPV4 = b"\x01\x7f\x00\x00\x01"
IPV6 = b"\x04" + bytes(15) + b"\x01"


def test_a_target_given_as_an_ipv4_address(start, echo):
    proxy = start(Running(f"127.0.0.1:{echo.port}"))
    code, sock = proxy.socks(IPV4, echo.port)
    assert (code, echoes(start(sock))) == (0, True)
    assert start(Running(mode="full")).socks_code(IPV4, echo.port) == 2


@pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6")
def test_a_target_given_as_an_ipv6_address(start):
    echo = start(TcpServer(host="::1"))
    code, sock = start(Running(f"[::1]:{echo.port}")).socks(IPV6, echo.port)
    assert (code, echoes(start(sock))) == (0, True)


def test_only_connect_is_served(start, echo):
    proxy = start(Running(f"127.0.0.1:{echo.port}"))
    assert [proxy.socks_code(IPV4, echo.port, command) for command in (2, 3)] == [7, 7]
    assert echo.connections == 0


def test_a_client_that_insists_on_a_login_is_told_so(start):
    assert read_all(start(start(Running()).open(b"\x05\x01\x02"))) == b"\x05\xff"


def test_the_reply_tells_a_closed_port_from_an_unknown_name_and_a_bad_one(start):
    port = start(closed_port())
    proxy = start(Running(f"allowed.test:{port}", f"unknown.test:{port}"))
    hosts = ("allowed.test", "unknown.test", "allowed.test\0.other.test", "")
    assert [proxy.socks_code(host, port) for host in hosts] == [5, 4, 1, 1]


def test_the_handshake_may_be_cut_anywhere_and_data_may_follow_at_once(start, echo):
    proxy = start(Running(f"allowed.test:{echo.port}"))
    whole = b"\x05\x02\x02\x00\x05\x01\x00\x03\x0callowed.test" + echo.port.to_bytes(2) + b"early"

    @given(st.sets(st.integers(1, len(whole) - 1)).map(sorted))
    def check(cuts):
        with proxy.open() as sock:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for begin, end in zip([0, *cuts], [*cuts, None], strict=True):
                sock.sendall(whole[begin:end])
            assert read_exactly(sock, 17) == b"\x05\x00\x05\x00\x00\x01" + bytes(6) + b"early"

    check()


def test_no_bytes_get_past_a_policy_that_allows_nothing(start):
    proxy = start(Running(names={}))
    name = st.binary(max_size=20).map(lambda name: b"\x03%c%bPP" % (len(name), name))
    beginnings = st.sampled_from([b"\x05", GREETING, GREETING + b"\x05\x01\x00"])

    @given(beginnings, st.binary(max_size=24) | name | st.just(IPV4 + b"PP"))
    def check(beginning, rest):
        said = b""
        with proxy.open(beginning + rest) as sock, contextlib.suppress(OSError):  # reset
            sock.shutdown(socket.SHUT_WR)
            said = read_all(sock)
        assert len(said) in (0, 2, 12)
        assert said[2:4] != b"\x05\x00"

    check()
    assert {reason for _, _, reason in proxy.verdicts} == {"not_allowed"}
    assert proxy.looked_up == []


@given(
    st.integers(0, 255),
    st.ip_addresses().map(str) | st.from_regex(r"[a-z][a-z.]{0,254}", fullmatch=True),
    st.integers(0, 65535),
)
def test_a_message_reads_back_and_leaves_what_follows(code, host, port):
    stream = io.BytesIO(socks.message(code, host, port) + b"rest")

    async def read(count):
        return stream.read(count)

    assert asyncio.run(socks.read_message(read)) == (code, host, port)
    assert stream.read() == b"rest"
