"""A mock of Vertex AI, and of Google's token and metadata servers."""

import base64
import json
import re
import time
from functools import cached_property
from urllib.parse import unquote

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from clouds.exchange import Refused, Response, as_json, plain_claude, unknown_betas

PROJECT = "made-up-project"
API_KEY = "made-up-vertex-key-0123456789"
ACCOUNT = f"coder@{PROJECT}.iam.gserviceaccount.com"
USER = {
    "type": "authorized_user",
    "client_id": "made-up.apps.googleusercontent.com",
    "client_secret": "made-up-google-client-secret",
    "refresh_token": "made-up-google-refresh-token",
    "quota_project_id": PROJECT,
}
SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_TOKEN_URL = "https://oauth2.googleapis.com/token"
_PATH = (
    r"/v1(?:beta1)?(?:/projects/([^/]+)/locations/([^/]+))?/publishers/(\w+)/models/([^/]+):(\w+)"
)
_CLAUDE = r"claude-\w+-(5-\d|4-6|4-5@\d{8})"
_VERSIONS = ("vertex-2023-10-16", "2026-10-21")
_BETAS = ("claude-code", "context-1m", "effort", "interleaved-thinking", "per-turn-control")
_BETAS += ("thinking-token-count", "tool-search-tool", "web-search")


def _error(status, name, message):
    return Refused(status, {"error": {"code": status, "status": name, "message": message}})


def _decode(part):
    return base64.urlsafe_b64decode(part + "==")


class Gcp:
    def __init__(self, cloud):
        self._cloud = cloud

    @cached_property
    def key(self):
        return rsa.generate_private_key(65537, 2048)

    @property
    def service_account(self):
        formats = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
        return {
            "type": "service_account",
            "project_id": PROJECT,
            "private_key": self.key.private_bytes(*formats, serialization.NoEncryption()).decode(),
            "client_email": ACCOUNT,
            "token_uri": _TOKEN_URL,
        }

    def token(self, request):
        form = request.form
        if form["grant_type"] == "refresh_token":
            valid = all(form.get(name) == USER[name] for name in ("refresh_token", "client_secret"))
        else:
            valid = form["grant_type"].endswith(":jwt-bearer") and self._verify(form["assertion"])
        if not valid:
            raise Refused(400, {"error": "invalid_grant", "error_description": "Invalid grant."})
        return as_json(self._cloud.tokens.grant(SCOPE))

    def metadata(self, request):
        assert request.headers["metadata-flavor"] == "Google"
        flavor = {"metadata-flavor": "Google"}
        if request.path.endswith("/token"):
            return as_json(self._cloud.tokens.grant(SCOPE), headers=flavor)
        if "/service-accounts/" in request.path:
            return as_json({"email": ACCOUNT, "scopes": [SCOPE]}, headers=flavor)
        value = PROJECT if request.path.endswith("/project-id") else ""
        return Response(200, value.encode(), flavor | {"content-type": "text/plain"})

    def vertex(self, request):
        if not (match := re.fullmatch(_PATH, unquote(request.path))):
            raise _error(404, "NOT_FOUND", "there is no such path")
        project, location, publisher, request.model, method = match.groups()
        if project and self._cloud.tokens.use(request.bearer, SCOPE):
            request.credential = request.bearer
        elif not project and request.headers.get("x-goog-api-key") == API_KEY:
            request.credential = API_KEY
        else:
            raise _error(401, "UNAUTHENTICATED", f"Invalid credentials: {request.bearer}")
        region = "" if location in (None, "global") else f"{location}-"
        if project not in (None, PROJECT) or request.host != f"{region}aiplatform.googleapis.com":
            raise _error(403, "PERMISSION_DENIED", "the project or the location is wrong")
        if publisher == "anthropic":
            return self._claude(request, method)
        path = f"/v1beta/models/{request.model}:{method}?{request.query}"
        return self._cloud.ask_model(request, path, request.json)

    def _claude(self, request, method):
        body, path = request.json, "/v1/messages"
        if request.model == "count-tokens":
            request.model, path = body.pop("model"), f"{path}/count_tokens"
        faults = [*(body.keys() & {"model", "context_management"}), *unknown_betas(request, _BETAS)]
        faults += [] if re.fullmatch(_CLAUDE, request.model) else [request.model]
        faults += [] if body.get("anthropic_version") in _VERSIONS else ["the version"]
        if faults or method != ("streamRawPredict" if body.get("stream") else "rawPredict"):
            raise _error(400, "INVALID_ARGUMENT", f"not permitted: {faults or method}")
        return self._cloud.ask_model(request, path, body | {"model": plain_claude(request.model)})

    def _verify(self, assertion):
        signed, _, signature = assertion.rpartition(".")
        try:
            method = (padding.PKCS1v15(), hashes.SHA256())
            self.key.public_key().verify(_decode(signature), signed.encode(), *method)
        except InvalidSignature:
            return False
        header, claims = (json.loads(_decode(part)) for part in signed.split("."))
        return (
            (header["alg"], claims["iss"], claims["aud"]) == ("RS256", ACCOUNT, _TOKEN_URL)
            and SCOPE in claims["scope"].split()
            and claims["iat"] - 5 <= time.time() < claims["exp"] <= claims["iat"] + 3600
        )
