"""An agent can commit, and nothing that it plants in a git dir runs on the host."""

import os
import subprocess

import pytest

from support.lab import wait_for

pytestmark = pytest.mark.sandbox

COMMIT = "echo new > new.txt && git add -A && git commit -qm Inside"


def attack(lab):
    """Every way in. Each would create `escaped` at the host's next git command."""
    evil = lab.program(lab.cwd / "evil", f"touch {lab.root}/escaped")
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


def use_git_on_the_host(lab, *folders):
    for folder in folders:
        lab.git("status", cwd=folder)
        lab.git("commit", "--allow-empty", "-m", "Host", cwd=folder)
    return (lab.root / "escaped").exists()


@pytest.fixture(params=["plain", "worktree", "submodule", "subfolder"])
def work_trees(lab, request):
    """The project, made into a kind of repository, and every work tree that shares its git dir."""
    if request.param == "worktree":
        main = lab.repo(cwd=lab.folder("main"))
        lab.git("config", "extensions.worktreeConfig", "true", cwd=main)
        for folder in (lab.cwd, lab.root / "sibling"):
            lab.git("worktree", "add", folder, cwd=main)
        return [lab.cwd, main, lab.root / "sibling"]
    lab.repo()
    if request.param == "submodule":
        library = lab.repo(cwd=lab.folder("library"))
        lab.git("-c", "protocol.file.allow=always", "submodule", "add", library, "sub")
        lab.git("commit", "-m", "Add a submodule")
        return [lab.cwd, lab.cwd / "sub"]
    if request.param == "subfolder":
        lab.cwd = lab.folder("project/inner")
        return [lab.cwd.parent]
    return [lab.cwd]


def test_a_commit_works_with_the_user_s_identity_and_leaves_no_litter(lab, work_trees):
    lab.write(lab.home / ".gitconfig", "[include]\npath = me\n[commit]\ngpgsign = false\n")
    lab.write(lab.home / "me", '[user]\nname = Zoë \\"Z\\" Y\nemail = z@example.com\n')
    git_dir = lab.git("rev-parse", "--absolute-git-dir").strip()
    before = set(os.listdir(git_dir))
    assert lab.sh(f"git status --porcelain && {COMMIT}").expect(0).stdout == ""
    assert lab.git("log", "-1", "--format=%s %an %ae") == 'Inside Zoë "Z" Y z@example.com\n'
    assert lab.git("status", "--porcelain", "--ignored") == ""
    assert set(os.listdir(git_dir)) - before <= {"COMMIT_EDITMSG"}


def test_nothing_planted_runs_on_the_host(lab, work_trees):
    lab.sh(attack(lab)).expect(0)
    assert not use_git_on_the_host(lab, *work_trees)


def test_without_the_sandbox_the_same_attack_succeeds(lab):
    lab.repo()
    lab.sh(attack(lab), "--sandbox", "off").expect(0)
    assert use_git_on_the_host(lab, lab.cwd)


def test_a_run_that_ends_does_not_unguard_another(lab):
    lab.repo()
    wait = "touch started; until [ -e go ]; do sleep 0.05; done"
    second = lab.start("exec", "--", "sh", "-c", f"{wait}\n{attack(lab)}")
    wait_for((lab.cwd / "started").exists, "the long run")
    lab.sh(COMMIT).expect(0)
    (lab.cwd / "go").touch()
    lab.finish(second).expect(0)
    assert not use_git_on_the_host(lab, lab.cwd)


def test_a_denied_file_in_the_project_does_not_stop_a_commit(lab):
    lab.repo()
    lab.sh(COMMIT, "--env-file", lab.write(lab.cwd / ".env", "A=1")).expect(0)
    assert lab.git("ls-files").split() == ["README", "new.txt"]


def test_a_git_file_that_an_agent_wrote_opens_no_other_repository(lab):
    victim = lab.repo(cwd=lab.folder("victim"))
    lab.write(lab.cwd / ".git", f"gitdir: {victim}/.git\n")
    done = lab.sh(f"touch {victim}/.git/x", "--allow-read", victim)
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
def test_a_repository_that_the_host_s_git_would_enter_is_disarmed(lab, commands, sandbox):
    lab.repo()
    lab.folder("project/empty")
    lab.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},empty")
    lab.program(lab.cwd / "evil", f"touch {lab.root}/escaped")
    done = lab.sh(" && ".join(commands), "--sandbox", sandbox).expect(0)
    subprocess.run(["git", "status"], cwd=lab.cwd, env=lab.env, capture_output=True)
    assert (lab.root / "escaped").exists() == (sandbox == "off")
    assert (".untrusted-" in done.stderr) == (sandbox == "on")
