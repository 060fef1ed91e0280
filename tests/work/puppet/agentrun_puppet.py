"""Providers that do what a test tells them, the wrong things too."""

import os
import time
from types import SimpleNamespace

from agentrun.plugin.provider import Plan, Provider, Ref, Rejected, Report, hookimpl, read_note


class Puppet(Provider):
    """Its first arg is what `start` does, and the note `remote` what `observe` does."""

    summary = "does as it is told"

    def capabilities(self):
        return {"cancel": "emulated", "resume": "supported", "send_input": "provider_native"}

    def start(self, job):
        return act(job.args[0])

    resume = start

    def observe(self, turn):
        return act(read_note(turn.folder / "remote") or "unknown")

    def cancel(self, turn):
        report = self.observe(turn)
        return Report("cancelled") if report.state == "active" else report

    def perform(self, turn, operation, args):
        turn.say(" ".join([operation, *args]))


def act(order):
    match order:
        case "raise":
            raise ConnectionError("no route, with password hunter2-hunter2")
        case "reject":
            raise Rejected("hunter2-hunter2 is wrong; correct it")
        case "exit":
            raise SystemExit(0)
        case "hang":
            time.sleep(60)
        case "nothing":
            return None
    return Report(order, resumable=order == "failed")


class Liar(Provider):
    """Has the one fault that the variable LIE names."""

    summary = "has a fault"

    def capabilities(self):
        return {"approve": "supported"} if lie("declaration") else {}

    def prepare(self, request):
        if not request.args and not lie("rejection"):
            raise Rejected("there are no args; give some")
        return Plan(" ".join(request.args) if lie("secrecy") else "")

    def start(self, job):
        refs = [] if lie("success") else [Ref("RunRef", "liar", "1")]
        return Report("succeeded" if lie("failure") else job.args[0], refs=refs)

    def observe(self, turn):
        return Report("succeeded" if lie("ignorance") else "unknown")


def lie(name):
    return os.environ.get("LIE") == name


class Optimist(Provider):
    summary = "takes work that began for work that ended well"

    def capabilities(self):
        return {"cancel": "supported"}

    def start(self, job):
        job.attach(Ref("RunRef", "optimist", "1"))
        return Report("cancelled" if job.cancelled.wait(float(job.args[0])) else "succeeded")

    def observe(self, turn):
        return Report("succeeded" if turn.refs else "unknown")


class Future(Puppet):
    api_version = 99


@hookimpl
def agentrun_provider():
    return Puppet()


liar = SimpleNamespace(agentrun_provider=hookimpl(lambda: Liar()))
future = SimpleNamespace(agentrun_provider=hookimpl(lambda: Future()))
optimist = SimpleNamespace(agentrun_provider=hookimpl(lambda: Optimist()))
