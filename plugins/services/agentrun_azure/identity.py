"""Gets and renews a Microsoft Entra token with azure-identity."""

import logging
import re
import shutil
import time
from typing import Any

from agentrun.plugin.backend import Call, require_extra
from agentrun_clouds.backend import bearer, with_headers
from agentrun_clouds.identity import TIMEOUT_S, Identity
from agentrun_clouds.variables import Variables

_PRINCIPAL_VARIABLES = ("AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET")
_FILE_VARIABLES = ("AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_FEDERATED_TOKEN_FILE")
_SECRET_VARIABLES = (
    *("AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PASSWORD", "AZURE_PASSWORD"),
    *("IDENTITY_HEADER", "MSI_SECRET"),
)
PRIVATE_VARIABLES = (*_SECRET_VARIABLES, *_FILE_VARIABLES, "AZURE_API_KEY")
#: `DefaultAzureCredential` reads these from `os.environ`.
_SDK_VARIABLES = (
    *(*_PRINCIPAL_VARIABLES, *_FILE_VARIABLES, *_SECRET_VARIABLES),
    *("AZURE_CONFIG_DIR", "AZURE_TOKEN_CREDENTIALS", "AZURE_USERNAME", "IDENTITY_ENDPOINT"),
)
_RENEW_BEFORE_S = 300
#: The library reports the token server's status only as text.
_OUTAGE = r"HTTP Error: (429|5\d\d)|temporarily_unavailable"
_FIX = "log in with `az login`, or set the resource's key or a service principal's variables"


def credential_paths(settings: Variables) -> list[str]:
    folders = [settings.path("AZURE_CONFIG_DIR", ".azure"), settings.path("AZD_CONFIG_DIR", ".azd")]
    caches = map(settings.absolute, ("~/.IdentityService", "~/.local/share/.IdentityService"))
    return [*folders, *caches, *filter(None, map(settings.path, _FILE_VARIABLES))]


class EntraIdentity(Identity):
    def __init__(self, settings: Variables, scope: str) -> None:
        require_extra("azure", "Azure without a key", "azure.identity")
        self._settings, self._scope = settings, scope
        self._credential: Any = None
        self._token: Any = None
        self._principal = list(map(settings.get, _PRINCIPAL_VARIABLES))
        self._is_principal = all(self._principal) and not settings.get("AZURE_TOKEN_CREDENTIALS")
        self.secrets = list(map(settings.get, settings.set_among(*_SECRET_VARIABLES)))
        if self._is_principal:
            self.origin = "AZURE_CLIENT_SECRET"
        else:
            self.origin = "the default Azure credential"
            settings.require_exported("azure-identity", *_SDK_VARIABLES)
            self.commands = list(filter(shutil.which, ("az", "azd", "pwsh")))

    def authorize(self, call: Call) -> Call:
        if not self._token or self._token.expires_on - time.time() < _RENEW_BEFORE_S:
            try:
                self._credential = self._credential or self._load()
                self._token = self._credential.get_token(self._scope)
            except Exception as error:  # a malformed certificate or tenant raises ValueError
                is_outage = bool(re.search(_OUTAGE, str(error)))
                raise self.failure(error, _FIX, transient=is_outage) from None
        return with_headers(call, bearer(self._token.token), self._token.token)

    def discard_token(self) -> None:
        self._credential = self._token = None  # the credential has a cache of its own

    def _load(self) -> Any:
        from azure.identity import ClientSecretCredential, DefaultAzureCredential

        for library in ("azure", "msal"):  # they would print each failure to stderr
            logging.getLogger(library).addHandler(logging.NullHandler())
        options: dict[str, Any] = {
            "authority": self._settings.get("AZURE_AUTHORITY_HOST") or None,
            "connection_verify": self._settings.get("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE") or True,
            "read_timeout": TIMEOUT_S,
        }
        if self._is_principal:  # the gateway retries
            options |= {"retry_total": 0, "connection_timeout": TIMEOUT_S}
            return ClientSecretCredential(*self._principal, **options)
        # A tool that was missing at the start was not checked, and may be the agent's by now.
        tools = {"cli": "az", "developer_cli": "azd", "powershell": "pwsh"}
        missing = (name for name, command in tools.items() if command not in self.commands)
        options |= {f"exclude_{name}_credential": True for name in missing}
        return DefaultAzureCredential(**options)
