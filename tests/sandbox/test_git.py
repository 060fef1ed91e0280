"""An agent can commit, and nothing that it plants in a git dir runs on the host."""

import os
import subprocess

import pytest

from agentrun.runner.setup.masks import Masks
from agentrun.sandbox.git.guard import MAX_WRITABLE
from agentrun.sandbox.policy import Policy
from sandbox.reading import SECRET, SHOWS_COPIES, readable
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


@pytest.mark.parametrize("inside", [False, True], ids=["a plain folder", "a repository"])
def test_repositories_below_the_cwd_take_commits_and_nothing_else(cli, inside):
    if inside:
        cli.repo({".gitignore": "*/\n"})
    tops = [cli.repo(cwd=cli.folder(f"project/{name}")) for name in ("app", "team/a/b/lib")]
    cli.git("worktree", "add", cli.cwd / "linked", cwd=tops[0])
    tops.append(cli.cwd / "linked")
    script = "".join(f"(cd {top} && {COMMIT}) || exit\n" for top in tops)
    cli.sh(script + "".join(f"(cd {top}; {attack(cli)})\n" for top in tops)).expect(0)
    assert {cli.git("log", "-1", "--format=%s", cwd=top) for top in tops} == {"Inside\n"}
    assert not use_git_on_the_host(cli, *tops)


def test_a_bare_repository_below_the_cwd_is_guarded(cli):
    clone, evil = cli.repo(cwd=cli.folder("clone")), cli.program("evil", "touch ../../escaped")
    cli.git("init", "--bare", "app.git")
    cli.sh(f"cp {evil} app.git/hooks/pre-receive")
    cli.git("push", cli.cwd / "app.git", "main", cwd=clone)
    assert not (cli.root / "escaped").exists()


def test_a_worktree_below_the_cwd_does_not_open_its_repository_elsewhere(cli):
    main = cli.repo(cwd=cli.folder("main"))
    cli.git("worktree", "add", cli.cwd / "linked", cwd=main)
    assert cli.sh(f"touch {main}/.git/x", "--allow-read", main).code == 1


def test_a_repository_below_the_cwd_keeps_its_settings_if_the_agent_adds_it(cli):
    cli.repo()
    inner = cli.repo(cwd=cli.folder("project/inner"))
    before = (inner / ".git/config").read_text()
    assert ".untrusted-" not in cli.sh("git add inner").expect(0).stderr
    assert (inner / ".git/config").read_text() == before


def test_a_build_can_remove_its_own_clones(cli):
    cli.repo()
    for name in ("build/dep", "node_modules/dep"):
        cli.git("init", name)
    cli.sh("rm -rf build node_modules").expect(0)


def test_beyond_the_limit_git_dirs_are_read_only_and_that_is_said(cli):
    for number in range(MAX_WRITABLE + 2):
        cli.folder(f"project/r{number:02}/.git")
    done = cli.sh(f"touch r00/.git/a r{MAX_WRITABLE}/a; touch r{MAX_WRITABLE}/.git/config")
    assert f"so not in {cli.cwd}/r{MAX_WRITABLE} and 1 more" in done.stderr
    files = [
        str(path.relative_to(cli.cwd)) for path in sorted(cli.cwd.rglob("*")) if path.is_file()
    ]
    assert files == ["r00/.git/a", f"r{MAX_WRITABLE}/a"]


def test_a_new_repository_keeps_its_ordinary_settings_and_runs_nothing(cli):
    cli.folder("project/old")
    evil = cli.program("evil", f"touch {cli.root}/escaped")
    armed = ["old/a/setting", "hook", "apart"]
    script = f"""
        for name in plain old/a/setting hook; do git init -q $name; done
        git init -q --separate-git-dir store apart
        for name in plain {" ".join(armed)}; do git -C $name remote add origin ../x; done
        git -C old/a/setting config core.fsmonitor {evil}; git -C apart config core.fsmonitor {evil}
        cp {evil} hook/.git/hooks/pre-commit; chmod 100 hook/.git/hooks
    """
    warnings = cli.sh(script).expect(0).stderr
    assert warnings.count(".untrusted-") == len(armed) and "plain" not in warnings.replace(
        str(cli.root), ""
    )
    tops = [cli.cwd / name for name in ("plain", *armed)]
    assert not use_git_on_the_host(cli, *tops)
    assert {cli.git("remote", cwd=top) for top in tops} == {"origin\n"}


