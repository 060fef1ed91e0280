"""`--output-schema` and `--mcp-config`."""

import json

import pytest

from agentrun.errors import Rejected
from agentrun.runner.inputs.mcp import read_mcp_servers
from agentrun.runner.inputs.output_schema import OutputSchema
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
        ([], "not a JSON Schema"),
        ({"type": "thing"}, "$.type"),
        ({"$ref": "other.json"}, "$defs"),
        ({"items": {"$ref": "#/$defs/misspelt"}}, "#/$defs/misspelt, which it does not contain"),
        ({"title": "x", "$ref": "#/title/y"}, "does not contain"),
        ({"type": "object", "$ref": "#/type"}, "does not contain"),
        ({"$schema": "http://["}, "bad $id, $schema or $ref"),
        ({"pattern": "(a"}, "$.pattern"),
        ({"pattern": r"\p{Nonsense}"}, "$.pattern"),
        ({"patternProperties": {"[": {}}}, "$.patternProperties"),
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
def test_a_schema_may_refer_to_all_that_it_contains(cli, schema):
    assert answering(cli, "[1]", schema).expect(0).end["output"] == [1]


LETTERS = r"^\p{L}+$"
KEYS = {"patternProperties": {LETTERS: {"type": "integer"}}}


def test_a_run_accepts_an_ecmascript_pattern(cli):
    schema = {"type": "string", "pattern": LETTERS}
    assert answering(cli, '"größe"', schema).expect(0).end["output"] == "größe"
    detail = answering(cli, '"a1"', schema).expect(1).end["detail"]
    assert detail.endswith(f"'a1' does not match {LETTERS!r}")


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"pattern": r"\p{L}+"}, "1 я (", "1 ("),
        ({"pattern": r"\p{L}+"}, "\ud800a", "\ud800"),
        ({"pattern": r"^(?<twice>.)\k<twice>$"}, "aa", "ab"),
        ({"items": {"pattern": LETTERS}}, ["a", "ab", 1], ["a", "a\n"]),
        ({"items": {"pattern": LETTERS}}, [], [""]),
        ({"propertyNames": {"pattern": LETTERS}}, {"é": 1}, {"1": "é"}),
        (KEYS, {"é": 1, "1": "x"}, {"é": "x"}),
        (KEYS | {"additionalProperties": False}, {"é": 1}, {"é": 1, "1": 1}),
        ({"allOf": [KEYS], "unevaluatedProperties": False}, {"é": 1}, {"é": 1, "1": 1}),
        (
            {"patternProperties": {LETTERS: {"minimum": 1}, r"\p{Ll}": {"maximum": 2}}},
            {"é": 1},
            {"é": 0},
        ),
        (DRAFT_7 | {"items": {"$ref": "#"}, "pattern": LETTERS}, [["é"]], [["1"]]),
        ({"$ref": "#/components/a", "components": {"a": {"pattern": LETTERS}}}, "é", "1"),
        ({"const": {"pattern": LETTERS}}, {"pattern": LETTERS}, {"pattern": "x"}),
        # Python's syntax and meaning.
        ({"pattern": "(?i)^abc$"}, "ABC", "abd"),
        ({"pattern": r"\A(?P<twice>.)(?P=twice)\Z"}, "aa", "ab"),
        ({"pattern": r"^\w+$"}, "größe", "a b"),
        ({"patternProperties": {"(?i)^a$": False}}, {"b": 1}, {"A": 1}),
    ],
)
def test_patterns_of_both_dialects_apply_in_every_keyword(schema, valid, invalid):
    before, checker = json.dumps(schema), OutputSchema(schema)
    assert checker.read(json.dumps(valid)) == (valid, None)
    assert "the answer breaks" in checker.read(json.dumps(invalid))[1].detail
    assert json.dumps(checker.schema) == before


def test_the_failure_of_an_answer_gives_the_cause_and_no_fix():
    _, failure = OutputSchema({}).read("[" * 99 + "]" * 99)
    assert failure.detail == "the answer nests deeper than 64 levels"


def test_an_http_server_may_have_the_type_streamable_http(cli):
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


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("args", ["a", {"hunter2": 1}]),
        ("env", ["TOKEN=hunter2"]),
        ("env", {"TOKEN": ["hunter2"]}),
        ("headers", "Bearer hunter2"),
        ("command", ["x", "hunter2"]),
        ("type", "hunter2"),
        ("token", "hunter2"),
    ],
)
def test_an_mcp_error_names_the_server_and_key_but_no_value(key, value):
    with pytest.raises(Rejected, match=f"server 'one'.*'{key}'") as caught:
        read_mcp_servers({"mcpServers": {"one": {"command": "x", key: value}}})
    assert "hunter2" not in str(caught.value) and caught.value.option == "mcp_config"
