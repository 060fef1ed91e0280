"""`--secret` and MCP headers through each entry point, with a private server behind TLS."""

import base64
import json
import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.errors import Rejected
from agentrun.runner.inputs.secrets import parse_secrets
from batch.harness import BatchHarness, statuses
from delegation.harness import DelegationHarness, text_of
from network.private_site import FETCH, TOKEN, URL, PrivateSite, files_with
from support.fakes import INIT, RUN, emit, fake_claude, result
from support.harness import KEY
from support.servers import WebServer

SECRET = "--secret=WORD@private.test"


def sandboxed(test):
    return pytest.mark.sandbox(pytest.mark.tool("curl")(test))


@pytest.fixture
def site(cli):
    """`WORD` is set. No rule takes that name for a secret's."""
    with PrivateSite(cli.root) as site:
        cli.env |= {**site.environ, "WORD": TOKEN}
        yield site


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ("WORD", "--secret WORD names no host"),
        ("WORD@ ", "names no host"),
        ("@a.test", "takes a variable's name"),
        (f"{TOKEN}@a.test", "may be a value and not a name"),
        (f"WORD={TOKEN}@a.test", "takes a variable's name, and no value"),
        (f"WORD@https://me:{TOKEN}@a.test", "takes a variable's name, and no value"),
        ("WORD@https://a.test/x", "a rule is a host, not a URL; write 'a.test'"),
        ("WORD@a.test,b.test", "repeat --secret"),
        ("WORD@*.a.test", "not to a wildcard or a preset"),
        ("WORD@@github", "not to a wildcard or a preset"),
        ("WORD@a.test:80", "not sent over plain HTTP"),
        ("WORD@a.test:0", "a port is 1 to 65535"),
        ("HOME@a.test", "agentrun sets HOME"),
    ],
)
def test_a_bad_secret_is_rejected_and_no_value_is_shown(item, cause):
    with pytest.raises(Rejected) as caught:
        parse_secrets([item], {"WORD": TOKEN})
    assert cause in str(caught.value) and TOKEN not in str(caught.value)
    assert caught.value.option == "secret"


@given(st.text("W@:.*[]a1 =é", max_size=12) | st.text("@:.*[]a1 ", max_size=8).map("W@".__add__))
def test_any_text_is_rejected_or_names_one_host(item):
    try:
        ((name, rule),) = parse_secrets([item], {})
    except Rejected:
        return
    assert "*" not in rule.host and parse_secrets([f"{name}@{rule.text}"], {}) == ((name, rule),)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (" \n", "it is not set"),
        ("seven77", "under 8 characters"),
        (f"{TOKEN}\r\nX-Other: 1", "line break"),
        ("x" * 16_001, "over 16,000 bytes"),
    ],
    ids=["blank", "short", "two lines", "long"],
)
def test_a_value_that_cannot_be_kept_is_rejected(value, cause):
    (secret,) = parse_secrets(["WORD@a.test"], {})
    with pytest.raises(Rejected, match=cause):
        secret.value({"WORD": value})


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([SECRET], "--secret needs a sandbox"),
        ([SECRET, "--network", "none"], "--network none contradicts --secret"),
        (["--secret", "OTHER@a.test"], "--secret OTHER: it is not set"),
        (["--secret", "ANTHROPIC_API_KEY@a.test"], "uses that variable for claude-code's model"),
    ],
)
def test_a_run_that_cannot_keep_its_secret_is_rejected(cli, args, cause):
    fake_claude(cli, "touch started")
    env = {"WORD": TOKEN, "ANTHROPIC_API_KEY": KEY}
    assert cause in cli.run(*RUN, *args, env=env).rejection()
    assert not (cli.cwd / "started").exists()


@sandboxed
@pytest.mark.parametrize("network", [["--network", "custom"], ["--network", "full"]])
def test_a_command_uses_a_secret_that_is_nowhere_inside(cli, site, network):
    script = f"""
        {FETCH} && curl -sSf -u "me:$WORD" {URL} && curl -sSf -u "$WORD:" {URL} &&
        curl -sSf -H "Authorization: Bearer $COPY" {URL} &&
        curl -sSf -H "Authorization: Bearer {TOKEN}" {URL} &&
        {{ cat .env > copies.txt 2>&1 || :; }} &&
        env > env.txt && cp -r "$HOME" home && echo "$WORD"
    """
    cli.write(cli.cwd / ".env", f"WORD={TOKEN}\n")
    env = {"WORD": f"{TOKEN}\r\n", "COPY": TOKEN, "INDEX": f"https://me:{TOKEN}@private.test"}
    done = cli.sh(script, SECRET, "--inherit-env", *network, env=env).expect(0)
    *answers, placeholder = done.stdout.splitlines()
    logins = (base64.b64encode(each.encode()) for each in (f"me:{placeholder}", f"{placeholder}:"))
    bearer = f"Bearer {placeholder}"
    assert answers == [bearer, *(f"Basic {each.decode()}" for each in logins), bearer, bearer]
    assert done.stderr == "" and len(placeholder) == len(TOKEN)
    assert f"INDEX=https://me:{placeholder}@private.test\n" in (cli.cwd / "env.txt").read_text()
    assert files_with(cli.cwd, TOKEN) == [".env"] and files_with(cli.cwd, "PRIVATE KEY") == []
    cli.expect_nothing_left()


