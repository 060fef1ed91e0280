"""A word is no secret. A true secret is in no log, patch, report or ledger, and the work stays."""

import base64
import json
import random

import pytest

from agentrun._base.secret_values import secrets_of
from agentrun.delegation.request import split_secrets
from agentrun.options.values import Options
from agentrun.redact import MARK, Redactor
from batch.harness import BatchHarness
from delegation.harness import regular, text_of

VALUE = "made-up-4f9Xq27LmZ"
KEY_LINES = [base64.b64encode(random.Random(line).randbytes(48)).decode() for line in range(3)]
PEM = "\n".join(["-----BEGIN PRIVATE KEY-----", *KEY_LINES, "-----END PRIVATE KEY-----"])
SECRET_NAMES = """
    GH_PAT DB_PASS PGPASSWORD MYSQL_PWD SSHPASS APIKEY npm_token GPG_PASSPHRASE API_KEYS dbPass
    NPM_CONFIG__AUTH SESSION_COOKIE REGISTRY_CREDENTIALS KEYCLOAK_CLIENT_SECRET SECRET_KEY_BASE
    DB_PASS_PROD PAT_GITHUB
"""
OTHER_NAMES = """
    TOKENIZER PATH OLDPWD FILE_PATTERN BYPASS_RULE GIT_AUTHOR_NAME SSH_AUTH_SOCK SSH_KEY_FILE
    KEYBOARD_LAYOUT KEYCLOAK_REALM PYTHON_KEYRING_BACKEND SECRET_NAME MAX_OUTPUT_TOKENS TOKEN_URL
    COOKIE_DOMAIN JWT_ISSUER PASS_ENV GCM_CREDENTIAL_STORE
"""


def test_a_name_decides_by_its_words():
    names = (SECRET_NAMES + OTHER_NAMES).split()
    assert [name for name in names if any(secrets_of(name, VALUE))] == SECRET_NAMES.split()


@pytest.mark.parametrize(
    ("item", "shown"),
    [
        ("POSTGRES_PASSWORD=postgres", "postgres"),
        ("GRAFANA_PASSWORD=Password", "Password"),
        ("KEYSTONE_PASSWORD=keystone", "keystone"),
        ("PWD=/home/me/project", "/home/me/project"),
        ("GOOGLE_APPLICATION_CREDENTIALS=/etc/account.json", "/etc/account.json"),
        ("URL=postgres://postgres:postgres@db/app", "postgres://postgres:postgres@db/app"),
        ("URL=ssh://git@example.com/a.git", "ssh://git@example.com/a.git"),
        ("URL=http://localhost:4873/@scope/a", "http://localhost:4873/@scope/a"),
        (f"URL=postgres://app:{VALUE}@db:5432/app", f"postgres://app:{MARK}@db:5432/app"),
        (f"URL=redis://:{VALUE}@cache", f"redis://:{MARK}@cache"),
        ("URL=mysql://app:p@ss/w0rd!@db/app", f"mysql://app:{MARK}@db/app"),
        ("URL=amqp://app:x7q@queue.test/a", f"amqp://app:{MARK}/a"),
        (f"URL=https://{VALUE}99@example.com/a", f"https://{MARK}@example.com/a"),
        (
            f"URL=jdbc:mysql://db/a?user=b&password={VALUE}",
            f"jdbc:mysql://db/a?user=b&password={MARK}",
        ),
        (f"DB=Server=db;Pwd={VALUE};Pooling=true", f"Server=db;Pwd={MARK};Pooling=true"),
        (f"DEPLOY={PEM}", MARK),
    ],
)
def test_the_secret_part_of_a_value_is_redacted(item, shown):
    name, _, value = item.partition("=")
    assert Redactor(secrets_of(name, value)).text(value) == shown


def test_a_password_in_a_url_is_redacted_as_the_program_decodes_it():
    redactor = Redactor(secrets_of("DATABASE_URL", "postgres://app:a%40b%2Fc-4f9X@db/app"))
    assert redactor.text("bad password a@b/c-4f9X") == f"bad password {MARK}"


