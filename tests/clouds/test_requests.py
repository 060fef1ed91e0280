"""Where each cloud's calls go, and what they contain. These use keys, so they load no SDK."""

import json
import subprocess
import sys

import pytest

from agentrun.plugin import Rejected
from agentrun.plugin.backend import Call, Reply
from clouds.calls import call, connect, url

US = {"AWS_REGION": "us-east-1"}
PROJECT = {"GOOGLE_CLOUD_PROJECT": "p"}
RESOURCE = {"AZURE_RESOURCE_NAME": "r"}
CLAUDE = [("bedrock", US), ("mantle", US), ("vertex", PROJECT), ("azure", RESOURCE)]
RUNTIME = "https://bedrock-runtime.us-east-1.amazonaws.com/model"


def prepare(name, protocol, env, plain, key="key", key_origin="--key-command", **request):
    return connect(name, protocol, env, key_origin=key_origin, **request).prepare(plain, key)


@pytest.mark.parametrize(
    ("env", "model", "expected"),
    [
        (US, "claude-opus-5-6", f"{RUNTIME}/us.anthropic.claude-opus-5-6"),
        (US, "claude-opus-4-6", f"{RUNTIME}/us.anthropic.claude-opus-4-6-v1"),
        (US, "claude-sonnet-4-0", f"{RUNTIME}/us.anthropic.claude-sonnet-4-20250514-v1:0"),
        (US, "claude-3-5-sonnet-latest", f"{RUNTIME}/us.anthropic.claude-3-5-sonnet-20241022-v2:0"),
        (US, "claude-opus-4-20250514", f"{RUNTIME}/us.anthropic.claude-opus-4-20250514-v1:0"),
        (US, "global.anthropic.claude-opus-5", f"{RUNTIME}/global.anthropic.claude-opus-5"),
        (US, "arn:aws:bedrock:x/a1", f"{RUNTIME}/arn:aws:bedrock:x%2Fa1"),
        ({}, "claude-haiku-4-5", f"{RUNTIME}/us.anthropic.claude-haiku-4-5-20251001-v1:0"),
        (
            {"AWS_DEFAULT_REGION": " ca-central-1\n", "AWS_USE_FIPS_ENDPOINT": "true"},
            "claude-opus-5",
            "https://bedrock-runtime-fips.ca-central-1.amazonaws.com/model/global.anthropic.claude-opus-5",
        ),
        (
            {
                "ANTHROPIC_BEDROCK_BASE_URL": "http://proxy/b/",
                "ANTHROPIC_BEDROCK_REGION_PREFIX": "jp",
            },
            "claude-opus-5",
            "http://proxy/b/model/jp.anthropic.claude-opus-5",
        ),
        (
            {"AWS_REGION": "eu-west-1", "ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION": "us-east-1"},
            "claude-haiku-5-5",
            f"{RUNTIME}/us.anthropic.claude-haiku-5-5",
        ),
    ],
)
def test_bedrock_gets_its_own_id_for_a_model(env, model, expected):
    assert url(prepare("bedrock", "messages", env, call(model=model))) == f"{expected}/invoke"


def test_with_both_of_bedrocks_apis_on_the_id_chooses_one():
    env = US | {"CLAUDE_CODE_USE_BEDROCK": "1", "CLAUDE_CODE_USE_MANTLE": "1"}
    models = ("claude-opus-5", "anthropic.claude-opus-4-6-v1", "anthropic.claude-opus-5")
    urls = [url(prepare("bedrock", "messages", env, call(model=each))) for each in models]
    assert ["bedrock-mantle" in each for each in urls] == [False, False, True]


@pytest.mark.parametrize(
    ("env", "model", "host", "location", "sent"),
    [
        ({}, "claude-opus-5-6", "us-east5-aiplatform", "us-east5", "claude-opus-5-6"),
        (
            {"CLOUD_ML_REGION": "eu"},
            "claude-opus-4-1",
            "aiplatform.eu.rep",
            "eu",
            "claude-opus-4-1@20250805",
        ),
        (
            {"CLOUD_ML_REGION": "eu", "VERTEX_REGION_CLAUDE_HAIKU_4_5": "global"},
            *("claude-haiku-4-5-20251001", "aiplatform", "global", "claude-haiku-4-5@20251001"),
        ),
        (
            {"VERTEX_REGION_CLAUDE_4_0_OPUS": "global", "VERTEX_REGION_CLAUDE_4_1_OPUS": "eu"},
            *("claude-opus-4@20250514", "aiplatform", "global", "claude-opus-4@20250514"),
        ),
    ],
)
def test_vertex_gets_the_region_and_id_of_each_claude(env, model, host, location, sent):
    assert url(prepare("vertex", "messages", PROJECT | env, call(model=model))) == (
        f"https://{host}.googleapis.com/v1/projects/p/locations/{location}"
        f"/publishers/anthropic/models/{sent}:rawPredict"
    )


