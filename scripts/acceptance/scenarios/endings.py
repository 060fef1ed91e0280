"""Scenarios for each way in which a run fails. `Case.check_afterwards` looks for leftovers."""

import shutil
import signal

from acceptance.case import Case, word
from acceptance.task import Step
from acceptance.verdict import Failed, expect

_DONE = {"say": "Done."}
#: agentrun's 5 s of grace, and room for a loaded machine.
_LATE_S = 40


def limits(case: Case) -> str:
    steps = [*({"run": f"touch step-{number}"} for number in range(1, 6)), _DONE]
    provider = None if case.real and case.runtime.service else case.provider(steps)
    case.agent(steps, "--max-turns", "2", provider=provider).ends("limit")
    made = sorted(path.name for path in case.cwd.iterdir())
    expect("step-1" in made and "step-5" not in made, f"in two turns the agent made {made}")
    if provider:
        expect(len(provider.requests) == 2, f"the model saw {len(provider.requests)} calls, not 2")
    run = case.agent(steps, "--max-tokens", "1", provider=provider).ends("limit")
    expect(len(run.of("model_call")) <= 1, "a call was sent after --max-tokens was reached")
    if provider:
        expect(len(provider.requests) == 3, "the model saw a call after --max-tokens was reached")
    return "--max-turns and --max-tokens each end the run with exit 4"


def fail_model(case: Case) -> str:
    service, slash, _ = (case.runtime.model or "").partition("/")
    unknown = (
        ("--model", f"{service + slash if slash else ''}no-such-{word()}") if case.real else ()
    )
    run = case.agent([{"fail": 404}, _DONE], *unknown).ends("failed", "model")
    return f"exit 1, failure model: {run.end['detail'][:100]}"


def fail_arg(case: Case) -> str:
    run = case.agent([{"run": "touch ran"}, _DONE], "--", "--no-such-flag").ends("failed")
    expect(not (case.cwd / "ran").exists(), "the agent ran")
    expect(run.end["exit_code"] != 0, "end.exit_code hides the CLI's own")
    return f"exit 1, failure {run.end['failure']}: {run.end['detail'][:100]}"


def fail_credential(case: Case) -> str:
    provider = case.provider(None)
    run = case.agent([], provider=provider).ends("failed", "auth")
    calls = len(provider.requests)
    expect(calls == 1, f"the refused key was tried {calls} times")
    expect(provider.key not in run.output, "the key is in agentrun's output")
    case.agent([], "--auth", "key").ends("rejected", "auth")
    return f"a refused key ends it after one call, in {run.seconds:.1f} s; none at all is rejected"


def interrupt(case: Case) -> str:
    run = case.agent([stuck(case), _DONE])
    run.reaches("started")
    run.process.send_signal(signal.SIGINT)
    run.wait(_LATE_S).ends("interrupted", signal=signal.SIGINT)
    return "SIGINT in a tool gives exit 130, and leaves nothing"


def timeout(case: Case) -> str:
    """Retry with longer timeouts until one expires during the tool call, however slow the CLI."""
    for seconds in (5, 15, 45, 135):
        run = case.agent([stuck(case), _DONE], "--timeout", str(seconds)).wait(seconds + _LATE_S)
        run.ends("timeout")
        expect((run.seconds or 0) >= seconds, f"it ended {run.seconds} s into {seconds}")
        if (case.cwd / "started").exists():
            return f"--timeout {seconds} in a tool gives exit 3 after {run.seconds:.1f} s"
    raise Failed("the agent never reached its tool")


def cleanup(case: Case) -> str:
    case.agent([case.shell(f"{case.probe('orphan')} > orphan"), _DONE]).ends("finished")
    expect(case.made("orphan") == "detached", "the agent could start no process to leave behind")
    case.expect_no_process()
    expect(not list(case.tmp.iterdir()), "a finished run left temp files")

    run = case.agent([stuck(case), _DONE])
    run.reaches("started")
    run.process.kill()
    run.wait()
    case.expect_no_process()
    unpacked = [path for path in case.tmp.iterdir() if not path.name.startswith("agentrun-")]
    for path in unpacked:  # a killed single-file binary cannot remove its own copy
        shutil.rmtree(path)
    case.agentrun("exec", "--sandbox", case.setting.options.sandbox, "--", "true").exits(0)
    return "a detached process ends with the run, and with a SIGKILL; the next run sweeps up"


def stuck(case: Case) -> Step:
    return case.shell(f"{case.probe('orphan')} && touch started && sleep 999")