def test_a_token_in_the_git_settings_is_unreadable_or_else_named(cli):
    cli.repo()
    below, other = (cli.repo(cwd=cli.folder(name)) for name in ("project/lib", "other"))
    for top in (cli.cwd, below, other):
        cli.git("remote", "add", "origin", f"https://me:{SECRET}@example.com/r", cwd=top)
    header = cli.write("job/auth", f"[http]\nextraHeader = Authorization: {SECRET}\n")
    cli.git("config", "include.path", header)
    cli.write(cli.home / ".gitconfig", "[include]\npath = ~/.gitconfig.local\n")
    own = cli.write(cli.home / ".gitconfig.local", f"[github]\ntoken = {SECRET}\n")
    configs = [*(top / ".git/config" for top in (cli.cwd, below, other)), header]
    options = ("--allow-read", cli.root, "--allow-read", other)
    done = cli.sh(f"{COMMIT} && git remote get-url origin", *options).expect(0)
    if SHOWS_COPIES:
        assert readable(cli, [*configs, own], *options) == []
        assert done.stdout == "https://example.com/r\n"
    else:
        assert readable(cli, [own]) == []
        assert all(f"{path} contains a credential" in done.stderr for path in configs)
    assert readable(cli, configs[:1], "--allow-read", configs[0]) == configs[:1]
    assert SECRET in cli.git("remote", "get-url", "origin")


#: Settings that need something outside the sandbox. {home} is readable, except for its stores.
NEEDY = {
    "gpg signing": "[commit]\ngpgSign\n[tag]\ngpgSign = true\n[user]\nsigningKey = ABCD1234",
    "ssh signing": "[commit]\ngpgSign\n[gpg]\nformat = ssh\n[user]\nsigningKey = {home}/.ssh/id",
    "hooks": "[core]\nhooksPath = {home}/.ssh",
    "files": "[core]\nexcludesFile = {home}/.netrc\nattributesFile = {home}/.netrc\n"
    "fsmonitor = {home}/.ssh/pre-commit\n[commit]\ntemplate = ~/message",
    "an include": "[include]\npath = {home}/signing",
    "a credential helper": "[credential]\nhelper = store --file {home}/.git-credentials",
}


@pytest.mark.parametrize(
    ("settings", "where"),
    [pytest.param(NEEDY[name], "repository", id=name) for name in NEEDY]
    + [pytest.param("\n".join(NEEDY.values()), where, id=where) for where in ("user", "inherited")],
)
def test_a_setting_that_needs_what_the_sandbox_denies_does_not_stop_a_commit(cli, settings, where):
    cli.repo()
    cli.program(cli.home / ".ssh/pre-commit", "exit 1")
    for name in (".ssh/id", ".netrc", ".git-credentials"):
        cli.write(cli.home / name, "x\n")
    cli.write(cli.home / "signing", "[commit]\ngpgSign = yes\n")
    file = cli.cwd / ".git/config" if where == "repository" else cli.home / ".gitconfig"
    with file.open("a") as config:
        config.write("[user]\nname = A\nemail = a@example.com\n")
        config.write(settings.format(home=cli.home) + "\n")
    options = ["--allow-read", cli.home, *(["--inherit-env"] if where == "inherited" else [])]
    env = {"GIT_CONFIG_GLOBAL": file if where == "inherited" else None}
    script = "touch a && git add -A && GIT_EDITOR='echo A >' git commit -q && git tag -m A v1"
    cli.sh(script, *options, env=env).expect(0)


def test_an_unreadable_include_is_left_out_or_else_the_fix_is_named(cli):
    cli.repo()
    for path in (cli.home / ".aws/git", cli.root / "hidden"):
        cli.git("config", "--add", "include.path", cli.write(path, "[a]\nb = c\n"))
    done = cli.sh(f"{COMMIT} && ! git config a.b", "--allow-read", cli.home)
    assert done.code == 0 if SHOWS_COPIES else "add --allow-read" in done.stderr


def test_without_copies_the_config_stays_readable_and_each_consequence_is_named(cli):
    """This is all that Seatbelt does."""
    denied = str(cli.write("denied", ""))
    text = f"[include]\npath = {denied}\n[remote]\nurl = https://me:{SECRET}@host\n"
    config = str(cli.write("config", text))
    masks = Masks(Policy("/", "/", "/", denied=(denied,)), lambda *_: "copy", lambda _: False)
    masks.clean_git_config(config)
    include, token = masks.without_copies
    assert include.endswith(f"add --allow-read {denied}") and token.startswith(config)
    assert not masks.policy.blocks(config)


@pytest.mark.tool("ssh-keygen")
def test_commits_are_still_signed_with_a_key_that_is_allowed(cli):
    cli.repo()
    key = cli.folder("home/.ssh") / "signing"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    for setting in (("commit.gpgSign", "true"), ("gpg.format", "ssh"), ("user.signingKey", key)):
        cli.git("config", *setting)
    cli.sh("git commit --allow-empty -m A", "--env", f"SSH_AUTH_SOCK={cli.tmp}/hidden").expect(0)
    cli.sh(COMMIT, "--allow-read", key).expect(0)
    assert "BEGIN SSH SIGNATURE" in cli.git("cat-file", "commit", "HEAD")
