"""A batch on a real Temporal server, with workers that share nothing but the artifacts."""

import asyncio
import json
import random
import signal
import socket
import ssl
import sys
import threading
import zipfile
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection

import hpack
import pytest
import trustme
from temporalio.service import RPCError

from agentrun.batch.fleet.artifacts import Artifacts
from agentrun.batch.fleet.attempt_archive import AttemptArchives, Damaged
from agentrun.testing.model_server import ModelServer
from batch.cluster import Cluster, Temporal, free_port
from batch.harness import HOLD, WRITE, statuses
from delegation.harness import CALL_MODEL, regular, text_of, verdicts
from support.harness import KEY, wait_for

pytestmark = pytest.mark.tool("temporal")
IMPATIENT = ("--heartbeat-timeout", "12")


@pytest.fixture(scope="module")
def temporal(tmp_path_factory):
    with Temporal(tmp_path_factory.mktemp("temporal")) as server:
        yield server


@pytest.fixture
def cluster(batch, temporal):
    return Cluster(batch, temporal)


@pytest.mark.tool("curl")
def test_every_task_ends_once_though_a_worker_and_the_submitter_are_killed(cli, batch, cluster):
    token, ids = "made-up-token-0123456789", [f"t{number}" for number in range(6)]
    call = CALL_MODEL.replace("wanted-1", "good")
    work = f'{call}; echo "$API_TOKEN"; echo "$task on $WORKER" > result.txt'
    batch.agent("good", work)
    batch.script("held", f'[ "$WORKER" = two ] || {HOLD}; {work}')
    fallback = batch.task("fallback", agents=[batch.agent("wrong", "touch stray"), "claude:good"])
    tasks = [batch.task("held"), *map(batch.task, ids), fallback]
    terms = {"scope": "result.txt", "check": 'echo "checked $API_TOKEN"', "env": ["API_TOKEN"]}
    batch.write(*(task | terms for task in tasks))
    keys = {"ANTHROPIC_API_KEY": KEY, "API_TOKEN": token}

    with ModelServer([{"say": "Fine."}], key=KEY) as model:
        flags = cluster.flags("--base-url", model.url, *IMPATIENT)
        first = cluster.worker("one", "--jobs", "2", env=keys)
        submitter = batch.start(*flags)
        batch.wait_for_start("held")
        wait_for(lambda: len(cluster.submitted()) == 8, "all to be submitted")
        wait_for(lambda: len(batch.starts()) > 2, "others to start")
        cluster.worker("two", "--jobs", "2", env=keys)
        submitter.kill()
        wait_for(lambda: len(list(cluster.artifacts.glob("*/tasks/*/*.zip"))) == 8, "the rest")
        first.kill()
        base = batch.head()
        batch.commit("meanwhile")
        results = batch.run(*flags)

    assert set(statuses(results).values()) == {"pass"} and len(results) == 8
    assert batch.starts() == {"held": 2, "fallback": 2, **dict.fromkeys(ids, 1)}
    assert verdicts(results["fallback"]) == [("failed", "scope"), ("pass", None)]
    assert [each["projection"]["outcome"] for each in batch.executions()] == ["succeeded"] * 8
    assert batch.delegation.apply(results["held"])["result.txt"] == regular(b"held on two\n")
    for result in results.values():
        assert result["base"] == base and result["usage"]["output_tokens"] == 30
        assert text_of(result["attempts"][-1]["checks"][0]["log"]) == "checked [redacted]\n"
        events = cluster.temporal.history(result["id"]).events
        history = b"".join(event.SerializeToString() for event in events)
        assert b"claude:good" in history
        for text in (KEY, token, "Do @", "result.txt", "checked", "Done."):
            assert text.encode() not in history
    assert "+held on two" in cli.run("show", results["held"]["id"], "--diff").stdout
    assert list(cluster.artifacts.iterdir()) == []
    assert list(cluster.state("two").glob("delegations/*")) == []


