"""The base of the clouds' backends. It chooses the credential, and adds it to each call."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from agentrun.plugin.backend import Backend, Call, Reply, ServiceRequest
from agentrun_clouds.identity import Identity
from agentrun_clouds.variables import Variables

Body = dict[str, Any]


class Unsupported(Exception):
    """A request that has no form on this cloud."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class CloudBackend(Backend):
    def __init__(self, request: ServiceRequest) -> None:
        self.request = request
        self.settings = Variables(request.environ)
        self.identity: Identity | None = None
        self._proxy_token = ""

    def choose_credential(self, identity: Callable[[], Identity], skip_variable: str = "") -> None:
        """Use the user's key if there is one, else the identity, unless signing in is off."""
        if self.request.anonymous or self.request.key_origin:
            return
        if self.request.service.protocol == "messages" and self.settings.is_on(skip_variable):
            # A proxy signs in to the cloud, and may want a token of its own.
            self._proxy_token = self.settings.matching("[!-~]+", "a key", "ANTHROPIC_AUTH_TOKEN")
            if self._proxy_token:
                self.origin, self.secrets = "ANTHROPIC_AUTH_TOKEN", [self._proxy_token]
            return
        self.identity = found = identity()
        self.origin, self.secrets, self.commands = found.origin, found.secrets, found.commands
        self.files = [*self.files, *found.files]

    def adapt(self, call: Call) -> Call:
        """Convert a call of the plain protocol to the cloud's form. Raises `Unsupported`."""
        raise NotImplementedError

    def key_headers(self, key: str) -> Mapping[str, str]:
        return bearer(key)

    def prepare(self, call: Call, key: str | None) -> Call | Reply:
        try:
            call = self.adapt(replace(call, base_url=self.base_url))
        except Unsupported as error:
            kind = "not_found_error" if error.status == 404 else "invalid_request_error"
            detail = {"type": kind, "code": error.status, "message": f"agentrun: {error}"}
            return Reply(error.status, encode({"type": "error", "error": detail}))
        if self.identity:
            return self.identity.authorize(call)
        if key:
            return with_headers(call, self.key_headers(key), key)
        if token := self._proxy_token:
            return with_headers(call, bearer(token), token)
        return call

    def renew(self, status: int, body: bytes) -> bool:
        if self.identity:
            self.identity.discard_token()
        return self.identity is not None


def bearer(token: str) -> dict[str, str]:
    return {"authorization": f"Bearer {token}"}


def with_headers(call: Call, headers: Mapping[str, str], *secrets: str | None) -> Call:
    added = {name.lower(): value for name, value in headers.items()}
    return replace(call, headers={**call.headers, **added}, secrets=tuple(filter(None, secrets)))


def read_body(call: Call) -> tuple[str, Body]:
    """The model that a call names, and the rest of its body."""
    if call.method != "POST":
        raise Unsupported(404, "this cloud has no list of models")
    body: Body = json.loads(call.body)  # the gateway has checked it
    if not isinstance(model := body.pop("model", None), str):
        raise Unsupported(400, "the request names no model")
    return model, body


def encode(body: Body) -> bytes:
    return json.dumps(body, separators=(",", ":")).encode()


def path_segment(name: str, safe: str = "") -> str:
    """Encode a name that the agent chose, so that it cannot lead to another path."""
    if not (name.strip(".") and name.isprintable()):
        raise Unsupported(400, "the model's name is not valid")
    return quote(name, safe=safe)
