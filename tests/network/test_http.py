"""Requests that name their target by a full URL."""

import http.client
import random
import socket
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from network.harness import Running, answer_on
from support.servers import TcpServer, WebServer, certificate, read_all, read_head

LARGE = random.Random(1).randbytes(3_000_000)
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.fixture
def serve(start):
    """A proxy that allows this server, and the server's URL."""

    def serve(server, **options):
        target = f"allowed.test:{start(server).port}"
        return start(Running(target, **options)), f"http://{target}"

    return serve


def canned(answer):
    return TcpServer(lambda sock: (read_head(sock), sock.sendall(answer)))


def request(method, url, *headers, version="1.1"):
    return "\r\n".join(
        [f"{method} {url} HTTP/{version}", "Host: other.test", *headers, "\r\n"]
    ).encode()


def test_the_server_gets_the_judged_host_and_no_header_meant_for_the_proxy(serve):
    proxy, url = serve(web := WebServer())
    ours = ("Proxy-Authorization: Basic eDp5", "Connection: X-Hop", "X-Hop: 1")
    answer = proxy.ask(request("GET", f"{url}?q=%20a", *ours, "Authorization: Bearer t"))
    assert answer.body == b"hello\n"
    assert web.requests[0].target == "/?q=%20a"
    assert dict(web.requests[0].headers) == {
        "Host": url.removeprefix("http://"),
        "Authorization": "Bearer t",
        "Connection": "close",
    }


def test_an_allowed_name_in_front_of_an_at_sign_allows_nothing(serve):
    proxy, url = serve(web := WebServer())
    assert proxy.get(f"{url}@other.test:{web.port}/").status == 403
    assert web.connections == 0


@pytest.mark.parametrize("page", [b"small", LARGE], ids=["small", "large"])
def test_a_second_request_on_the_connection_never_goes_out(serve, page):
    def server(sock):
        read_head(sock)
        sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(page), page))
        heard.append(read_all(sock))
        ended.set()

    heard, ended = [], threading.Event()
    proxy, url = serve(TcpServer(server))
    with proxy.open(request("GET", url) * 2) as sock:
        answer = answer_on(sock)
        sock.sendall(request("GET", url))
    assert (answer.body, answer.headers["Connection"]) == (page, "close")
    assert ended.wait(60)
    assert heard == [b""]


@pytest.mark.parametrize("version", ["1.0", "1.1"])
@pytest.mark.parametrize("body", [b"small", LARGE], ids=["small", "large"])
@pytest.mark.parametrize("framing", ["length", "chunks", "both", "close"])
def test_a_download_arrives_whole_in_any_framing(serve, framing, body, version):
    chunks = b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
    rest = {
        "length": b"Content-Length: %d\r\n\r\n%b" % (len(body), body),
        "chunks": b"Transfer-Encoding: chunked\r\n\r\n" + chunks,
        "both": b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks,
        "close": b"\r\n" + body,
    }
    proxy, url = serve(canned(b"HTTP/1.1 200 OK\r\n" + rest[framing]))
    answer = proxy.ask(request("GET", url, version=version))
    assert answer.body == body
    assert version == "1.1" or not answer.chunked
    assert ("Content-Length" in answer.headers) == (framing == "length")


@pytest.mark.parametrize(
    "cut",
    [
        b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf",
        b"HTTP/1.1 200 OK\r\nContent-Length: 9000000\r\n\r\nhalf",
        CHUNKED + b"4\r\nhalf\r\n",
    ],
)
def test_a_cut_download_does_not_look_whole(serve, cut):
    proxy, url = serve(canned(cut))
    with pytest.raises(http.client.IncompleteRead):
        proxy.get(url)


def test_a_stream_is_passed_on_as_it_comes(serve):
    def server(sock):
        read_head(sock)
        sock.sendall(CHUNKED + b"3\r\none\r\n")
        arrived.wait(60)
        sock.sendall(b"3\r\ntwo\r\n0\r\n\r\n")

    arrived = threading.Event()
    proxy, url = serve(TcpServer(server))
    with proxy.open(request("GET", url)) as sock:
        sock.settimeout(30)
        answer = http.client.HTTPResponse(sock)
        answer.begin()
        assert answer.read1() == b"one"
        arrived.set()
        assert answer.read() == b"two"


def test_head_gets_the_length_and_no_body(serve):
    proxy, url = serve(WebServer({"/": LARGE}))
    with proxy.open(request("HEAD", url)) as sock:
        assert b"Content-Length: 3000000\r\n" in read_head(sock)
        assert read_all(sock) == b""


def test_an_upload_arrives_whole_with_one_framing(serve):
    proxy, url = serve(web := WebServer())
    proxy.ask(request("PUT", url, f"Content-Length: {len(LARGE)}") + LARGE)
    both = request("PUT", url, "Content-Length: 1", "Transfer-Encoding: chunked")
    proxy.ask(both + b"%x\r\n%b\r\n0\r\n\r\n" % (len(LARGE), LARGE))
    assert [each.body for each in web.requests] == [LARGE, LARGE]
    assert "Content-Length" not in web.requests[1].headers


