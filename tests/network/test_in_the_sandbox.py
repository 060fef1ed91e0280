"""Real clients under `agentrun exec`. Every name and port here leads to a server of the test's."""

import base64
import shlex
import shutil
import sys

import pytest

from network.published import GREETING, pages
from support.programs import PATH
from support.servers import CorporateProxy, WebServer, certificate, closed_port, has_ipv6

pytestmark = [pytest.mark.sandbox, pytest.mark.tool("curl")]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's namespaces")

PYTHON = shlex.quote(sys.executable)
NAMES = ("allowed.test", "other.test", "direct.test", "far.test")
CA_VARIABLES = ("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "PIP_CERT")
#: Each prints the greeting that it got from the server at $1.
CLIENTS = {
    "curl": 'curl -sSf "$1/"',
    "git": 'git clone -q "$1/demo.git" && cat demo/greeting',
    "pip": f"PIP_CONFIG_FILE=/dev/null {PYTHON} -m pip install -q --disable-pip-version-check"
    ' --retries 0 $TRUST --index-url "$1/simple/" --target . demo && cat demo/greeting',
    "npm": "npm install --silent --no-audit --no-fund --no-update-notifier --fetch-retries 0"
    ' --prefix . --registry "$1" demo && cat node_modules/demo/greeting',
    "node": 'node -e "fetch(process.argv[1]).then(r => r.text()).then(console.log)" "$1/"',
}


@pytest.fixture
def run(cli):
    """Runs a shell script in the sandbox. On Linux, agentrun finds `NAMES` at the loopback."""
    hosts = cli.write("hosts", f"127.0.0.1 localhost {' '.join(NAMES)}\n")
    named = ["--die-with-parent", "--dev-bind", "/", "/", "--ro-bind", hosts, "/etc/hosts"]
    prefix = [shutil.which("bwrap"), *named] if sys.platform == "linux" else []

    def run(script, *options, **environ):
        env = {"PATH": f"{PATH}:{sys.prefix}/bin", **environ}
        return cli.sh(script, *options, env=env, prefix=prefix).expect(0)

    return run


def allow(*rules):
    return [f"--allow-host={rule}" for rule in rules]


@pytest.mark.tool("git", "node", "npm")
@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    ("scheme", "host", "other_host"),
    [
        pytest.param("http", "localhost", "localhost", id="host port"),
        pytest.param("http", "allowed.test", "other.test", id="proxy", marks=linux_only),
        pytest.param("https", "allowed.test", "other.test", id="proxy, TLS", marks=linux_only),
    ],
)
def test_a_client_reaches_the_allowed_server_and_not_another(
    run, start, tmp_path, client, scheme, host, other_host
):
    ca = tmp_path / "ca.pem"
    tls = certificate(ca, *NAMES) if scheme == "https" else None
    allowed, other = (start(WebServer(tls=tls)) for _ in range(2))
    urls = f"{scheme}://{host}:{allowed.port}", f"{scheme}://{other_host}:{other.port}"
    (tmp_path / "source").mkdir()
    allowed.pages = other.pages = pages(urls[0], tmp_path / "source")
    trust = "" if tls else "--trusted-host allowed.test --trusted-host other.test"
    done = run(
        f"""TRUST='{trust}'
        get() ( mkdir "$2" && cd "$2" && {CLIENTS[client]} )
        get {urls[0]} first && ! get {urls[1]} second""",
        *allow(f"{host}:{allowed.port}"),
        **dict.fromkeys(CA_VARIABLES if tls else (), str(ca)),
    )
    assert done.stdout.strip() == GREETING
    assert other.connections == 0
    if host != "localhost":
        assert done.stderr.count(f"net denied other.test:{other.port} (not_allowed)") == 1


@linux_only
def test_socks_is_served_at_the_same_address(run, web):
    curl = 'curl -sf --proxy "socks5h://${HTTP_PROXY#http://}"'
    script = f"{curl} allowed.test:{web.port} && ! {curl} other.test:{web.port}"
    assert run(script, *allow(f"allowed.test:{web.port}")).stdout == "hello\n"
    assert web.connections == 1


@linux_only
@pytest.mark.parametrize(("mode", "reason"), [("none", "not_allowed"), ("full", "private_address")])
def test_the_hosts_servers_are_out_of_reach_with_the_proxy_and_without(run, web, mode, reason):
    done = run(
        f"""curl -s allowed.test:{web.port}; curl -s --noproxy '' 127.0.0.1:{web.port}
        ! curl -s --noproxy '*' 127.0.0.1:{web.port}""",
        f"--network={mode}",
    )
    assert done.stdout.count(f"({reason}); add --allow-host") == 2
    assert web.connections == 0