def test_a_vertex_api_key_needs_no_project_and_a_commands_token_does():
    plain, tail = call("gemini", "gemini-2.5-pro"), "publishers/google/models/gemini-2.5-pro"
    keyed = prepare("vertex", "gemini", PROJECT, plain, key_origin="GOOGLE_API_KEY")
    assert url(keyed) == f"https://aiplatform.googleapis.com/v1beta1/{tail}:generateContent"
    assert keyed.headers["x-goog-api-key"] == "key"
    token = prepare("vertex", "gemini", PROJECT, plain)
    assert token.path == f"/v1beta1/projects/p/locations/global/{tail}:generateContent"
    assert token.headers["authorization"] == "Bearer key"


def test_vertex_gets_a_custom_tools_model_only_if_the_user_names_it():
    model = "gemini-3.1-pro-preview-customtools"
    assert model in prepare("vertex", "gemini", PROJECT, call("gemini", model), model=model).path
    assert "-preview:" in prepare("vertex", "gemini", PROJECT, call("gemini", model)).path


def test_only_the_user_can_name_an_endpoint_on_vertex():
    model = "projects/other/locations/us/endpoints/7"
    plain = call("gemini", model)
    assert prepare("vertex", "gemini", PROJECT, plain, model=model).path.startswith(
        f"/v1beta1/{model}:"
    )
    assert prepare("vertex", "gemini", PROJECT, plain).path.startswith("/v1beta1/projects/p/")


@pytest.mark.parametrize(
    ("env", "protocol", "path"),
    [
        ({}, "responses", "v1/responses"),
        ({"AZURE_OPENAI_ENDPOINT": "https://r.openai.azure.com/"}, "chat", "v1/chat/completions"),
        (
            {"AZURE_OPENAI_BASE_URL": "https://r.openai.azure.com/openai/v1"},
            "responses",
            "v1/responses",
        ),
        ({"OPENAI_API_VERSION": "2025-04-01"}, "responses", "responses?api-version=2025-04-01"),
        (
            {
                "OPENAI_API_VERSION": "2025-04-01",
                "AZURE_OPENAI_DEPLOYMENT_NAME_MAP": "a=b, gpt-5.6=c",
            },
            *("chat", "deployments/c/chat/completions?api-version=2025-04-01"),
        ),
    ],
)
def test_azure_openai_takes_each_form_of_its_address(env, protocol, path):
    prepared = prepare("azure", protocol, RESOURCE | env, call(protocol, "gpt-5.6"))
    assert url(prepared) == f"https://r.openai.azure.com/openai/{path}"


def test_azure_tells_a_commands_key_from_its_token():
    def headers(key):
        return prepare("azure", "chat", RESOURCE, call("chat", "gpt-5.6"), key).headers

    assert headers("abc")["api-key"] == "abc"
    assert headers("a.b.c")["authorization"] == "Bearer a.b.c"


@pytest.mark.parametrize(("name", "env"), CLAUDE)
def test_skipping_the_sign_in_sends_only_the_proxys_token(name, env):
    skip = {f"CLAUDE_CODE_SKIP_{name.replace('azure', 'foundry').upper()}_AUTH": "1"}
    token = {"ANTHROPIC_AUTH_TOKEN": "for-the-proxy"}

    def credential(env, **request):
        headers = prepare(name, "messages", env, call(), None, None, **request).headers
        return headers.get("authorization")

    assert credential(env | skip) is None
    assert credential(env | skip | token) == "Bearer for-the-proxy"
    assert credential(env | skip | token, anonymous=True) is None


def test_bedrock_gets_only_the_betas_that_it_knows_or_the_user_asks_for():
    betas = "claude-code-20250219, advanced-tool-use-2025-11-20,context-management-2025-06-27"
    plain = call(headers={"anthropic-beta": betas}, context_management={"edits": []})
    prepared = prepare("bedrock", "messages", US | {"ANTHROPIC_BETAS": "new-2027-01-01"}, plain)
    body = json.loads(prepared.body)
    assert body["anthropic_beta"] == ["tool-search-tool-2025-10-19", "new-2027-01-01"]
    assert "context_management" not in body and "anthropic-beta" not in prepared.headers


