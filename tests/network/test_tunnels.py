import asyncio
import contextlib
import os
import random
import socket
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentrun.network.proxy.server import Proxy
from agentrun.network.proxy.tunnel import Tunnels
from agentrun.network.rules import NetworkPolicy
from network.harness import Running, connect_request, echoes
from support.servers import TcpServer, read_all, read_exactly, read_head


def test_bytes_that_follow_the_connect_at_once_are_kept(start, echo):
    target = f"allowed.test:{echo.port}"
    sock = start(start(Running(target)).open(connect_request(target) + b"early"))
    assert read_head(sock) == b"HTTP/1.1 200 Connected\r\n\r\n"
    assert read_exactly(sock, 5) == b"early"


def test_a_half_close_passes_through(start):
    server = start(TcpServer(lambda sock: sock.sendall(read_all(sock).upper())))
    target = f"allowed.test:{server.port}"
    sock = start(start(Running(target)).tunnel(target))
    sock.sendall(b"all of it")
    sock.shutdown(socket.SHUT_WR)
    assert read_all(sock) == b"ALL OF IT"


def test_busy_tunnels_keep_their_bytes_apart(start, echo):
    target = f"allowed.test:{echo.port}"
    proxy = start(Running(target))

    def round_trip(seed):
        data = random.Random(seed).randbytes(6_000_000)
        with proxy.tunnel(target) as sock, ThreadPoolExecutor(1) as reader:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 128 * 1024)
            back = reader.submit(read_exactly, sock, len(data))
            sock.sendall(data)
            return back.result() == data

    with ThreadPoolExecutor(12) as pool:
        assert all(pool.map(round_trip, range(12)))


def test_a_client_that_leaves_amid_a_download_leaves_no_bytes_to_the_next(start, echo):
    def flood(sock):
        while True:
            sock.sendall(bytes(1 << 20))

    targets = [f"allowed.test:{server.port}" for server in (start(TcpServer(flood)), echo)]
    proxy = start(Running(*targets))
    for _ in range(10):
        with proxy.tunnel(targets[0]) as sock:
            read_exactly(sock, 100_000)
        with proxy.tunnel(targets[1]) as sock:
            assert echoes(sock)


def connected():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * 1024)
        one = socket.create_connection(listener.getsockname())
        other = listener.accept()[0]
    for sock in (one, other):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 64 * 1024)
        sock.setblocking(False)
    return one, other


@pytest.mark.parametrize("pipes", [0, 4], ids=["copied", "spliced"])
def test_stalled_readers_cost_no_buffer_and_lose_nothing(start, pipes):
    data = random.Random(2).randbytes(1_000_000)

    async def main():
        loop = asyncio.get_running_loop()
        tunnels, clients, tasks = Tunnels(60, max_pipes=pipes), [], []
        for _ in range(50):
            client, near, far, server = map(start, (*connected(), *connected()))
            clients.append(client)
            tasks += [tunnels.join(near, far), loop.sock_sendall(server, data)]
        running = asyncio.gather(*tasks)
        for _ in range(200):
            await asyncio.sleep(0)
        held = tracemalloc.get_traced_memory()[0]
        for client in clients:
            got = bytearray()
            while len(got) < len(data):
                got += await loop.sock_recv(client, 1 << 20)
            assert got == data
        running.cancel()
        await asyncio.wait([running])
        running.exception()
        tunnels.close()
        return held

    tracemalloc.start()
    try:
        held = asyncio.run(main())
    finally:
        tracemalloc.stop()
    assert held < 1024 * 1024 + 50 * 20_000  # the one shared buffer, and each tunnel's tasks


@pytest.mark.parametrize("turns", range(40))
def test_cancelling_at_any_moment_leaves_no_task_and_no_descriptor(turns):
    async def resolver(host):
        return await asyncio.Future() if host == "hangs.test" else ["127.0.0.1"]

    async def main(stack):
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, context: errors.append(context))
        before = set(os.listdir("/dev/fd"))
        server, listener, forwarded = (socket.create_server(("127.0.0.1", 0)) for _ in range(3))
        stack.enter_context(server).setblocking(False)
        port = server.getsockname()[1]
        rules = [f"{host}:{port}" for host in ("localhost", "hangs.test")]
        proxy = Proxy(NetworkPolicy.of(None, rules), {}, lambda _: None, resolver=resolver)
        tasks = [*map(asyncio.create_task, (proxy.serve(listener), proxy.forward(forwarded, port)))]
        for where, data in [
            (forwarded, b"data"),
            (listener, f"GET http://{rules[0]}/ HTTP/1.0\r\n\r\n".encode()),
            (listener, connect_request(rules[0]) + b"data"),
            (listener, connect_request(rules[1])),
            (listener, connect_request("other.test:443")),
            (listener, b"\x05\x01\x00\x05\x01\x00\x03\x09localhost" + port.to_bytes(2)),
            (listener, b"GET ht"),
            (listener, b""),
        ]:
            stack.enter_context(socket.create_connection(where.getsockname())).sendall(data)
        for _ in range(turns + 1):
            await asyncio.sleep(0)
            with contextlib.suppress(BlockingIOError):
                accepted = stack.enter_context(server.accept()[0])
                accepted.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9000000\r\n\r\nbegun")
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        stack.close()
        assert all(task.cancelled() for task in tasks)
        assert asyncio.all_tasks() == {asyncio.current_task()}
        assert set(os.listdir("/dev/fd")) <= before

    errors = []
    with contextlib.ExitStack() as stack:
        asyncio.run(main(stack))
    assert errors == []