@pytest.mark.interop
def test_ctrl_c_cancels_the_fleet_and_the_same_command_goes_on(cli, batch, cluster):
    agents = [batch.agent("wrong", "exit 1"), batch.agent("slow", f"{HOLD}; {WRITE}")]
    batch.write(batch.task("a", agents=agents))
    cluster.worker("one")
    submitter = batch.start(*cluster.flags(*IMPATIENT))  # a heartbeat brings the request to cancel
    wait_for(lambda: "a slow" in batch.log(), "the fallback")
    (id,) = cluster.submitted()

    submitter.send_signal(signal.SIGHUP)
    assert "the fleet works on" in cli.finish(submitter).expect(129).stderr
    assert cluster.temporal.status(id) == "RUNNING"

    submitter = batch.start(*cluster.flags())
    wait_for(lambda: batch.executions()[0]["projection"]["phase"] == "active", "it to reattach")
    submitter.send_signal(signal.SIGINT)
    cli.finish(submitter).expect(130)
    assert statuses(batch.results()) == {"a": "interrupted"}
    wait_for(lambda: cluster.temporal.status(id) == "CANCELED", "the workflow to be cancelled")
    assert list(cluster.state("one").glob("delegations/*")) == []

    batch.release()
    assert verdicts(batch.run(*cluster.flags())["a"]) == [("failed", "agent"), ("pass", None)]
    assert batch.log() == ["a wrong", "a slow", "a slow"]


@pytest.mark.interop
def test_tasks_wait_for_workers_and_one_that_was_half_cancelled_is_not_lost(cli, batch, cluster):
    ids = [f"t{number}" for number in range(20)]  # more than are followed at a time
    batch.write(*ids)
    submitter = batch.start(*cluster.flags())
    wait_for(lambda: len(cluster.submitted()) == 20, "all to be queued")
    submitter.send_signal(signal.SIGINT)

    def asked_to_cancel(id):
        events = cluster.temporal.history(id).events
        return any(
            e.HasField("workflow_execution_cancel_requested_event_attributes") for e in events
        )

    for id in cluster.submitted():
        with suppress(RPCError):  # the last may not have been started
            wait_for(lambda id=id: asked_to_cancel(id), "the request to cancel")
    submitter.kill()
    assert "no worker serves" in cli.finish(submitter).stderr

    batch.write(*ids[:2])
    submitter = batch.start(*cluster.flags())
    wait_for(lambda: len(batch.results()) == 2 if (batch.out / "junit.xml").exists() else 0, "it")
    cluster.worker("one")
    cli.finish(submitter).expect(0)
    assert batch.starts() == {"t0": 1, "t1": 1}


@pytest.mark.interop
def test_a_worker_that_is_stopped_hands_back_or_drains(cli, batch, cluster):
    batch.agent("good", f'{HOLD}; echo "$WORKER" > result.txt')
    batch.write("a")
    hasty = cluster.worker("hasty")
    submitter = batch.start(*cluster.flags())
    batch.wait_for_start("a")
    hasty.terminate()
    cli.finish(hasty).expect(0)
    patient = cluster.worker("patient", "--drain", "200")
    wait_for(lambda: batch.starts()["a"] == 2, "the second try")
    patient.terminate()
    batch.release()
    cli.finish(patient).expect(0)
    cluster.worker("last")
    cli.finish(submitter).expect(0)
    assert batch.delegation.apply(batch.results()["a"])["result.txt"] == regular(b"patient\n")
    assert batch.starts()["a"] == 2


@pytest.mark.interop
def test_retries_are_bounded(cli, batch, cluster):
    batch.write("a")
    cluster.worker("blind", "--artifacts", cli.folder("elsewhere"))
    result = batch.run(*cluster.flags(), code=1)["a"]
    assert verdicts(result) == [("failed", "worker")]
    assert "given up after 3 tries: cannot read from the artifacts at" in result["reason"]
    assert (cli.root / "blind.log").read_text().count("returned to the queue") == 3


def test_urls_shallow_clones_and_a_budget_with_the_default_artifacts(cli, batch, cluster):
    batch.charge(costUSD=1)
    batch.commit("second")
    cli.git("tag", "-am", "One", "v1")
    url = f"file://{batch.repo}"
    cli.git("clone", "--depth=1", url, shallow := cli.root / "shallow")
    batch.agent("good", "git describe > result.txt")
    batch.write(batch.task("url", repo=url), batch.task("shallow", repo=str(shallow)), "last")
    cluster.worker("one", env={"AGENTRUN_STATE_DIR": batch.state})
    results = batch.run(*cluster.flags()[:4], "--jobs", "1", "--budget", "2", code=1)
    assert statuses(results) == {"url": "pass", "shallow": "pass", "last": "skipped"}
    for task, clone in (("url", results["url"]["repo"]), ("shallow", shallow)):
        assert batch.delegation.apply(results[task], cwd=clone)["result.txt"] == regular(b"v1\n")


