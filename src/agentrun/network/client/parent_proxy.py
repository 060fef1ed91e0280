"""The parent proxy, which the user's environment names: choosing it, and the handshake with it.

No error contains the proxy's URL, its user or its password, nor any text that the proxy sent.
"""

import base64
import re
import socket
from collections.abc import Mapping
from dataclasses import field
from functools import partial
from ipaddress import ip_network
from urllib.parse import unquote_to_bytes

from agentrun._base.valueclass import valueclass
from agentrun.network import socks
from agentrun.network.hosts import address_of, authority, is_loopback, split_authority
from agentrun.network.http import MAX_HEAD_BYTES, Headers
from agentrun.network.sockets import receive, send

_DEFAULT_PORTS = {"http": 80, "socks5": 1080, "socks5h": 1080}
_URL = re.compile(r"(?:([A-Za-z][A-Za-z0-9]{0,9})://)?(?:(.*)@)?([^/@]*)/?", re.DOTALL)


class ParentProxyError(OSError):
    """The parent proxy cannot be used, or refused the connection."""


@valueclass()
class ParentProxy:
    variable: str
    scheme: str
    host: str
    port: int
    login: tuple[bytes, bytes] | None = field(repr=False)

    @property
    def headers(self) -> Headers:
        """The authentication headers for an HTTP proxy."""
        if not self.login:
            return []
        return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(b":".join(self.login)))]

    def bad_login(self) -> ParentProxyError:
        return self._error("wants a valid user and password in its URL")

    async def open_tunnel(self, sock: socket.socket, host: str, port: int) -> None:
        """Ask the proxy on `sock` to connect to the target. Read no byte past its answer."""
        try:
            await (self._connect if self.scheme == "http" else self._socks)(sock, host, port)
        except ValueError:
            raise self._error(f"does not speak {self.scheme}; check its URL") from None
        except (EOFError, ConnectionError):
            raise self._error("closed the connection") from None

    async def _connect(self, sock: socket.socket, host: str, port: int) -> None:
        target = authority(host, port).encode()
        lines = b"".join(b"%b: %b\r\n" % header for header in [(b"Host", target), *self.headers])
        await send(sock, b"CONNECT %b HTTP/1.1\r\n%b\r\n" % (target, lines))
        head = bytearray(await receive(sock, len(b"HTTP/1.1 200")))
        if not re.fullmatch(rb"HTTP/1\.[01] [0-9]{3}", head):
            raise ValueError
        status = int(head[-3:])
        if status == 407:
            raise self.bad_login()
        if status // 100 != 2:
            raise self._error(f"refused {target.decode()} ({status})")
        while not head.endswith((b"\n\r\n", b"\n\n")):
            if len(head) > MAX_HEAD_BYTES:
                raise ValueError
            head += await receive(sock, 1)

    async def _socks(self, sock: socket.socket, host: str, port: int) -> None:
        read, write = partial(receive, sock), partial(send, sock)
        methods = [socks.NO_AUTH, socks.PASSWORD] if self.login else [socks.NO_AUTH]
        await write(bytes([socks.VERSION, len(methods), *methods]))
        version, method = await read(2)
        if version != socks.VERSION:
            raise ValueError
        admitted = method == socks.NO_AUTH
        if method == socks.PASSWORD and self.login:  # RFC 1929
            await write(b"\x01" + b"".join(bytes([len(part)]) + part for part in self.login))
            admitted = (await read(2))[1] == 0
        if not admitted:
            raise self.bad_login()
        await write(socks.message(socks.CONNECT, host, port))
        code, _, _ = await socks.read_message(read)
        if code != socks.SocksReply.SUCCEEDED:
            raise self._error(f"refused {authority(host, port)} (SOCKS reply {code})")

    def _error(self, what: str) -> ParentProxyError:
        return ParentProxyError(f"the proxy in {self.variable} {what}")


def parent_proxy_for(
    environ: Mapping[str, str], host: str, port: int, *, tls: bool
) -> ParentProxy | None:
    """The proxy for a canonical host, or None for no proxy. Raises `OSError` for a bad URL."""
    variable = _first_set(environ, "https_proxy" if tls else "http_proxy", "all_proxy")
    if variable is None or is_loopback(host):
        return None
    exceptions = environ.get(_first_set(environ, "no_proxy") or "", "")
    if any(_exempts(entry, host, port) for entry in exceptions.replace(",", " ").split()):
        return None
    return _parse(variable, environ[variable].strip())


def _first_set(environ: Mapping[str, str], *names: str) -> str | None:
    spellings = (spelling for name in names for spelling in (name, name.upper()))
    return next((name for name in spellings if environ.get(name, "").strip()), None)


def _exempts(entry: str, host: str, port: int) -> bool:
    """Whether one entry of NO_PROXY covers the target. An invalid entry covers nothing."""
    if entry == "*":
        return True
    address = address_of(host)
    try:
        if "/" in entry or address_of(entry):
            return address is not None and address in ip_network(entry, strict=False)
        domain, only_port = split_authority(entry.lstrip("*."))
    except ValueError:
        return False
    return only_port in (None, port) and f".{host}".endswith(f".{domain}")


def _parse(variable: str, url: str) -> ParentProxy:
    malformed = f"{variable} is not a proxy URL; write http://[USER:PASSWORD@]HOST:PORT"
    if not (match := _URL.fullmatch(url)):
        raise ParentProxyError(malformed)
    scheme = (match[1] or "http").lower()
    if scheme not in _DEFAULT_PORTS:
        raise ParentProxyError(
            f"{variable} names a {scheme}:// proxy, which agentrun cannot use;"
            " give an http://, socks5:// or socks5h:// one"
        )
    try:
        host, port = split_authority(match[3])
    except ValueError:
        raise ParentProxyError(malformed) from None
    login = None
    if match[2]:
        user, _, password = match[2].encode(errors="surrogateescape").partition(b":")
        login = unquote_to_bytes(user), unquote_to_bytes(password)
        if scheme != "http" and max(map(len, login)) > 255:
            raise ParentProxyError(f"the SOCKS user or password in {variable} is over 255 bytes")
    return ParentProxy(variable, scheme, host, port or _DEFAULT_PORTS[scheme], login)
