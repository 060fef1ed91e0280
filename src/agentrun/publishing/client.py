"""Calls a forge's API: within its limits, again after a passing fault, and at no other server."""

import asyncio
import json
import time
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from typing import Any
from urllib.parse import urlencode, urljoin, urlsplit

from agentrun._base.sanitize import one_line
from agentrun._base.text import MIB
from agentrun.errors import Rejected
from agentrun.gateway.http.address import parse_base_url
from agentrun.gateway.reset_time import retry_after
from agentrun.gateway.upstreams.base import UpstreamRequest
from agentrun.gateway.upstreams.remote import RemoteUpstream
from agentrun.network.client.outbound import describe
from agentrun.plugin.forge import Response
from agentrun.publishing.request import PublishContext
from agentrun.version import __version__

TIMEOUT_S = 60.0
MAX_ANSWER_BYTES = 32 * MIB
#: The longest wait for a rate limit, and how often one call waits.
MAX_WAIT_S, MAX_WAITS = 3700.0, 5
#: The wait for a limit that names none. It doubles each time.
_FIRST_WAIT_S = 60.0
_FAULT_DELAYS_S = (1.0, 4.0)
_MAX_REDIRECTS = 3
_NOTICED_S = 5.0
_HEADERS = {"accept": "application/json", "user-agent": f"agentrun/{__version__}"}


class Pacer:
    """Keeps calls within limits, each of which is a count and its seconds."""

    def __init__(self, limits: Collection[tuple[int, float]]) -> None:
        self._limits = limits
        self._times: deque[float] = deque(maxlen=max((count for count, _ in limits), default=0))

    def delay(self, now: float) -> float:
        times = self._times
        waits = (times[-count] + span - now for count, span in self._limits if len(times) >= count)
        return max([0.0, *waits])

    def record(self, now: float) -> None:
        self._times.append(now)


def send(
    url: str, method: str, headers: Mapping[str, str], body: object, environ: Mapping[str, str]
) -> Response:
    """Send one request. Raises `OSError` if no answer comes."""
    parts = urlsplit(url)
    data = b"" if body is None else json.dumps(body).encode()
    framing = {"content-type": "application/json", "content-length": str(len(data))} if data else {}
    headers = {**_HEADERS, **{name.lower(): value for name, value in headers.items()}, **framing}
    request = UpstreamRequest(method, parts.path, parts.query, headers, data)

    async def exchange() -> Response:
        with closing(RemoteUpstream(f"{parts.scheme}://{parts.netloc}", environ)) as upstream:
            async with asyncio.timeout(TIMEOUT_S), upstream.send(request) as answer:
                content, parsed = bytearray(), None
                async for piece in answer.body:
                    content += piece
                    if len(content) > MAX_ANSWER_BYTES:
                        raise OSError(f"its answer is over {MAX_ANSWER_BYTES // MIB} MiB")
                with suppress(ValueError, RecursionError):
                    parsed = json.loads(content)
                return Response(answer.status, answer.headers, parsed)

    try:
        return asyncio.run(exchange())
    except TimeoutError as error:
        raise OSError(str(error) or f"no answer in {TIMEOUT_S:g} s") from None


class AnonymousApi:
    """For a server of an unknown kind. It has no token, tries once, and allows every status."""

    def __init__(self, url: str, environ: Mapping[str, str]) -> None:
        self._url, self._environ = url, environ

    def call(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str | int] | None = None,
        body: Mapping[str, Any] | None = None,
        allow: Collection[int] = (),
    ) -> Response:
        return send(_joined(self._url, path, query), method, {}, body, self._environ)