@pytest.mark.cli("codex")
def test_a_real_cli_works_in_the_sandbox_and_sees_nothing_of_the_fleet(cli, batch, cluster):
    secret = cli.write(cli.home / ".config/temporalio/temporal.toml", "# the key\n")
    look = f"cat {secret}; ls {cluster.artifacts}; env | grep TEMPORAL_; echo end"
    script = cli.script({"run": f"( {look} ) > result.txt 2>/dev/null"})
    shown = {"allow_read": str(cli.root), "inherit_env": True, "sandbox": "relax"}
    batch.write(batch.task("a", agents=["codex"], **shown))
    cluster.worker("one", "--sandbox", "on", env={"TEMPORAL_NAMESPACE": "default"})
    result = batch.run(*cluster.flags("--script", script))["a"]
    assert batch.delegation.apply(result)["result.txt"] == regular(b"end\n")


@pytest.mark.interop
def test_the_submitter_and_the_worker_ride_out_a_restart_of_the_server(cli, batch):
    batch.agent("good", f"{HOLD}; {WRITE}")
    batch.write("a")
    with Temporal(cli.folder("server"), durable=True) as temporal:
        cluster = Cluster(batch, temporal)
        cluster.worker("one")
        submitter = batch.start(*cluster.flags(*IMPATIENT))
        batch.wait_for_start("a")
    batch.release()
    wait_for(lambda: list(cluster.artifacts.glob("*/tasks/*/*.zip")), "the attempt to end")
    with temporal:
        cli.finish(submitter).expect(0)
    assert batch.starts() == {"a": 1}


@pytest.mark.interop
def test_artifacts_travel_by_s3(cli, batch, cluster):
    port = free_port()
    server = ("-m", "moto.server", "-H", "127.0.0.1", "-p", str(port))
    with open(log := cli.root / "s3.log", "wb") as output:
        cli.start(*server, executable=sys.executable, stdout=output, stderr=output)
    wait_for(lambda: "Running on" in log.read_text(), "the S3 server")

    def ask(method, path):
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request(method, path)
            return connection.getresponse().read().decode()

    ask("PUT", "/bucket")
    aws = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "made-up",
        "AWS_SECRET_ACCESS_KEY": "made-up-too",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    batch.cli.write(batch.repo / "large", random.Random(1).randbytes(6 << 20))  # goes in parts
    cli.git("add", "large")
    cli.git("commit", "-m", "Large")
    batch.write("a")
    missing = batch.rejection(*cluster.flags("--artifacts", "s3://missing/night"), env=aws)
    assert missing.startswith("cannot write to the artifacts at s3://missing/night")
    cluster.worker("one", env=aws)
    result = batch.run(*cluster.flags("--artifacts", "s3://bucket/night"), env=aws)["a"]
    cli.run("apply", result["id"], "--branch", "done").expect(0)
    assert cli.git("show", "done:result.txt") == "a\n"
    assert f"/tasks/{result['id']}/0-" in log.read_text()
    assert "<KeyCount>0<" in ask("GET", "/bucket?list-type=2")


@contextmanager
def tls_front(port, context):
    """Ends TLS before the server, as a load balancer does. Gives its port, and what came in."""
    sent = []

    async def copy(reader, writer, seen):
        with suppress(OSError), closing(writer):
            while data := await reader.read(1 << 16):
                seen += data
                writer.write(data)

    async def attend(reader, writer):
        inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", port)
        sent.append(seen := bytearray())
        await asyncio.gather(
            copy(reader, inner_writer, seen), copy(inner_reader, writer, bytearray())
        )

    async def serve():
        async with await asyncio.start_server(attend, sock=listener, ssl=context):
            await asyncio.to_thread(over.wait)

    listener, over = socket.create_server(("127.0.0.1", 0)), threading.Event()
    threading.Thread(target=asyncio.run, args=(serve(),), daemon=True).start()
    try:
        yield listener.getsockname()[1], sent
    finally:
        over.set()


def first_headers(stream):
    """Of an HTTP/2 client's first request."""
    at = stream.index(b"SM\r\n\r\n") + 6
    while stream[at + 3] != 1:
        at += 9 + int.from_bytes(stream[at : at + 3])
    block = stream[at + 9 : at + 9 + int.from_bytes(stream[at : at + 3])]
    return dict(hpack.Decoder().decode(bytes(block)))


