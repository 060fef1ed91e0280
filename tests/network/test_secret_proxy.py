"""What the proxy does for a secret's host: to requests, to answers and to TLS."""

import base64
import gzip
import http.client
import json
import socket
import ssl
import threading
import zlib
from urllib.parse import quote

import pytest
import zstandard
from cryptography import x509
from hypothesis import given
from hypothesis import strategies as st
from websockets.sync.client import connect
from websockets.sync.server import serve

from agentrun.network.authority import new_identity
from agentrun.network.certificates import pem_bundle
from agentrun.network.rules import parse_rules
from agentrun.network.secrets import HostSecret, Interception, Mask, put_values
from network.harness import Running, answer_on, connect_request
from support.servers import (
    PATIENCE_S,
    CorporateProxy,
    SocksProxy,
    TcpServer,
    WebServer,
    certificate,
    read_all,
    read_head,
)

VALUE = b'made-up/value+0123"<&>?~'
PLACEHOLDER = b"P1aceholder".ljust(len(VALUE), b"x")
BEARER = {"Authorization": f"Bearer {PLACEHOLDER.decode()}"}
HOSTS = ("allowed.test", "other.test", "localhost", "127.0.0.1", "a.localhost")
IDENTITY = new_identity(HOSTS)
TRUSTING = ssl.create_default_context(cadata=IDENTITY.authority_pem.decode())
TRUSTING.verify_flags |= ssl.VERIFY_X509_STRICT


def secret_for(target, value=VALUE, placeholder=PLACEHOLDER, **more):
    (rule,) = parse_rules([target])
    return HostSecret(name="TOKEN", rule=rule, value=value, placeholder=placeholder, **more)


def basic(login):
    return b"Basic " + base64.b64encode(login)


def get(path="/", host="allowed.test", headers=f"Authorization: {BEARER['Authorization']}\r\n"):
    return f"GET {path} HTTP/1.1\r\nHost: {host}\r\n{headers}\r\n".encode()


def answering(answer):
    def serve(sock):
        read_head(sock)
        sock.sendall(answer)

    return serve


def chunked(body, size, headers=b""):
    pieces = (body[at : at + size] for at in range(0, len(body), size))
    chunks = b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces)
    return b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n%b\r\n%b0\r\n\r\n" % (headers, chunks)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """The servers' own TLS context, and the environment that makes the proxy trust it."""
    ca = tmp_path_factory.mktemp("ca") / "ca.pem"
    return certificate(ca, *HOSTS), {"SSL_CERT_FILE": str(ca)}


@pytest.fixture
def site(start, real):
    """Starts a TLS server and a proxy with a secret for it. `open()` is a TLS connection."""

    def site(serve=None, *also_allowed, environ=real[1]):
        server = start(TcpServer(serve, tls=real[0]) if serve else WebServer(tls=real[0]))
        server.target = f"allowed.test:{server.port}"
        interception = Interception([secret_for(server.target)], IDENTITY)
        rules = (server.target, *also_allowed)
        proxy = server.proxy = start(Running(*rules, environ=environ, interception=interception))
        server.open = lambda: start(secured(proxy.tunnel(server.target)))
        return server

    return site


def secured(sock, host="allowed.test"):
    return TRUSTING.wrap_socket(sock, server_hostname=host)


def ask(sock, request=None, method="GET"):
    sock.sendall(request or get())
    return answer_on(sock, method)


def test_the_value_goes_into_headers_only_and_one_connection_carries_many_requests(site):
    server = site()
    sock, text = server.open(), PLACEHOLDER.decode()
    headers = f"X-Key: a {text} b\r\nAuthorization: {basic(b'me:' + PLACEHOLDER).decode()}\r\n"
    post = f"POST /?t={text} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(text)}\r\n{headers}\r\n"
    assert [ask(sock, each).body for each in (get(), (post + text).encode())] == [b"hello\n"] * 2
    first, second = server.requests
    assert first.headers["Authorization"] == f"Bearer {VALUE.decode()}"
    assert second.headers["Authorization"] == basic(b"me:" + VALUE).decode()
    assert second.headers["X-Key"] == f"a {VALUE.decode()} b"
    assert (second.target, second.body) == (f"/?t={text}", PLACEHOLDER)
    assert server.connections == 1 and server.proxy.warnings == []


