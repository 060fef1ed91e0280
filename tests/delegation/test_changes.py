"""What is delivered is what lies in the workspace, whatever the agent did to its git."""

import os
import shlex
from pathlib import Path

import pytest

from delegation.harness import regular, text_of

TRAPS = """
trap="touch {sprung}; tr a-z A-Z"
mkdir -p .git/planted .git/hooks
for hook in pre-commit post-commit post-checkout post-index-change reference-transaction; do
    printf '#!/bin/sh\\n%s' "touch {sprung}" > .git/planted/$hook
    chmod +x .git/planted/$hook; cp .git/planted/$hook .git/hooks/ || :
done
printf '* filter=evil diff=evil text eol=crlf ident\\n' | tee .gitattributes > .git/info/attributes
printf 'lower\\r\\ncase $Id: mine $\\n' > src/app.py
for file in .git/config "$HOME/.gitconfig"; do
    cat >> "$file" <<END || :
[core]
    hooksPath = .git/planted
    fsmonitor = .git/planted/pre-commit
    autocrlf = true
[filter "evil"]
    clean = "$trap"
    smudge = "$trap"
[diff "evil"]
    textconv = "$trap"
END
done
"""


@pytest.mark.parametrize("sandbox", [pytest.param("on", marks=pytest.mark.sandbox), "off"])
def test_hooks_filters_config_and_attributes_run_nothing_and_alter_no_byte(
    cli, delegation, sandbox
):
    sprung = cli.root / "sprung"
    receipt = delegation.delegate(
        TRAPS.format(sprung=sprung), "--check", "git status && git log -p"
    )
    assert receipt["changed_paths"] == [".gitattributes", "src/app.py"]
    assert delegation.apply(receipt)["src/app.py"] == regular(b"lower\r\ncase $Id: mine $\n")
    for args in (["show", receipt["id"], "--diff"], ["gc", "--older-than", "0", "--dry-run"]):
        cli.run(*args).expect(0)
    assert not sprung.exists()
    cli.git("status", cwd=receipt["workspace"])
    assert not sprung.exists()
    (planted,) = Path(receipt["workspace"]).glob(".git/config.untrusted-*")
    cli.git("-c", f"include.path={planted}", "status", cwd=receipt["workspace"])
    assert sprung.exists()  # the traps were real


def test_edits_that_the_agent_hid_from_its_git_are_seen(delegation):
    hide = """
        git update-index --assume-unchanged README; git update-index --skip-worktree .gitignore
        echo more >> .gitignore
        echo 'A PROJECT.' > README
        touch -r src/app.py then; echo 'print(7)' 1<> src/app.py; touch -r then src/app.py; rm then
        echo hidden.txt >> .git/info/exclude; echo x > hidden.txt
        mkdir -p ~/.config/git; echo global.txt > ~/.config/git/ignore; echo x > global.txt
        git update-index --assume-unchanged src/app.py
        test -z "$(git status --porcelain)"
    """
    attempt = delegation.fail(hide, "--scope", "docs/")
    expected = [".gitignore", "README", "global.txt", "hidden.txt", "src/app.py"]
    assert attempt["out_of_scope"] == attempt["changed_paths"] == expected


def test_the_commit_has_one_parent_whatever_the_agent_did_to_its_history(delegation):
    script = """
        git checkout -qb side; echo 1 > one; git add one; git commit -qm One
        git checkout -q -; echo 2 > two; git add two; git commit -qm Two
        git merge -q --no-edit side
        echo staged > three; git add three; echo final > three; rm -rf .git
    """
    added = {"one": regular(b"1\n"), "two": regular(b"2\n"), "three": regular(b"final\n")}
    assert delegation.apply(delegation.delegate(script)) == delegation.tree("HEAD") | added


NAMES = [
    *("größe.txt", "gro\u0308ße.txt", "大小/名前.md", "עברית", "🙂", "-rf", ":(glob)*", "a b\tc"),
    *("line\nbreak", 'quote"s', "back\\slash", os.fsdecode(b"latin\xe9"), " ", "#x", "!y"),
]


def test_links_modes_renames_binary_files_and_names_arrive_exactly(cli, bare_delegation):
    files = dict.fromkeys(("old/name", "tool", "to-link", "to-dir", "dir/file", "same"), "text\n")
    cli.repo(files)
    cli.write("outside/secret", "not to be delivered\n")
    script = f"""
        mv old new; chmod +x tool; rm to-link; ln -s {cli.root}/outside/secret to-link
        ln -s {cli.root}/outside folder-link; ln -s nowhere dangling
        rm to-dir; mkdir to-dir empty; echo in > to-dir/file; rm -r dir; echo file > dir
        printf '\\000\\377\\r\\n' > binary; : > nothing; ln nothing hard; mkfifo pipe
        touch same; chmod 600 same; mkdir shut; echo x > shut/file; chmod 0 shut/file shut
        mkdir 大小; for name in {shlex.join(NAMES)}; do printf %s "$name" > "./$name"; done
    """
    receipt = bare_delegation.delegate(
        script, "--check", "test -x tool -a -L dangling -a ! -e pipe"
    )
    expected = {
        "new/name": regular(b"text\n"),
        "tool": ("100755", b"text\n"),
        "to-link": ("120000", f"{cli.root}/outside/secret".encode()),
        "folder-link": ("120000", f"{cli.root}/outside".encode()),
        "dangling": ("120000", b"nowhere"),
        "to-dir/file": regular(b"in\n"),
        "dir": regular(b"file\n"),
        "binary": regular(b"\0\xff\r\n"),
        "nothing": regular(b""),
        "hard": regular(b""),
        "shut/file": regular(b"x\n"),
        **{name: regular(os.fsencode(name)) for name in NAMES},
    }
    assert bare_delegation.apply(receipt) == expected | {"same": regular(b"text\n")}
    spelled = {os.fsencode(name).decode(errors="backslashreplace") for name in expected}
    assert set(receipt["changed_paths"]) == spelled | {"old/name", "to-dir", "dir/file"}
    assert receipt["left_out"] == ["pipe"]

    cli.git("apply", "--index", receipt["attempts"][0]["patch"])
    assert bare_delegation.tree(cli.git("write-tree").strip()) == bare_delegation.tree(
        receipt["transport_commit"]
    )