@pytest.mark.interop
def test_mutual_tls_and_the_api_key_come_from_temporals_own_settings(cli, batch, cluster):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    client = authority.issue_cert("client.invalid")
    env = {
        "TEMPORAL_API_KEY": "made-up-temporal-key",
        "TEMPORAL_TLS_SERVER_CA_CERT_PATH": cli.write("ca.pem", authority.cert_pem.bytes()),
        "TEMPORAL_TLS_CLIENT_CERT_PATH": cli.write("c.pem", client.cert_chain_pems[0].bytes()),
        "TEMPORAL_TLS_CLIENT_KEY_PATH": cli.write("key.pem", client.private_key_pem.bytes()),
    }
    stranger = cli.write("other.pem", trustme.CA().cert_pem.bytes())
    batch.write("a")
    with tls_front(cluster.temporal.port, context) as (port, sent):
        cluster.address = f"127.0.0.1:{port}"
        distrusting = env | {"TEMPORAL_TLS_SERVER_CA_CERT_PATH": stranger}
        assert "InvalidCertificate" in batch.rejection(*cluster.flags(), env=distrusting)
        assert sent == []
        cluster.worker("one", env=env)
        batch.run(*cluster.flags(), env=env)
    keys = {first_headers(stream)["authorization"] for stream in sent}
    assert len(sent) >= 2 and keys == {"Bearer made-up-temporal-key"}


def test_what_a_fleet_cannot_do_is_rejected(cli, batch, cluster):
    batch.write("a")
    nobody = f"127.0.0.1:{free_port()}"
    for flags, told in (
        (("--temporal", nobody), f"cannot connect to Temporal at {nobody}: Connection refused"),
        (("--temporal", "http://127.0.0.1:1"), "--temporal takes HOST or HOST:PORT"),
        (cluster.flags("--namespace", "nowhere"), "has no namespace 'nowhere'"),
        (cluster.flags("--artifacts", "ftp://127.0.0.1/a"), "--artifacts takes a folder or s3://"),
        (cluster.flags("--artifacts", batch.file), "cannot write to the artifacts"),
        (cluster.flags("--copy", ".env"), "--copy cannot go to a fleet"),
        (cluster.flags("--header", "X-Team: payments"), "--header is a secret"),
        (cluster.flags("--key-command", "cat ~/key"), "--key-command is a secret"),
    ):
        assert told in batch.rejection(*flags)
    assert "add --temporal" in cli.run("worker").expect(2).stderr


@pytest.mark.parametrize("patch", ["/etc/passwd", "/worker/1/../../other", "/worker/1x/a"])
def test_an_archive_names_no_file_outside_its_folder(tmp_path, patch):
    (task := tmp_path / "shared/batch/tasks/id").mkdir(parents=True)
    (folder := tmp_path / "state/1").mkdir(parents=True)
    record = {
        "profile": "a",
        "verdict": "pass",
        "reason": "",
        "folder": "/worker/1",
        "patch": patch,
    }
    with zipfile.ZipFile(task / "0-0.zip", "w") as archive:
        archive.writestr("attempt.json", json.dumps(record))
        archive.writestr("../outside", "text")
    with pytest.raises(Damaged):
        AttemptArchives(
            Artifacts(str(tmp_path / "shared"), "batch"), "id", {"HOME": str(tmp_path / "home")}
        ).unpack("0-0.zip", str(folder))
    assert list(folder.parent.rglob("*")) == [folder]


@pytest.mark.parametrize(
    "token", ["ghp_R7kq2VxN9mTz4LpW8sYb3HcJ6dFg1AeU5oKi", "token_bWFkZXVwdG9rZW4="]
)
def test_a_token_in_place_of_a_variable_name_is_neither_sent_nor_shown(cli, batch, cluster, token):
    batch.write("a")
    done = cli.run(*batch.args(*cluster.flags("--env", token)), env={"GH_TOKEN": token}, timeout=60)
    assert done.code in (1, 2) and "--env" in done.stdout + done.stderr
    token = token.rstrip("=")
    assert token not in done.stdout + done.stderr
    written = [path for folder in (batch.out, batch.state) for path in folder.rglob("*")]
    assert not [path for path in written if path.is_file() and token.encode() in path.read_bytes()]
    assert cluster.submitted() == []
