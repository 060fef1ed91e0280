"""`apply --working-tree`: the whole change reaches the user's files, or nothing does."""

import itertools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import agentrun

LINES = "".join(f"line {number}\n" for number in range(1, 13))
FILES = {
    "edited": LINES,
    "renamed": LINES.upper(),
    "old/deleted": "deleted\n",
    "tool": "tool\n",
    "binary": b"\0one\xff",
    "file": "file\n",
    "folder/inner": "inner\n",
    "unlinked": "unlinked\n",
    "other": "other\n",
    ".gitignore": "*.log\n",
}
CHANGE = r"""
sed 's/^line 1$/first/' edited > t; mv t edited; mv renamed moved; rm -r old; chmod +x tool
printf '\0two\377' > binary; rm file; mkdir file; echo inner > file/inner
rm -r folder; echo folder > folder; rm unlinked; ln -s tool unlinked
mkdir -p new/deep; echo new > 'new/deep/é *.txt'; echo added > added
"""


def files_in(root, *, git=False):
    """The mode and content of each file and folder."""
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if git or name != ".git"]
        for path in (Path(folder, name) for name in (*folders, *files)):
            data = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
            found[str(path.relative_to(root))] = (path.lstat().st_mode & 0o170100, data)
    return found


class Clones:
    """One result, and copies of the user's repository to try it in."""

    def __init__(self, cli, delegation):
        self.cli, self.delegation, self._numbers = cli, delegation, itertools.count()

    def delegate(self, script, **options):
        agent = self.delegation.agent(script)[1]
        self.receipt = agentrun.delegate(agent, "Go.", script="demo", **options)
        assert self.receipt.status == "pass"
        return self.receipt

    def after(self, script):
        clone = self.cli.root / f"clone-{next(self._numbers)}"
        shutil.copytree(self.cli.cwd, clone, symlinks=True)
        self.shell(script, clone)
        return clone

    def shell(self, script, cwd):
        git = 'git() { command git -c user.name=T -c user.email=t@example.com "$@"; }\n'
        subprocess.run(["sh", "-ec", git + script], cwd=cwd, check=True, capture_output=True)

    def apply(self, clone):
        """Apply the result, which must leave the git dir as it was."""
        before = files_in(clone / ".git")
        paths = agentrun.apply(self.receipt.id, repo=clone, working_tree=True)
        assert files_in(clone / ".git") == before
        return paths

    def refused(self, clone):
        before = files_in(clone, git=True)
        with pytest.raises(agentrun.Rejected) as caught:
            self.apply(clone)
        assert files_in(clone, git=True) == before
        return str(caught.value)


@pytest.fixture
def clones(cli, bare_delegation, as_user):
    cli.repo(FILES)
    return Clones(cli, bare_delegation)


def test_every_kind_of_change_arrives_once_beside_the_users_own(cli, clones):
    receipt = clones.delegate(CHANGE)
    end = "sed 's/^line 12$/last/; s/^LINE 12$/LAST/' $f > t; cat t > $f; rm t"
    # What the user did meanwhile, and what does the same after the change.
    for before, after in [
        ("", None),
        ("echo mine > other; git add other; echo more >> other; touch own own.log", None),
        (f"f=edited; {end}", None),
        (f"f=edited; {end}; git commit -am Moved", None),
        (f"f=edited; {end}; git update-index --assume-unchanged edited", None),
        (f"f=edited; {end}; git update-index --skip-worktree edited", None),
        (f"f=renamed; {end}", f"f=moved; {end}"),
        ("git mv edited mine; git commit -m Renamed", "mv edited mine"),
        ("echo added > added; rm -r old; mkdir -p folder/empty", ""),
        ("git checkout --orphan unborn; git rm -r --cached .", ""),
    ]:
        clone = clones.after(before)
        expected = files_in(clones.after(CHANGE + (before if after is None else after)))
        paths = clones.apply(clone)
        assert files_in(clone) == expected, before
        assert before or paths == receipt.changed_paths
        assert clones.apply(clone) == ()
    assert list((clones.delegation.state / "snapshots").iterdir()) == []


