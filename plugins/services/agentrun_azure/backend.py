"""Addresses calls to an Azure resource. Azure speaks the vendors' own protocols."""

import re
from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import urlsplit

from agentrun.plugin import Rejected, objects, text
from agentrun.plugin.backend import Call, ServiceRequest
from agentrun_azure.identity import PRIVATE_VARIABLES, EntraIdentity, credential_paths
from agentrun_clouds.backend import CloudBackend, bearer, encode, path_segment, read_body
from agentrun_clouds.claude import BACKGROUND_MODEL, COMMON_BETAS, take_betas, with_betas
from agentrun_clouds.variables import LABEL

_RESOURCE_VARIABLES = ("AZURE_OPENAI_RESOURCE_NAME", "AZURE_RESOURCE_NAME")
_DEPLOYMENTS = r"[\s,]*([^=,\s]+\s*=\s*[^=,\s]+(\s*,[\s,]*|$))+"
_BETAS = COMMON_BETAS | {"advanced-tool-use", "claude-code", "context-management", "effort"}
_BETAS |= {"mid-conversation-tool-changes", "per-turn-control", "prompt-caching-scope"}
_BETAS |= {"structured-outputs", "thinking-token-count", "web-fetch", "web-search"}
_WEB_SEARCH_BETA = "web-search-2025-03-05"


class _Azure(CloudBackend):
    variables = PRIVATE_VARIABLES
    key_header: str

    def key_headers(self, key: str) -> Mapping[str, str]:
        known = {each.variable: each for each in self.request.service.keys}
        if each := known.get(self.request.key_origin or ""):
            return {each.header: each.prefix + key}
        # A command may print a resource's key or an Entra token. Only the token has dots.
        return bearer(key) if "." in key else {self.key_header: key}

    def _resource_url(self, domain: str, url_variable: str, *names: str) -> str:
        if not (resource := self.settings.matching(LABEL, "my-resource", *names)):
            fix = f"set {names[0]} or {url_variable}"
            raise Rejected("Azure needs the name of a resource", fix=fix, failure="auth")
        return f"https://{resource}.{domain}"

    def _sign_in(self, audience: str) -> None:
        suffix = (urlsplit(self.base_url).hostname or "").rpartition(".azure.")[2]
        if suffix in ("us", "cn"):  # the sovereign clouds
            audience = f"cognitiveservices.azure.{suffix}"
        self.files = credential_paths(self.settings)
        self.choose_credential(
            lambda: EntraIdentity(self.settings, f"https://{audience}/.default"),
            "CLAUDE_CODE_SKIP_FOUNDRY_AUTH",
        )


class Foundry(_Azure):
    key_header = "x-api-key"
    passed = BACKGROUND_MODEL | {"ANTHROPIC_DEFAULT_MODEL": "sonnet"}

    def __init__(self, request: ServiceRequest) -> None:
        super().__init__(request)
        variable = "ANTHROPIC_FOUNDRY_BASE_URL"
        names = ("ANTHROPIC_FOUNDRY_RESOURCE", "AZURE_RESOURCE_NAME")
        self.base_url = request.base_url or self.settings.url(variable)
        if not self.base_url:
            host = self._resource_url("services.ai.azure.com", variable, *names)
            self.base_url = f"{host}/anthropic"
        self._sign_in("ai.azure.com")

    def adapt(self, call: Call) -> Call:
        model, body = read_body(call)
        call, betas = take_betas(call, model, body, _BETAS, self.settings)
        types = (text(tool, "type") or "" for tool in objects(body, "tools"))
        if any(kind.startswith("web_search") for kind in types) and _WEB_SEARCH_BETA not in betas:
            betas.append(_WEB_SEARCH_BETA)
        return replace(with_betas(call, betas), body=encode({"model": model, **body}))


class AzureOpenAI(_Azure):
    key_header = "api-key"

    def __init__(self, request: ServiceRequest) -> None:
        super().__init__(request)
        settings, variable = self.settings, "AZURE_OPENAI_ENDPOINT"
        url = request.base_url or settings.url("AZURE_OPENAI_BASE_URL", variable)
        url = url or self._resource_url("openai.azure.com", variable, *_RESOURCE_VARIABLES)
        names = ("AZURE_OPENAI_API_VERSION", "OPENAI_API_VERSION")
        version = settings.matching(LABEL, "2025-04-01-preview", *names)
        # The `v1` API has no dated versions. The older one needs one, and has no `/v1`.
        self._version = version if version[:1].isdigit() and not url.endswith("/v1") else ""
        url = url if urlsplit(url).path else f"{url}/openai"
        self.base_url = f"{url}/v1" if url.endswith("/openai") and not self._version else url
        example, name = "gpt-5.6=my-deployment,...", "AZURE_OPENAI_DEPLOYMENT_NAME_MAP"
        pairs = settings.matching(_DEPLOYMENTS, example, name)
        self._deployments = dict(re.findall(r"([^=,\s]+)\s*=\s*([^=,\s]+)", pairs))
        self._sign_in("cognitiveservices.azure.com")

    def adapt(self, call: Call) -> Call:
        if self._version:
            call = replace(call, query=f"api-version={self._version}")
        if call.method != "POST":
            return call
        model, body = read_body(call)
        deployment = self._deployments.get(model, model)
        if self._version and call.path == "/chat/completions":
            call = replace(call, path=f"/deployments/{path_segment(deployment)}{call.path}")
        return replace(call, body=encode({"model": deployment, **body}))