@pytest.mark.parametrize(
    "value",
    [PEM, PEM.replace("\n", "\r\n"), PEM.replace("\n", "\\n"), json.dumps({"k": PEM}, indent=1)],
    ids=["LF", "CRLF", "escaped", "in JSON"],
)
@pytest.mark.parametrize("step", [1, 50, 999])
def test_each_line_of_a_key_is_redacted_however_a_stream_is_cut(value, step):
    redactor = Redactor(secrets_of("SIGNING_KEY", value))
    data = "".join(f"web | {line}\n" for line in PEM.split("\n")).encode()
    out = held = b""
    for at in range(0, len(data), step):
        ready, held = redactor.split(held + data[at : at + step])
        out += ready
    assert (out + held).decode().split("\n")[1:4] == [f"web | {MARK}"] * 3


def test_the_values_that_a_stored_request_leaves_out_are_those_of_the_first_release():
    """The digest of a request identifies an unfinished batch or a key."""
    stored = (f"GH_PAT={VALUE}", f"DB_PASS={VALUE}", f"DATABASE_URL=postgres://a:{VALUE}@db")
    given = Options({"env": (*stored, "TOKENIZER=cl100k_base", "POSTGRES_PASSWORD=postgres")})
    assert split_secrets(given)[0].env == (*stored, "TOKENIZER", "POSTGRES_PASSWORD")


def test_an_agent_may_write_a_word_that_is_also_the_value_of_a_variable(cli, delegation):
    cli.repo({"compose.yaml": "password: dev-pass-1\n"})
    words = {"POSTGRES_PASSWORD": "postgres", "TOKENIZER": "cl100k_base"}
    words |= {"SORT_KEY": "created_at", "DB_PASS": "dev-pass-1"}
    env = [word for name in words for word in ("--env", f"{name}={words[name]}")]
    text = " ".join(words.values())
    receipt = delegation.delegate(f"echo {text} > postgres.md", *env, "--prompt", "Use postgres")
    assert (receipt["changed_paths"], receipt["message"]) == (["postgres.md"], "Use postgres")
    assert delegation.apply(receipt)["postgres.md"] == regular(f"{text}\n".encode())
    assert [each for each in receipt["warnings"] if "chance" in each] == [
        f"the change contains text from {name}, which may be chance: postgres.md"
        for name in ("DB_PASS", "SORT_KEY")
    ]


def test_no_secret_reaches_a_report_or_the_ledger_and_the_work_is_kept_whole(cli):
    secrets = {"GH_PAT": "ghp_madeUp0123456789", "DB_PASS": "Tr0ub4dor&3", "DEPLOY_KEY": PEM}
    secrets["DATABASE_URL"] = f"postgres://app:{VALUE}@db/app"
    show = 'echo "$DATABASE_URL $GH_PAT $DB_PASS"; echo "$DEPLOY_KEY" | sed "s/^/web | /"'
    batch = BatchHarness(cli)
    batch.script("prints", f"{show}; touch a")
    batch.script("writes", 'echo "url = $DATABASE_URL" > a; echo "$DEPLOY_KEY" | sed s/^/#/ > b')
    env = [f"{name}={value}" for name, value in secrets.items()]
    batch.write(*(batch.task(id, env=env, check=f"{show}; false") for id in ("prints", "writes")))
    (attempt,) = batch.run(code=1)["writes"]["attempts"]

    assert attempt["reason"] == "the change contains a secret: a (DATABASE_URL), b (DEPLOY_KEY)"
    assert text_of(f"{attempt['workspace']}/a") == f"url = {secrets['DATABASE_URL']}\n"
    assert cli.git("status", "--porcelain", cwd=attempt["workspace"]) == "?? a\n?? b\n"
    for name in ("report.html", "junit.xml"):
        assert f"web | {MARK}" in text_of(batch.out / name)
    files = [*batch.out.iterdir(), *batch.state.rglob("*")]
    kept = b"".join(p.read_bytes() for p in files if p.is_file() and "workspace" not in p.parts)
    kept += (batch.last.stdout + batch.last.stderr).encode()
    for text in (VALUE, "ghp_madeUp", "Tr0ub4dor", *(line[:20] for line in KEY_LINES)):
        assert text.encode() not in kept
