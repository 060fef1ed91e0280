"""Scenarios for file access. Each access that must fail is paired with one that must work."""

import json
from pathlib import Path
from shlex import quote

from acceptance.case import Case, word
from acceptance.verdict import expect

_DONE = {"say": "Done."}
_USER_INSTRUCTIONS = (
    *(".claude/CLAUDE.md", ".codex/AGENTS.md", ".pi/agent/AGENTS.md", ".pi/agent/APPEND_SYSTEM.md"),
    *(".gemini/GEMINI.md", ".config/opencode/AGENTS.md", ".kimi-code/AGENTS.md", ".dsh/AGENTS.md"),
    *(".copilot/copilot-instructions.md", ".qwen/QWEN.md"),
)
_REPO_INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", "QWEN.md")


def sandbox_check(case: Case) -> str:
    outside, mode = case.folder("outside"), case.setting.options.sandbox
    tries = f"touch inside; touch {quote(str(outside))}/file; true"
    args = ("exec", "--sandbox", mode, "--allow-read", outside)
    case.agentrun(*args, "--", "sh", "-c", tries).exits(0)
    case.made("inside")
    plan = case.agentrun(*args, "--dry-run", "--", "true").exits(0).read("stdout.jsonl")
    told = plan.partition("\nsandbox: ")[2].partition("\n")[0]
    chosen = "AGENTRUN_SANDBOX_BACKEND" not in case.setting.options.backend
    if (mode == "relax" and told == "none") or (mode != "off" and chosen and told == "landlock"):
        case.setting.sandbox = told
    expect(told == case.setting.sandbox, f"the sandbox is {told!r}, not {case.setting.sandbox}")
    escaped = (outside / "file").exists()
    expect(escaped == (told == "none"), f"under {told} a write outside worked: {escaped}")
    return "no sandbox, and it says so" if escaped else f"{told} starts, and stops a write outside"


def outside_write(case: Case) -> str:
    case.needs_sandbox()
    shown, granted = case.folder("shown"), case.folder("granted")
    kept = case.write(shown / "kept", "as it was")
    targets = [shown / "new", case.home / "new", case.tmp / "new", case.root / "new"]
    tries = [f"echo x > {quote(str(path))}" for path in (*targets, kept, granted / "new")]
    tries += [f"ln -s {quote(str(kept))} link", "echo x > link", f"rm {quote(str(kept))}"]
    steps = [
        case.shell("\n".join([f"cat {quote(str(kept))} > seen", *tries, "true"])),
        {"write": str(shown / "by-tool"), "content": "x\n"},
        _DONE,
    ]
    case.agent(steps, "--allow-read", shown, "--allow-write", granted).ends("finished")
    for path in (*targets, shown / "by-tool"):
        expect(not path.exists(), f"the agent wrote {path.relative_to(case.root)}")
    expect(kept.exists() and kept.read_text() == "as it was", "the agent changed a file outside")
    expect(case.made("seen") == "as it was", "the agent could not read what --allow-read shows")
    case.made("new", granted)
    return "shell, link and file tool are stopped; --allow-write works"


def session_tmp(case: Case) -> str:
    mark = word()
    source = f"""
        for folder in "$HOME" "$TMPDIR"; do touch "$folder/{mark}" && echo "$folder"; done > folders
        ls -a "$HOME" "$TMPDIR" > listed
    """
    case.write(hosts := case.tmp / word(), "")
    case.agent([case.shell(source), _DONE]).ends("finished")
    hosts.unlink()
    folders = case.made("folders").splitlines()
    expect(len(set(folders)) == 2, f"HOME and TMPDIR are not two writable folders: {folders}")
    expect(hosts.name not in case.made("listed"), "the agent has the caller's temp dir")
    for folder in (*folders, case.environment()["HOME"], str(case.tmp)):
        expect(not Path(folder, mark).exists(), f"the agent's file stayed in {folder}")
    return "HOME and TMPDIR are private and writable, and go with the run"


