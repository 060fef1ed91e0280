"""`--output-schema` and `--mcp-config`."""

import json

import pytest

from support.fakes import RUN, emit, fake_claude, result

SCHEMA = {"type": "array", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}}


def answering(cli, answer, schema=SCHEMA):
    fake_claude(cli, emit(result(answer)))
    return cli.run(*RUN, "--output-schema", cli.write("schema.json", json.dumps(schema)))


@pytest.mark.parametrize("answer", ["[1, 2]", " ```json\n[1, 2]\n```\n"])
def test_a_valid_answer_is_the_output(cli, answer):
    assert answering(cli, answer).expect(0).end["output"] == [1, 2]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ('[1, "x"]', "at $[1]"),
        ("Sure!", "not valid JSON"),
        ("[NaN]", "NaN"),
        ("[" * 9999 + "]" * 9999, "nests"),
    ],
)
def test_an_invalid_answer_fails_the_run_and_is_kept(cli, answer, cause):
    end = answering(cli, answer).expect(1).end
    assert (end["failure"], end["output"], end["result"]) == ("output", None, answer)
    assert cause in end["detail"]


def test_a_number_that_json_cannot_carry_fails_the_run(cli):
    assert answering(cli, "1e999", {"type": "number"}).expect(1).end["failure"] == "output"


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ([], "no JSON Schema"),
        ({"type": "thing"}, "$.type"),
        ({"$ref": "other.json"}, "$defs"),
        ({"items": {"$ref": "#/$defs/misspelt"}}, "#/$defs/misspelt, which it does not hold"),
        ({"title": "x", "$ref": "#/title/y"}, "does not hold"),
        ({"type": "object", "$ref": "#/type"}, "does not hold"),
        ({"$schema": "http://["}, "bad $id or $schema"),
    ],
)
def test_a_bad_schema_is_rejected(cli, schema, cause):
    assert cause in answering(cli, "1", schema).rejection()


DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


@pytest.mark.parametrize(
    "schema",
    [
        {"examples": [{"$ref": "data, and no reference"}], "additionalProperties": False},
        {"$id": "https://example.com/a", "$defs": {"b": {"$id": "b"}}, "items": {"$ref": "b"}},
        {"$defs": {"b": {"$anchor": "b"}}, "items": {"$ref": "#b"}},
        {"items": {"$ref": "#"}},
        DRAFT_7 | {"definitions": {"b": {}}, "items": [{"$ref": "#/definitions/b"}, True]},
    ],
)
def test_a_schema_may_refer_to_all_that_it_holds(cli, schema):
    assert answering(cli, "[1]", schema).expect(0).end["output"] == [1]


def test_an_http_server_may_go_by_the_protocol_s_own_name(cli):
    fake_claude(cli, "cp ~/mcp.json .", emit(result()))
    servers = {"one": {"type": "streamable-http", "url": "http://localhost:1"}}
    config = cli.write("mcp.json", json.dumps({"mcpServers": servers}))
    cli.run(*RUN, "--mcp-config", config).expect(0)
    assert json.loads((cli.cwd / "mcp.json").read_text())["mcpServers"]["one"]["type"] == "http"


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({}, "either 'command' or 'url'"),
        ({"command": " "}, "needs a program"),
        ({"url": "localhost:8080"}, "http(s) 'url'"),
        ({"command": "x", "arg": []}, "did you mean 'args'"),
        ({"command": "x", "args": "a b"}, "a list of strings"),
        ({"command": "x", "env": {"A": 1}}, "an object of strings"),
        ({"url": "http://localhost", "type": "sse"}, "'type' is"),
    ],
)
def test_a_bad_mcp_server_is_rejected(cli, server, cause):
    config = cli.write("mcp.json", json.dumps({"mcpServers": {"one": server}}))
    assert cause in cli.run(*RUN, "--mcp-config", config).rejection()