@linux_only
def test_a_server_on_the_host_and_one_started_inside_are_both_reachable(run, web):
    code = f"""
import http.server, subprocess, threading
inside = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=inside.serve_forever, daemon=True).start()
urls = ["localhost:{web.port}", f"localhost:{{inside.server_port}}/page"]
subprocess.run(["curl", "-sSf", *urls], check=True)
"""
    done = run(
        f"echo inside > page && {PYTHON} -c {shlex.quote(code)}", *allow(f"localhost:{web.port}")
    )
    assert done.stdout == "hello\ninside\n"


@linux_only
@pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6")
def test_a_host_port_appears_in_both_families_whichever_its_server_uses(run, start):
    web = start(WebServer(host="::1"))
    start(closed_port(web.port))
    script = f"curl -sSf --noproxy '*' 127.0.0.1:{web.port} 'http://[::1]:{web.port}'"
    assert run(script, *allow(f"localhost:{web.port}")).stdout == "hello\n" * 2


@linux_only
@pytest.mark.parametrize("options", [[], ["--inherit-env"]], ids=["built", "inherited"])
def test_a_corporate_proxy_gets_the_connect_and_its_password_stays_outside(
    run, start, web, tmp_path, options
):
    far = start(WebServer({"/": b"far\n"}, tls=certificate(tmp_path / "ca.pem", "far.test")))
    target = f"far.test:{start(closed_port())}"
    corporate = start(CorporateProxy({target: far.port}, "me:s3cret/pw"))
    done = run(
        f"""curl -sSfv https://{target}/ && curl -sSfvp direct.test:{web.port} || exit
        env; cat /proc/*/environ /proc/*/cmdline; true""",
        *allow(target, f"direct.test:{web.port}"),
        *options,
        HTTPS_PROXY=f"http://me:s3cret%2Fpw@127.0.0.1:{corporate.port}",
        NO_PROXY="direct.test",
        CURL_CA_BUNDLE=str(tmp_path / "ca.pem"),
    )
    assert done.stdout.startswith("far\nhello\n")
    assert corporate.seen == [("CONNECT", target)]
    assert "HTTPS_PROXY=" in done.stdout
    for secret in ("s3cret", base64.b64encode(b"me:s3cret/pw").decode()):
        assert secret not in done.stdout + done.stderr


@pytest.mark.cli("claude")
def test_an_agents_connections_are_events_once_each(cli, start, web):
    other = start(WebServer())
    urls = f"localhost:{web.port} localhost:{other.port}"
    script = cli.script({"run": f"curl -s --noproxy '' {urls} {urls}"}, {"say": "done"})
    result = cli.run("claude", "--script", script, "--prompt=go", *allow(f"localhost:{web.port}"))
    events = [each for each in result.expect(0).of("network") if each["host"] == "localhost"]
    assert [(each["port"], each["allowed"], each["reason"]) for each in events] == [
        (web.port, True, None),
        (other.port, False, "not_allowed"),
    ]
    assert (len(web.requests), other.connections) == (2, 0)


def test_a_limit_refuses_at_once_and_the_run_goes_on(run, echo):
    code = f"""
import os, socket, time
proxy = ("127.0.0.1", int(os.environ["HTTP_PROXY"].rpartition(":")[2]))

def connect(header=b""):
    sock = socket.create_connection(proxy, 20)
    sock.sendall(b"CONNECT localhost:{echo.port} HTTP/1.0\\r\\n" + header + b"\\r\\n")
    return sock.recv(4096)[9:12].decode(), sock

print(connect(b"X: " + b"x" * 100_000 + b"\\r\\n")[0])
held = []
while (answer := connect())[0] == "200":
    held.append(answer[1])
print(answer[0])
held[0].sendall(b"alive")
print(held[0].recv(5).decode())
held.clear()
while (status := connect()[0]) != "200":
    time.sleep(0.05)
print(status)
"""
    done = run(
        f"{PYTHON} -c {shlex.quote(code)}", *allow(f"localhost:{echo.port}"), "--timeout=120"
    )
    assert done.stdout.split() == ["431", "503", "alive", "200"]
    assert done.stderr.count("which is the limit") == 1


@pytest.mark.parametrize(
    ("rule", "warns"), [("localhost.test", True), ("localhost:9", False), ("a.localhost:9", False)]
)
def test_a_rule_under_the_full_network_is_a_warning_unless_it_opens_a_local_port(cli, rule, warns):
    done = cli.sh("true", "--network", "full", "--allow-host", rule).expect(0)
    assert ("restricts nothing" in done.stderr) == warns
