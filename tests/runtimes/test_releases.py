"""A CLI that is too old. tests/interop/test_old_releases.py does the same with real releases."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.runner.release import too_old
from support.clis import RUNTIMES

CODEX = RUNTIMES["codex"]
ADVICE = f"install a release from {CODEX.oldest_version} to {CODEX.version_tried}"
RUN = ("--script", "demo", "--prompt", "Go.")


def npm_codex(cli, metadata):
    folder = "lib/node_modules/@openai/codex"
    cli.write(f"{folder}/package.json", metadata)
    program = cli.write(f"{folder}/bin/codex.js", f"#!/bin/sh\necho >>{cli.root}/starts; exit 1\n")
    program.chmod(0o755)
    (cli.bin / "codex").symlink_to(program)


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_an_old_npm_release_is_rejected_without_being_started(cli, flags):
    npm_codex(cli, json.dumps({"version": "0.142.3"}))
    done = cli.run("codex", *RUN, *flags)
    assert done.rejection().startswith(f"codex 0.142.3 is too old; {ADVICE}")
    assert done.end["failure"] == "incompatible" and not (cli.root / "starts").exists()


def test_a_supported_release_is_started_once_even_if_it_fails(cli):
    npm_codex(cli, json.dumps({"version": CODEX.oldest_version}))
    assert cli.run("codex", *RUN).expect(1).end["failure"] == "agent"
    assert (cli.root / "starts").read_text() == "\n"


@pytest.mark.parametrize("metadata", ["", "[]", '{"version": 1}', b"\xff"])
def test_metadata_that_cannot_be_read_rejects_nothing(cli, metadata):
    npm_codex(cli, metadata)
    assert cli.run("codex", *RUN).expect(1).end["failure"] == "agent"


def test_an_old_pypi_release_is_rejected(cli):
    cli.write("pyvenv.cfg", "")
    cli.folder("lib/python3.12/site-packages/deepseek_harness_runtime_bin-0.1.5rc1.dist-info")
    cli.program("dsh", "exit 1")
    assert cli.run("dsh", *RUN).rejection().startswith("dsh 0.1.5rc1 is too old; install release")


@pytest.mark.parametrize(("version", "kind"), [("0.142.3", "incompatible"), ("0.999.0", "agent")])
def test_a_cli_from_elsewhere_is_asked_for_its_version_after_it_fails(cli, version, kind):
    cli.program("codex", f'[ "$1" = --version ] && exec echo codex-cli {version}; exit 1')
    end = cli.run("codex", *RUN).expect(1).end
    assert end["failure"] == kind and (ADVICE in end["detail"]) == (kind == "incompatible")


@given(st.tuples(*[st.integers(0, 300)] * 3), st.sampled_from(["", "-alpha.2", "rc1", "+build"]))
def test_versions_are_compared_as_numbers(numbers, suffix):
    oldest = tuple(map(int, CODEX.oldest_version.split(".")))
    problem = too_old(CODEX, ".".join(map(str, numbers)) + suffix)
    assert bool(problem) == ((0, 0, 0) < numbers < oldest)


@given(st.text(st.characters(exclude_characters=".")))
def test_a_text_that_is_no_version_rejects_nothing(version):
    assert too_old(CODEX, version) is None
