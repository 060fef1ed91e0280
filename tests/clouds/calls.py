"""Drives a cloud's backend without the gateway."""

import json
import ssl
import urllib.error
import urllib.request

from agentrun.plugin.backend import Call, ServiceRequest
from agentrun_azure import agentrun_service as azure
from agentrun_bedrock import agentrun_service as bedrock
from agentrun_vertex import agentrun_service as vertex

_PLUGINS = {"azure": azure, "bedrock": bedrock, "mantle": bedrock, "vertex": vertex}
_PATHS = {"messages": "/v1/messages", "responses": "/responses", "chat": "/chat/completions"}


def connect(name, protocol, env, **request):
    (service,) = (each for each in _PLUGINS[name](name) if each.protocol == protocol)
    environ = {"HOME": "/nonexistent", **env}
    return service.connect(ServiceRequest(service=service, environ=environ, **request))


def call(protocol="messages", model="claude-opus-5-6", path=None, headers=None, **fields):
    if protocol == "gemini":
        path = path or f"/v1beta/models/{model}:generateContent"
        body = {"contents": [{"role": "user", "parts": [{"text": "Hello."}]}]}
    else:
        body = {"model": model, "max_tokens": 9, "messages": [{"role": "user", "content": "Hi."}]}
    headers = {"content-type": "application/json", **(headers or {})}
    return Call("POST", path or _PATHS[protocol], "", headers, json.dumps(body | fields).encode())


def url(prepared):
    return f"{prepared.base_url}{prepared.path}?{prepared.query}".rstrip("?")


def send(cloud, backend, plain):
    """Returns the status and the decoded body."""
    prepared = backend.prepare(plain, None)
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({"https": cloud.env["HTTPS_PROXY"]}),
        urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=cloud.ca_file)),
    )
    try:
        answer = opener.open(urllib.request.Request(url(prepared), prepared.body, prepared.headers))
    except urllib.error.HTTPError as error:
        answer = error
    with answer:
        body = answer.read()
    decoder = backend.decoder(prepared, answer.status, dict(answer.headers))
    return answer.status, json.loads(decoder.feed(body) + decoder.close() if decoder else body)
