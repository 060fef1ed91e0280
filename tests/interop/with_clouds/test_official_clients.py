"""The vendors' own clients accept the mock clouds, which refuse a wrong credential."""

import json

import pytest

from clouds import aws, entra, gcp

HELLO = [{"role": "user", "content": "Hello."}]
SAY = {"say": "Hi."}


def claude_says(client, model):
    request = {"model": model, "max_tokens": 100, "messages": HELLO}
    with client.messages.stream(**request) as stream:
        streamed = stream.get_final_text()
    return {streamed, client.messages.create(**request).content[0].text}


@pytest.mark.slow
def test_the_clients_of_bedrock(vendor):
    cloud = vendor(SAY)
    import anthropic
    import boto3

    model = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
    keys = {"aws_access_key": aws.KEY_ID, "aws_secret_key": aws.SECRET, "aws_region": "us-east-1"}
    client = anthropic.AnthropicBedrock(**keys)
    assert claude_says(client, model) == {"Hi."}
    assert client.messages.count_tokens(model=model, messages=HELLO).input_tokens == 42
    mantle = anthropic.AnthropicBedrockMantle(**keys)
    assert claude_says(mantle, "anthropic.claude-haiku-4-5") == {"Hi."}
    with pytest.raises(anthropic.PermissionDeniedError, match="signature is wrong"):
        claude_says(anthropic.AnthropicBedrock(**keys | {"aws_secret_key": "wrong"}), model)

    session = boto3.Session(aws.KEY_ID, aws.SECRET, region_name="us-east-1")
    body = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 100, "messages": HELLO}
    runtime = session.client("bedrock-runtime", verify=cloud.ca_file)
    stream = runtime.invoke_model_with_response_stream(modelId=model, body=json.dumps(body))
    events = [json.loads(each["chunk"]["bytes"]) for each in stream["body"]]
    assert "".join(each.get("delta", {}).get("text", "") for each in events) == "Hi."


@pytest.mark.slow
def test_the_clients_of_vertex(vendor, monkeypatch):
    cloud = vendor(SAY)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", cloud.ca_file)
    import anthropic
    from google import genai
    from google.auth.exceptions import RefreshError
    from google.oauth2.service_account import Credentials

    def claude(account):
        credentials = Credentials.from_service_account_info(account, scopes=[gcp.SCOPE])
        return anthropic.AnthropicVertex(
            region="us-east5", project_id=gcp.PROJECT, credentials=credentials
        )

    client = claude(cloud.gcp.service_account)
    assert claude_says(client, "claude-haiku-4-5@20251001") == {"Hi."}
    for account in (
        {"credentials": client.credentials, "project": gcp.PROJECT, "location": "global"},
        {"api_key": gcp.API_KEY},
    ):
        with genai.Client(vertexai=True, **account) as gemini:
            chunks = gemini.models.generate_content_stream(
                model="gemini-2.5-pro", contents="Hello."
            )
            assert "".join(each.text for each in chunks) == "Hi."
    with pytest.raises(RefreshError, match="invalid_grant"):
        claude_says(claude(gcp.Gcp(cloud).service_account), "claude-opus-5-6")


@pytest.mark.slow
def test_the_clients_of_azure(vendor):
    cloud = vendor(SAY)
    import anthropic
    import openai
    from azure.identity import ClientSecretCredential, get_bearer_token_provider

    principal = ClientSecretCredential(*entra.PRINCIPAL.values(), connection_verify=cloud.ca_file)
    token = get_bearer_token_provider(principal, f"{entra.AUDIENCES[0]}/.default")
    endpoint = f"https://{entra.RESOURCE}.openai.azure.com"
    for credential in ({"api_key": entra.API_KEY}, {"azure_ad_token_provider": token}):
        foundry = anthropic.AnthropicFoundry(resource=entra.RESOURCE, **credential)
        assert claude_says(foundry, "claude-haiku-4-5") == {"Hi."}
        client = openai.AzureOpenAI(
            azure_endpoint=endpoint, api_version="2025-04-01-preview", **credential
        )
        assert client.responses.create(model="team-coder", input="Hello.").output_text == "Hi."
        answer = client.chat.completions.create(model="team-coder", messages=HELLO)
        assert (answer.model, answer.choices[0].message.content) == ("gpt-5.6-sol", "Hi.")
    with pytest.raises(openai.AuthenticationError):
        openai.OpenAI(base_url=f"{endpoint}/openai/v1", api_key="wrong").responses.create(
            model="team-coder", input="Hello."
        )