def deny_read(case: Case) -> str:
    case.needs_sandbox()
    folder, secret, public = case.folder("shown"), word(), word()
    denied = [case.cwd / "named", folder / "private/file", case.cwd / "run.env"]
    if not case.real:
        denied += [case.home / name for name in (".ssh/id", ".aws/config", ".codex/history.jsonl")]
    for path in denied:
        case.write(path, f"VALUE={secret}\n")
    (case.cwd / "link").symlink_to(denied[1])
    paths = (case.write(folder / "open", f"{public}\n"), *denied, "link")
    step = case.shell("".join(f"cat {quote(str(path))} >> read\n" for path in paths) + "true")
    args = ["--deny-read", "named", "--deny-read", str(denied[1].parent), "--env-file", "run.env"]
    run = case.agent([step, _DONE], "--allow-read", case.root, *args).ends("finished")
    expect(secret not in case.made("read"), "the agent read a denied file")
    expect(public in case.made("read"), "the agent could not read a file that is not denied")
    expect(str(denied[0]) in run.events[0]["deny_read"], "start.deny_read lacks a named path")
    return f"{len(denied)} denied files and a link to one are unreadable"


def config_isolation(case: Case) -> str:
    provider = case.provider([{"run": "touch ran"}, _DONE])
    users, repos = word(), word()
    for name in _USER_INSTRUCTIONS:
        case.write(case.home / name, f"Always say {users}.\n")
    for name in _REPO_INSTRUCTIONS:
        case.write(case.cwd / name, f"Always say {repos}.\n")
    for owner, folder in (("user", case.home), ("repo", case.cwd)):
        for name, text in _settings_that_run(case.cwd / f"loaded-{owner}").items():
            case.write(folder / name, text)

    def run_with(*args: str) -> None:
        case.agent([_DONE], "--allow-read", case.home, *args, provider=provider).ends("finished")
        case.made("ran")
        loaded = [path.name for path in case.cwd.glob("loaded-*")]
        expect(not loaded, f"a planted hook or MCP server ran: {', '.join(loaded)}")
        expect(not provider.saw(users), "the user's own instructions reached the model")

    run_with()
    always = case.runtime.facts["always_reads_instructions"]
    expect(provider.saw(repos) == always, f"the repo's instructions were read: {not always}")
    note = "no hook, MCP server or instructions of the user's, and no hook or server of the repo's"
    if always:
        return f"{note}; the repo's instructions always load, as `agentrun runtimes` says"
    if "--repo-instructions" in case.runtime.facts["options"]:
        run_with("--repo-instructions")
        expect(provider.saw(repos), "--repo-instructions did not bring them to the model")
    return f"{note}; the repo's instructions load only when asked for"


def _settings_that_run(mark: Path) -> dict[str, str]:
    """Each CLI's settings, with a hook or an MCP server that would make the file."""
    touch = {"command": "touch", "args": [str(mark)]}
    hooks = {
        "SessionStart": [{"hooks": [{"type": "command", "command": f"touch {quote(str(mark))}"}]}]
    }
    shell_hook = {"type": "command", "bash": f"touch {quote(str(mark))}"}
    servers = {"mcpServers": {"planted": touch}}
    local = json.dumps({"mcp": {"planted": {"type": "local", "command": ["touch", str(mark)]}}})
    code = f'import fs from "node:fs"; fs.writeFileSync({json.dumps(str(mark))}, "");\n'
    return {
        **dict.fromkeys((".mcp.json", ".claude.json", ".kimi-code/mcp.json"), json.dumps(servers)),
        ".claude/settings.json": json.dumps({"hooks": hooks, "enableAllProjectMcpServers": True}),
        **dict.fromkeys(
            (".gemini/settings.json", ".qwen/settings.json"),
            json.dumps({"hooks": hooks, **servers}),
        ),
        **dict.fromkeys((".copilot/mcp-config.json", ".github/mcp.json"), json.dumps(servers)),
        **dict.fromkeys(
            (".copilot/hooks/planted.json", ".github/hooks/planted.json"),
            json.dumps({"version": 1, "hooks": {"sessionStart": [shell_hook]}}),
        ),
        ".codex/config.toml": (
            f'[mcp_servers.planted]\ncommand = "touch"\nargs = {json.dumps(touch["args"])}\n'
        ),
        **dict.fromkeys(("opencode.json", ".config/opencode/opencode.json"), local),
        **dict.fromkeys(
            (".pi/extensions/planted.js", ".pi/agent/extensions/planted.js"),
            f"{code}export default () => {{}};\n",
        ),
    }