def test_a_conflict_changes_nothing(cli, clones):
    clones.delegate(CHANGE)
    for script, cause in [
        ("sed 's/^line 1$/mine/' edited > t; mv t edited", "conflicts with edited"),
        ("echo mine > edited; git commit -am Moved", "conflicts with edited"),
        ("rm edited", "conflicts with edited"),
        ("echo mine >> old/deleted", "conflicts with old/deleted"),
        ("echo mine >> binary", "conflicts with binary"),
        ("git mv renamed mine", "conflicts with mine, moved"),
        ("echo mine > added", "conflicts with added"),
        ("echo mine > added; echo added > .git/info/exclude", "conflicts with added"),
        ("ln -s nowhere added", "conflicts with added"),
        ("mkdir added; touch added/own.log", "would overwrite added/own.log"),
        ("touch folder/own.log", "would overwrite folder/own.log"),
        ("touch new", "would overwrite new,"),
        ("ln -s ../tmp new", "would overwrite new,"),
        ("git status; git sparse-checkout set folder", "sparse checkout leaves out"),
    ]:
        assert cause in clones.refused(clones.after(script)), script
    assert list(cli.tmp.iterdir()) == []


def test_line_endings_filters_and_permissions_are_the_users(cli, clones):
    clones.delegate(
        "sed 's/^line 1$/first/' edited > t; mv t edited; echo two > other; echo a > new"
    )
    clone = clones.after(
        """git config core.autocrlf true; echo 'other filter=case -text' > .git/info/attributes
        git config filter.case.clean 'tr A-Z a-z'; git config filter.case.smudge 'tr a-z A-Z'
        rm edited other; git checkout .; printf 'mine\\r\\n' >> edited; chmod 600 edited"""
    )
    assert clones.apply(clone) == ("edited", "new", "other")
    text = LINES.replace("line 1\n", "first\n") + "mine\n"
    assert (clone / "edited").read_bytes() == text.replace("\n", "\r\n").encode()
    assert [(clone / name).read_bytes() for name in ("other", "new")] == [b"TWO\n", b"a\r\n"]
    assert (clone / "edited").stat().st_mode & 0o777 == 0o600
    assert clones.apply(clone) == ()


def test_a_failure_on_the_way_is_undone(cli, clones, monkeypatch):
    clones.delegate(CHANGE)
    filtered = """echo 'tool filter=f' > .git/info/attributes; git config filter.f.clean cat
    git config filter.f.required true; git config filter.f.smudge """
    assert "filter" in clones.refused(clones.after(filtered + "false"))

    clone = clones.after(filtered + "'cat; echo typed >> edited'")
    expected = files_in(clones.after("echo typed >> edited"))
    with pytest.raises(agentrun.Rejected, match="edited changed meanwhile"):
        clones.apply(clone)
    assert files_in(clone) == expected

    # No permission stops root, so the last rename is made to fail.
    clone, rename = clones.after(""), Path.rename

    def failing(source, target):
        if source.parts[-2:] == ("ready", "unlinked"):
            raise PermissionError(13, "Permission denied", str(target))
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", failing)
    assert "unlinked: Permission denied" in clones.refused(clone)


def test_the_command_completes_uncommitted_work(cli, clones):
    cli.git("worktree", "add", "--detach", linked := cli.root / "linked")
    clones.shell("echo 1 > draft; echo staged > other; git add other", linked)
    receipt = clones.delegate("echo 2 >> draft", include_uncommitted=True, repo=linked)

    def apply(*flags, cwd=linked):
        return cli.run("apply", receipt.id, "--working-tree", *flags, cwd=cwd)

    assert "takes no --sign" in apply("--sign").expect(2).stderr
    assert "takes no --branch" in apply("--branch", "b").expect(2).stderr
    clones.shell("echo later > tool", linked)
    done = apply().expect(0)
    assert done.stdout == "draft\n"
    assert done.stderr == "agentrun: the checks ran without your changes to tool; run them again\n"
    assert (linked / "draft").read_text() == "1\n2\n"
    assert cli.git("status", "--short", cwd=linked) == "M  other\n M tool\n?? draft\n"
    again = apply().expect(0)
    assert (again.stdout, again.stderr) == ("", "agentrun: your files have this change already\n")
    assert f"applied in {linked}, and not in this folder" in apply(cwd=cli.cwd).expect(0).stderr


def test_a_follow_up_adds_only_what_the_files_lack(cli, clones):
    cli.write(cli.cwd / "draft", "1\n")
    first = clones.delegate("echo 1 > other; touch dropped", include_uncommitted=True)
    clones.apply(applied := clones.after("echo mine > tool"))
    second = "echo 2 > other; rm -f dropped; cp draft later"
    assert clones.delegate(second, continues=first.id).uncommitted == ("draft",)
    expected = files_in(clones.after(f"echo mine > tool; {second}"))
    for clone in (applied, clones.after("echo mine > tool")):
        clones.apply(clone)
        assert files_in(clone) == expected
        assert clones.apply(clone) == ()
