"""`--setup-key`: setup's result is reused, and no verdict differs from one with a fresh setup."""

import json
import os
import shutil
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from agentrun.delegation.workspace.setup.snapshot import SetupSnapshot
from agentrun.delegation.workspace.setup.store import SnapshotStore
from delegation.harness import DelegationHarness, receipt_of, text_of
from support import machine
from support.harness import wait_for
from support.programs import AGENTRUN, ROOT

#: Each run leaves a mark of its own in deps/id. The folder is large enough for an overlay.
INSTALL = (
    "mkdir -p deps/lib; cp lock deps/lib/version; head -c 1100000 /dev/zero > deps/large; "
    "od -An -N8 -tx8 /dev/urandom > deps/id"
)
EDIT = "echo 2 > src/app"
TOKEN = "tok-0123456789-abcdefghij"
SANDBOXES = ["off", pytest.param("on", marks=pytest.mark.sandbox)]
in_each_sandbox = pytest.mark.parametrize("sandbox", SANDBOXES)
with_mounts = pytest.mark.skipif(machine.BACKEND != "bubblewrap", reason="only it can mount")
sees_reads = pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")


class Project(DelegationHarness):
    def terms(self, *args, setup=INSTALL, check="true"):
        checks = ["--check", "cat deps/id", "--check", check]
        proof = [] if "--require-proof" in args else ["--no-proof"]
        return ["--setup", setup, "--setup-key", "lock", *checks, *proof, *args]

    def attempt(self, script=EDIT, *args, code=0, env=None, **terms):
        receipt = self.delegate(script, *self.terms(*args, **terms), code=code, env=env)
        return receipt["attempts"][-1]

    def snapshots(self):
        return sorted(self.state.glob("setup-cache/*/*"))

    def commit(self, files):
        for name, content in files.items():
            self.cli.write(self.repo / name, content)
        self.cli.git("add", "-A")
        self.cli.git("commit", "-m", "More")


@pytest.fixture
def project(cli):
    cli.repo({"lock": "1\n", "src/app": "1\n", "notes": "old\n", ".gitignore": "deps/\ndist/\n"})
    return Project(cli)


def reused(attempt):
    """Whether the workspace and the checks got setup's result from a snapshot."""
    return attempt["setup"][0]["setup_reused"], attempt["checks"][0]["setup_reused"]


def mark(attempt):
    return text_of(attempt["checks"][0]["log"])


@in_each_sandbox
def test_setup_runs_once_and_no_agent_or_check_changes_its_result(project, sandbox):
    spoil = "echo bad > deps/lib/version; rm deps/large; touch deps/new; echo bad > ~/.npm/file"
    intact = "grep 1 deps/lib/version ~/.npm/file && ls deps/large && ! ls deps/new"
    setup = f"{INSTALL}; echo 1 > ~/.npm/file"
    terms = {"setup": setup, "check": f"{intact} && ! grep bad ~/.npm/file && {{ {spoil}; }}"}
    first, second, third = (project.attempt(f"{intact}; {spoil}; {EDIT}", **terms) for _ in "123")
    assert (reused(first), reused(second)) == ((False, True), (True, True))
    assert mark(first) == mark(second) == mark(third) and len(project.snapshots()) == 1
    for each in (first, second):
        assert (each["changed_paths"], each["left_out"]) == (["src/app"], ["deps/"])
        assert sorted(os.listdir(each["workspace"])) == [
            ".git",
            ".gitignore",
            "lock",
            "notes",
            "src",
        ]
    assert "setup reused" in project.cli.run("show", Path(second["folder"]).parent.name).stdout


@pytest.mark.sandbox
@with_mounts
def test_the_path_is_fixed_and_the_dependencies_are_an_overlay_that_can_be_removed(project):
    setup = f"{INSTALL}; pwd -P > deps/path; (cd ~/.cache; pwd -P) >> deps/path"
    same = '{ pwd -P; cd ~/.cache; pwd -P; } | cmp - "$PWD/deps/path"'
    overlay = 'grep "$PWD .* overlay" /proc/self/mountinfo'
    check = f"({same}) && {overlay} && rm -r deps && mkdir deps && ! ls deps/id"
    project.attempt(setup=setup, check=check)
    script = f"({same}); {overlay}; ! ls {project.state}/setup-cache; id -u > src/app; rm -r deps"
    attempt = project.attempt(
        script, setup=setup, check=f"{check} && grep -x {os.geteuid()} src/app"
    )
    assert reused(attempt) == (True, True) and attempt["changed_paths"] == ["src/app"]


