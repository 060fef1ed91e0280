"""The manual's links work, and the flags and messages that it quotes exist."""

import ast
import importlib
import re

import pytest

from agentrun.cli.main import COMMANDS
from support.programs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def flags_of(parser):
    flags = set(parser._option_string_actions)
    for action in parser._actions:
        if isinstance(action.choices, dict):
            flags.update(*map(flags_of, action.choices.values()))
    return flags


@each_page
def test_links_lead_to_a_file_and_heading(page):
    for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            titles = re.findall(r"(?m)^#+ (.*)", prose(target).lower())
            assert heading in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles], path


@each_page
def test_each_flag_in_an_example_exists(page):
    blocks = "".join(re.findall(r"(?ms)^```sh\n(.*?)^```", page.read_text())).replace("\\\n", " ")
    unquoted = re.sub(r"'[^'\n]*'|\"[^\"\n]*\"", "", blocks)
    for first, rest in re.findall(r"(?m)(?:^|[|(] ?)agentrun ([a-z-]+)([^|#\n]*)", unquoted):
        module = importlib.import_module(
            f"agentrun.cli.commands.{first if first in COMMANDS else 'run'}"
        )
        used = set(re.findall(r" (--[a-z-]+)", rest.partition(" -- ")[0]))
        assert used <= flags_of(module.parser()), first + rest


def test_the_readme_links_to_every_page():
    index = (ROOT / "README.md").read_text() + (ROOT / "docs/reference/runtimes.md").read_text()
    assert [page for page in PAGES[1:] if f"{page.parent.name}/{page.name})" not in index] == []


def test_each_message_on_the_troubleshooting_page_is_in_the_source():
    strings = "\n".join(
        node.value
        for file in (ROOT / "src").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    page = (ROOT / "docs/troubleshooting.md").read_text()
    tables = "".join(re.findall(r"(?m)^\| Message \|.*\n((?:\|.*\n)+)", page))
    messages = re.findall(r"(?m)^\| `([^`]+)` \|", tables)
    parts = [part.strip(" ();") for message in messages for part in message.split("…")]
    assert messages
    assert [part for part in parts if part not in strings] == []