class ForgeApi:
    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        variable: str,
        pacer: Pacer,
        context: PublishContext,
    ) -> None:
        """`variable` is where the token in `headers` comes from."""
        self._url, self._headers, self._variable = url, headers, variable
        self._pacer, self._context = pacer, context
        self._host = parse_base_url(url, "the forge's API address").authority
        #: Once this is set every call raises it, so that the rest of a batch fails at once.
        self._final: Rejected | None = None

    def call(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str | int] | None = None,
        body: Mapping[str, Any] | None = None,
        allow: Collection[int] = (),
    ) -> Response:
        url = _joined(self._url, path, query)
        for _ in range(_MAX_REDIRECTS + 1):  # a repository that was renamed redirects
            response = self._within_limits(method, url, body)
            if not (method == "GET" and response.status in (301, 302, 307, 308)):
                break
            url = urljoin(url, response.headers.get("location", ""))
            if not (url.startswith(f"{self._url}/") and url.isascii() and " " not in url):
                cause = f"{self._host} redirects to another address, which gets no token"
                raise Rejected(cause, fix="update the remote's URL, or give --forge-url")
        if 200 <= response.status < 300 or response.status in allow:
            return response
        said = self._context.redactor.text(_message(response.data))[:400]
        cause = f"{self._host} answered {response.status} to {method} {path}"
        fix = {
            401: f"put a valid token in {self._variable}",
            403: f"give the token in {self._variable} write access to code and pull requests",
            404: f"check the remote, and that the token in {self._variable} has access to it",
        }.get(response.status, "run it again later" if response.status >= 500 else None)
        error = Rejected(one_line(f"{cause}: {said}" if said else cause), fix=fix)
        if response.status == 401:
            self._final = error
        raise error

    def _within_limits(self, method: str, url: str, body: object) -> Response:
        for count in range(MAX_WAITS + 1):
            if self._final:
                raise self._final
            response = self._despite_faults(method, url, body)
            if (seconds := _limit_wait(response, _FIRST_WAIT_S * 2**count)) is None:
                return response
            if seconds > MAX_WAIT_S or count == MAX_WAITS:
                break
            self._wait(seconds, "asks for a pause")
        cause = f"{self._host} limits the rate of calls for another {seconds:.0f} s"
        self._final = Rejected(cause, fix="run the same command later, and it continues")
        raise self._final

    def _despite_faults(self, method: str, url: str, body: object) -> Response:
        """A POST is sent only once: it may have had its effect, even if no answer says so."""
        delays = [] if method == "POST" else list(_FAULT_DELAYS_S)
        while True:
            try:
                response = self._paced(method, url, body)
                if response.status < 500 or not delays:
                    return response
            except OSError as error:
                if not delays:
                    cause = f"cannot reach {self._host}: {describe(error)}"
                    raise Rejected(cause, fix="check the network, and run it again") from None
            self._context.wait(delays.pop(0))

    def _paced(self, method: str, url: str, body: object) -> Response:
        writes = method != "GET"
        self._wait(self._pacer.delay(time.monotonic()) if writes else 0, "allows no more changes")
        try:
            return send(url, method, self._headers, body, self._context.environ)
        finally:
            if writes:
                self._pacer.record(time.monotonic())

    def _wait(self, seconds: float, why: str) -> None:
        if seconds >= _NOTICED_S:
            self._context.on_notice(f"{self._host} {why}; waiting {seconds:.0f} s")
        self._context.wait(seconds)


def _joined(url: str, path: str, query: Mapping[str, str | int] | None) -> str:
    return f"{url}/{path.lstrip('/')}" + (f"?{urlencode(query)}" if query else "")


def _limit_wait(response: Response, default: float) -> float | None:
    """The seconds to wait, if the response is a rate limit. Some forges send one as a 403."""
    if response.status not in (403, 429, 503):
        return None
    if (seconds := retry_after(429, response.headers, {})) is not None:
        return max(seconds, 1.0)
    limited = response.status == 429 or "rate limit" in _message(response.data).lower()
    return default if limited else None


def _message(data: object, depth: int = 4) -> str:
    """The text of an error body, which each forge nests in its own way."""
    if isinstance(data, dict):
        known = [data[name] for name in ("message", "error", "errors") if name in data]
        data = known or [f"{name} {_message(each, 1)}" for name, each in data.items()]
    if isinstance(data, list):
        return ": ".join(filter(None, (_message(each, depth - 1) for each in data if depth)))
    return data if isinstance(data, str) else ""