def test_pipelined_requests_and_large_bodies_pass_unchanged(site):
    server, large = site(), bytes(range(256)) * 8192 + VALUE[:5]
    server.pages["/large"] = large
    sock = server.open()
    put = b"PUT / HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%b" % (len(large), large)
    sock.sendall(put + get() + get("/large", headers="Connection: close\r\n"))
    received = read_all(sock)
    assert received.count(b"HTTP/1.1 200") == 3 and received.endswith(b"\r\n\r\n" + large)
    assert server.requests[0].body == large


def test_the_client_cannot_choose_another_site_on_the_same_server(site):
    server = site()
    assert ask(server.open(), get(host="other.test")).status == 200
    assert ask(server.open(), get("https://other.test/")).status == 400
    assert ask(server.open(), b"TRACE / HTTP/1.1\r\nHost: x\r\n\r\n").status == 501
    assert [each.headers["Host"] for each in server.requests] == [server.target]


def test_another_host_or_port_keeps_its_own_tls_and_gets_the_placeholder(site, start, real):
    other = start(WebServer(tls=real[0]))
    targets = [f"other.test:{other.port}", f"allowed.test:{other.port}"]
    proxy = site(None, *targets).proxy
    end_to_end = ssl.create_default_context(cafile=real[1]["SSL_CERT_FILE"])
    for target in targets:
        host = target.partition(":")[0]
        ask(start(end_to_end.wrap_socket(proxy.tunnel(target), server_hostname=host)))
    assert [each.headers["Authorization"] for each in other.requests] == [*BEARER.values()] * 2


@pytest.mark.parametrize("fault", ["unknown authority", "another name"])
def test_a_server_that_is_not_verified_is_sent_nothing(start, tmp_path, fault):
    name = "other.test" if fault == "another name" else "allowed.test"
    server = start(WebServer(tls=certificate(tmp_path / "ca.pem", name)))
    environ = {"SSL_CERT_FILE": str(tmp_path / "ca.pem")} if fault == "another name" else {}
    interception = Interception([secret_for(target := f"allowed.test:{server.port}")], IDENTITY)
    proxy = start(Running(target, environ=environ, interception=interception))
    answer = ask(start(secured(proxy.tunnel(target))))
    assert answer.status == 502 and server.requests == []
    (warning,) = proxy.warnings
    assert warning.startswith(f"no TLS connection to {target}") and warning in answer.reason


def test_a_client_that_does_not_trust_the_run_draws_a_warning(site):
    server = site()
    with pytest.raises(ssl.SSLCertVerificationError), server.proxy.tunnel(server.target) as sock:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(sock, server_hostname="allowed.test")
    assert ask(server.open()).status == 200
    assert "$SSL_CERT_FILE" in server.proxy.warnings[0]


def test_every_way_through_the_proxy_gets_the_value(site, start):
    server = site()
    code, sock = server.proxy.socks("ALLOWED.test.", server.port)
    assert code == 0 and ask(start(secured(sock))).status == 200
    assert server.proxy.ask(get(f"https://{server.target}/")).status == 200

    # A client may send its TLS hello before it has the answer to CONNECT.
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    tls = TRUSTING.wrap_bio(incoming, outgoing, server_hostname="allowed.test")
    with pytest.raises(ssl.SSLWantReadError):
        tls.do_handshake()
    sock = start(server.proxy.open(connect_request(server.target) + outgoing.read()))
    read_head(sock)
    for step in (tls.do_handshake, lambda: tls.write(get()), tls.read):
        while True:
            try:
                result = step()
                break
            except ssl.SSLWantReadError:
                sock.sendall(outgoing.read())
                assert incoming.write(sock.recv(1 << 16))
    assert result.startswith(b"HTTP/1.1 200")
    sent = [each.headers["Authorization"] for each in server.requests]
    assert sent == [f"Bearer {VALUE.decode()}"] * 3


