"""Converts calls to Bedrock's two APIs. Claude may use either; other models use Mantle."""

import base64
from collections.abc import Mapping
from dataclasses import replace

from agentrun.plugin import count
from agentrun.plugin.backend import Call, Decoder, ServiceRequest, require_extra
from agentrun_bedrock import models
from agentrun_bedrock.identity import PRIVATE_VARIABLES, AwsIdentity, Profile
from agentrun_bedrock.responses import choose_decoder
from agentrun_clouds.backend import Body, CloudBackend, encode, path_segment, read_body
from agentrun_clouds.claude import (
    BACKGROUND_MODEL,
    COMMON_BETAS,
    api_version,
    take_betas,
    with_betas,
)
from agentrun_clouds.variables import LABEL

_MANTLE_BETAS = COMMON_BETAS | {"claude-code", "context-management", "effort", "structured-outputs"}
_MANTLE_BETAS |= {"per-turn-control"}
_SMALL_MODEL_VARIABLES = ("ANTHROPIC_SMALL_FAST_MODEL", "ANTHROPIC_DEFAULT_HAIKU_MODEL")


class Bedrock(CloudBackend):
    variables = PRIVATE_VARIABLES

    def __init__(self, request: ServiceRequest) -> None:
        super().__init__(request)
        settings, service = self.settings, request.service
        self._is_claude = service.protocol == "messages"
        self._has_mantle = settings.is_on("CLAUDE_CODE_USE_MANTLE")
        self._only_mantle = (
            not self._is_claude
            or service.name == "mantle"
            or (self._has_mantle and not settings.is_on("CLAUDE_CODE_USE_BEDROCK"))
        )
        if not self._only_mantle:
            require_extra("bedrock", "Amazon Bedrock", "botocore")
        profile = Profile(settings)
        self._region = profile.region()
        self._small_region = settings.matching(
            LABEL, "us-west-2", "ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION"
        )
        self._prefix = settings.matching(
            "|".join(models.PREFIXES), "eu or global", "ANTHROPIC_BEDROCK_REGION_PREFIX"
        )
        self._tier = settings.matching(LABEL, "priority", "ANTHROPIC_BEDROCK_SERVICE_TIER")
        self._invoke_url = request.base_url or settings.url(
            "ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"
        )
        self._mantle_url = request.base_url or (
            settings.url("ANTHROPIC_BEDROCK_MANTLE_BASE_URL") if self._is_claude else ""
        )
        self.base_url = self._url(request.model or "", self._region)
        if self._is_claude:
            regional = models.default_models(self._prefix_in(self._region))
            self.passed = BACKGROUND_MODEL if self._only_mantle else regional
        self.files = profile.files
        skip = f"CLAUDE_CODE_SKIP_{'MANTLE' if self._only_mantle else 'BEDROCK'}_AUTH"
        self.choose_credential(lambda: AwsIdentity(profile, self._region), skip)

    def adapt(self, call: Call) -> Call:
        model, body = read_body(call)
        region = self._region_of(model)
        mantle = self._uses_mantle(model)
        if isinstance(self.identity, AwsIdentity):
            self.identity.scope = ("bedrock-mantle" if mantle else "bedrock", region)
        tier = {"x-amzn-bedrock-service-tier": self._tier} if self._tier else {}
        call = replace(call, base_url=self._url(model, region), headers={**call.headers, **tier})
        if not mantle:
            return self._invoke(call, models.invoke_id(model, self._prefix_in(region)), body)
        if self._is_claude:
            call = with_betas(*take_betas(call, model, body, _MANTLE_BETAS, self.settings))
        return replace(call, body=encode({"model": models.mantle_id(model), **body}))

    def decoder(self, call: Call, status: int, headers: Mapping[str, str]) -> Decoder | None:
        return choose_decoder(call.path, status, headers)

    def _invoke(self, call: Call, model: str, body: Body) -> Call:
        call, betas = take_betas(call, model, body, COMMON_BETAS, self.settings)
        action = "invoke-with-response-stream" if body.pop("stream", False) else "invoke"
        body["anthropic_version"] = api_version(call, "bedrock-2023-05-31")
        if betas:
            body["anthropic_beta"] = betas
        if call.path.endswith("/count_tokens"):
            # It takes a whole request, whose output limit must exceed the thinking budget.
            body.setdefault("max_tokens", (count(body, "thinking", "budget_tokens") or 0) + 1)
            request = base64.b64encode(encode(body)).decode()
            action, body = "count-tokens", {"input": {"invokeModel": {"body": request}}}
        headers = {**call.headers, "accept": "application/json", "content-type": "application/json"}
        path = f"/model/{path_segment(model, ':')}/{action}"
        return replace(call, path=path, query="", headers=headers, body=encode(body))

    def _uses_mantle(self, model: str) -> bool:
        return self._only_mantle or (self._has_mantle and models.is_mantle_id(model))

    def _region_of(self, model: str) -> str:
        small = "haiku" in model or model == self.settings.get(*_SMALL_MODEL_VARIABLES)
        in_background = small and model != self.request.model
        return self._small_region if self._small_region and in_background else self._region

    def _prefix_in(self, region: str) -> str:
        return self._prefix or models.region_prefix(region)

    def _url(self, model: str, region: str) -> str:
        if not self._uses_mantle(model):
            fips = "-fips" if self.settings.is_on("AWS_USE_FIPS_ENDPOINT") else ""
            return self._invoke_url or f"https://bedrock-runtime{fips}.{region}.amazonaws.com"
        if self._is_claude:
            path = "anthropic"
        else:  # OpenAI's open-weight models are served with all the others
            is_gpt = self.request.service.protocol == "responses" and "gpt-oss" not in model
            path = "openai/v1" if is_gpt else "v1"
        return self._mantle_url or f"https://bedrock-mantle.{region}.api.aws/{path}"
