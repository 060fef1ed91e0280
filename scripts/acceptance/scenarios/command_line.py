"""Scenarios for what agentrun prints before a run, or instead of one."""

import json
import os
import sys

from acceptance.case import Case, word
from acceptance.verdict import Skipped, expect

_TOUCH = ({"run": "touch ran"}, {"say": "Done."})


def dry_run(case: Case) -> str:
    value = word()
    env = {"ACCEPT_UNRELATED": value}
    run = case.agent(_TOUCH, "--env", f"ACCEPT_PASSED={value}", "--dry-run", env=env).exits(0)
    lines = dict(line.partition(":")[::2] for line in run.read("stdout.jsonl").splitlines())
    for name in ("command", "PATH", "set", "removed", "deny read"):
        expect(name in lines, f"there is no line `{name}:`")
    expect(case.runtime.facts["executable"] in lines["command"], "`command:` names another program")
    expect("ACCEPT_PASSED" in lines["set"].split(), "`set:` lacks a variable from --env")
    expect("ACCEPT_UNRELATED" in lines["removed"].split(), "`removed:` lacks one of the caller's")
    expect(value not in run.output, "a variable's value was printed")
    expect(not os.listdir(case.cwd), "the project was changed")
    return "prints the plan and no value, and starts nothing"


def usage_error(case: Case) -> str:
    mistakes = {
        "--no-such-flag": ["--no-such-flag"],
        "--timeout": ["--timeout", "soon"],
        "--prompt-file": ["--prompt-file", "task.md"],
        "--allow-host": ["--network", "custom"],
    }
    for named, args in mistakes.items():
        detail = case.agent(_TOUCH, *args).ends("rejected").end["detail"]
        expect(named in detail, f"the message does not name {named}: {detail}")
    expect(not os.listdir(case.cwd), "the project was changed")
    return f"{len(mistakes)} mistakes each give exit 2, one event and one line"


def relax_note(case: Case) -> str:
    if sys.platform != "linux":
        raise Skipped("only bubblewrap can be kept from starting")
    if not case.setting.may_run_open:
        raise Skipped("a CLI without the sandbox would have this machine's network")
    case.uses_no_account()  # no real model is let out of the sandbox that its user asked for
    refusal = "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n"
    bwrap = case.write(case.folder("bin") / "bwrap", refusal)
    bwrap.chmod(0o755)
    env = {"PATH": f"{bwrap.parent}{os.pathsep}{case.setting.options.path}"}
    env["AGENTRUN_SANDBOX_BACKEND"] = "bubblewrap"
    run = case.agent(_TOUCH, "--sandbox", "relax", "--format", "text", env=env).exits(0)
    lines = run.read("stdout.jsonl").splitlines()
    expect(any(line.startswith("[note] ") for line in lines), "nothing says that it is unsandboxed")
    expect(lines[-1].startswith("[end] finished"), f"the last line is {lines[-1]!r}")
    case.made("ran")
    (case.cwd / "ran").unlink()
    case.agent(_TOUCH, "--sandbox", "on", env=env).ends("rejected", "sandbox")
    expect(not os.listdir(case.cwd), "--sandbox on ran the agent without a sandbox")
    return "where no sandbox starts, relax goes on and says so, and on refuses"


def doctor(case: Case) -> str:
    service = case.runtime.service
    env = {}
    if service and not case.real:  # some services must be given their address
        env = {service["keys"][0]: f"sk-{word()}", "AGENTRUN_BASE_URL": service["base_url"]}
    sandbox = ("--sandbox", case.setting.options.sandbox)
    run = case.agentrun("doctor", *case.runtime.args, *sandbox, "--json", env=env).wait()
    rows = {row["check"]: row for row in json.loads(run.read("stdout.jsonl"))}
    walls = "ok" if case.setting.sandbox in ("bubblewrap", "landlock") else "skip"
    wanted = {"executable": "ok", "login": "ok", "sandbox": walls, "network": walls}
    if case.runtime.facts["verified"]:
        wanted["turn"] = "ok"
    for check, status in wanted.items():
        row = rows[check]
        expect(row["status"] == status, f"{check} is {row['status']}: {row['detail']}")
    for row in rows.values():
        expect(row["status"] != "fail", f"{row['check']} fails: {row['detail']}")
    run.exits(0)
    return ", ".join(f"{check} {row['status']}" for check, row in rows.items())
