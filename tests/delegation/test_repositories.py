"""The kinds of repository that people have."""

import hashlib

import pytest

from delegation.harness import receipt_of, regular, text_of

pytestmark = pytest.mark.sandbox
EDIT = "git log -1 && git status && echo 2 > src/app.py"


def test_uncommitted_work_stays_out_and_another_base_can_be_named(cli, delegation):
    cli.git("tag", "-a", "v1", "-m", "One")
    cli.write(delegation.repo / "later", "")
    cli.git("add", "later")
    cli.git("commit", "-m", "Later")
    cli.write(delegation.repo / "README", "Half a thought\n")
    script = (
        "test ! -e later; grep -q project README; test -z $(git remote); git describe > version"
    )
    hook = {"GIT_DIR": "/nowhere", "GIT_INDEX_FILE": "/nowhere"}
    args = ["--base", "v1", "--message", "Fix: it\n\nSigned-off-by: Test <test@example.com>"]
    receipt = delegation.delegate(script, *args, cwd=delegation.repo / "src", env=hook)
    assert receipt["warnings"] == ["uncommitted changes are not included: README"]
    assert delegation.apply(receipt) == delegation.tree("v1") | {"version": regular(b"v1\n")}
    shown = cli.git("log", "-1", "--format=%s %an %(trailers:keyonly)", receipt["transport_commit"])
    assert shown.split()[:5] == ["Fix:", "it", "agentrun", "Signed-off-by", "Agentrun-Agent"]


@pytest.mark.parametrize(
    "command",
    [["worktree", "add", "-b", "topic"], ["clone", "--shared", "."], ["clone", "--bare", "."]],
    ids=["linked worktree", "borrowed objects", "bare"],
)
def test_other_layouts_work_in_a_folder_with_an_odd_name(cli, delegation, command):
    other = cli.root / 'größe "two": #1'
    cli.git(*command, other)
    receipt = delegation.delegate(EDIT, "--repo", other, "--check", "git fsck")
    assert (
        receipt["repo"] == str(other)
        and delegation.apply(receipt, other)["src/app.py"][1] == b"2\n"
    )


def test_sha_256(cli, bare_delegation):
    cli.git("init", "--object-format=sha256")
    cli.repo({"src/app.py": "1\n", "gone": ""})
    receipt = bare_delegation.delegate(f"{EDIT}; rm gone")
    assert bare_delegation.apply(receipt) == {"src/app.py": regular(b"2\n")}


def test_line_endings_change_only_where_the_agent_changed_them(cli, bare_delegation):
    cli.repo({"lf": "a\n", "crlf": "a\r\n", "idle": "a\r\n"})
    cli.repo({".gitattributes": "*.bat text eol=crlf\n", "run.bat": "a\r\n"})
    cli.write(cli.home / ".gitconfig", "[core]\nautocrlf = true\n")
    script = """
        test -z "$(git status --porcelain)"
        echo b >> lf; echo b >> run.bat; printf 'b\\r\\n' >> crlf; touch idle
    """
    receipt = bare_delegation.delegate(script, "--check", "printf 'a\\r\\nb\\r\\n' | cmp - run.bat")
    changed = {"lf": b"a\nb\n", "run.bat": b"a\nb\n", "crlf": b"a\r\nb\r\n"}
    expected = bare_delegation.tree("HEAD") | {
        path: regular(data) for path, data in changed.items()
    }
    assert bare_delegation.apply(receipt) == expected


def test_a_submodule_is_there_to_read_and_a_change_in_it_is_refused_by_name(cli, delegation):
    library = cli.repo({"code": "shared\n"}, cli.folder("library"))
    for name in ("lib", "absent"):
        cli.git("-c", "protocol.file.allow=always", "submodule", "add", library, name)
    cli.git("commit", "-m", "Add the libraries")
    cli.git("submodule", "deinit", "absent")
    script = 'test -z "$(git status --porcelain)"; touch lib/code; cp lib/code copy'
    receipt = delegation.delegate(script, "--check", "cmp lib/code copy")
    assert delegation.apply(receipt) == delegation.tree("HEAD") | {"copy": regular(b"shared\n")}
    assert ["submodule absent stays empty" in each for each in receipt["warnings"]] == [True]

    attempt = delegation.fail("cd lib; echo mine > code; git commit -qam Mine")
    assert "the submodule lib was changed" in attempt["reason"]
    assert text_of(f"{attempt['workspace']}/lib/code") == "mine\n"


def test_lfs_files_are_there_to_read_and_a_change_to_one_is_refused_by_name(cli, delegation):
    def pointer(data):
        id = hashlib.sha256(data).hexdigest()
        return (
            id,
            f"version https://git-lfs.github.com/spec/v1\noid sha256:{id}\nsize {len(data)}\n",
        )

    id, text = pointer(b"large")
    cli.write(delegation.repo / f".git/lfs/objects/{id[:2]}/{id[2:4]}/{id}", "large")
    attributes = "*.bin filter=lfs diff=lfs merge=lfs -text\n"
    cli.repo({".gitattributes": attributes, "a.bin": text, "b.bin": pointer(b"elsewhere")[1]})
    script = 'test -z "$(git status --porcelain)"; touch a.bin; cp a.bin copy'
    receipt = delegation.delegate(script, "--check", "cmp a.bin copy")
    assert delegation.apply(receipt) == delegation.tree("HEAD") | {"copy": regular(b"large")}
    assert receipt["warnings"] == ["LFS files stay pointers until you run `git lfs fetch`: b.bin"]
    assert "new.bin is a Git LFS file" in delegation.fail("echo x > new.bin")["reason"]


def test_a_partial_clone_is_refused_until_it_has_the_files_of_the_base(cli, delegation):
    cli.git("config", "uploadpack.allowFilter", "true")
    partial = cli.root / "partial"
    cli.git("clone", "--filter=blob:none", "--sparse", f"file://{delegation.repo}", partial)
    args = delegation.args(*delegation.agent(EDIT), "--repo", partial)
    assert "fetch them with `git archive " in cli.run(*args).rejection()
    cli.git("archive", "HEAD", cwd=partial)
    assert (
        delegation.apply(receipt_of(cli.run(*args).expect(0)), partial)["src/app.py"][1] == b"2\n"
    )
