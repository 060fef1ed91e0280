"""A mock of Microsoft Entra, and of an Azure resource with Claude and OpenAI deployments."""

import re
import time
from urllib.parse import parse_qs

from clouds.exchange import Refused, as_json

RESOURCE = "made-up-resource"
API_KEY = "madeupazurekey0123456789abcdef"
PRINCIPAL = {
    "AZURE_TENANT_ID": "11111111-1111-1111-1111-111111111111",
    "AZURE_CLIENT_ID": "22222222-2222-2222-2222-222222222222",
    "AZURE_CLIENT_SECRET": "made-up-azure-client-secret",
}
AUDIENCES = ("https://cognitiveservices.azure.com", "https://ai.azure.com")
#: A deployment that is not named after its model.
DEPLOYMENTS = {"team-coder": "gpt-5.6-sol"}
_V1 = "/openai/v1/(responses|chat/completions)"
_DATED = "/openai/(responses|deployments/([^/]+)/chat/completions)"


class Azure:
    def __init__(self, cloud):
        self._cloud = cloud

    def login(self, request):
        tenant = f"https://{request.host}/{PRINCIPAL['AZURE_TENANT_ID']}"
        if request.path.endswith("/.well-known/openid-configuration"):
            urls = {"authorization_endpoint": "authorize", "token_endpoint": "token"}
            urls = {name: f"{tenant}/oauth2/v2.0/{path}" for name, path in urls.items()}
            return as_json(urls | {"issuer": f"{tenant}/v2.0"})
        if request.path == "/common/discovery/instance":
            return as_json({"metadata": []})
        form = request.form
        given = [request.path.split("/")[1], form.get("client_id"), form.get("client_secret")]
        if given != list(PRINCIPAL.values()) or form["grant_type"] != "client_credentials":
            message = "AADSTS7000215: Invalid client secret provided."
            raise Refused(401, {"error": "invalid_client", "error_description": message})
        return as_json(self._cloud.tokens.grant(form["scope"].removesuffix("/.default")))

    def managed_identity(self, request):
        if request.headers.get("metadata") != "true":
            raise Refused(400, {"error": "invalid_request"})
        (audience,) = parse_qs(request.query)["resource"]
        grant = self._cloud.tokens.grant(audience)
        expiry = int(time.time()) + grant["expires_in"]
        return as_json(grant | {"expires_on": str(expiry), "resource": audience})

    def foundry(self, request):
        self._authenticate(request, "x-api-key")
        request.model = request.json["model"]
        if not request.path.startswith("/anthropic/v1/messages"):
            raise Refused(404, {"error": {"code": "404", "message": "Resource not found"}})
        return self._cloud.ask_model(request, request.path, request.json)

    def openai(self, request):
        self._authenticate(request, "api-key")
        is_dated = re.fullmatch(r"api-version=\d{4}-[\w-]+", request.query)
        if not (match := re.fullmatch(_DATED if is_dated else _V1, request.path)):
            raise Refused(404, {"error": {"code": "404", "message": "Resource not found"}})
        request.model = (is_dated and match[2]) or request.json["model"]
        body = request.json | {"model": DEPLOYMENTS.get(request.model, request.model)}
        return self._cloud.ask_model(request, request.path, body)

    def _authenticate(self, request, header):
        if API_KEY in (request.headers.get(header), request.bearer):
            request.credential = API_KEY
        elif self._cloud.tokens.use(request.bearer, *AUDIENCES):
            request.credential = request.bearer
        else:
            message = f"Access token is missing, invalid or expired: {request.bearer}"
            raise Refused(401, {"error": {"code": "401", "message": message}})