@pytest.mark.sandbox
def test_a_change_cannot_pass_by_naming_the_workspaces_path(project):
    script = 'ln -s "$PWD/deps/id" link; cat link'
    assert project.attempt(script, check="cat link", code=1)["failure"] == "check"


@pytest.mark.sandbox
@with_mounts
def test_a_denied_file_among_the_dependencies_stays_denied(project):
    deny = ["--deny-read", project.repo / "deps/lib/version"]
    project.cli.write(project.repo / "deps/lib/version", "mine\n")
    attempt = project.attempt(EDIT, *deny, check="! cat deps/lib/version")
    assert reused(attempt) == (False, True)


@pytest.mark.interop
def test_a_new_key_file_of_the_user_or_another_environment_runs_setup_again(project):
    seen = [mark(project.attempt())]
    project.commit({"notes": "new\n"})
    assert mark(project.attempt(env={"TERM": "vt100"})) == seen[0]
    project.commit({"src/lock": "also a key file\n"})
    seen.append(mark(project.attempt()))
    seen.append(mark(project.attempt(EDIT, "--env", "LEVEL=2")))
    seen += (mark(project.attempt(EDIT, "--setup-env", f"T={TOKEN}{n}")) for n in "12")
    project.cli.program("node", "echo another toolchain")
    seen.append(mark(project.attempt()))
    assert len(set(seen)) == len(seen)
    stored = [path for path in (project.state / "setup-cache").rglob("*") if path.is_file()]
    assert not any(TOKEN.encode() in path.read_bytes() for path in stored)


def test_setup_on_an_agents_commit_is_reused_only_within_its_attempt(project):
    script = "echo 2 > lock; echo x >> src/app"
    check = "grep 2 deps/lib/version && test $(wc -l < src/app) = 3"
    first, second = (project.attempt(script, "--repair", "1", check=check) for _ in "12")
    for each in (first, second):
        before = each["earlier_checks"][0]
        assert not before["setup_reused"] and each["checks"][0]["setup_reused"]
        assert text_of(before["log"]) == mark(each)
    assert mark(first) != mark(second)
    (shared,) = project.snapshots()
    assert text_of(shared / "dependencies/deps/lib/version") == "1\n"
    assert project.folders() == ["git", "git", "workspace", "workspace"]


@sees_reads
@pytest.mark.sandbox
def test_a_setup_that_builds_from_the_sources_runs_again_when_they_change(project):
    terms = {"setup": f"{INSTALL}; cp -r src dist", "check": "grep 1 dist/app && ! ls dist/new"}
    assert reused(project.attempt("echo new > notes", **terms)) == (False, True)
    for script in (EDIT, "touch src/new"):
        attempt = project.attempt(script, code=1, **terms)
        assert (attempt["failure"], reused(attempt)) == ("check", (True, False))


def test_a_snapshot_never_overrides_the_files_of_another_commit(project):
    setup = f"{INSTALL}; echo setup > made; echo setup >> notes; rm src/app; mkdir empty"
    check = "grep setup made && grep setup notes && ! ls src/app && ls empty"
    attempt = project.attempt("touch other", setup=setup, check=check)
    assert (attempt["changed_paths"], reused(attempt)) == (["other"], (False, True))
    assert project.attempt("touch other", setup=setup, check=check)["changed_paths"] == ["other"]
    attempt = project.attempt("echo mine > notes", setup=setup, check="grep mine notes")
    assert reused(attempt) == (True, False)
    script = "echo '!deps/' > .gitignore; echo mine > deps/mine"
    assert reused(project.attempt(script, setup=setup, check="ls deps/mine")) == (True, False)


@pytest.mark.interop
def test_proof_runs_follow_ups_and_verify_reuse_it(project):
    project.commit({"tests/test_app.sh": "true\n"})
    script = f"{EDIT}; echo 'grep 2 src/app' > tests/test_app.sh"
    first = project.attempt(script, "--require-proof", check="sh tests/test_app.sh")
    assert {check["setup_reused"] for check in first["proof_checks"]} == {True}
    id = Path(first["folder"]).parent.name
    follow_up = project.delegate("touch more", "--continue", id)["attempts"][0]
    verified = receipt_of(project.cli.run("verify", id).expect(0))["attempts"][0]
    assert reused(follow_up) == (True, True)
    assert mark(first) == mark(follow_up) == mark(verified)