@pytest.mark.parametrize(("kind", "scheme"), [(CorporateProxy, "http"), (SocksProxy, "socks5h")])
def test_behind_a_corporate_proxy(start, real, kind, scheme):
    server = start(WebServer(tls=real[0]))
    parent = start(kind({"allowed.test:443": server.port}, login="me:word"))
    environ = {"HTTPS_PROXY": f"{scheme}://me:word@127.0.0.1:{parent.port}", **real[1]}
    interception = Interception([secret_for("allowed.test")], IDENTITY)
    proxy = start(Running("allowed.test", environ=environ, interception=interception))
    assert ask(start(secured(proxy.tunnel("allowed.test:443")))).status == 200
    (request,) = server.requests
    assert request.headers["Authorization"] == f"Bearer {VALUE.decode()}"
    assert request.headers["Host"] == "allowed.test" and len(parent.seen) == 1


@pytest.mark.parametrize("chosen", [False, True])
def test_plain_http_to_another_machine_carries_a_value_only_by_choice(start, chosen):
    server = start(WebServer({"/": VALUE}))
    secret = secret_for(target := f"allowed.test:{server.port}", plain_http=chosen)
    proxy = start(Running(target, interception=Interception([secret], IDENTITY)))
    answers = [proxy.ask(get(f"http://{target}/")), ask(start(proxy.tunnel(target)))]
    assert [each.status for each in answers] == [200 if chosen else 403] * 2
    assert len(server.requests) == 2 * chosen
    assert chosen or b"TOKEN is not sent to allowed.test over plain HTTP" in answers[0].body
    assert proxy.get(f"http://{target}/").body == PLACEHOLDER


@pytest.mark.parametrize("tls", [False, True])
def test_a_forwarded_port_gets_the_value_under_its_own_names_only(start, real, tls):
    server = start(WebServer(tls=real[0] if tls else None))
    interception = Interception([secret_for(target := f"localhost:{server.port}")], IDENTITY)
    options = {"environ": real[1], "interception": interception, "host_port": server.port}
    proxy = start(Running(target, **options))
    statuses = []
    for host in ("localhost", "127.0.0.1", "a.localhost", "other.test"):
        sock = start(secured(proxy.open(), host) if tls else proxy.open())
        statuses.append(ask(sock, get(host=host)).status)
    assert statuses == [200, 200, 200, 421]
    sent = [each.headers["Authorization"].encode()[7:] for each in server.requests]
    assert sent == [VALUE, VALUE, PLACEHOLDER]


def test_the_value_is_removed_from_every_part_of_an_answer(site):
    body = b"<%b>" % VALUE
    head = b"HTTP/1.1 103 %b\r\nLink: %b\r\n\r\nHTTP/1.1 401 %b\r\nX-Echo: %b\r\n" % ((VALUE,) * 4)
    trailer = chunked(body, 1).partition(b"\r\n")[2][:-2] + b"X-Last: %b\r\n\r\n" % VALUE
    sock = site(answering(head + trailer)).open()
    sock.sendall(get())
    received = read_all(sock)
    assert received.count(PLACEHOLDER) == 5 and b"made-up" not in received


def deflate(data):
    stream = zlib.compressobj(wbits=-15)
    return stream.compress(data) + stream.flush()


@pytest.mark.parametrize(
    ("coding", "compress"),
    [
        (b"identity", bytes),
        (b"GZIP", gzip.compress),
        (b"deflate", zlib.compress),
        (b"deflate", deflate),
        (b"zstd", zstandard.compress),
    ],
)
@pytest.mark.parametrize("framing", ["chunks", "length", "close"])
def test_the_value_is_removed_from_a_compressed_body(site, coding, compress, framing):
    body, header = compress(b"one %b two %b" % (VALUE, VALUE)), b"Content-Encoding: %b\r\n" % coding
    length = b"Content-Length: %d\r\n" % len(body) if framing == "length" else b""
    whole = b"HTTP/1.1 200 OK\r\n%b%b\r\n%b" % (header, length, body)
    answer = ask(site(answering(chunked(body, 3, header) if framing == "chunks" else whole)).open())
    assert answer.body == b"one %b two %b" % (PLACEHOLDER, PLACEHOLDER)
    assert answer.headers.get("Content-Encoding", "identity") == "identity"


