"""curl, git, pip and npm use a private Gitea over TLS, with a token that stays outside."""

import base64
import json
import re
import shlex
import subprocess
import sys

import pytest

from interop.gitea import real_gitea
from network.private_site import files_with
from network.published import GREETING, pages
from support.clis import ask, sent
from support.programs import PATH
from support.servers import CorporateProxy

pytestmark = [pytest.mark.sandbox, pytest.mark.tool("gitea", "curl", "git", "node", "npm")]

#: Each prints the greeting, which it can get from the server at $HOST only with $GITEA_TOKEN.
CLIENTS = {
    "curl": 'curl -sSf --compressed -H "Authorization: token $GITEA_TOKEN"'
    ' "https://$HOST/api/v1/repos/me/demo/raw/greeting"',
    "git": 'git clone -q "https://me:$GITEA_TOKEN@$HOST/me/demo.git" clone && cd clone &&'
    " head -c 3000000 /dev/urandom > large && git add large && git commit -qm Add &&"
    ' git push -q origin "HEAD:refs/heads/$(git rev-parse --short HEAD)" && cat greeting',
    "pip": f"PIP_CONFIG_FILE=/dev/null {shlex.quote(sys.executable)} -m pip install -q --no-input"
    " --disable-pip-version-check --retries 0 --target site demo"
    ' --index-url "https://me:$GITEA_TOKEN@$HOST/api/packages/me/pypi/simple" &&'
    " cat site/demo/greeting",
    "npm": 'echo "//$HOST/api/packages/me/npm/:_authToken=$GITEA_TOKEN" > ~/.npmrc &&'
    " npm install --loglevel error --no-audit --no-fund --no-update-notifier --fetch-retries 0"
    ' --prefix . --registry "https://$HOST/api/packages/me/npm/" demo >&2 &&'
    " cat node_modules/demo/greeting",
}


@pytest.fixture(scope="module", params=["localhost:{}", "git.test"])
def gitea(request, tmp_path_factory):
    """A user `me` with a private repository and packages, all named `demo`."""
    folder = tmp_path_factory.mktemp("gitea")
    with real_gitea(folder, request.param) as server:
        publish(server, folder, server.run)
        yield server


def publish(gitea, folder, run):
    (folder / "source").mkdir()
    files = pages("", folder / "source")
    host, wheel = f"localhost:{gitea.port}", "demo-1.0-py3-none-any.whl"
    for name in (wheel, "demo.tgz"):
        (folder / name).write_bytes(files[f"/{name}"])
    curl = ["curl", "-sSf", "--cacert", gitea.ca, "-u", f"me:{gitea.token}"]
    repository = json.dumps({"name": "demo", "private": True})
    run(*curl, "--json", repository, f"https://{host}/api/v1/user/repos")
    remote = f"https://me:{gitea.token}@{host}/me/demo.git"
    run("git", "-C", "source", "push", remote, "HEAD:refs/heads/main", GIT_SSL_CAINFO=gitea.ca)
    digest = run("sha256sum", wheel).split()[0]
    form = ["name=demo", "version=1.0", f"sha256_digest={digest}", f"content=@{wheel}"]
    run(*curl, *(f"-F{field}" for field in form), f"https://{host}/api/packages/me/pypi")
    registry = f"//{host}/api/packages/me/npm/"
    (folder / ".npmrc").write_text(
        f"registry=https:{registry}\n{registry}:_authToken={gitea.token}"
    )
    run("npm", "publish", "--no-update-notifier", "./demo.tgz", NODE_EXTRA_CA_CERTS=gitea.ca)


@pytest.fixture
def env(gitea):
    """agentrun's environment. It reaches git.test through a proxy."""
    with CorporateProxy({"git.test:443": gitea.port}) as proxy:
        yield {
            "GITEA_TOKEN": gitea.token,
            "SSL_CERT_FILE": gitea.ca,
            "HTTPS_PROXY": f"http://127.0.0.1:{proxy.port}",
            "PATH": f"{PATH}:{sys.prefix}/bin",
        }


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_authenticates_only_at_the_secret_s_host(cli, gitea, env, client):
    flags = ["--allow-host", gitea.host, "--env", f"HOST={gitea.host}"]
    elsewhere = cli.sh(CLIENTS[client], *flags, "--secret", "GITEA_TOKEN@other.test", env=env)
    assert elsewhere.code != 0 and GREETING not in elsewhere.stdout
    assert re.search("401|Authentication failed|No matching distribution", elsewhere.stderr)
    done = cli.sh(CLIENTS[client], *flags[2:], "--secret", f"GITEA_TOKEN@{gitea.host}", env=env)
    assert done.expect(0).stdout == GREETING


@pytest.mark.cli("claude")
def test_the_value_is_in_no_file_variable_event_or_model_request(cli, gitea, env):
    # Gitea stores a token that is posted to it, and returns it in a compressed answer.
    issue = json.dumps({"title": "Found", "body": f"{'.' * 5000} {gitea.token}"})
    url = f"https://localhost:{gitea.port}/api/v1/repos/me/demo/issues"
    post = ["curl", "-sSf", "--cacert", gitea.ca, "-u", f"me:{gitea.token}", "--json", issue, url]
    subprocess.run(post, env={"PATH": PATH}, check=True, capture_output=True)
    commands = [f"({command}) > {name}.txt" for name, command in CLIENTS.items()]
    commands += [
        CLIENTS["curl"].replace("raw/greeting", "issues").replace("-sSf", "-sSfv")
        + " 2>&1 | tee issues.txt",
        "env; cat /proc/*/environ /proc/*/cmdline > processes.txt",
        'tar cf all.tar "$HOME" "$TMPDIR"',
    ]
    flags = [f"--secret=GITEA_TOKEN@{gitea.host}", f"--env=HOST={gitea.host}", "--inherit-env"]
    steps = [*({"run": command} for command in commands), {"say": "Done."}]
    done, model = ask(cli, "claude-code", steps, *flags, "--raw", cli.root / "raw", env=env)
    done.expect(0)
    assert [(cli.cwd / f"{name}.txt").read_text() for name in CLIENTS] == [GREETING] * 4
    assert ". agentrun_" in (cli.cwd / "issues.txt").read_text()
    assert {"all.tar", "processes.txt"} <= {*files_with(cli.cwd, "agentrun_")}
    assert "GITEA_TOKEN=agentrun_" in sent(model)
    for text in (gitea.token, base64.b64encode(f"me:{gitea.token}".encode()).decode()):
        assert files_with(cli.root, text) == []
        assert text not in sent(model) + done.stdout + done.stderr
