"""Delegation from end to end, with real CLIs and the scripted model."""

import io
import json
import sys
import zipfile

import pytest

from agentrun.testing.model_server import ModelServer
from delegation.harness import events_of, receipt_of, regular, text_of, verdicts
from support.clis import REAL, each_cli, provider_args
from support.harness import KEY
from support.servers import WebServer


@pytest.fixture
def delegation(delegation):
    (delegation.cli.bin / "claude").unlink()
    return delegation


@pytest.mark.cli("claude", "codex", "pi")
def test_falls_back_past_a_quota_and_a_scope_to_an_agent_that_repairs(cli, delegation):
    scripts = {
        "pi": cli.script({"fail": 429, "retry_after": 86400}),
        "codex": cli.script({"run": "echo 'print(2)' > src/app.py; echo mine > README"}),
        "claude": cli.script(
            {"run": "echo 'print(3)' > src/app.py && git commit -qam Try && touch src/new"},
            {"say": "Done, surely."},
            {"run": "echo 'print(2)' > src/app.py && rm src/new"},
            {"say": "Repaired."},
        ),
    }
    tables = (f'[profiles.{name}]\nscript = "{script}"\n' for name, script in scripts.items())
    cli.write(cli.home / ".config/agentrun/config.toml", "".join(tables))
    cli.write(cli.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
    check = "grep -x 'print(2)' src/app.py || { echo not two; exit 7; }"
    args = ["delegate", *(word for name in scripts for word in ("--agent", name))]
    args += ["--scope", "src/", "--check", check, "--repair", "2", "--prompt", "Print 2\n\nOnly."]
    before = delegation.checkout()

    done = cli.run(*args).expect(0)
    receipt = receipt_of(done)
    assert verdicts(receipt) == [("unavailable", "quota"), ("failed", "scope"), ("pass", None)]
    out_of_quota, strayed, repaired = receipt["attempts"]
    assert out_of_quota["retry_after_s"] == 86400
    assert strayed["changed_paths"] == ["README", "src/app.py"]
    assert (strayed["out_of_scope"], strayed["checks"]) == (["README"], [])
    assert strayed["workspace"] is None and "+mine" in text_of(strayed["patch"])
    (failed,), (passed,) = repaired["earlier_checks"], repaired["checks"]
    assert (failed["exit_code"], passed["exit_code"], repaired["repairs"]) == (7, 0, 1)
    assert (text_of(failed["log"]), text_of(passed["log"])) == ("not two\n", "print(2)\n")
    assert "not two" in events_of(done, "prompt")[-1]["text"]
    ends = events_of(done, "end")
    assert ends[-1]["session_id"] == ends[-2]["session_id"] is not None
    assert receipt["usage"]["output_tokens"] == sum(e["usage"]["output_tokens"] or 0 for e in ends)
    assert (receipt["status"], receipt["changed_paths"]) == ("pass", ["src/app.py"])
    assert receipt["transport_created"] and receipt["canonical_unchanged"]
    assert not receipt["exact_restore"] and receipt["model_receipt_status"] == "verified"
    assert text_of(f"{receipt['workspace']}/src/app.py") == "print(2)\n"
    assert delegation.checkout() == before and delegation.folders() == ["git", "workspace"]
    assert cli.run("show", receipt["id"][:5], "--json").stdout == done.stdout.splitlines(True)[-1]

    assert delegation.apply(receipt) == delegation.tree("HEAD") | {
        "src/app.py": regular(b"print(2)\n")
    }
    assert cli.git("log", "-1", "--format=%an <%ae>%n%B", f"agentrun/{receipt['id']}") == (
        "Test <test@example.com>\nTry\n\nAgentrun-Agent: claude\n"
        f"Agentrun-Model: {repaired['model']}\nAgentrun-Receipt: {receipt['id']}\n\n"
    )
    assert cli.git("status", "--porcelain", "--branch") == "## main\n"

    again = cli.run("delegate", "--agent", "pi", "--prompt", "More.").expect(5)
    assert verdicts(receipt_of(again)) == [("unavailable", "quota")]
    assert events_of(again, "start") == []
    cli.expect_nothing_left()


@each_cli()
def test_the_scripted_probe_passes_and_leaves_the_real_table_alone(cli, runtime):
    (row,) = json.loads(cli.run("probe", "--scripted", runtime.name, "--json").expect(0).stdout)
    assert (row["conclusion"], row["probe"], row["model_receipt"]) == (
        "PASS",
        "scripted",
        "verified",
    )
    assert {row["conclusion"] for row in json.loads(cli.run("probe", "--json").stdout)} == {
        "NOT_RUN"
    }


@pytest.mark.cli("codex")
def test_a_repair_has_only_the_turns_that_the_first_run_left(cli, delegation):
    steps = [
        {"run": "touch src/a"},
        {"say": "Done."},
        {"run": "touch src/b"},
        {"run": "touch src/c"},
    ]
    with ModelServer(steps, key=KEY) as server:
        args = ["--check", "false", "--repair", "5", "--max-turns", "3", "--prompt", "Go."]
        done = cli.run("delegate", "--agent", *provider_args(REAL["codex"], server), *args)
    (attempt,) = receipt_of(done.expect(1))["attempts"]
    assert (attempt["failure"], attempt["repairs"], len(server.requests)) == ("limit", 1, 3)
    assert attempt["changed_paths"] == ["src/a", "src/b"]


def index(*versions):
    pages = {}
    for version in versions:
        info = f"demo-{version}.dist-info"
        with zipfile.ZipFile(data := io.BytesIO(), "w") as wheel:
            wheel.writestr("demo.py", f"VERSION = {version!r}\n")
            about = f"Metadata-Version: 2.1\nName: demo\nVersion: {version}\n"
            wheel.writestr(f"{info}/METADATA", about)
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{info}/RECORD", "")
        pages[f"/demo-{version}-py3-none-any.whl"] = data.getvalue()
    links = "".join(f'<a href="{path}">{path[1:]}</a>' for path in pages)
    return {**pages, "/simple/demo/": links.encode()}


@pytest.mark.cli("codex")
@pytest.mark.tool("curl")
def test_upgrades_a_dependency_in_the_shallow_detached_clone_that_ci_makes(cli, bare_delegation):
    upstream = cli.repo(
        {"requirements.txt": "demo==1.0\n", ".gitignore": ".venv/\n"}, cli.folder("up")
    )
    cli.git("commit", "--allow-empty", "-m", "Second", cwd=upstream)
    cli.git("clone", "--depth=1", f"file://{upstream}", ".")
    cli.git("checkout", "--detach")
    check = """.venv/bin/python -c 'import demo; assert demo.VERSION == "2.0", demo.VERSION'"""
    with WebServer(index("1.0", "2.0")) as server:
        url = f"http://localhost:{server.port}"
        install = (
            f"install --disable-pip-version-check --index-url {url}/simple/ -r requirements.txt"
        )
        edit = f"""
            .venv/bin/python -c 'import demo; print("installed", demo.VERSION)' > notes.txt
            curl -sf {url}/simple/demo/ || echo no network >> notes.txt
            git log --format=%s >> notes.txt
            echo demo==2.0 > requirements.txt
        """
        args = ["delegate", "--agent", "codex", "--prompt", "Upgrade demo.", "--check", check]
        args += ["--setup", f"{sys.executable} -m venv --without-pip .venv"]
        args += ["--setup", f"{sys.executable} -m pip --python .venv/bin/python {install}"]
        args += ["--setup-allow-host", f"localhost:{server.port}", "--allow-read", sys.prefix]
        receipt = receipt_of(cli.run(*args, "--script", cli.script({"run": edit})).expect(0))
        idle = cli.run(*args, "--script", "demo", "--allow-no-change").expect(1)
    assert text_of(receipt_of(idle)["attempts"][0]["checks"][0]["log"]).endswith("Error: 1.0\n")
    assert receipt["left_out"] == [".venv/"]
    assert bare_delegation.apply(receipt) == bare_delegation.tree("HEAD") | {
        "requirements.txt": regular(b"demo==2.0\n"),
        "notes.txt": regular(b"installed 1.0\nno network\nSecond\n"),
    }
    cli.git("push", "origin", f"agentrun/{receipt['id']}")
    assert cli.git("log", "--format=%s", f"agentrun/{receipt['id']}", cwd=upstream).split("\n") == [
        *("Upgrade demo.", "Second", "Start", "")
    ]