@pytest.mark.interop
def test_uncommitted_and_copied_files_are_part_of_the_key(project):
    project.attempt()
    project.cli.write(project.repo / "lock", "2\n")
    assert not reused(project.attempt(EDIT, "--include-uncommitted", check="grep 2 deps/*/*"))[0]
    for content, expected in (("a", False), ("a", True), ("b", False)):
        project.cli.write(project.repo / "dist/settings", content)
        assert reused(project.attempt(EDIT, "--copy", "dist/settings"))[0] == expected


def test_without_mounts_paths_lead_to_the_new_checkout_and_links_stay_links(project):
    outside = project.cli.write("outside/file", "kept\n")
    setup = (
        f'{INSTALL}; echo "$PWD/src" > deps/editable; ln -s "$PWD/src" deps/link; '
        f"ln -s {outside.parent} deps/outside; git config core.hooksPath hooks"
    )
    check = (
        'test "$(cat deps/editable) $(readlink deps/link)" = "$PWD/src $PWD/src" && '
        "test -L deps/outside && git config core.hooksPath && test deps/id -nt lock"
    )
    project.attempt(setup=setup, check=check)
    attempt = project.attempt(f"({check}) || exit; {EDIT}", setup=setup, check=check)
    assert reused(attempt) == (True, True) and text_of(outside) == "kept\n"


@pytest.mark.parametrize(
    ("more", "reason"),
    [
        ('echo "$T" > ~/.cache/login', "it wrote T into .cache/login"),
        ("printf '%s\\0' \"$PWD\" > deps/lib.so", "deps/lib.so has the checkout's path in a form"),
        ("pwd | sed 's,/,%2F,g' > deps/url", "deps/url has the checkout's path in a form"),
        ("mkdir ~/.cache/v; touch ~/.cache/v/pyvenv.cfg", "a virtual environment in HOME"),
        ("git tag built", "it changed .git/refs/tags/built"),
        ("head -c 2000000 /dev/zero > deps/more", "are over --setup-cache-size 2M"),
    ],
)
@pytest.mark.interop
def test_a_result_that_cannot_be_reused_is_not_saved_and_the_reason_is_given(project, more, reason):
    args = ["--setup-env", f"T={TOKEN}", "--setup-cache-size", "2M"]
    attempt = project.attempt(EDIT, *args, setup=f"{INSTALL}; {more}")
    assert reused(attempt) == (False, False) and project.snapshots() == []
    assert any("is not saved for reuse" in w and reason in w for w in attempt["warnings"])


@pytest.mark.sandbox
def test_a_placeholder_is_not_saved_since_no_later_run_accepts_it(project):
    args, setup = ["--secret", "T@localhost:9"], f'{INSTALL}; echo "$T" > deps/.npmrc'
    attempt = project.attempt(EDIT, *args, setup=setup, env={"T": TOKEN})
    assert "it wrote the placeholder of T into deps/.npmrc" in attempt["warnings"][0]
    assert project.snapshots() == []


def test_a_secret_that_setup_wrote_is_not_saved(project):
    setup = f'{INSTALL}; echo "$T" > deps/.npmrc'
    attempt = project.attempt(EDIT, "--setup-env", f"T={TOKEN}", setup=setup)
    assert attempt["warnings"] == [
        "setup's result is not saved for reuse: it wrote T into deps/.npmrc"
    ]
    assert project.snapshots() == []


@pytest.mark.interop
@pytest.mark.tool("bwrap")
def test_a_disk_that_fills_while_saving_costs_only_the_snapshot(project):
    state = project.cli.folder("small")
    prefix = ["bwrap", "--dev-bind", "/", "/", "--size", "6000000", "--tmpfs", str(state)]
    setup = f"{INSTALL}; test -e ../cache/full || head -c 3000000 /dev/zero > deps/more"
    setup += "; touch ../cache/full"
    args = project.args(*project.agent(f"rm deps/more; {EDIT}"), *project.terms(setup=setup))
    done = project.cli.run(*args, prefix=prefix, env={"AGENTRUN_STATE_DIR": state})
    (attempt,) = receipt_of(done.expect(0))["attempts"]
    assert "is not saved for reuse" in attempt["warnings"][0]
    assert "No space left" in attempt["warnings"][0] and reused(attempt) == (False, False)


