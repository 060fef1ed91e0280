"""Checks an agent's request and turns it into the request for the model service. No I/O."""

import hmac
import json
import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import field, replace
from urllib.parse import unquote

from agentrun._base.valueclass import valueclass
from agentrun.gateway.http.address import parse_base_url
from agentrun.gateway.protocols import DIALECTS
from agentrun.gateway.protocols.base import Dialect, Json, Route
from agentrun.gateway.request_parser import RequestParser
from agentrun.gateway.spec import GatewaySpec
from agentrun.gateway.upstreams.base import UpstreamRequest
from agentrun.network.http import Refusal
from agentrun.plugin import ProtocolName

MAX_MODEL_NAME = 256

KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")
# The overrides would turn an allowed request into another one.
_WITHHELD_HEADERS = frozenset(
    (*KEY_HEADERS, "host", "accept-encoding", "content-encoding", "expect", "cookie")
) | {"x-http-method-override", "x-http-method", "x-method-override"}
_WITHHELD_PARAMETERS = ("key", "access_token", "$httpMethod", "_method")


@valueclass(kw_only=True)
class FilteredRequest(UpstreamRequest):
    """A checked request. The real key has not been added yet."""

    protocol: ProtocolName
    route: Route
    model: str | None = None
    offers_tools: bool = False
    #: A header marks it as a subagent's.
    subagent: bool = False
    #: The parsed body, which takes much memory and is dropped before the call is sent.
    parsed: Json = field(default_factory=dict, repr=False, compare=False)


def keys_in(headers: Mapping[str, str], query: str) -> list[str]:
    """The keys in a request, from every header and parameter that a protocol uses for one."""
    keys = [headers[name].rpartition(" ")[2] for name in KEY_HEADERS if name in headers]
    return keys + [unquote(pair[4:]) for pair in query.split("&") if pair.startswith("key=")]


class RequestFilter:
    def __init__(self, spec: GatewaySpec, dialect: Dialect, warn: Callable[[str], None]) -> None:
        self._spec = spec
        self._dialect = dialect
        self._warn = warn
        self._prefix = parse_base_url(spec.service.base_url).path
        self._placeholder = spec.placeholder.encode()
        self._parser = RequestParser()

    def check_head(self, method: str, target: str, headers: Mapping[str, str]) -> FilteredRequest:
        """Check the path and the key before the body is read. Raises `Refusal`."""
        whole_path, _, query = target.partition("?")
        if not (call := self._match(method, whole_path)):
            shown = f"{method:.20} {whole_path:.100}"
            raise Refusal(404, f"{shown} is not a model path; only model calls are forwarded")
        offered = (key.encode() for key in keys_in(headers, query))
        if not any(hmac.compare_digest(key, self._placeholder) for key in offered):
            raise Refusal(401, "the key is not this run's placeholder; use the one agentrun set")
        pairs = (pair for pair in query.split("&") if _parameter(pair) not in _WITHHELD_PARAMETERS)
        passed = {name: value for name, value in headers.items() if name not in _WITHHELD_HEADERS}
        sent = {*headers, *(f"{name}: {value.lower()}" for name, value in headers.items())}
        subagent = any(mark.lower() in sent for mark in self._spec.subagent_headers)
        return replace(call, query="&".join(pairs), headers=passed, subagent=subagent)

    def _match(self, method: str, whole_path: str) -> FilteredRequest | None:
        service = self._spec.service
        for api in (service, *self._spec.siblings):
            own, protocol = parse_base_url(api.base_url).path, api.protocol
            # A CLI with one base URL for a service uses it for all of the service's protocols.
            for prefix in filter(whole_path.startswith, (own, self._prefix)):
                path = whole_path.removeprefix(prefix)
                if protocol == "messages" and path == "/messages":
                    path = "/v1/messages"  # some clients take the base URL to end in the version
                if route := DIALECTS[protocol].route(method, path):
                    call = FilteredRequest(method, path, protocol=protocol, route=route)
                    return call if api is service else replace(call, base=self._way(own), api=api)
        for extra in () if self._spec.script else service.routes:
            allowed = extra.method == method and (self._spec.web_tools or not extra.web)
            if allowed and re.fullmatch(extra.path, whole_path) and "/." not in unquote(whole_path):
                inside = whole_path.startswith(f"{self._prefix}/")
                path = whole_path.removeprefix(self._prefix) if inside else whole_path
                base, protocol = "." if inside else self._way(""), service.protocol
                return FilteredRequest(method, path, base=base, protocol=protocol, route="models")
        return None

    def _way(self, path: str) -> str:
        return posixpath.relpath(path or "/", self._prefix or "/")

    def add_body(self, call: FilteredRequest, data: bytes) -> FilteredRequest:
        """Check and attach the body, which is re-encoded only if it changed. Raises `Refusal`."""
        if call.method != "POST":
            return call
        dialect = DIALECTS[call.protocol] if call.api else self._dialect
        try:
            body = self._parser.parse(data)
            if not isinstance(body, dict):
                raise ValueError("it is another kind of value")
            changed = call.route == "answer" and dialect.ask_for_usage(body)
            if self._remove_web_tools(dialect, body) or changed:
                self._parser.forget()  # or a removed tool would go unnoticed in the next request
                data = json.dumps(body, separators=(",", ":"), allow_nan=False).encode()
        except (ValueError, RecursionError) as error:
            raise Refusal(400, f"the body is not a JSON object ({error!s:.100})") from None
        model = dialect.model(call.path, body)
        model = model and model[:MAX_MODEL_NAME]
        offers_tools = dialect.offers_tools(body)
        return replace(call, body=data, parsed=body, model=model, offers_tools=offers_tools)

    def _remove_web_tools(self, dialect: Dialect, body: Json) -> bool:
        if self._spec.web_tools or not (removed := dialect.remove_web_tools(body)):
            return False
        if body.get("tools") == []:  # some servers refuse an empty list, or a choice from it
            del body["tools"]
            body.pop("tool_choice", None)
        names = ", ".join(sorted(set(removed)))
        self._warn(f"the model service's tools are off ({names:.200}); --network full allows them")
        return True


def _parameter(pair: str) -> str:
    return unquote(pair.partition("=")[0])
