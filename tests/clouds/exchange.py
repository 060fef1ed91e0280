"""The requests and responses of the mock clouds, and the tokens that they issue."""

import json
import os
import re
import time
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import parse_qsl


@dataclass
class Request:
    method: str
    host: str
    path: str
    query: str
    headers: dict
    body: bytes = field(repr=False)
    #: The token or key that a model call was accepted with, and the id of its model.
    credential: str = ""
    model: str = ""
    status: int = 0

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))

    @property
    def bearer(self):
        scheme, _, token = self.headers.get("authorization", "").partition(" ")
        return token if scheme == "Bearer" else ""

    @property
    def betas(self):
        if self.host.startswith("bedrock-runtime"):
            return self.json.get("anthropic_beta", [])
        return self.headers.get("anthropic-beta", "").replace(",", " ").split()


class Response(NamedTuple):
    status: int
    body: bytes
    headers: dict


class Refused(Exception):
    def __init__(self, status, value, headers=None):
        self.response = as_json(value, status, headers)


def as_json(value, status=200, headers=None):
    kind = {"content-type": "application/json"}
    return Response(status, json.dumps(value).encode(), kind | (headers or {}))


class Tokens:
    def __init__(self):
        self.life_s = 3600
        #: Makes each token expire after one model call, whatever life it was issued with.
        self.single_use = False
        #: Each token that was issued, with its scope and expiry.
        self.issued = {}

    def issue(self, scope):
        token = f"made.up.{os.urandom(16).hex()}"
        self.issued[token] = (scope, time.time() + self.life_s)
        return token

    def grant(self, scope):
        token = self.issue(scope)
        return {"access_token": token, "expires_in": self.life_s, "token_type": "Bearer"}

    def use(self, token, *scopes):
        scope, expiry = self.issued.get(token, ("", 0))
        if self.single_use and token in self.issued:
            self.issued[token] = (scope, 0)
        return scope in scopes and time.time() < expiry


def plain_claude(model):
    """Anthropic's name for a model, which is the one that a cloud answers with."""
    return re.sub(r"^.*anthropic\.|-v\d(:0)?$", "", model).replace("@", "-")


def unknown_betas(request, known):
    return [beta for beta in request.betas if not beta.startswith(known)]
