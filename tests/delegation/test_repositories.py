"""The kinds of repository that people have."""

import hashlib

import pytest

from delegation.desk import receipt_of, regular, text_of

pytestmark = pytest.mark.sandbox
EDIT = "git log -1 && git status && echo 2 > src/app.py"


def test_uncommitted_work_stays_out_and_another_base_can_be_named(lab, desk):
    lab.git("tag", "-a", "v1", "-m", "One")
    lab.write(desk.repo / "later", "")
    lab.git("add", "later")
    lab.git("commit", "-m", "Later")
    lab.write(desk.repo / "README", "Half a thought\n")
    script = (
        "test ! -e later; grep -q project README; test -z $(git remote); git describe > version"
    )
    hook = {"GIT_DIR": "/nowhere", "GIT_INDEX_FILE": "/nowhere"}
    args = ["--base", "v1", "--message", "Fix: it\n\nSigned-off-by: Test <test@example.com>"]
    receipt = desk.delegate(script, *args, cwd=desk.repo / "src", env=hook)
    assert receipt["warnings"] == ["uncommitted changes are not included: README"]
    assert desk.apply(receipt) == desk.tree("v1") | {"version": regular(b"v1\n")}
    shown = lab.git("log", "-1", "--format=%s %an %(trailers:keyonly)", receipt["transport_commit"])
    assert shown.split()[:5] == ["Fix:", "it", "agentrun", "Signed-off-by", "Agentrun-Agent"]


@pytest.mark.parametrize(
    "command",
    [["worktree", "add", "-b", "topic"], ["clone", "--shared", "."], ["clone", "--bare", "."]],
    ids=["linked worktree", "borrowed objects", "bare"],
)
def test_other_layouts_work_in_a_folder_with_an_odd_name(lab, desk, command):
    other = lab.root / 'größe "two": #1'
    lab.git(*command, other)
    receipt = desk.delegate(EDIT, "--repo", other, "--check", "git fsck")
    assert receipt["repo"] == str(other) and desk.apply(receipt, other)["src/app.py"][1] == b"2\n"


def test_sha_256(lab, bare_desk):
    lab.git("init", "--object-format=sha256")
    lab.repo({"src/app.py": "1\n", "gone": ""})
    receipt = bare_desk.delegate(f"{EDIT}; rm gone")
    assert bare_desk.apply(receipt) == {"src/app.py": regular(b"2\n")}


def test_line_endings_change_only_where_the_agent_changed_them(lab, bare_desk):
    lab.repo({"lf": "a\n", "crlf": "a\r\n", "idle": "a\r\n"})
    lab.repo({".gitattributes": "*.bat text eol=crlf\n", "run.bat": "a\r\n"})
    lab.write(lab.home / ".gitconfig", "[core]\nautocrlf = true\n")
    script = """
        test -z "$(git status --porcelain)"
        echo b >> lf; echo b >> run.bat; printf 'b\\r\\n' >> crlf; touch idle
    """
    receipt = bare_desk.delegate(script, "--check", "printf 'a\\r\\nb\\r\\n' | cmp - run.bat")
    changed = {"lf": b"a\nb\n", "run.bat": b"a\nb\n", "crlf": b"a\r\nb\r\n"}
    expected = bare_desk.tree("HEAD") | {path: regular(data) for path, data in changed.items()}
    assert bare_desk.apply(receipt) == expected


def test_a_submodule_is_there_to_read_and_a_change_in_it_is_refused_by_name(lab, desk):
    library = lab.repo({"code": "shared\n"}, lab.folder("library"))
    for name in ("lib", "absent"):
        lab.git("-c", "protocol.file.allow=always", "submodule", "add", library, name)
    lab.git("commit", "-m", "Add the libraries")
    lab.git("submodule", "deinit", "absent")
    script = 'test -z "$(git status --porcelain)"; touch lib/code; cp lib/code copy'
    receipt = desk.delegate(script, "--check", "cmp lib/code copy")
    assert desk.apply(receipt) == desk.tree("HEAD") | {"copy": regular(b"shared\n")}
    assert ["submodule absent stays empty" in each for each in receipt["warnings"]] == [True]

    attempt = desk.fail("cd lib; echo mine > code; git commit -qam Mine")
    assert "the submodule lib was changed" in attempt["reason"]
    assert text_of(f"{attempt['workspace']}/lib/code") == "mine\n"


def test_lfs_files_are_there_to_read_and_a_change_to_one_is_refused_by_name(lab, desk):
    def pointer(data):
        id = hashlib.sha256(data).hexdigest()
        return (
            id,
            f"version https://git-lfs.github.com/spec/v1\noid sha256:{id}\nsize {len(data)}\n",
        )

    id, text = pointer(b"large")
    lab.write(desk.repo / f".git/lfs/objects/{id[:2]}/{id[2:4]}/{id}", "large")
    attributes = "*.bin filter=lfs diff=lfs merge=lfs -text\n"
    lab.repo({".gitattributes": attributes, "a.bin": text, "b.bin": pointer(b"elsewhere")[1]})
    script = 'test -z "$(git status --porcelain)"; touch a.bin; cp a.bin copy'
    receipt = desk.delegate(script, "--check", "cmp a.bin copy")
    assert desk.apply(receipt) == desk.tree("HEAD") | {"copy": regular(b"large")}
    assert receipt["warnings"] == ["LFS files stay pointers until you run `git lfs fetch`: b.bin"]
    assert "new.bin is a Git LFS file" in desk.fail("echo x > new.bin")["reason"]


def test_a_partial_clone_is_refused_until_it_has_the_files_of_the_base(lab, desk):
    lab.git("config", "uploadpack.allowFilter", "true")
    partial = lab.root / "partial"
    lab.git("clone", "--filter=blob:none", "--sparse", f"file://{desk.repo}", partial)
    args = desk.args(*desk.agent(EDIT), "--repo", partial)
    assert "fetch them with `git archive " in lab.run(*args).rejection()
    lab.git("archive", "HEAD", cwd=partial)
    assert desk.apply(receipt_of(lab.run(*args).expect(0)), partial)["src/app.py"][1] == b"2\n"
