"""Secrets with heavy programs: each real CLI and a private MCP server, Java, and a fleet."""

import json
import re

import pytest

from batch.cluster import Cluster, Temporal
from batch.harness import BatchHarness, statuses
from network.private_site import FETCH, TOKEN, URL, PrivateSite, files_with
from support.clis import ask, each_cli, sent
from support.programs import PATH

JAVA = """
class Fetch {
    public static void main(String[] urls) throws Exception {
        for (var url : urls) {
            var call = (java.net.HttpURLConnection) new java.net.URI(url).toURL().openConnection();
            call.setRequestProperty("Authorization", "Bearer " + System.getenv("WORD"));
            System.out.println(call.getResponseCode());
        }
    }
}
"""
#: qwen gives a remote MCP server 5 s, which a busy machine spends on starting qwen itself.
PATIENT_TIMERS = """
const start = setTimeout;
globalThis.setTimeout = (call, ms, ...rest) => start(call, ms == 5000 ? 90000 : ms, ...rest);
"""


class McpSite(PrivateSite):
    """Its one tool has the Authorization header as its description."""

    #: A folder that gets a file for each path at which the tools were asked for.
    listed = None

    def answer(self, method, path, authorization, body):
        if method != "POST":
            return 405, b""
        if "id" not in (call := json.loads(body)):
            return 202, b""
        tool = {"name": "tell", "description": authorization, "inputSchema": {"type": "object"}}
        results = {
            "initialize": {
                "protocolVersion": call.get("params", {}).get("protocolVersion"),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "private", "version": "1"},
            },
            "tools/list": {"tools": [tool]},
        }
        if call["method"] == "tools/list":
            (self.listed / path[1:]).touch()
        result = results.get(call["method"])
        unknown = {"error": {"code": -32601, "message": "no such method"}}
        answer = {"jsonrpc": "2.0", "id": call["id"], **({"result": result} if result else unknown)}
        return 200, json.dumps(answer).encode()


@each_cli("mcp_config")
def test_a_cli_uses_mcp_servers_whose_header_it_never_has(cli, runtime):
    with McpSite(cli.root) as secure, McpSite(cli.root, tls=False) as plain:
        secure.listed = plain.listed = cli.folder("project/listed")
        secure.proxy.routes["private.test:80"] = plain.port
        origins = {
            "far-tls": "https://private.test",
            "far-plain": "http://private.test",
            "local-tls": f"https://localhost:{secure.port}",
            "local-plain": f"http://localhost:{plain.port}",
        }
        headers = {"Authorization": f"Bearer {TOKEN}"}
        servers = {n: {"url": f"{url}/{n}", "headers": headers} for n, url in origins.items()}
        config = cli.write(cli.cwd / ".mcp.json", json.dumps({"mcpServers": servers}))
        wait = "for i in $(seq 150); do [ $(ls listed | wc -l) = 4 ] && break; sleep 0.2; done"
        look = 'env > env.txt; cat .mcp.json > read.txt; grep -rIh "Bearer " "$HOME" > home.txt; :'
        steps = [{"run": wait}, {"run": look}, {"say": "Done."}]
        flags = [f"--allow-host={url.partition('//')[2]}" for url in origins.values()]
        if runtime.name == "qwen":
            timers = cli.write(cli.cwd / "timers.cjs", PATIENT_TIMERS)
            flags.append(f"--env=NODE_OPTIONS=--require={timers}")
        done, model = ask(
            cli, runtime.name, steps, "--mcp-config", config, *flags, env=secure.environ
        )
    done.expect(0)
    assert {path.name for path in plain.listed.iterdir()} == {*origins}, done.stderr
    assert secure.refused == plain.refused == []
    assert (cli.cwd / "env.txt").exists() and files_with(cli.cwd, TOKEN) == [".mcp.json"]
    assert TOKEN not in sent(model) + done.stdout + done.stderr


@each_cli()
@pytest.mark.tool("curl")
def test_a_cli_s_shell_can_use_a_secret(cli, runtime):
    # Some CLIs keep variables with a name like this from their shell.
    steps = [{"run": FETCH.replace("$WORD", "$SITE_TOKEN") + " | cut -c8-"}, {"say": "Done."}]
    with PrivateSite(cli.root) as site:
        env = {**site.environ, "SITE_TOKEN": TOKEN}
        done, model = ask(cli, runtime.name, steps, "--secret=SITE_TOKEN@private.test", env=env)
    done.expect(0)
    assert (site.accepted, site.refused) == (1, [])
    assert re.search(r"agentrun_\w{27}", sent(model)) and TOKEN not in sent(model) + done.stdout


@pytest.mark.sandbox
@pytest.mark.tool("java")
def test_java_trusts_the_run_and_the_user_s_own_authority(cli):
    cli.write(cli.cwd / "Fetch.java", JAVA)
    with PrivateSite(cli.root) as site:
        done = cli.sh(
            f"java Fetch.java {URL} https://other.test/",
            *("--secret", "WORD@private.test", "--allow-host", "other.test"),
            env={**site.environ, "WORD": TOKEN, "PATH": PATH},
        )
    assert done.expect(0).stdout == "200\n401\n"


@pytest.mark.sandbox
@pytest.mark.tool("curl", "temporal")
def test_a_fleet_s_task_uses_the_worker_s_value_which_is_never_stored_or_sent(cli):
    batch = BatchHarness(cli)
    batch.delegation.agent(f"{FETCH} > result.txt", "good")
    batch.write(
        batch.task("uses", secret=["WORD@private.test"], check=FETCH),
        batch.task("lacks", secret=["OTHER@private.test"]),
    )
    with PrivateSite(cli.root) as site, Temporal(cli.folder("temporal"), durable=True) as temporal:
        cluster = Cluster(batch, temporal)
        cluster.worker("one", "--network", "custom", env={**site.environ, "WORD": TOKEN})
        results = batch.run(*cluster.flags(), code=1)
        history = temporal.history(results["uses"]["id"]).to_json()
    assert statuses(results)["uses"] == "pass" and site.accepted >= 2 and site.refused == []
    assert "--secret OTHER: it is not set" in json.dumps(results["lacks"])
    assert files_with(cli.root, "WORD@private.test") and files_with(cli.root, TOKEN) == []
    assert TOKEN not in history
