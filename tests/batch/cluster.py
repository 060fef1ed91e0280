"""A real Temporal server on loopback, and workers that each have a state dir of their own."""

import asyncio
import os
import shutil
import socket
import subprocess

from temporalio.client import Client

from support.harness import wait_for
from support.programs import PATH


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Temporal:
    def __init__(self, folder, *, durable=False):
        self.folder, self.port = folder, free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._options = ["--db-filename", "temporal.db"] if durable else []

    def __enter__(self):
        argv = [shutil.which("temporal", path=PATH), "server", "start-dev", "--headless"]
        argv += ["--ip", "127.0.0.1", "--port", str(self.port), *self._options]
        env = {"HOME": str(self.folder), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        with open(log := self.folder / "temporal.log", "wb") as output:
            self.process = subprocess.Popen(
                argv, env=env, cwd=self.folder, stdout=output, stderr=output
            )
        try:
            wait_for(lambda: "Server:" in log.read_text() or self.process.poll(), "Temporal")
            assert self.process.poll() is None, log.read_text()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def ask(self, question):
        async def asking():
            return await question(await Client.connect(self.address))

        return asyncio.run(asking())

    def history(self, id):
        return self.ask(lambda c: c.get_workflow_handle(f"agentrun-{id}").fetch_history())

    def status(self, id):
        return self.ask(lambda c: c.get_workflow_handle(f"agentrun-{id}").describe()).status.name


class Cluster:
    """One test's part of the server: a task queue."""

    def __init__(self, batch, temporal):
        self.batch, self.cli, self.temporal = batch, batch.cli, temporal
        self.address, self.queue = temporal.address, os.urandom(6).hex()
        self.artifacts = self.cli.root / "shared"

    def flags(self, *more):
        own = ("--artifacts", self.artifacts)
        return ("--temporal", self.address, "--task-queue", self.queue, *own, *more)

    def worker(self, name, *args, env=None):
        args = ("worker", "--temporal", self.address, "--task-queue", self.queue, *args)
        env = {"AGENTRUN_STATE_DIR": self.state(name), "WORKER": name, **(env or {})}
        with open(log := self.cli.root / f"{name}.log", "wb") as output:
            process = self.cli.start(*args, "--env", "WORKER", env=env, stderr=output)
        wait_for(lambda: "serving" in log.read_text() or process.poll(), f"the worker {name}")
        assert process.poll() is None, log.read_text()
        return process

    def state(self, name):
        return self.cli.root / f"state-{name}"

    def submitted(self):
        """The ids of the delegations that were handed over."""
        return [path.parent.name for path in self.artifacts.glob("*/tasks/*/task.json")]
