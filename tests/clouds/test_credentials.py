"""Each cloud's ways to sign in, with its real SDK against the mock.

Each test covers several cases, because it costs a new process and the import of an SDK.
"""

import json
import socket
import time

import pytest

from agentrun.plugin import Rejected
from clouds import accounts, aws, entra, gcp
from clouds.calls import call, connect, send
from clouds.exchange import Refused

pytestmark = pytest.mark.slow
SAY = {"say": "Hi."}
OUTAGE = Refused(503, {"error": "temporarily_unavailable"})


def credential_of_a_call(cloud, backend):
    status, body = send(cloud, backend, call())
    assert (status, body.get("type")) == (200, "message"), body
    return cloud.calls[-1].credential


def check_renewal(cloud, name, env):
    """A token is reused while it is fresh, and replaced before it expires or when it is refused."""
    for life_s, tokens in ((60, 2), (3600, 1)):
        cloud.tokens.life_s, backend = life_s, connect(name, "messages", env)
        used = {credential_of_a_call(cloud, backend) for _ in range(2)}
        assert len(used) == tokens
    assert backend.renew(401, b"")
    assert credential_of_a_call(cloud, backend) not in used


def check_outage(cloud, name, env, host):
    backend = connect(name, "messages", env)
    cloud.faults = [(host, OUTAGE)] * 9
    with pytest.raises(OSError, match="no credential from"):
        backend.prepare(call(), None)
    cloud.faults = []
    assert credential_of_a_call(cloud, backend)


def rejection(name, env):
    with pytest.raises(Rejected) as caught:
        connect(name, "messages", env).prepare(call(), None)
    assert caught.value.failure == "auth"
    return str(caught.value)


def test_aws(cli, vendor):
    cloud, role = vendor(SAY), accounts.aws_role(cli, "elsewhere")
    check_renewal(cloud, "bedrock", role | {"SSL_CERT_FILE": cloud.ca_file})
    check_outage(cloud, "bedrock", role | {"AWS_CA_BUNDLE": cloud.ca_file}, "sts.*")
    assert cloud.calls[-1].host == "bedrock-runtime.us-west-2.amazonaws.com"
    backend = connect("bedrock", "messages", role)
    assert (backend.origin, backend.secrets) == ("the AWS profile dev", [aws.SECRET])

    backend = connect("bedrock", "messages", accounts.aws_keys())
    arn = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1"
    stale = {"x-amz-security-token": "the agent's", "x-amzn-bedrock-trace": "ENABLED"}
    assert send(cloud, backend, call(model=arn, headers=stale))[0] == 200
    counting = call(path="/v1/messages/count_tokens")
    assert send(cloud, backend, counting) == (200, {"input_tokens": 42})
    assert send(cloud, backend, call(model="nova"))[1]["error"] == {
        "type": "invalid_request_error",
        "message": "ValidationException: not permitted: ['nova']",
    }
    mantle = connect("bedrock", "chat", accounts.aws_keys())
    assert send(cloud, mantle, call("chat", "gpt-oss-120b"))[0] == 200

    keys = json.dumps({"Version": 1, **cloud.aws.temporary_keys()})
    program = cli.program("keys", f"pwd >{cli.root}/cwd; echo '{keys}'")
    cli.write("home/.aws/config", f"[default]\r\ncredential_process = {program} --json\r\n")
    backend = connect("bedrock", "messages", {"HOME": str(cli.home)})
    assert backend.commands == [f"{program} --json"]
    assert credential_of_a_call(cloud, backend) == json.loads(keys)["AccessKeyId"]
    assert (cli.root / "cwd").read_text() == "/\n"

    assert "(typo) could not be found" in rejection("bedrock", role | {"AWS_PROFILE": "typo"})
    assert "no AWS credentials were found" in rejection("bedrock", {})
    assert "without AWS_SECRET_ACCESS_KEY" in rejection("bedrock", {"AWS_ACCESS_KEY_ID": "A"})
    assert "export it" in rejection("bedrock", {"AWS_ROLE_ARN": aws.ROLE})
    cli.write("elsewhere/config", "not a config file")
    assert "Unable to parse" in rejection("bedrock", role)


def test_google(cli, vendor):
    cloud = vendor(SAY)
    trust = {"SSL_CERT_FILE": cloud.ca_file}
    account = accounts.service_account(cli, cloud) | trust
    check_renewal(cloud, "vertex", account)
    check_outage(cloud, "vertex", account, "oauth2.*")
    backend = connect("vertex", "messages", account)
    assert send(cloud, backend, call(path="/v1/messages/count_tokens"))[1]["input_tokens"]

    backend = connect("vertex", "messages", {})
    assert backend.origin == "Google's metadata server"
    assert credential_of_a_call(cloud, backend)

    login = cli.write("gcloud/application_default_credentials.json", json.dumps(gcp.USER))
    user = {"CLOUDSDK_CONFIG": str(login.parent)} | trust
    assert credential_of_a_call(cloud, connect("vertex", "messages", user))
    assert cloud.calls[-1].headers["x-goog-user-project"] == gcp.PROJECT
    login.write_text(json.dumps(gcp.USER | {"refresh_token": "revoked"}))
    assert "invalid_grant" in rejection("vertex", user)
    login.write_text(json.dumps({"type": "service_account", "project_id": gcp.PROJECT}))
    assert "client_email" in rejection("vertex", user)
    login.write_text("[]")
    assert "is not a Google credentials file" in rejection("vertex", user)
    missing = {"GOOGLE_APPLICATION_CREDENTIALS": "/missing.json"}
    assert "cannot read /missing.json" in rejection("vertex", missing)

    token = {"type": "external_account", "credential_source": {"file": "/run/oidc/token"}}
    login.write_text(json.dumps(token | {"quota_project_id": gcp.PROJECT}))
    assert "/run/oidc/token" in connect("vertex", "messages", user).files


def test_azure(cli, vendor, monkeypatch):
    cloud = vendor(SAY)
    principal = accounts.service_principal() | {"SSL_CERT_FILE": cloud.ca_file}
    check_renewal(cloud, "azure", principal)
    check_outage(cloud, "azure", principal, "login.*")
    with monkeypatch.context() as patch, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        patch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(OSError, match="no credential from"):
            connect("azure", "messages", principal).prepare(call(), None)
    assert "AADSTS7000215" in rejection("azure", principal | {"AZURE_CLIENT_SECRET": "wrong"})

    resource = {"ANTHROPIC_FOUNDRY_RESOURCE": entra.RESOURCE}
    monkeypatch.setenv("PATH", str(cli.bin))
    assert credential_of_a_call(cloud, connect("azure", "messages", resource))
    assert cloud.requests[-2].path == "/metadata/identity/oauth2/token"

    only_cli = {"AZURE_TOKEN_CREDENTIALS": "dev"}
    assert "export it" in rejection("azure", resource | only_cli)
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "dev")
    before_az = connect("azure", "messages", resource | only_cli)
    token = cloud.tokens.issue(entra.AUDIENCES[1])
    answer = json.dumps({"accessToken": token, "expires_on": int(time.time()) + 3600})
    cli.program("az", f"echo '{answer}'")
    backend = connect("azure", "messages", resource | only_cli)
    assert (backend.commands, credential_of_a_call(cloud, backend)) == (["az"], token)
    with pytest.raises(Rejected, match="az login"):
        before_az.prepare(call(), None)