@pytest.mark.interop
def test_a_kill_while_saving_leaves_no_snapshot_and_gc_removes_the_draft(project):
    setup = f"{INSTALL}; cd deps; seq 20000 | xargs touch"
    killed = project.cli.start(
        *project.args(*project.agent(EDIT), *project.terms(setup=setup)), process_group=0
    )
    wait_for(lambda: list(project.state.glob("*/*/1/setup-draft/*/deps")), "the copy")
    os.killpg(killed.pid, signal.SIGKILL)
    killed.wait()
    assert project.snapshots() == []
    project.cli.run("gc").expect(0)
    assert project.folders() == [] and list((project.state / "setup-cache").iterdir()) == []


@pytest.mark.interop
@pytest.mark.sandbox
@with_mounts
@pytest.mark.parametrize("method", ["overlay", "copy"])
def test_a_state_dir_with_an_odd_name_or_on_an_overlay_works(project, method):
    state, lower = project.cli.folder("a b,c:d\\é"), str(project.cli.folder("lower"))
    prefix = ["bwrap", "--dev-bind", "/", "/", "--overlay-src", lower, "--tmp-overlay", str(state)]
    if method == "copy" and "--tmp-overlay" not in os.popen("bwrap --help").read():
        pytest.skip("needs bubblewrap 0.11")
    args = project.args(*project.agent(EDIT), *project.terms("--format", "text"))
    env = {"AGENTRUN_STATE_DIR": state}
    done = project.cli.run(*args, prefix=prefix if method == "copy" else (), env=env).expect(0)
    assert f"reused, by {method}" in done.stdout


@pytest.mark.interop
def test_a_failed_setup_is_not_saved(project):
    assert project.attempt(setup=f"{INSTALL}; false", code=1)["failure"] == "setup"
    assert project.snapshots() == []


def test_a_key_that_matches_nothing_is_rejected_and_a_dry_run_shows_one(project):
    def run(*args):
        return project.cli.run(*project.args(*project.agent(EDIT), *args))

    said = run("--setup", "true", "--setup-key", "lokc").rejection()
    assert said == "--setup-key lokc matches no file of the base; did you mean 'lock'?"
    assert "needs --setup" in run("--setup-key", "lock").rejection()
    done = run(*project.terms("--setup-key", ".npmrc", "--dry-run")).expect(0)
    assert "setup key: lock .npmrc\n" in done.stdout and project.snapshots() == []


@pytest.mark.interop
def test_another_setup_does_not_inherit_the_key_of_the_project_file(project):
    project.commit({".agentrun.toml": f"setup = [{json.dumps(INSTALL)}]\nsetup_key = ['lock']\n"})
    project.delegate(EDIT, "--setup", "true")
    assert project.snapshots() == []
    project.delegate(EDIT)
    assert len(project.snapshots()) == 1


def test_init_leaves_a_snapshot_and_gc_removes_its_logs(project):
    project.cli.run("init", "--setup", INSTALL, "--setup-key", "lock", "--check", "true").expect(0)
    assert len(project.snapshots()) == 1 and list(project.state.glob("init/*/trial/*.log"))
    project.cli.run("gc", "--older-than", "0").expect(0)
    assert list(project.state.glob("init/*/*")) == []


def held(project):
    """Terms whose setup counts its starts in a file, and then waits for another."""
    starts, go = project.cli.root / "starts", project.cli.root / "go"
    setup = f"echo >> {starts}; until test -e {go}; do sleep 0.02; done; {INSTALL}"
    args = project.args(*project.agent(EDIT), *project.terms(setup=setup))
    return args, starts, go


def test_of_two_delegations_that_miss_at_once_one_runs_setup(project):
    args, starts, go = held(project)
    first = project.cli.start(*args)
    wait_for(starts.exists, "setup to start")
    second = project.cli.start(*args, "--format", "text")
    assert any(b"waiting for the same setup" in line for line in second.stdout)
    go.touch()
    for each in (first, second):
        project.cli.finish(each).expect(0)
    assert text_of(starts) == "\n" and len(project.snapshots()) == 1


@pytest.mark.interop
def test_a_killed_setup_leaves_no_snapshot_and_no_lock(project):
    args, starts, go = held(project)
    killed = project.cli.start(*args)
    wait_for(starts.exists, "setup to start")
    killed.send_signal(signal.SIGKILL)
    killed.wait()
    assert project.snapshots() == []
    go.touch()
    assert reused(receipt_of(project.cli.run(*args).expect(0))["attempts"][0]) == (False, True)


