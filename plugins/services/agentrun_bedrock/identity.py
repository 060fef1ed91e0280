"""Finds AWS credentials with botocore, and signs calls with them."""

import os
import shlex
from dataclasses import replace
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from agentrun.plugin import Rejected
from agentrun.plugin.backend import Call, require_extra
from agentrun_clouds.backend import with_headers
from agentrun_clouds.identity import TIMEOUT_S, Identity
from agentrun_clouds.variables import LABEL, Variables

_KEY_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_FILE_VARIABLES = ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")
#: botocore offers no way to pass these, except through `os.environ`.
_SDK_VARIABLES = (
    *_FILE_VARIABLES,
    *("AWS_ROLE_ARN", "AWS_CONTAINER_AUTHORIZATION_TOKEN"),
    *("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"),
)
PRIVATE_VARIABLES = (*_KEY_VARIABLES, "AWS_SECURITY_TOKEN", *_SDK_VARIABLES)
_PROFILE_VARIABLES = ("AWS_PROFILE", "AWS_DEFAULT_PROFILE")
_SIGNATURE_HEADERS = ("x-amz-date", "x-amz-security-token", "x-amz-content-sha256")
_FIX = "log in with `aws sso login`, or set AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK"


class Profile:
    """The user's AWS profile, and the files that define it."""

    def __init__(self, settings: Variables) -> None:
        self.settings = settings
        self.name = settings.get(*_PROFILE_VARIABLES)
        config = settings.path("AWS_CONFIG_FILE", ".aws/config")
        credentials = settings.path("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")
        # A file that appears later may be the agent's.
        self._config, self._credentials = (
            path if os.path.isfile(path) else "" for path in (config, credentials)
        )
        tokens = map(settings.path, _FILE_VARIABLES)
        paths = (settings.absolute("~/.aws"), self._config, self._credentials, *tokens)
        self.files = list(filter(None, paths))

    def region(self) -> str:
        if region := self.settings.matching(LABEL, "us-east-1", "AWS_REGION", "AWS_DEFAULT_REGION"):
            return region
        name = f"the region of the AWS profile {self.name or 'default'}"
        stored = self.chain[0].get("region", "") if self._config or self._credentials else ""
        return Variables({name: stored}).matching(LABEL, "us-east-1", name) or "us-east-1"

    @cached_property
    def chain(self) -> list[dict[str, Any]]:
        """The settings of this profile, and of each profile that it takes credentials from."""
        session = self.session()
        from botocore.exceptions import BotoCoreError

        try:
            chain = [session.get_scoped_config()]
            profiles = dict(session.full_config["profiles"])
        except BotoCoreError as error:
            fix = "check AWS_PROFILE and your AWS config files"
            raise Rejected(str(error), fix=fix, failure="auth") from None
        while source := profiles.pop(chain[-1].get("source_profile"), None):
            chain.append(source)
        return chain

    def session(self) -> Any:
        require_extra("bedrock", "Amazon Bedrock", "botocore")
        from botocore.session import Session

        session = Session(profile=self.name or None)
        session.set_config_variable("config_file", self._config or os.devnull)
        session.set_config_variable("credentials_file", self._credentials or os.devnull)
        return session


class AwsIdentity(Identity):
    """As in Claude Code, a named profile outranks the keys in variables."""

    #: The service and region that the next call is signed for.
    scope: tuple[str, str]

    def __init__(self, profile: Profile, region: str) -> None:
        self._profile, self._region = profile, region
        self._credentials: Any = None
        settings, chain = profile.settings, profile.chain
        self._keys = _keys(settings) if not profile.name else []
        settings.require_exported("botocore", *_SDK_VARIABLES)
        if self._keys:
            self.origin, chain = "AWS_ACCESS_KEY_ID", []
        elif profile.name:
            self.origin = f"the AWS profile {profile.name}"
        else:
            self.origin = "the default AWS credentials"

        def stored(*names: str) -> list[str]:
            return [each[name] for each in chain for name in names if each.get(name)]

        secrets = [*self._keys[1:], *stored("aws_secret_access_key", "aws_session_token")]
        self.secrets = list(filter(None, secrets))
        self.files = list(map(settings.absolute, stored("web_identity_token_file")))
        self.commands = stored("credential_process")
        if stored("mfa_serial"):
            fix = "export temporary keys, as with `aws configure export-credentials --format env`"
            raise Rejected(f"{self.origin} asks for an MFA code", fix=fix, failure="auth")

    def authorize(self, call: Call) -> Call:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        credentials = self._current()
        headers = {k: v for k, v in call.headers.items() if k not in _SIGNATURE_HEADERS}
        # A proxy may change other headers.
        signed = {k: v for k, v in headers.items() if k.startswith(("x-amz", "content-type"))}
        url = f"{call.base_url}{call.path}?{call.query}"
        request = AWSRequest(call.method, url, signed | {"host": urlsplit(url).netloc}, call.body)
        SigV4Auth(credentials, *self.scope).add_auth(request)
        del request.headers["host"]
        secrets = (credentials.secret_key, credentials.token)
        return with_headers(replace(call, headers=headers), dict(request.headers), *secrets)

    def discard_token(self) -> None:
        self._credentials = None

    def _current(self) -> Any:
        """The credentials for one call. botocore renews them shortly before they expire."""
        from botocore.exceptions import ClientError
        from botocore.parsers import ResponseParserError

        try:
            self._credentials = self._credentials or self._load()
            if self._credentials:
                return self._credentials.get_frozen_credentials()
        except ClientError as error:
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            raise self.failure(error, _FIX, transient=status == 429 or status >= 500) from None
        except Exception as error:  # the providers share no base class for their errors
            is_error_page = isinstance(error, ResponseParserError)
            raise self.failure(error, _FIX, transient=is_error_page) from None
        raise Rejected("no AWS credentials were found", fix=_FIX, failure="auth")

    def _load(self) -> Any:
        from botocore.config import Config
        from botocore.credentials import Credentials

        if self._keys:
            return Credentials(*(value or None for value in self._keys))
        settings, session = self._profile.settings, self._profile.session()
        session.set_config_variable("region", self._region)
        bundle = settings.get("AWS_CA_BUNDLE") or session.get_config_variable("ca_bundle")
        if bundle := bundle or settings.get("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"):
            session.set_config_variable("ca_bundle", bundle)
        once = {"total_max_attempts": 1}  # the gateway retries
        limits = Config(connect_timeout=TIMEOUT_S, read_timeout=TIMEOUT_S, retries=once)
        session.set_default_client_config(limits)
        # Run the command in the root folder: the agent can write to the current one.
        in_root = shlex.join(["/bin/sh", "-c", 'cd / && exec "$@" </dev/null', "sh"])
        for profile in session.full_config["profiles"].values():
            if command := profile.get("credential_process"):
                profile["credential_process"] = f"{in_root} {command}"
        return session.get_credentials()


def _keys(settings: Variables) -> list[str]:
    keys = [settings.matching("[!-~]+", "AWS shows it", name) for name in _KEY_VARIABLES]
    if keys[0] and not keys[1]:
        cause = "AWS_ACCESS_KEY_ID is set without AWS_SECRET_ACCESS_KEY"
        raise Rejected(cause, fix="set both or neither", failure="auth")
    return keys if keys[0] else []
