"""A mock of Bedrock and STS. It verifies signatures and writes event streams without botocore."""

import base64
import calendar
import hashlib
import hmac
import json
import re
import struct
import time
import zlib
from urllib.parse import quote, unquote

from clouds.exchange import Refused, Response, as_json, plain_claude, unknown_betas

KEY_ID, SECRET = "AKIAMADEUP0000000000", "made-up-aws-secret-0123456789abcdef"
API_KEY = "made-up-bedrock-key-0123456789"
ROLE = "arn:aws:iam::123456789012:role/coder"
_AUTHORIZATION = (
    r"AWS4-HMAC-SHA256 Credential=([^/]+)/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)"
)
_PROFILE = r"(us|eu|apac|global)\.anthropic\.claude-\w+-(5-\d|4-5-\d{8}-v1:0|4-6-v1)|arn:.+/\w+"
_FIELDS = {"anthropic_version", "anthropic_beta", "max_tokens", "messages", "metadata", "system"}
_FIELDS |= {"output_config", "temperature", "thinking", "tools", "tool_choice"}
_VERSIONS = ("bedrock-2023-05-31", "2026-10-21")
_BETAS = ("context-1m", "fine-grained-tool-streaming", "interleaved-thinking", "per-turn-control")
_BETAS += ("thinking-token-count", "tool-search-tool")


def frame(payload, headers):
    """One message of an event stream."""
    head = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
        for name, value in headers.items()
    )
    prelude = struct.pack(">II", len(head) + len(payload) + 16, len(head))
    message = prelude + zlib.crc32(prelude).to_bytes(4) + head + payload
    return message + zlib.crc32(message).to_bytes(4)


def chunk(event):
    payload = {"bytes": base64.b64encode(json.dumps(event).encode()).decode(), "p": "abcd"}
    return frame(json.dumps(payload).encode(), {":message-type": "event", ":event-type": "chunk"})


def exception(name, message):
    headers = {":message-type": "exception", ":exception-type": name}
    return frame(json.dumps({"message": message}).encode(), headers)


def error(status, name, message):
    return Refused(status, {"message": message}, {"x-amzn-errortype": f"{name}:http://internal/"})


class Aws:
    def __init__(self, cloud):
        self._cloud = cloud
        self.secrets = {KEY_ID: SECRET}
        self._session_tokens = {}
        #: Bytes to send instead of the next event streams.
        self.streams = []

    def temporary_keys(self):
        tokens = self._cloud.tokens
        token, key_id = tokens.issue("aws"), f"ASIAMADEUP{len(self.secrets):010}"
        self.secrets[key_id] = hashlib.sha256(token.encode()).hexdigest()
        self._session_tokens[key_id] = token
        return {
            "AccessKeyId": key_id,
            "SecretAccessKey": self.secrets[key_id],
            "SessionToken": token,
            "Expiration": time.strftime("%FT%TZ", time.gmtime(tokens.issued[token][1])),
        }

    def sts(self, request):
        self._verify(request, "sts")
        assert (request.form["Action"], request.form["RoleArn"]) == ("AssumeRole", ROLE)
        fields = "".join(f"<{k}>{v}</{k}>" for k, v in self.temporary_keys().items())
        for tag in ("Credentials", "AssumeRoleResult", "AssumeRoleResponse"):
            fields = f"<{tag}>{fields}</{tag}>"
        return Response(200, fields.encode(), {"content-type": "text/xml"})

    def runtime(self, request):
        self._authenticate(request, "bedrock")
        if not (match := re.fullmatch(r"/model/([^/]+)/([a-z-]+)", request.path)):
            raise error(404, "UnknownOperationException", "there is no such operation")
        request.model, action, body = unquote(match[1]), match[2], request.json
        if action == "count-tokens":
            body = json.loads(base64.b64decode(body["input"]["invokeModel"]["body"]))
        faults = [*(body.keys() - _FIELDS), *unknown_betas(request, _BETAS)]
        faults += [] if re.fullmatch(_PROFILE, request.model) else [request.model]
        faults += [] if body.get("anthropic_version") in _VERSIONS else ["the version"]
        faults += [] if "max_tokens" in body else ["no max_tokens"]
        if faults:
            raise error(400, "ValidationException", f"not permitted: {faults}")
        if action == "count-tokens":
            return as_json({"inputTokens": 42})
        stream = {"invoke": False, "invoke-with-response-stream": True}[action]
        body |= {"model": plain_claude(request.model), "stream": stream}
        answer = self._cloud.ask_model(request, "/v1/messages", body)
        if not stream or answer.status != 200:
            return answer
        events = map(json.loads, re.findall(rb"(?m)^data: (.*)$", answer.body))
        data = self.streams.pop(0) if self.streams else b"".join(map(chunk, events))
        return Response(200, data, {"content-type": "application/vnd.amazon.eventstream"})

    def mantle(self, request):
        self._authenticate(request, "bedrock-mantle")
        request.model = request.json["model"]
        vendor, _, model = request.model.partition(".")
        if (vendor, request.path) not in (
            ("anthropic", "/anthropic/v1/messages"),
            ("openai", "/openai/v1/responses"),
            ("openai", "/v1/chat/completions"),
        ):
            raise Refused(404, {"error": {"message": f"there is no model {request.model}"}})
        return self._cloud.ask_model(request, request.path, request.json | {"model": model})

    def _authenticate(self, request, service):
        if request.bearer == API_KEY:
            request.credential = API_KEY
        else:
            request.credential = self._verify(request, service)

    def _verify(self, request, service):
        headers = request.headers
        match = re.fullmatch(_AUTHORIZATION, headers.get("authorization", ""))
        if not match or match[1] not in self.secrets:
            raise error(403, "UnrecognizedClientException", "The security token is invalid.")
        key_id, scope, names, signature = match.groups()
        stamp, signed = headers["x-amz-date"], names.split(";")
        canonical = [
            request.method,
            quote(request.path, safe="/"),  # encoded a second time
            "&".join(sorted(request.query.split("&"))),
            "".join(f"{name}:{' '.join(headers[name].split())}\n" for name in signed),
            names,
            hashlib.sha256(request.body).hexdigest(),
        ]
        digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
        parts = [stamp[:8], request.host.split(".")[1], service, "aws4_request"]
        key = f"AWS4{self.secrets[key_id]}".encode()
        for part in (*parts, f"AWS4-HMAC-SHA256\n{stamp}\n{scope}\n{digest}"):
            key = hmac.digest(key, part.encode(), "sha256")
        age = time.time() - calendar.timegm(time.strptime(stamp, "%Y%m%dT%H%M%SZ"))
        required = {"host", *(name for name in headers if name.startswith("x-amz-"))}
        unsigned = required - {"x-amz-user-agent", *signed}
        if key.hex() != signature or scope != "/".join(parts) or abs(age) > 300 or unsigned:
            # AWS also repeats the request, with its session token.
            raise error(403, "InvalidSignatureException", f"The signature is wrong: {canonical}")
        token = self._session_tokens.get(key_id)
        sent = headers.get("x-amz-security-token")
        if sent != token or (token and not self._cloud.tokens.use(token, "aws")):
            raise error(403, "ExpiredTokenException", f"The security token is expired: {sent}")
        return key_id
