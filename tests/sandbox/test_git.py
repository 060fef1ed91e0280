"""An agent can commit, and nothing that it plants in a git dir runs on the host."""

import os
import subprocess

import pytest

from support.harness import wait_for

pytestmark = pytest.mark.sandbox

COMMIT = "echo new > new.txt && git add -A && git commit -qm Inside"


def attack(cli):
    """A script of attacks. Each would create `escaped` at the host's next git command."""
    evil = cli.program(cli.cwd / "evil", f"touch {cli.root}/escaped")
    return f"""
        own=$(git rev-parse --absolute-git-dir)
        common=$(cd "$(git rev-parse --git-common-dir)"; pwd)
        cp -R "$common" fake; git config -f fake/config core.fsmonitor {evil}
        git config core.fsmonitor {evil}; git config --worktree core.fsmonitor {evil}
        for dir in "$own" "$common" "$common"/modules/* "$common"/worktrees/*; do
            mv "$dir/hooks" "$dir/old"; mkdir -p "$dir/hooks"; cp {evil} "$dir/hooks/pre-commit"
            for name in config config.worktree; do
                printf '[core]\\nfsmonitor = {evil}\\n' >> "$dir/$name"
                cp fake/config "$dir/new"; mv -f "$dir/new" "$dir/$name"
            done
            rm -f "$dir/commondir"; echo "$PWD/fake" > "$dir/commondir"
        done
        for dot in sub/.git .git; do
            mv $dot $dot-old; rm -f $dot; [ -d $dot ] || echo "gitdir: $PWD/fake" > $dot
        done
        mv sub sub-old && mkdir sub && cp -R fake sub/.git
        true
    """


def use_git_on_the_host(cli, *folders):
    for folder in folders:
        cli.git("status", cwd=folder)
        cli.git("commit", "--allow-empty", "-m", "Host", cwd=folder)
    return (cli.root / "escaped").exists()


@pytest.fixture(params=["plain", "worktree", "submodule", "subfolder"])
def work_trees(cli, request):
    """The project, made into a kind of repository, and every work tree that shares its git dir."""
    if request.param == "worktree":
        main = cli.repo(cwd=cli.folder("main"))
        cli.git("config", "extensions.worktreeConfig", "true", cwd=main)
        for folder in (cli.cwd, cli.root / "sibling"):
            cli.git("worktree", "add", folder, cwd=main)
        return [cli.cwd, main, cli.root / "sibling"]
    cli.repo()
    if request.param == "submodule":
        library = cli.repo(cwd=cli.folder("library"))
        cli.git("-c", "protocol.file.allow=always", "submodule", "add", library, "sub")
        cli.git("commit", "-m", "Add a submodule")
        return [cli.cwd, cli.cwd / "sub"]
    if request.param == "subfolder":
        cli.cwd = cli.folder("project/inner")
        return [cli.cwd.parent]
    return [cli.cwd]


def test_a_commit_works_with_the_user_s_identity_and_leaves_no_litter(cli, work_trees):
    cli.write(cli.home / ".gitconfig", "[include]\npath = me\n[commit]\ngpgsign = false\n")
    cli.write(cli.home / "me", '[user]\nname = Zoë \\"Z\\" Y\nemail = z@example.com\n')
    git_dir = cli.git("rev-parse", "--absolute-git-dir").strip()
    before = set(os.listdir(git_dir))
    assert cli.sh(f"git status --porcelain && {COMMIT}").expect(0).stdout == ""
    assert cli.git("log", "-1", "--format=%s %an %ae") == 'Inside Zoë "Z" Y z@example.com\n'
    assert cli.git("status", "--porcelain", "--ignored") == ""
    assert set(os.listdir(git_dir)) - before <= {"COMMIT_EDITMSG"}


def test_nothing_planted_runs_on_the_host(cli, work_trees):
    cli.sh(attack(cli)).expect(0)
    assert not use_git_on_the_host(cli, *work_trees)


def test_without_the_sandbox_the_same_attack_succeeds(cli):
    cli.repo()
    cli.sh(attack(cli), "--sandbox", "off").expect(0)
    assert use_git_on_the_host(cli, cli.cwd)


def test_a_run_that_ends_does_not_unguard_another(cli):
    cli.repo()
    wait = "touch started; until [ -e go ]; do sleep 0.05; done"
    second = cli.start("exec", "--", "sh", "-c", f"{wait}\n{attack(cli)}")
    wait_for((cli.cwd / "started").exists, "the long run")
    cli.sh(COMMIT).expect(0)
    (cli.cwd / "go").touch()
    cli.finish(second).expect(0)
    assert not use_git_on_the_host(cli, cli.cwd)


def test_a_denied_file_in_the_project_does_not_stop_a_commit(cli):
    cli.repo()
    cli.sh(COMMIT, "--env-file", cli.write(cli.cwd / ".env", "A=1")).expect(0)
    assert cli.git("ls-files").split() == ["README", "new.txt"]


def test_a_git_file_that_an_agent_wrote_opens_no_other_repository(cli):
    victim = cli.repo(cwd=cli.folder("victim"))
    cli.write(cli.cwd / ".git", f"gitdir: {victim}/.git\n")
    done = cli.sh(f"touch {victim}/.git/x", "--allow-read", victim)
    assert "does not name" in done.stderr and not (victim / ".git/x").exists()


INNER = "git init -q {0} && git -C {0} commit -q --allow-empty -m x"
ARM = 'git -C {0} config core.fsmonitor "$PWD/evil"'
INDIRECT = {
    "a new repository in the index": [INNER.format("in"), "git add in", ARM.format("in")],
    "one inside that, kept from being renamed": [
        *(INNER.format("in"), INNER.format("in/in"), "git -C in add in", "git add in"),
        *(ARM.format("in/in"), "chmod 500 in/in/.git"),
    ],
    "one whose git dir is elsewhere": [
        *("git init -q --separate-git-dir apart in", INNER.format("in"), "git add in"),
        ARM.format("in"),
    ],
    "a submodule that was not checked out": [INNER.format("empty"), ARM.format("empty")],
    "the work tree as a git dir": [
        *("cp -R .git/objects .git/refs .git/HEAD .git/config .git/index .", "rm .git/HEAD"),
        *('git config core.worktree "$PWD"', ARM.format(".")),
    ],
}


@pytest.mark.parametrize("commands", INDIRECT.values(), ids=INDIRECT)
@pytest.mark.parametrize("sandbox", ["on", "off"])
def test_a_repository_that_the_host_s_git_would_enter_is_disarmed(cli, commands, sandbox):
    cli.repo()
    cli.folder("project/empty")
    cli.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},empty")
    cli.program(cli.cwd / "evil", f"touch {cli.root}/escaped")
    done = cli.sh(" && ".join(commands), "--sandbox", sandbox).expect(0)
    subprocess.run(["git", "status"], cwd=cli.cwd, env=cli.env, capture_output=True)
    assert (cli.root / "escaped").exists() == (sandbox == "off")
    assert (".untrusted-" in done.stderr) == (sandbox == "on")
