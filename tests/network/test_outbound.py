import asyncio
import socket
import ssl
import subprocess
import sys

import pytest

from agentrun.network.client.dial import dial
from agentrun.network.client.outbound import Outbound, describe
from support.servers import CorporateProxy, TcpServer, WebServer, certificate, closed_port, has_ipv6


async def to_loopback(host):
    return ["127.0.0.1"]


def fetch(environ, host, port, *, tls=True, **options):
    async def main():
        outbound = Outbound(environ, **{"resolver": to_loopback, **options})
        reader, writer = await outbound.connect(host, port, tls=tls)
        try:
            writer.write(b"GET / HTTP/1.0\r\n\r\n")
            return (await reader.read()).partition(b"\r\n\r\n")[2]
        finally:
            writer.transport.abort()

    return asyncio.run(main())


@pytest.fixture
def ca(tmp_path):
    return tmp_path / "ca.pem"


@pytest.fixture
def secure(start, ca):
    return start(WebServer(tls=certificate(ca, "api.test")))


@pytest.mark.parametrize(
    "variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"]
)
def test_the_callers_authority_is_trusted(secure, ca, variable):
    assert fetch({variable: str(ca)}, "API.test.", secure.port) == b"hello\n"


@pytest.mark.tool("openssl")
def test_a_folder_of_authorities_is_trusted(secure, ca):
    name = subprocess.check_output(["openssl", "x509", "-hash", "-noout", "-in", ca], text=True)
    ca.rename(ca.with_name(f"{name.strip()}.0"))
    assert fetch({"SSL_CERT_DIR": str(ca.parent)}, "api.test", secure.port) == b"hello\n"


def test_an_unknown_authority_or_another_name_is_refused(secure, ca):
    for environ, host in (({}, "api.test"), ({"SSL_CERT_FILE": str(ca)}, "other.test")):
        with pytest.raises(ssl.SSLCertVerificationError):
            fetch(environ, host, secure.port)
    assert secure.requests == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "der"])
def test_an_authority_is_read_as_windows_saves_it(secure, ca, encoding):
    text = ca.read_text()
    if encoding == "der":
        ca.write_bytes(ssl.PEM_cert_to_DER_cert(text))
    else:
        ca.write_text(f"# Société\n{text}", encoding=encoding, newline="\r\n")
    assert fetch({"SSL_CERT_FILE": str(ca)}, "api.test", secure.port) == b"hello\n"


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "No such file"), ("", "no certificate"), ("é", "no certificate")]
)
def test_a_bundle_that_cannot_be_used_is_named(secure, tmp_path, content, cause):
    bundle = tmp_path / "bundle"
    if content is not None:
        bundle.write_text(content)
    with pytest.raises(OSError, match=f"CURL_CA_BUNDLE={bundle}: .*{cause}"):
        fetch({"CURL_CA_BUNDLE": str(bundle)}, "api.test", secure.port)


def test_tls_goes_end_to_end_through_the_callers_proxy(start, secure, ca):
    port = start(closed_port())
    corporate = start(CorporateProxy({f"api.test:{port}": secure.port}, "me:secret"))
    environ = {"SSL_CERT_FILE": str(ca), "https_proxy": f"me:secret@localhost:{corporate.port}"}
    assert fetch(environ, "api.test", port) == b"hello\n"
    assert corporate.seen == [("CONNECT", f"api.test:{port}")]


def test_the_real_resolver_knows_the_loopback(web):
    async def main():
        _, writer = await Outbound({}).connect("localhost", web.port, tls=False)
        writer.transport.abort()
        return writer.get_extra_info("peername")

    assert asyncio.run(main()) == ("127.0.0.1", web.port)


def test_each_failure_is_an_oserror_with_a_cause(start):
    async def hangs(host):
        await asyncio.Future()

    leaves = start(TcpServer(lambda sock: sock.recv(1 << 16)))
    for host, port, options, cause in [
        ("api.test", start(closed_port()), {}, "Connection refused"),
        ("api.test", leaves.port, {}, "closed"),
        ("api.test", leaves.port, {"resolver": hangs, "timeout": 0.05}, "no answer from api.test"),
        ("not a host", leaves.port, {}, "not a host name"),
    ]:
        with pytest.raises(OSError) as error:
            fetch({}, host, port, **options)
        assert cause in describe(error.value)


@pytest.mark.skipif(sys.platform != "linux" or not has_ipv6(), reason="needs Linux with IPv6")
@pytest.mark.parametrize("first", ["refuses", "is silent"])
def test_the_next_address_is_tried(start, echo, first):
    other = start(socket.socket(socket.AF_INET6))
    other.bind(("::1", echo.port))
    if first == "is silent":  # with its queue full, Linux drops further attempts
        other.listen(0)
        start(socket.create_connection(("::1", echo.port)))
    with asyncio.run(asyncio.wait_for(dial(["::1", "127.0.0.1"], echo.port), 30)) as sock:
        assert sock.getpeername() == ("127.0.0.1", echo.port)
