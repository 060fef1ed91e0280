"""HTTP, CONNECT and SOCKS clients get the same decision and the same event."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

from agentrun.network.client.outbound import Outbound
from agentrun.network.proxy.egress import MAX_REMEMBERED, ConnectionDenied, Egress
from agentrun.network.rules import NetworkPolicy
from network.harness import Running, echoes
from support.servers import TcpServer, WebServer, closed_port, has_ipv6, read_all, read_head


def by_http(proxy, host, port):
    return proxy.get(f"http://{f'[{host}]' if ':' in host else host}:{port}/").status


def by_connect(proxy, host, port):
    target = f"{f'[{host}]' if ':' in host else host}:{port}"
    with proxy.open(f"CONNECT {target} HTTP/1.0\r\n\r\n".encode()) as sock:
        return _page_status(sock) if (status := _status(read_head(sock))) == 200 else status


def by_socks(proxy, host, port):
    code, sock = proxy.socks(host, port)
    with sock:
        return _page_status(sock) if code == 0 else {2: 403, 4: 502, 5: 502}[code]


def _page_status(sock):
    sock.sendall(b"GET / HTTP/1.0\r\n\r\n")
    return _status(read_all(sock))


def _status(answer):
    return int(answer.split()[1])


each_way = pytest.mark.parametrize("reach", [by_http, by_connect, by_socks])


@each_way
def test_an_allowed_host_is_reached_and_reported_once(start, web, reach):
    proxy = start(Running(f"allowed.test:{web.port}"))
    assert [reach(proxy, host, web.port) for host in ("allowed.test", "ALLOWED.test.")] == [200] * 2
    assert len(web.requests) == 2
    assert proxy.verdicts == [("allowed.test", web.port, None)]


@each_way
def test_another_host_or_port_is_refused_without_a_look_up(start, web, reach):
    other = start(WebServer())
    proxy = start(Running(f"allowed.test:{web.port}"))
    targets = [("other.test", web.port), ("allowed.test", other.port), ("127.0.0.1", web.port)]
    assert {reach(proxy, *target) for target in targets * 2} == {403}
    assert proxy.verdicts == [(*target, "not_allowed") for target in targets]
    assert (proxy.looked_up, web.connections, other.connections) == ([], 0, 0)


@each_way
def test_the_loopback_is_refused_under_full_in_any_spelling(start, web, reach):
    proxy = start(Running(mode="full"))
    hosts = ("allowed.test", "localhost", "127.0.0.1", "2130706433", "0x7f.1", "::ffff:127.0.0.1")
    assert {reach(proxy, host, web.port) for host in hosts} == {403}
    assert proxy.verdicts == [(host, web.port, "private_address") for host in hosts[:3]]
    assert web.connections == 0


@each_way
def test_a_private_address_is_refused_by_a_wildcard_and_allowed_by_name(start, web, reach):
    wildcard = start(Running(f"*.wild.test:{web.port}"))
    assert reach(wildcard, "a.wild.test", web.port) == 403
    assert wildcard.verdicts == [("a.wild.test", web.port, "private_address")]
    assert web.connections == 0
    exact = start(Running(f"*.wild.test:{web.port}", f"a.wild.test:{web.port}"))
    assert reach(exact, "a.wild.test", web.port) == 200


@each_way
@pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6")
def test_ipv6(start, reach):
    web = start(WebServer(host="::1"))
    names = {"::1": ["::1"], "six.test": ["::1"]}
    proxy = start(Running(f"[::1]:{web.port}", f"six.test:{web.port}", names=names))
    assert [reach(proxy, host, web.port) for host in ("0:0::1", "six.test")] == [200, 200]
    assert reach(start(Running(mode="full")), "::1", web.port) == 403


@each_way
def test_an_allowed_host_that_cannot_be_reached_is_no_refusal(start, reach):
    port = start(closed_port())
    proxy = start(Running(f"allowed.test:{port}", f"unknown.test:{port}"))
    assert [reach(proxy, host, port) for host in ("allowed.test", "unknown.test")] == [502, 502]
    assert proxy.verdicts == [("allowed.test", port, None), ("unknown.test", port, None)]


def test_a_refusal_names_its_cause_and_the_flag_in_the_status_line_and_the_body(start, web):
    target = f"other.test:{web.port}"
    for mode, reason in (("none", "not_allowed"), ("full", "private_address")):
        answer = start(Running(mode=mode)).connect(target)
        assert answer.reason.endswith(f"({reason}); add --allow-host {target}")
        assert answer.body.decode() == f"{answer.reason}\n"


def test_a_host_port_carries_any_protocol(start):
    server = start(TcpServer(lambda sock: sock.sendall(b"220 the server speaks first\r\n")))
    proxy = start(Running(f"localhost:{server.port}", host_port=server.port))
    for _ in range(2):
        assert read_all(start(proxy.open())) == b"220 the server speaks first\r\n"
    assert proxy.verdicts == [("localhost", server.port, None)]


def test_a_host_port_works_once_its_server_is_up(start):
    with closed_port() as port:
        proxy = start(Running(f"localhost:{port}", host_port=port))
        assert read_all(start(proxy.open())) == b""
    start(TcpServer(port=port))
    assert echoes(start(proxy.open()))


def test_a_port_without_a_rule_is_not_forwarded(start, echo):
    proxy = start(Running(host_port=echo.port))
    assert read_all(start(proxy.open())) == b""
    assert echo.connections == 0


def test_a_flood_of_hosts_is_reported_whole_but_not_remembered_whole():
    async def no_name(host):
        raise OSError

    async def flood(hosts):
        for host in hosts:
            with pytest.raises(ConnectionDenied):
                await egress.open(host, 443)

    events = []
    egress = Egress(NetworkPolicy.of(None, []), Outbound({}, resolver=no_name), events.append)
    hosts = [f"h{number}.test" for number in range(MAX_REMEMBERED + 1)]
    asyncio.run(flood([*hosts, hosts[1], hosts[-1], hosts[0]]))
    assert [event.host for event in events] == [*hosts, hosts[0]]


@pytest.mark.sandbox
@pytest.mark.skipif(sys.platform != "linux", reason="needs a network namespace")
def test_of_a_names_addresses_only_the_checked_public_ones_are_dialled():
    seal = ["bwrap", "--unshare-all", "--uid", "0", "--cap-add", "CAP_NET_ADMIN"]
    seal += ["--ro-bind", "/", "/", "--proc", "/proc"]
    script = Path(__file__).with_name("sealed.py")
    said = subprocess.check_output([*seal, sys.executable, script], env={})
    assert json.loads(said) == {
        "public": "reached the public address",
        "by address": "reached the public address",
        "mixed": "reached the public address",
        "rebinding": "reached the public address",
        "rebinding, again": "private_address",
        "this machine": "private_address",
        "look-ups of the rebinding name": 2,
    }