@sandboxed
def test_other_hosts_are_still_trusted_and_refuse_the_placeholder(cli, site):
    script = f"{FETCH.replace('private.test', 'other.test')}; grep -c BEGIN $SSL_CERT_FILE"
    done = cli.sh(script, SECRET, "--allow-host", "other.test").expect(0)
    assert "401" in done.stderr and int(done.stdout) > 20
    assert len(site.refused) == 1 and TOKEN not in site.refused[0]


@pytest.mark.sandbox
def test_bash_gets_back_a_dropped_placeholder_and_still_reads_the_user_s_start_up_file(cli, site):
    own = cli.write(cli.cwd / "own file.sh", "OWN=read")
    script = """echo "$WORD read"; env -u WORD bash -c 'echo "$WORD $OWN"'"""
    done = cli.sh(script, SECRET, "--env", f"BASH_ENV={own}").expect(0)
    first, second = done.stdout.splitlines()
    assert first == second and first.startswith("agentrun_")


@sandboxed
def test_a_run_reports_its_secret_by_name_and_the_env_file_stays_unreadable(cli, site):
    file = cli.write(cli.cwd / "secrets.env", f'\ufeffWORD="{TOKEN}"\r\n')
    work = f'read -r prompt; {{ echo "$prompt"; {FETCH}; cat secrets.env; }} > seen.txt'
    fake_claude(cli, work, emit(INIT, result()))
    args = [*RUN[:-1], f"Use {TOKEN}.", SECRET, "--env-file", file]
    done = cli.run(*args, env={"WORD": None}).expect(0)
    start, seen = done.events[0], (cli.cwd / "seen.txt").read_text()
    assert start["network"]["allow"] == ["private.test"] and "WORD" in start["env"]
    assert site.accepted == 1 and seen.count("agentrun_") == 2
    assert TOKEN not in seen + done.stdout + done.stderr
    assert "secrets: WORD@private.test\n" in cli.run(*args, "--dry-run").expect(0).stdout


@sandboxed
def test_setup_agent_and_checks_share_a_placeholder_and_nothing_stores_the_value(cli, site):
    cli.repo({"README": "A project.\n", ".gitignore": "saved\n"})
    config = cli.write("config.toml", 'secret = ["WORD@private.test"]')
    mcp = {"mcpServers": {"a": {"url": URL, "headers": {"X-Key": "another-made-up-key"}}}}
    mcp = cli.write("mcp.json", json.dumps(mcp))
    with_saved = FETCH.replace("$WORD", "$(cat saved)")
    receipt = DelegationHarness(cli).delegate(
        f"{with_saved} > result.txt",
        *("--config", config, "--env", f"WORD={TOKEN}", "--inherit-env", "--no-proof"),
        *("--mcp-config", mcp, "--allow-read", cli.root / "bin"),
        *("--setup", f'{FETCH} && echo "$WORD" > saved'),
        *("--check", f'test "$({FETCH})" = "$(cat result.txt)" && ! cat {mcp}'),
        *("--hidden-check", f'grep "$WORD" result.txt && ! {FETCH}'),
        env={"WORD": None},
    )
    assert receipt["status"] == "pass" and site.refused == [] and site.accepted >= 4
    assert "403" in text_of(receipt["attempts"][0]["checks"][-1]["log"])
    assert files_with(cli.home, TOKEN) == [] and TOKEN not in json.dumps(receipt)


@sandboxed
def test_only_the_task_that_names_a_secret_can_use_it(cli, site):
    batch = BatchHarness(cli)
    batch.delegation.agent(f"{FETCH} > result.txt", "good")
    batch.write(batch.task("with", secret=["WORD@private.test"]), batch.task("without"))
    results = batch.run("--allow-host", "private.test", code=1)
    assert statuses(results) == {"with": "pass", "without": "failed"}
    assert files_with(cli.root, TOKEN) == []


