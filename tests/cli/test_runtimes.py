"""`agentrun runtimes`, and the manual's table of them."""

import json
import re

import pytest

from agentrun.options.values import OPTIONS
from support.clis import RUNTIMES
from support.programs import ROOT
from support.strangers import install_plugin

DOCS = ROOT / "docs/reference"


def listed(cli):
    return json.loads(cli.run("runtimes", "--json").expect(0).stdout)


def by_name(cli):
    return {each["name"]: each for each in listed(cli)}


def test_lists_each_plugin_once_with_its_source_and_starts_no_cli(cli):
    program = cli.program("claude", f"touch {cli.root}/started")
    found = listed(cli)
    assert [each["name"] for each in found] == sorted(RUNTIMES)
    claude, codex = (by_name(cli)[name] for name in ("claude-code", "codex"))
    assert (claude["aliases"], claude["path"], codex["path"]) == (["claude"], str(program), None)
    assert claude["source"] == cli.run("--version").stdout.strip()
    assert claude["logins"] == [{"service": "anthropic", "shielded": False}]
    assert codex["login_file"] == str(cli.home / ".codex/auth.json")
    assert not (cli.root / "started").exists()


def test_the_text_shows_what_is_missing_and_what_is_unverified(cli):
    blocks = cli.run("runtimes").expect(0).stdout.split("\n\n")
    for name, block in zip(sorted(RUNTIMES), blocks, strict=True):
        runtime, words = RUNTIMES[name], " ".join(block.split())
        assert block.startswith(name) and runtime.install in words
        assert ("unverified" in words) == (runtime.version_tried is None)
        assert all(caveat in words for caveat in runtime.caveats)


def test_a_third_party_plugin_is_listed_and_its_text_stays_text(cli):
    install_plugin(cli, "acme", fields="options=frozenset({'model'}), caveats=('\\x1b[2J',)")
    acme = by_name(cli)["acme"]
    assert (acme["source"], acme["verified"]) == ("stranger-acme 1.0", False)
    assert (acme["options"], acme["error"]) == (["--model"], None)
    assert "\\x1b[2J" in cli.run("runtimes").stdout


@pytest.mark.parametrize(
    ("name", "plugin", "message"),
    [
        ("acme", {"source": "print('noise'); import absent"}, "No module named 'absent'"),
        ("acme", {"source": "raise SystemExit(3)"}, "SystemExit"),
        ("acme", {"fields": "services=None"}, "services"),
        ("acme", {"fields": "api_version=99"}, "upgrade agentrun"),
        ("codex", {}, "is not used, since agentrun"),
    ],
)
def test_a_broken_plugin_is_listed_with_its_message_and_harms_no_other(cli, name, plugin, message):
    before = listed(cli)
    install_plugin(cli, name, **plugin)
    found = listed(cli)
    (broken,) = (each for each in found if each not in before)
    assert broken["name"] == name and message in broken["error"]
    assert len(found) == len(before) + 1
    assert message in " ".join(cli.run("runtimes").expect(0).stdout.split())


def test_two_plugins_with_one_name_are_both_listed(cli):
    for project in ("first", "second"):
        install_plugin(cli, "acme", project=project)
    errors = [each["error"] for each in listed(cli) if each["name"] == "acme"]
    assert len(errors) == 2 and all("first 1.0 and second 1.0" in error for error in errors)


def test_the_manual_s_table_is_what_the_plugins_declare(cli):
    manual = (DOCS / "runtimes.md").read_text()
    lines = (line for line in manual.splitlines() if line.startswith("| ["))
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    plugins = by_name(cli)
    all_options = {flag for plugin in plugins.values() for flag in plugin["options"]}
    assert all_options == set(quoted(manual.partition("\n| [")[0])) & {
        option.flag for option in OPTIONS.values()
    }
    assert sorted(quoted(row[0])[0] for row in rows) == sorted(plugins)
    for names, version, lacks, logins, how in rows:
        name, *aliases = quoted(names)
        plugin = plugins[name]
        assert aliases == plugin["aliases"]
        assert version == (plugin["version_tried"] or "none")
        assert set(quoted(lacks)) == all_options - set(plugin["options"])
        assert re.findall(r"`([^`]+)`( \(not shielded\))?", logins) == [
            (login["service"], "" if login["shielded"] else " (not shielded)")
            for login in plugin["logins"]
        ]
        assert how.startswith("Real" if plugin["verified"] else "**Unverified")
        assert (DOCS / re.search(r"\]\((.+?)\)", names)[1]).is_file()


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


@pytest.mark.parametrize("command", ["runtimes", "doctor", "completion"])
def test_help_has_examples(cli, command):
    assert f"examples:\n  agentrun {command}" in cli.run(command, "--help").expect(0).stdout