@pytest.mark.interop
def test_the_least_recently_used_snapshot_goes_first_but_never_one_in_use(project):
    def attempt(level, size="2.5M"):
        return project.attempt(EDIT, "--env", f"LEVEL={level}", "--setup-cache-size", size)

    assert [reused(attempt(level))[0] for level in "12131"] == [False, False, True, False, True]
    assert len(project.snapshots()) == 2
    kept = project.snapshots()[0]
    with ExitStack() as cleanup:
        assert list(SnapshotStore(project.state).snapshots(kept.parent.name, cleanup))
        attempt(4, "1M")
        assert project.snapshots() == [kept]
        project.cli.run("gc", "--older-than", "0s").expect(0)
        assert project.snapshots() == [kept]
    for more, left in ((["--dry-run"], [kept]), ([], [])):
        assert str(kept) in project.cli.run("gc", "--older-than", "0s", *more).expect(0).stdout
        assert project.snapshots() == left
    assert list((project.state / "setup-cache").iterdir()) == []


@pytest.mark.parametrize("damage", ["manifest.json", "dependencies/deps", "files/made"])
@pytest.mark.interop
def test_a_damaged_snapshot_is_not_used(project, damage):
    first = project.attempt(setup=f"{INSTALL}; touch made")
    (snapshot,) = project.snapshots()
    (snapshot / damage).rename(snapshot / "moved")
    assert mark(project.attempt(setup=f"{INSTALL}; touch made")) != mark(first)


def test_a_snapshot_of_format_1_is_restored(project):
    project.attempt(setup="mkdir deps; touch deps/id")
    (path,) = project.snapshots()
    shutil.rmtree(path)
    shutil.copytree(ROOT / "fixtures/setup-cache/format-1", path)
    assert SetupSnapshot.read(str(path))
    check = 'grep "/${PWD#*/delegations/}$" deps/path && grep setup made ~/.npm/file'
    attempt = project.attempt(setup="mkdir deps; touch deps/id", check=check)
    assert (reused(attempt), mark(attempt)) == ((True, True), "format 1\n")


def test_a_pass_keeps_no_dependencies_even_without_a_key(project):
    receipt = project.delegate(EDIT, "--setup", f"{INSTALL}; mkdir dist; touch dist/small")
    assert {"deps", "dist"} & {*os.listdir(receipt["workspace"])} == {"dist"}


@pytest.mark.interop
@in_each_sandbox
def test_gc_saves_only_the_agents_work_from_a_killed_attempt(project, sandbox):
    setup = f"{INSTALL}; mv deps env; touch env/pyvenv.cfg; mkdir deps; touch deps/id"
    project.attempt(setup=setup)
    script = f"echo mine > env/id; rm env/large; {EDIT}; touch deps/done; sleep 300"
    killed = project.cli.start(*project.args(*project.agent(script), *project.terms(setup=setup)))
    (done,) = wait_for(lambda: list(project.state.glob("*/*/1/workspace/deps/done")), "the edit")
    project.cli.run("gc", "--older-than", "0").expect(0)
    assert len(project.snapshots()) == 1
    killed.kill()
    killed.wait()
    project.cli.run("gc", "--older-than", "0").expect(0)
    receipt = json.loads(project.cli.run("show", done.parents[3].name, "--json").stdout)
    assert receipt["attempts"][0]["changed_paths"] == ["src/app"] and project.snapshots() == []


@pytest.mark.interop
@pytest.mark.sandbox
def test_hidden_checks_and_reports_work_in_a_restored_checkout(project):
    hidden = project.cli.write("hidden/deps/lib/secret.sh", "grep 2 src/app deps/lib/version\n")
    report = '<testsuite><testcase name="a"/></testsuite>'
    args = ["--hidden-files", hidden.parents[2], "--hidden-check", "sh deps/lib/secret.sh"]
    args += ["--junit", "deps/report.xml", "--setup", INSTALL, "--setup-key", "lock"]
    args += ["--check", f"! ls deps/lib/secret.sh && echo '{report}' > deps/report.xml"]
    for _ in "12":
        (attempt,) = project.delegate(f"! ls deps/lib/secret.sh && {EDIT}", *args)["attempts"]
        assert attempt["tests"] is not None and attempt["checks"][1]["setup_reused"]
    assert not list((project.state / "setup-cache").rglob("secret.sh"))


@pytest.mark.interop
@pytest.mark.sandbox
def test_an_agent_at_the_fixed_path_cannot_delegate_again(project):
    again = f"{AGENTRUN} mcp --agent claude --repo {project.repo} </dev/null 2>refusal || true"
    assert b"may not delegate again" in project.apply(project.delegate(again))["refusal"][1]