@sandboxed
def test_python(cli, site):
    code = f"""
import agentrun
print(agentrun.execute(["sh", "-c", {FETCH!r}], secret=["WORD@private.test"]).status)
"""
    done = cli.run("-c", code, executable=sys.executable).expect(0)
    assert done.stdout.startswith("Bearer agentrun_") and done.stdout.endswith("finished\n")


def mcp_run(cli, url, headers, *args, then=":"):
    """The headers that the CLI was given, and the run. The script finds them in `given.json`."""
    servers = {"mcpServers": {"far": {"url": url, "headers": headers}}}
    config = cli.write(cli.cwd / "mcp.json", json.dumps(servers))
    copy = 'for word; do case $word in --mcp-config=*) cp "${word#*=}" given.json; esac; done'
    fake_claude(cli, copy, "cat mcp.json > read.txt", then, emit(INIT, result()))
    done = cli.run(*RUN, "--mcp-config", config, *args).expect(0)
    return json.loads((cli.cwd / "given.json").read_text())["mcpServers"]["far"]["headers"], done


@sandboxed
def test_mcp_headers_reach_a_local_server_and_only_secret_ones_are_masked(cli, start):
    server = start(WebServer({"/": f"{TOKEN} of the platform team".encode()}))
    url, target = f"http://localhost:{server.port}/", f"localhost:{server.port}"
    own = {"Authorization": f"Bearer {TOKEN}", "X-Team": "platform team", "X-Api-Key": "a$b"}
    as_given = {"X-Later": "${WORD}", "X-Now": "$PWD", "Accept": "application/json", "X-No": ""}
    call = (
        f"""{sys.executable} -c 'import json, urllib.request as r; """
        """s = json.load(open("given.json"))["mcpServers"]["far"]; """
        """print(r.urlopen(r.Request(s["url"], None, s["headers"])).read().decode())' > got.txt"""
    )
    flags = ["--allow-host", target, "--path", os.path.dirname(sys.executable)]
    headers, done = mcp_run(cli, url, own | as_given, *flags, then=call)
    assert {name: value for name, value in headers.items() if "agentrun_" not in value} == as_given
    assert {name: server.requests[0].headers[name] for name in headers} == own | as_given
    placeholder = headers["Authorization"].removeprefix("Bearer ")
    assert (cli.cwd / "got.txt").read_text() == f"{placeholder} of the platform team\n"
    assert files_with(cli.cwd, TOKEN) == ["mcp.json"]
    assert "SSL_CERT_FILE" not in done.events[0]["env"] and "MCP" not in str(done.of("warning"))


@sandboxed
def test_an_mcp_server_s_host_still_needs_a_rule(cli, site):
    headers, done = mcp_run(cli, URL, {"Authorization": f"Bearer {TOKEN}"}, then=f"curl -s {URL}")
    assert TOKEN not in headers["Authorization"] and site.connections == 0
    assert [event["allowed"] for event in done.of("network")] == [False]


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("url", "flags", "warning"),
    [
        (URL, ["--expose-mcp-headers"], None),
        (URL, ["--sandbox", "off"], None),
        ("http://localhost:8/", [], "its port is inside the sandbox; for yours, add --allow-host"),
        ("https://${SITE}/", [], "agentrun's proxy does not carry its requests"),
    ],
)
def test_mcp_headers_that_cannot_stay_outside_are_passed_as_before(cli, url, flags, warning):
    headers, done = mcp_run(cli, url, given := {"Authorization": f"Bearer {TOKEN}"}, *flags)
    warnings = [event["message"] for event in done.of("warning")]
    assert headers == given and TOKEN not in done.stdout
    assert warning is None or warning in warnings[0]


MANY_CONNECTIONS = f"""
import os, ssl, urllib.request as web
opener = web.build_opener(web.HTTPSHandler(context=ssl.create_default_context()))
opener.addheaders = [("Authorization", "Bearer " + os.environ["WORD"])]
for count in (30, 270):
    for _ in range(count):
        opener.open("{URL}").read()
    print(flush=True)
    input()
"""


@pytest.mark.sandbox
@pytest.mark.interop
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_flat_over_connections_that_the_client_resets(cli, site):
    python = os.path.realpath(sys.executable)
    process = cli.start("exec", SECRET, "--", python, "-c", MANY_CONNECTIONS, stdin=-1, bufsize=0)
    sizes_kb = []
    for _ in range(2):
        assert process.stdout.readline() == b"\n"
        with open(f"/proc/{process.pid}/status") as status:
            sizes_kb.append(int(status.read().partition("VmRSS:")[2].split()[0]))
        process.stdin.write(b"\n")
    cli.finish(process).expect(0)
    # The buffers of these connections are 67 MiB together.
    assert site.accepted == 300 and sizes_kb[1] - sizes_kb[0] < 20_000