def test_a_client_that_waits_for_100_continue_gets_it(serve):
    proxy, url = serve(web := WebServer())
    with proxy.open(request("POST", url, "Content-Length: 2", "Expect: 100-continue")) as sock:
        assert read_head(sock).startswith(b"HTTP/1.1 100 ")
        sock.sendall(b"hi")
        assert answer_on(sock).status == 200
    assert web.requests[0].body == b"hi"


def test_an_answer_that_comes_before_the_upload_ends_arrives(serve):
    proxy, url = serve(canned(b"HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno"))
    answer = proxy.ask(request("POST", url, "Content-Length: 1000000"))
    assert (answer.status, answer.body) == (413, b"no")


@pytest.mark.parametrize("page", [b"small", LARGE], ids=["small", "large"])
def test_a_client_that_half_closes_gets_its_answer(serve, page):
    proxy, url = serve(WebServer({"/": page}))
    with proxy.open(request("GET", url)) as sock:
        sock.shutdown(socket.SHUT_WR)
        assert answer_on(sock).body == page


@pytest.mark.parametrize("answer", [b"", b"SSH-2.0-x\r\n\r\n", b"HTTP/1.1 101 Switching\r\n\r\n"])
def test_a_server_that_gives_no_http_answer_is_a_502(serve, answer):
    proxy, url = serve(canned(answer))
    assert proxy.get(url).status == 502


def test_an_https_url_is_fetched_with_its_certificate_checked(serve, start, tmp_path):
    web = WebServer({"/": LARGE}, tls=certificate(tmp_path / "ca.pem", "allowed.test"))
    proxy, url = serve(web, environ={"SSL_CERT_FILE": str(tmp_path / "ca.pem")})
    url = url.replace("http:", "https:")
    assert proxy.get(url).body == LARGE
    answer = start(Running(f"allowed.test:{web.port}")).get(url)
    assert answer.status == 502
    assert "certificate verify failed" in answer.reason


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (request("GET", "/"), 400),
        (request("GET", "ftp://allowed.test/"), 400),
        (request("GET", "http://allowed.test:99999/"), 400),
        (request("GET", "http://allowed.test%00.other.test/"), 400),
        (request("CONNECT", "allowed.test"), 400),
        (request("TRACE", "http://allowed.test/"), 501),
        (b"\x16\x03\x01\x02\x00\x01", 400),
        (b"\x04\x01\x00\x50\x7f\x00\x00\x01\x00", 400),
    ],
)
def test_what_is_no_proxy_request_is_told_so(start, data, status):
    proxy = start(Running())
    answer = proxy.ask(data)
    assert (answer.status, answer.body[:10]) == (status, b"agentrun: ")
    assert proxy.events == []


def test_a_broken_upload_is_the_clients_fault(serve):
    proxy, url = serve(TcpServer(read_all))
    assert proxy.ask(request("PUT", url, "Transfer-Encoding: chunked") + b"zz\r\n").status == 400


headers = st.lists(
    st.sampled_from(
        [
            *(
                f"Content-Length: {length}"
                for length in ("0", "4", "4, 4", "-1", "9" * 7, "9" * 30)
            ),
            *(f"Transfer-Encoding: {coding}" for coding in ("chunked", "Chunked", "gzip")),
            *(f"Connection: {name}" for name in ("upgrade", "content-length", "host", "close")),
            "Upgrade: websocket",
            "Expect: 100-continue",
            "X: a\r\n folded",
            "X: \x01é",
            "Host: again",
        ]
    ),
    max_size=3,
)
bodies = st.sampled_from(
    [b"", b"body", b"4\r\nbody\r\n0\r\n\r\n", b"0\r\nX: 1\r\n\r\n", b"\xff\r\n"]
)
versions = st.sampled_from(["1.0", "1.1", "2.0"])
methods = st.sampled_from(["GET", "HEAD", "POST"])
statuses = st.sampled_from(
    ["100 Go", "101 Up", "200 OK", "200", "204 é", "304 \x01", "999 X", "099"]
)


def test_odd_requests_and_answers_get_an_answer_and_break_nothing(serve):
    answer = []
    proxy, url = serve(TcpServer(lambda sock: (read_head(sock), sock.sendall(answer[0]))))

    @given(methods, versions, headers, bodies, statuses, versions, headers, bodies)
    def check(method, version, asked, upload, status, their_version, answered, download):
        head = "\r\n".join([f"HTTP/{their_version} {status}", *answered, "\r\n"])
        answer[:] = [head.encode() + download]
        with proxy.open(request(method, url, *asked, version=version) + upload) as sock:
            sock.shutdown(socket.SHUT_WR)
            assert read_all(sock).startswith(b"HTTP/1.1 ")

    check()
