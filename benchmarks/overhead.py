"""Measures the proxy, streaming and translation. Usage: `benchmarks/run.sh overhead`."""

import json
import os
import socket
import ssl
import sys
import time
from functools import partial

import trustme
from bench import AGENTRUN, RESULT, Machine, claude_stream, main, medians, report, serving

#: Not 127.0.0.1, because both tools would forward that port instead of proxying it.
ORIGIN = "127.0.0.2"
GIB = 1 << 30
CHUNKS = 500
#: Reads a streamed answer whose chunks contain their send time, and prints the median delay.
READER = f"""
import json, os, statistics, time, urllib.request
url, key = os.environ["ANTHROPIC_BASE_URL"], os.environ["ANTHROPIC_API_KEY"]
request = urllib.request.Request(url + "/v1/messages", b"{{}}", {{"x-api-key": key}})
seen = [(time.monotonic_ns(), line) for line in urllib.request.urlopen(request)]
delays = [at - int(json.loads(line[5:])["delta"]["text"]) for at, line in seen if b"text" in line]
assert len(delays) == {CHUNKS}
print(json.dumps({{**json.loads('{RESULT}'), "result": statistics.median(delays).__str__()}}))
"""


def download(machine: Machine) -> None:
    """Download 1 GiB through each proxy, timed by curl inside the sandbox."""
    block = os.open(machine.root / "block", os.O_RDWR | os.O_CREAT)
    os.write(block, os.urandom(1 << 24))

    def send(client: socket.socket) -> None:
        client.recv(1 << 16)
        client.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n" % GIB)
        sent = 0
        while sent < GIB:
            sent += os.sendfile(client.fileno(), block, sent % (1 << 24), 1 << 24)

    def once(argv: list[str]) -> float:
        size, seconds = machine.output(["sh", "-c", '"$@"; true', "sh", *argv]).split()
        # srt now and then drops the last few kB, which hardly changes its time.
        assert int(size) >= (GIB if argv[0] == AGENTRUN else GIB - (1 << 20))
        return float(seconds)

    with serving(send, ORIGIN) as port:
        tools = {
            "agentrun": [AGENTRUN, "exec", "--allow-host", f"{ORIGIN}:{port}", "--"],
            "srt": machine.srt(ORIGIN),
        }
        for what, flags in (("CONNECT", ["--proxytunnel"]), ("plain HTTP", [])):
            curl = ["curl", "-sf", "--noproxy", "", *flags, "-o", "/dev/null"]
            curl += ["-w", "%{size_download} %{time_total}", f"http://{ORIGIN}:{port}/"]
            took = medians(5, {name: partial(once, argv + curl) for name, argv in tools.items()})
            report(f"1 GiB by {what}", took["agentrun"], took["srt"], "s")


def chunk(machine: Machine) -> None:
    """Measure the delay of streamed chunks from a TLS server, direct and through the gateway."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(str(machine.root / "ca.pem"))

    def stream(plain: socket.socket) -> None:
        def send(event: bytes) -> None:
            client.sendall(b"%x\r\ndata: %b\n\n\r\n" % (len(event) + 8, event))

        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with context.wrap_socket(plain, server_side=True) as client:
            while not client.recv(1 << 16).endswith(b"{}"):
                pass
            client.sendall(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")
            for _ in range(CHUNKS):
                time.sleep(0.002)
                send(b'{"type":"content_block_delta","delta":{"text":"%d"}}' % time.monotonic_ns())
            send(b'{"type":"message_stop"}')
            client.sendall(b"0\r\n\r\n")

    with serving(stream) as port:
        env = {"ANTHROPIC_BASE_URL": f"https://127.0.0.1:{port}"}
        env["SSL_CERT_FILE"] = str(machine.root / "ca.pem")

        def once(argv: list[str]) -> float:
            return float(json.loads(machine.output(argv, env).splitlines()[-1])["result"]) / 1e6

        through = machine.fake(READER, os.path.realpath(sys.executable))
        direct = [str(machine.root / "fake/claude")]
        ms = medians(5, {"direct": partial(once, direct), "through": partial(once, through)})
    print(f"a streamed chunk: {ms['through'] - ms['direct']:.2f} ms added to {ms['direct']:.2f} ms")


def translate(machine: Machine) -> None:
    """Time whole processes, minus their time for an empty stream. agentrun also redacts a key."""
    (machine.cwd / "full").write_text(claude_stream(100_000))
    (machine.cwd / "empty").write_text(claude_stream(0))
    loop = "for line in open(os.environ['F'], 'rb'): write(json.dumps(json.loads(line)) + '\\n')"
    bare = [sys.executable, "-c", f"import json, os, sys; write = sys.stdout.write\n{loop}"]
    ours = [*machine.fake('cat "$F"'), "--env", "F", "--base-url", "http://127.0.0.1:9"]
    assert machine.output(ours, {"F": "full"}).count("\n") == 100_003
    quiet = ["sh", "-c", '"$@" > /dev/null', "sh"]
    took = medians(
        7,
        {
            (name, file): partial(machine.seconds, quiet + argv, {"F": file})
            for name, argv in (("ours", ours), ("bare", bare))
            for file in ("full", "empty")
        },
    )
    ours_s, bare_s = (took[name, "full"] - took[name, "empty"] for name in ("ours", "bare"))
    report("100,000 events", ours_s, bare_s, "s", "json.loads and json.dumps")


if __name__ == "__main__":
    main([download, chunk, translate])
