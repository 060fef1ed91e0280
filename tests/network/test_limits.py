"""A limit refuses the one connection, and the proxy goes on."""

import socket
import threading

import pytest

from agentrun.network.proxy.server import ProxyLimits
from network.harness import Running, answer_on, connect_request, echoes
from support.harness import wait_for
from support.servers import TcpServer, read_all, read_exactly, read_head


def test_a_head_over_the_limit_is_a_431_without_waiting_for_its_end(start, echo):
    target = f"allowed.test:{echo.port}"
    proxy = start(Running(target))
    begun = connect_request(target)[:-2] + b"X: "
    for rest in (b"x" * 66_000, b"x" * 66_000 + b"\r\n\r\n", b"x" * 5_000_000):
        answer = proxy.ask(begun + rest)
        assert (answer.status, "64 KiB" in answer.reason) == (431, True)
    with proxy.open(begun + b"x" * 65_000 + b"\r\n\r\n") as sock:
        assert read_head(sock).startswith(b"HTTP/1.1 200 ")


def test_a_servers_head_over_the_limit_is_a_502(start):
    head = b"HTTP/1.1 200 OK\r\nX: %b\r\n\r\n" % (b"x" * 66_000)
    server = start(TcpServer(lambda sock: (read_head(sock), sock.sendall(head))))
    target = f"allowed.test:{server.port}"
    assert start(Running(target)).get(f"http://{target}/").status == 502


def test_a_connection_over_the_limit_is_refused_while_the_others_go_on(start, echo):
    target = f"allowed.test:{echo.port}"
    proxy = start(Running(target, limits=ProxyLimits(connections=3)))
    held = [start(proxy.tunnel(target)) for _ in range(3)]
    answer = proxy.connect(target)
    assert (answer.status, "3 connections" in answer.reason) == (503, True)
    assert read_all(start(proxy.open(b"\x05\x01\x00"))) == b"\x05\xff"
    assert {read_all(sock) for sock in [start(proxy.open()) for _ in range(40)]} == {b""}
    assert all(map(echoes, held))
    assert len(proxy.warnings) == 1
    held[0].close()
    wait_for(lambda: has_room(proxy), "a free place")


def test_host_ports_count_against_the_limit(start, echo):
    limits = ProxyLimits(connections=1)
    proxy = start(Running(f"localhost:{echo.port}", host_port=echo.port, limits=limits))
    held = start(proxy.open())
    assert echoes(held)
    assert read_all(start(proxy.open())) == b""
    assert echoes(held)


def test_a_client_that_stalls_in_its_handshake_is_dropped(start):
    proxy = start(Running(limits=ProxyLimits(handshake_s=0.2)))
    silent, http, socks = (start(proxy.open(data)) for data in (b"", b"GET ht", b"\x05\x02\x00"))
    assert read_all(silent) == b""
    assert answer_on(http).status == 408
    assert read_all(socks) == b""


@pytest.mark.parametrize("request_line", ["CONNECT {}", "GET http://{}/"])
def test_a_silent_server_does_not_keep_the_place_of_a_client_that_left(start, request_line):
    done = threading.Event()
    server = start(TcpServer(lambda _: done.wait(120)))
    target = f"allowed.test:{server.port}"
    proxy = start(Running(target, limits=ProxyLimits(connections=1, half_closed_s=0.1)))
    with proxy.open(f"{request_line.format(target)} HTTP/1.0\r\n\r\n".encode()):
        wait_for(lambda: server.connections, "the connection")
        assert not has_room(proxy)
    wait_for(lambda: has_room(proxy), "a free place")
    done.set()


def test_a_tunnel_may_be_idle_and_a_half_closed_one_may_go_on_talking(start):
    def server(sock):
        read_all(sock)
        for _ in range(30):
            sock.sendall(b".")
            threading.Event().wait(0.1)

    target = f"allowed.test:{start(TcpServer(server)).port}"
    proxy = start(Running(target, limits=ProxyLimits(half_closed_s=1.2)))
    idle, talking = (start(proxy.tunnel(target)) for _ in range(2))
    talking.shutdown(socket.SHUT_WR)
    assert read_all(talking) == b"." * 30
    idle.shutdown(socket.SHUT_WR)
    assert read_exactly(idle, 1) == b"."


def has_room(proxy):
    try:
        return proxy.connect("other.test:443").status == 403
    except ConnectionError:  # too many were being refused to tell each why
        return False