@pytest.mark.parametrize("header", [b"br", b"gzip, gzip", b"gzip\r\nContent-Encoding: gzip"])
def test_an_answer_that_cannot_be_read_is_withheld(site, header):
    body = gzip.compress(gzip.compress(VALUE))
    server = site(answering(chunked(body, 99, b"Content-Encoding: %b\r\n" % header)))
    assert ask(server.open()).status == 502 and "withheld" in server.proxy.warnings[0]


def test_an_unknown_coding_is_not_quoted_with_the_value(site):
    server = site(answering(chunked(b"x", 1, b"Content-Encoding: %b\r\n" % VALUE)))
    assert b"made-up" not in ask(server.open()).body + server.proxy.warnings[0].encode()


def test_an_answer_that_is_cut_short_stays_incomplete(site):
    sock = site(answering(chunked(b"some " + VALUE[:12], 99)[:-5])).open()
    with pytest.raises((http.client.IncompleteRead, ConnectionError, ssl.SSLError)) as caught:
        ask(sock)
    assert b"made-up" not in getattr(caught.value, "partial", b"")


@pytest.mark.parametrize(
    ("headers", "accepted"),
    [
        ("Accept-Encoding: br, GZIP;q=0.5, *\r\nAccept-Encoding: zstd\r\n", "GZIP;q=0.5, zstd"),
        ("Accept-Encoding: br\r\n", "identity"),
        ("", "identity"),
        ("Accept-Encoding: gzip\r\nRange: bytes=1-\r\n", "identity"),
    ],
)
def test_the_server_is_offered_only_codings_that_can_be_read(site, headers, accepted):
    server = site()
    ask(server.open(), get(headers=headers))
    assert server.requests[0].headers.get_all("Accept-Encoding") == [accepted]


def test_a_basic_header_that_the_server_returns_can_be_used_again(site):
    ours, theirs = basic(b"me:" + PLACEHOLDER), basic(b"me:" + VALUE)
    sock = site(answering(chunked(b'{"Authorization": "%b"}' % theirs, 7))).open()
    answer = ask(sock, get(headers=f"Authorization: {ours.decode()}\r\n"))
    assert json.loads(answer.body) == {"Authorization": ours.decode()}


def test_a_stream_is_passed_on_as_it_comes_and_ends_when_the_client_leaves(site):
    left = threading.Event()

    def stream(sock):
        answering(b"HTTP/1.1 200 OK\r\n\r\ndata: %b\n\n" % VALUE)(sock)
        try:
            sock.recv(1)
        except TimeoutError:
            return
        except OSError:
            pass
        left.set()

    with site(stream).open() as sock:
        sock.sendall(get())
        read_head(sock)
        assert b"data: %b\n\n" % PLACEHOLDER in sock.recv(999)
    assert left.wait(PATIENCE_S)


def test_a_websocket_gets_the_value_in_its_handshake_and_returns_none(start, real):
    def talk(peer):
        token = peer.request.headers["Authorization"].removeprefix("Bearer ")
        peer.send([token[:9], token[9:], str(token == VALUE.decode())])
        peer.ping().wait(PATIENCE_S)
        for message in peer:
            peer.send(message + token.encode())

    server = start(serve(talk, sock=socket.create_server(("127.0.0.1", 0)), ssl=real[0]))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    target = f"allowed.test:{server.socket.getsockname()[1]}"
    interception = Interception([secret_for(target)], IDENTITY)
    proxy = start(Running(target, environ=real[1], interception=interception))
    options = {"sock": proxy.tunnel(target), "ssl": TRUSTING, "additional_headers": BEARER}
    with connect(f"wss://{target}/", **options) as peer:
        assert peer.recv(PATIENCE_S) == f"{PLACEHOLDER.decode()}True"
        for size in (1, 200, 70_000):
            peer.send(bytes(size))
            assert peer.recv(PATIENCE_S) == bytes(size) + PLACEHOLDER


