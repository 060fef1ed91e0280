"""Converts calls for Claude and Gemini to Vertex AI's paths and bodies."""

import json
from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import unquote

from agentrun.plugin import Rejected
from agentrun.plugin.backend import Call, ServiceRequest
from agentrun_clouds.backend import (
    CloudBackend,
    Unsupported,
    bearer,
    encode,
    path_segment,
    read_body,
)
from agentrun_clouds.claude import (
    BACKGROUND_MODEL,
    COMMON_BETAS,
    api_version,
    parse_model,
    take_betas,
    with_betas,
)
from agentrun_clouds.variables import LABEL
from agentrun_vertex.identity import PRIVATE_VARIABLES, GoogleIdentity, credential_paths

_PROJECT = r"[a-z0-9][a-z0-9.:-]{0,99}"
_PROJECT_VARIABLES = ("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_PROJECT_ID", "GCLOUD_PROJECT")
_LOCATION_VARIABLES = ("GOOGLE_VERTEX_LOCATION", "GOOGLE_CLOUD_LOCATION", "VERTEX_LOCATION")
_BETAS = COMMON_BETAS - {"fine-grained-tool-streaming"} | {"claude-code", "effort", "web-search"}


class _Vertex(CloudBackend):
    variables = PRIVATE_VARIABLES

    def _sign_in(self, project_variables: tuple[str, ...], *, needs_project: bool = True) -> None:
        self.files = credential_paths(self.settings)
        names = (*self._own("GOOGLE_VERTEX_PROJECT"), *project_variables)
        self._project = self.settings.matching(_PROJECT, "my-project-123", *names)
        self._no_project = Rejected(
            "Vertex AI needs a project", fix=f"set {project_variables[0]}", failure="auth"
        )
        self.choose_credential(
            lambda: GoogleIdentity(self.settings), "CLAUDE_CODE_SKIP_VERTEX_AUTH"
        )
        if needs_project and not self._project:
            identity = self.identity
            if not (isinstance(identity, GoogleIdentity) and identity.may_have_project):
                raise self._no_project

    def _own(self, *names: str) -> tuple[str, ...]:
        """Variables that apply only under the names that pi and opencode have for Vertex."""
        return () if self.request.service.name == "vertex" else names

    def _location_path(self, location: str) -> str:
        if not self._project and isinstance(self.identity, GoogleIdentity):
            self._project = self.identity.project()
        if not self._project:
            raise self._no_project
        return f"/projects/{path_segment(self._project, ':')}/locations/{location}"


class VertexClaude(_Vertex):
    passed = BACKGROUND_MODEL

    def __init__(self, request: ServiceRequest) -> None:
        super().__init__(request)
        self._region_variables = (*self._own(*_LOCATION_VARIABLES), "CLOUD_ML_REGION")
        self._url = request.base_url or self.settings.url("ANTHROPIC_VERTEX_BASE_URL")
        for name in request.environ:
            if name.startswith("VERTEX_REGION_CLAUDE_"):
                self.settings.matching(LABEL, "us-east5", name)
        self.base_url = self._url_in(self._region_of(request.model or ""))
        self._sign_in(("ANTHROPIC_VERTEX_PROJECT_ID", *_PROJECT_VARIABLES))

    def adapt(self, call: Call) -> Call:
        model, body = read_body(call)
        region, model = self._region_of(model), _vertex_id(model)
        call, betas = take_betas(call, model, body, _BETAS, self.settings)
        body["anthropic_version"] = api_version(call, "vertex-2023-10-16")
        method = "streamRawPredict" if body.get("stream") else "rawPredict"
        if call.path.endswith("/count_tokens"):
            body["model"], model = model, "count-tokens"
        models = f"{self._location_path(region)}/publishers/anthropic/models"
        return replace(
            with_betas(call, betas),
            base_url=self._url_in(region),
            path=f"{models}/{path_segment(model, '@')}:{method}",
            query="",
            body=encode(body),
        )

    def _region_of(self, model: str) -> str:
        names = (*_region_variables(model), *self._region_variables)
        return self.settings.matching(LABEL, "us-east5 or global", *names) or "us-east5"

    def _url_in(self, region: str) -> str:
        return self._url or f"{_host(region)}/v1"


class VertexGemini(_Vertex):
    def __init__(self, request: ServiceRequest) -> None:
        super().__init__(request)
        settings = self.settings
        #: An API key belongs to a project, so its calls name neither a project nor a location.
        self._has_api_key = any(key.variable == request.key_origin for key in request.service.keys)
        names = (*self._own(*_LOCATION_VARIABLES), "GOOGLE_CLOUD_LOCATION")
        location = settings.matching(LABEL, "us-central1 or global", *names)
        self._location = location or "global"
        self._version = settings.matching(LABEL, "v1", "GOOGLE_GENAI_API_VERSION") or "v1beta1"
        is_global = self._has_api_key and location not in ("us", "eu")
        host = _host("global" if is_global else self._location)
        self.base_url = request.base_url or settings.url("GOOGLE_VERTEX_BASE_URL") or host
        self._sign_in(_PROJECT_VARIABLES, needs_project=not self._has_api_key)

    def adapt(self, call: Call) -> Call:
        if call.method != "POST":
            raise Unsupported(404, "this cloud has no list of models")
        model, _, method = unquote(call.path).partition("/models/")[2].rpartition(":")
        call = replace(call, path=f"/{self._version}{self._model_path(model)}:{method}")
        if method == "countTokens":
            body = json.loads(call.body)
            if isinstance(request := body.get("generateContentRequest"), dict):
                request.pop("model", None)
                return replace(call, body=encode(request))
        return call

    def key_headers(self, key: str) -> Mapping[str, str]:
        return {"x-goog-api-key": key} if self._has_api_key else bearer(key)

    def _model_path(self, model: str) -> str:
        # Only the user may name another resource, such as the endpoint of a tuned model.
        if model == self.request.model and model.startswith("projects/"):
            return "".join(f"/{path_segment(part, '@')}" for part in model.split("/"))
        if model != self.request.model:  # Gemini CLI picks this variant only for Google's own API
            model = model.removesuffix("-customtools")
        publisher, _, name = model.rpartition("/")
        location = "" if self._has_api_key else self._location_path(self._location)
        publisher = path_segment(publisher or "google")
        return f"{location}/publishers/{publisher}/models/{path_segment(name, '@')}"


def _host(location: str) -> str:
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return f"https://{'' if location == 'global' else f'{location}-'}aiplatform.googleapis.com"


def _vertex_id(model: str) -> str:
    if not (claude := parse_model(model)):
        return model
    name = "claude-3-5-sonnet-v2" if claude == ("claude-3-5-sonnet", "20241022") else claude.name
    return f"{name}@{claude.date}" if claude.date else name


def _region_variables(model: str) -> list[str]:
    """The variables that may set one model's region. Their words come in either order."""
    if not (claude := parse_model(model.partition("[")[0].partition("@")[0].removesuffix("-v2"))):
        return []
    words = claude.name.upper().split("-")[1:]
    family, version = "_".join(filter(str.isalpha, words)), "_".join(filter(str.isdigit, words))
    forms = (f"{version}_{family}", f"{version}_0_{family}", f"{family}_{version}")
    return [f"VERTEX_REGION_CLAUDE_{form}" for form in forms]