def test_the_fields_of_dropped_betas_are_removed():
    def body(**fields):
        headers = {"anthropic-beta": "per-turn-control-2026-07-01"}
        plain = call(headers=headers, **fields)
        return json.loads(prepare("vertex", "messages", PROJECT, plain).body)

    note, effort = {"role": "system", "content": "Note."}, {"output_config": {"effort": "low"}}
    assert body(messages=[note | effort, note | effort | {"content": []}])["messages"] == [note]
    for kind, display in (("enabled", "omitted"), ("adaptive", "updates")):
        assert body(thinking={"type": kind, "display": display})["thinking"] == {"type": kind}


@pytest.mark.parametrize(
    ("sent", "expected"), [("2023-06-01", "vertex-2023-10-16"), ("2026-10-21", "2026-10-21")]
)
def test_the_clis_api_version_is_kept(sent, expected):
    prepared = prepare("vertex", "messages", PROJECT, call(headers={"anthropic-version": sent}))
    assert json.loads(prepared.body)["anthropic_version"] == expected


@pytest.mark.parametrize("model", ["..", "", "a\nb", "\ud800", None])
@pytest.mark.parametrize(("name", "env"), [("bedrock", US), ("vertex", PROJECT)])
def test_a_models_name_cannot_lead_to_another_path(name, env, model):
    assert prepare(name, "messages", env, call(model=model)).status == 400
    assert "/../" not in prepare(name, "messages", env, call(model="a/../../b?c")).path


@pytest.mark.parametrize(("name", "env"), CLAUDE)
def test_a_list_of_models_is_answered_without_the_cloud(name, env):
    reply = prepare(name, "messages", env, Call("GET", "/v1/models"))
    assert isinstance(reply, Reply) and reply.status == 404


@pytest.mark.parametrize(
    ("name", "protocol", "env", "message"),
    [
        ("bedrock", "messages", {"AWS_REGION": "x.example.com/"}, "AWS_REGION is not valid"),
        ("bedrock", "messages", {"ANTHROPIC_BEDROCK_REGION_PREFIX": "uk"}, "PREFIX is not valid"),
        (
            "bedrock",
            "messages",
            {"ANTHROPIC_BEDROCK_BASE_URL": "https://u:hunter2@h"},
            "URL is not",
        ),
        ("vertex", "messages", {}, "needs a project; set ANTHROPIC_VERTEX_PROJECT_ID"),
        ("vertex", "messages", {"VERTEX_REGION_CLAUDE_5_OPUS": "a b"}, "5_OPUS is not valid"),
        ("vertex", "gemini", {}, "needs a project; set GOOGLE_CLOUD_PROJECT"),
        ("azure", "messages", {}, "set ANTHROPIC_FOUNDRY_RESOURCE or ANTHROPIC_FOUNDRY_BASE_URL"),
        ("azure", "chat", {}, "set AZURE_OPENAI_RESOURCE_NAME or AZURE_OPENAI_ENDPOINT"),
        ("azure", "chat", RESOURCE | {"AZURE_OPENAI_DEPLOYMENT_NAME_MAP": "a"}, "MAP is not valid"),
    ],
)
def test_a_faulty_setting_is_rejected_by_name(name, protocol, env, message):
    with pytest.raises(Rejected, match=message) as caught:
        connect(name, protocol, env, key_origin="--key-command")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "env", "module", "package"),
    [
        ("bedrock", US, "botocore", "botocore"),
        ("vertex", PROJECT, "google.auth", "google-auth"),
        ("azure", RESOURCE, "azure.identity", "azure-identity"),
    ],
)
def test_a_missing_sdk_is_rejected_with_its_extra(monkeypatch, name, env, module, package):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(Rejected, match=f"extra `{name}`; install it with: .*{package}"):
        connect(name, "messages", env)


def test_a_key_loads_no_sdk():
    program = f"""if True:
        import sys
        sys.modules.update(botocore=None, google=None, azure=None)
        from clouds.calls import call, connect
        for name, env in {CLAUDE[1:]}:
            print(connect(name, "messages", env, key_origin="x").prepare(call(), "key").secrets)
    """
    tests = __file__.rpartition("/clouds/")[0]
    output = subprocess.check_output([sys.executable, "-c", program], env={"PYTHONPATH": tests})
    assert output == b"('key',)\n" * 3