@pytest.mark.parametrize(
    "frame",
    [b"\xc1\x01x", b"\x81\x81\0\0\0\0x", b"\x82\x7f" + (1 << 25).to_bytes(8)],
    ids=["compressed", "masked", "too long"],
)
def test_a_websocket_frame_that_cannot_be_read_ends_the_connection(site, frame):
    def switch(sock):
        answering(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n\r\n\x81\x02hi" + frame)(sock)
        sock.recv(1)

    sock = site(switch).open()
    sock.sendall(get(headers="Connection: Upgrade\r\nUpgrade: websocket\r\n"))
    assert read_head(sock).startswith(b"HTTP/1.1 101") and read_all(sock) == b"\x81\x02hi"


QUOTED = [
    json.dumps(VALUE.decode()).encode(),
    json.dumps(VALUE.decode()).replace("/", "\\/").encode(),
    rb"made-up/value+0123\"\u003c\u0026\u003e?~",
    b"made-up/value+0123&quot;&lt;&amp;&gt;?~",
    quote(VALUE, safe="").encode(),
    quote(VALUE).encode(),
]


@pytest.mark.parametrize("quoted", QUOTED)
def test_an_escaped_value_is_masked(quoted):
    masked = Mask([secret_for("a.test")]).whole(quoted)
    assert PLACEHOLDER in masked and len(masked) == len(quoted)


@given(st.binary(max_size=9), st.binary(max_size=9), st.sampled_from([b"+/", b"-_"]))
def test_a_value_inside_base64_is_masked(before, after, alphabet):
    masked = Mask([secret_for("a.test")]).whole(base64.b64encode(before + VALUE + after, alphabet))
    assert PLACEHOLDER[1:-1] in base64.b64decode(masked, alphabet)


@given(st.lists(st.text("ab ", max_size=14).map(str.encode), max_size=9))
def test_masking_does_not_depend_on_where_chunks_end(chunks):
    values = {b"aba": b"XXX", b"abaab": b"YYYYY", b"bbb": b"ZZZ"}  # they overlap in every way
    mask = Mask([secret_for("a.test", *pair) for pair in values.items()])
    whole = mask.whole(data := b"".join(chunks))
    assert b"".join([*map(mask.chunk, chunks), mask.rest()]) == whole
    assert len(whole) == len(data) and not any(value in whole for value in values)


@given(st.binary(max_size=40) | st.text("AB=+/", max_size=9).map(str.encode))
def test_a_header_without_a_placeholder_is_left_alone(data):
    for header in (data, b"Basic " + data, basic(data)):
        assert put_values(header, [secret_for("a.test")]) == header


def test_the_proxy_s_own_key_can_sign_no_certificate():
    own = x509.load_pem_x509_certificate(IDENTITY.certificate_pem)
    assert not own.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    assert new_identity(HOSTS).authority_pem != IDENTITY.authority_pem


def test_a_bundle_takes_certificates_as_people_save_them_and_nothing_else(tmp_path):
    pem = IDENTITY.authority_pem.decode()
    key = "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n"
    saved = [
        f"# Café\n{key}{pem.rstrip()}".encode(),
        pem.replace("\n", "\r\n").encode("utf-16"),
        ssl.PEM_cert_to_DER_cert(pem),
    ]
    (tmp_path / "junk").write_bytes(b"\x80\x81")
    for content in saved:
        (tmp_path / "ca").write_bytes(content)
        paths = [str(tmp_path / name) for name in ("missing", "junk", ".", "ca")]
        assert pem_bundle(paths) == IDENTITY.authority_pem
