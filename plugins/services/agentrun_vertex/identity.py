"""Gets and renews an access token from Google's Application Default Credentials."""

import json
import logging
import os
from functools import partial
from typing import Any

from agentrun.plugin import Rejected, text
from agentrun.plugin.backend import Call, require_extra
from agentrun_clouds.backend import Body, with_headers
from agentrun_clouds.identity import TIMEOUT_S, Identity
from agentrun_clouds.variables import Variables

_FILE_VARIABLE = "GOOGLE_APPLICATION_CREDENTIALS"
PRIVATE_VARIABLES = (
    *(_FILE_VARIABLE, "GOOGLE_CREDENTIALS", "GOOGLE_OAUTH_ACCESS_TOKEN"),
    *("CLOUDSDK_AUTH_ACCESS_TOKEN", "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE"),
)
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_MAX_FILE_BYTES = 1 << 20
_FIX = f"log in with `gcloud auth application-default login`, or set {_FILE_VARIABLE}"


def credential_paths(settings: Variables) -> list[str]:
    named = map(settings.path, (_FILE_VARIABLE, "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE"))
    return [_gcloud_folder(settings), *filter(None, named)]


class GoogleIdentity(Identity):
    """The credentials file is read once, before the agent starts."""

    def __init__(self, settings: Variables) -> None:
        require_extra("vertex", "Google Vertex AI", "google.auth", "requests")
        self._settings = settings
        self._credentials: Any = None
        self._stale = False
        named = settings.path(_FILE_VARIABLE)
        path = named or f"{_gcloud_folder(settings)}/application_default_credentials.json"
        self._info = info = _read(path) if named or os.path.exists(path) else {}
        self.origin = path if info else "Google's metadata server"
        self._project = text(info, "project_id") or text(info, "quota_project_id") or ""
        self.may_have_project = bool(self._project or not info)
        # An impersonated account contains the credentials that it starts from.
        source = inner if isinstance(inner := info.get("source_credentials"), dict) else info

        def stored(*places: str) -> list[str]:
            return [value for place in places if (value := text(source, *place.split(".")))]

        self.secrets = stored("private_key", "refresh_token", "client_secret")
        tokens = stored("credential_source.file", "credential_source.executable.output_file")
        self.files = [path, *map(settings.absolute, tokens)]
        self.commands = stored("credential_source.executable.command")

    def project(self) -> str:
        self._refresh()
        return self._project

    def authorize(self, call: Call) -> Call:
        self._refresh()
        headers: dict[str, str] = {}
        self._credentials.apply(headers)
        return with_headers(call, headers, self._credentials.token)

    def discard_token(self) -> None:
        self._stale = True

    def _refresh(self) -> None:
        """google-auth counts a token as invalid some minutes before it expires."""
        if self._credentials and self._credentials.valid and not self._stale:
            return
        import requests
        from google.auth.transport.requests import Request

        with requests.Session() as session:
            session.verify = self._settings.get("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE") or True
            request = partial(Request(session), timeout=TIMEOUT_S)
            try:
                self._credentials = self._credentials or self._load(request)
                self._credentials.refresh(request)
            except Exception as error:  # a malformed key raises the errors of other libraries
                transient = getattr(error, "retryable", False)
                raise self.failure(error, _FIX, transient=transient) from None
        self._stale = False

    def _load(self, request: Any) -> Any:
        import google.auth
        from google.auth.credentials import with_scopes_if_required

        logging.getLogger("google.auth").addHandler(logging.NullHandler())
        quota = self._settings.get("GOOGLE_CLOUD_QUOTA_PROJECT") or None
        if self._info:
            found, _ = google.auth.load_credentials_from_dict(self._info, quota_project_id=quota)
        else:
            found, project = google.auth.default(quota_project_id=quota)
            self._project = project or ""
        return with_scopes_if_required(found, _SCOPES)


def _gcloud_folder(settings: Variables) -> str:
    return settings.path("CLOUDSDK_CONFIG", ".config/gcloud")


def _read(path: str) -> Body:
    try:
        with open(path, "rb") as file:
            info = json.loads(file.read(_MAX_FILE_BYTES))
    except OSError as error:
        raise Rejected(f"cannot read {path}: {error.strerror}", fix=_FIX, failure="auth") from None
    except (ValueError, RecursionError):
        info = None
    if not (isinstance(info, dict) and text(info, "type")):
        raise Rejected(f"{path} is not a Google credentials file", fix=_FIX, failure="auth")
    return info