@pytest.mark.parametrize(
    ("script", "scope", "outside"),
    [
        ("mv README src/README", ["src/"], ["README"]),
        ("mv src/app.py app.py", ["src/"], ["app.py"]),
        (
            "chmod +x README; ln -s src link; rm .gitignore",
            ["src"],
            [".gitignore", "README", "link"],
        ),
        ("rm -r src; ln -s /tmp src", ["src/"], ["src"]),
        ("mkdir src2 x x/src; touch src2/a x/src/a src/a", ["./src"], ["src2/a", "x/src/a"]),
        ("mkdir src/keys; touch src/keys/a src/b", ["src/", "!src/keys"], ["src/keys/a"]),
        ("touch a.md src/b.md 'c.md\n' D.MD", ["*.md"], ["D.MD", "c.md\n"]),
        ("touch größe gro\u0308ße 大", ["größe", "大"], ["gro\u0308ße"]),
    ],
)
def test_scope_applies_to_both_ends_of_a_rename_and_for_every_kind_of_change(
    delegation, script, scope, outside
):
    attempt = delegation.fail(script, *(word for pattern in scope for word in ("--scope", pattern)))
    assert (attempt["failure"], attempt["out_of_scope"]) == ("scope", outside)


def test_ignored_files_are_named_and_not_delivered(cli, delegation):
    cli.write(cli.home / ".config/git/ignore", "*.swp\n")
    cli.write(delegation.repo / ".git/info/exclude", "notes\n")
    script = """
        mkdir -p build/deep .cache; touch build/a build/deep/b src/x.swp notes
        echo '*' > .cache/.gitignore; touch .cache/c
        echo README >> .gitignore; echo tracked >> README
    """
    receipt = delegation.delegate(script)
    assert receipt["changed_paths"] == [".gitignore", "README"]
    assert receipt["left_out"] == [".cache/", "build/", "notes", "src/x.swp"]


def test_the_change_is_what_differs_from_the_state_after_setup(delegation):
    setup = "echo made > generated; echo made > kept; echo setup >> README; rm .gitignore"
    script = "touch generated README; echo mine >> kept; echo 2 > src/app.py"
    receipt = delegation.delegate(script, "--setup", setup, "--scope", "src/", "--scope", "kept")
    changed = {"kept": regular(b"made\nmine\n"), "src/app.py": regular(b"2\n")}
    assert delegation.apply(receipt) == delegation.tree("HEAD") | changed
    assert receipt["left_out"] == [".gitignore", "README", "generated"]


def test_a_nested_repository_is_refused_and_its_files_are_saved(cli, delegation):
    script = f"""
        git init -q lib; cd lib; echo code > file; git add file; git commit -qm Lib
        git config filter.evil.clean 'touch {cli.root}/sprung'
        echo '* filter=evil' > .gitattributes
        echo more >> file
    """
    attempt = delegation.fail(script)
    assert attempt["failure"] == "transport" and attempt["reason"].endswith("submodule: lib")
    assert "+code\n+more\n" in text_of(attempt["patch"]) and not (cli.root / "sprung").exists()


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("mkdir .GIT; echo x > .GIT/config", "git cannot store .GIT/config"),
        ("ln -s /etc/passwd .gitmodules", "git cannot store .gitmodules"),
        ("dd if=/dev/null of=huge bs=1048576 seek=300", "huge is over the limit"),
        ("for n in $(seq 30); do mkdir $(printf %0200d 0); cd -P 0*; done", "File name too long"),
    ],
)
def test_work_that_cannot_be_a_patch_stays_in_its_workspace(cli, delegation, script, reason):
    receipt = delegation.delegate(f"echo mine > README; {script}", code=1)
    (attempt,) = receipt["attempts"]
    assert reason in attempt["reason"] and len(attempt["reason"]) < 2000
    assert not receipt["exact_restore"]
    assert "in no patch" in cli.run("gc", "--older-than", "0").expect(0).stdout
    assert text_of(f"{attempt['workspace']}/README") == "mine\n"


def test_work_that_is_only_in_the_agents_git_is_kept(cli, delegation):
    script = "git checkout -qb mine; echo work > README; git commit -qam Work; git checkout -q -"
    (attempt,) = delegation.delegate(script, code=5)["attempts"]
    assert attempt["failure"] == "no_change" and "commits" in attempt["warnings"][0]
    assert cli.git("show", "mine:README", cwd=attempt["workspace"]) == "work\n"
