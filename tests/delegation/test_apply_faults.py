"""`apply --working-tree` and `--include-uncommitted` through kills and on a full disk."""

import itertools
import os
import signal
from pathlib import Path

import pytest

import agentrun
from delegation.test_apply_files import CHANGE, clones, files_in  # noqa: F401
from support.disk import on_small_disk
from support.harness import wait_for

# ruff: noqa: F811

OWN_EDITS = "echo mine >> edited; echo MINE >> renamed"


def killed_at_rename(number, clones, clone):
    """Apply in a fork that dies before this rename. Return whether it got that far."""
    if not (child := os.fork()):
        try:
            count, rename = itertools.count(1), Path.rename

            def dying(source, target):
                if next(count) == number:
                    os.kill(os.getpid(), signal.SIGKILL)
                return rename(source, target)

            Path.rename = dying
            clones.apply(clone)
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


@pytest.mark.slow
def test_a_repeat_finishes_what_a_kill_has_left_at_several_steps(cli, clones):
    clones.delegate(CHANGE)
    expected = files_in(clones.after(CHANGE + OWN_EDITS.replace("renamed", "moved")))
    for number in itertools.count(1, 4):
        if not killed_at_rename(number, clones, clone := clones.after(OWN_EDITS)):
            break
        clones.apply(clone)
        assert files_in(clone) == expected, number
    assert number > 15

    record = clones.delegation.state / "delegations" / clones.receipt.id
    draft = cli.write(record / ".applied.json.0123456789abcdef", "{")
    assert "snapshots/tmp" in cli.run("gc").expect(0).stdout and not draft.exists()
    assert list((clones.delegation.state / "snapshots").iterdir()) == []


def test_an_unfinished_checkout_is_not_delegated_and_a_repeat_replaces_no_later_work(clones):
    id = clones.delegate(CHANGE).id
    clone = clones.after(OWN_EDITS)
    assert killed_at_rename(5, clones, clone)
    unfinished = f"`agentrun apply {id} --working-tree` has not finished"
    with pytest.raises(agentrun.Rejected, match=unfinished):
        clones.delegate("true", repo=clone, include_uncommitted=True)

    (clone / "edited").write_text("Typed again.\n")
    assert unfinished in clones.refused(clone)
    assert (clone / f".agentrun-apply-{id}/old/edited").read_text().endswith("mine\n")


def test_sigterm_leaves_no_temporary_folder(cli, clones):
    id = clones.delegate("echo new > added").id
    smudge = f"touch {cli.root}/reached; until [ -e {cli.root}/go ]; do sleep 0.05; done"
    clone = clones.after(
        f"echo 'added filter=f' > .git/info/attributes; git config filter.f.smudge '{smudge}'"
    )
    before, process = files_in(clone), cli.start("apply", id, "--working-tree", "--repo", clone)
    wait_for((cli.root / "reached").exists, "the filter")
    process.terminate()
    code = process.wait()
    (cli.root / "go").touch()
    assert (code, files_in(clone)) == (143, before)
    assert list((clones.delegation.state / "snapshots").iterdir()) == []


def test_a_folder_that_no_apply_has_left_moves_no_file(cli, clones):
    folder = f".agentrun-apply-{clones.delegate('echo new > added').id}"
    outside = cli.write("outside/ready/added", "Private.\n")
    for script in [
        f"mkdir -p {folder}/ready/.git/hooks; touch {folder}/ready/.git/hooks/pre-commit",
        f"mkdir {folder}; ln -s {outside.parent} {folder}/ready",
        f"ln -s {outside.parents[1]} {folder}",
    ]:
        assert "has not finished" in clones.refused(clones.after(script)), script
    assert outside.exists()


@pytest.mark.sandbox
@pytest.mark.tool("bwrap")
def test_a_full_disk_is_named_where_git_does_not_name_it(cli, clones):
    id = clones.delegate("yes | head -c 900000 > large").id
    small = cli.folder("small")
    prefix = on_small_disk(small, 512, before=f"cp -R . {small}")
    done = cli.run("apply", id, "--working-tree", "--repo", small, prefix=prefix).expect(2)
    assert done.stderr.endswith(f"; the disk of {small} is full, so free some space\n")
