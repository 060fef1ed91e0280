"""A follow-up updates the same pull request, and keeps what people have done to it."""

import shutil

import pytest

import agentrun
from publishing.forges import GitHub, GitLab


@pytest.mark.parametrize("forge", [GitHub, GitLab], indirect=True)
def test_a_follow_up_replaces_the_commit_and_the_receipt_but_no_person_s_text(site, forge):
    first = site.delegate()
    opened = agentrun.publish(first.id, branch="mine")
    (pull,) = forge.pulls
    pull.title, pull.body = "My title", f"Above\n{pull.body}\nBelow".replace("\n", "\r\n")
    second = site.follow_up(first, "echo 3 > more")

    updated = agentrun.publish(second.id)

    assert (updated.status, updated.url, len(forge.pulls)) == ("updated", opened.url, 1)
    assert site.git("rev-list", "main..mine") == second.transport_commit
    assert (pull.title, pull.draft) == ("My title", True)
    assert pull.body.startswith("Above") and pull.body.endswith("Below")
    assert pull.body.count("### agentrun") == 1 and f"`{second.id}`" in pull.body

    writes, older = len(forge.writes()), agentrun.publish(first.id)
    assert older.status == "unchanged" and second.id in older.reason
    assert len(forge.writes()) == writes


def test_a_person_s_commits_stay_under_each_follow_up_and_a_conflict_changes_nothing(site, forge):
    first = site.delegate("seq 20 > list")
    branch = agentrun.publish(first.id).branch
    lines = ["one", *map(str, range(2, 21))]
    theirs = site.push_as_person(branch, {"list": "\n".join(lines) + "\n"})
    assert agentrun.publish(first.id).commit == theirs == site.git("rev-parse", branch)

    second = site.follow_up(first, "sed -i s/^3$/three/ list")
    third = site.follow_up(second, "printf '\\0\\377' > binary")
    for receipt in (second, third):
        assert "the checks ran without them" in agentrun.publish(receipt.id).warnings[0]

    assert site.git("rev-parse", f"{branch}~2") == theirs
    assert site.git("show", f"{branch}:list").split()[:4] == ["one", "2", "three", "4"]
    assert site.git("cat-file", "-s", f"{branch}:binary") == "2"
    assert "the checks ran without them" in forge.pulls[0].body
    assert agentrun.publish(third.id).status == "unchanged"

    fourth = site.follow_up(third, "sed -i s/^1$/uno/ list")
    assert f"conflicts with the commits added to {branch} (list)" in site.rejection(fourth.id)


@pytest.mark.parametrize("files", [{"own": "x"}, {}], ids=["files", "message"])
@pytest.mark.interop
def test_a_commit_that_a_person_amended_is_theirs(site, files):
    first = site.delegate()
    branch = agentrun.publish(first.id).branch
    message = site.git("log", "-1", "--format=%B", branch)
    amended = site.push_as_person(branch, files, "--amend", "-m", "My " * (not files) + message)
    agentrun.publish(site.follow_up(first, "echo 3 > more").id)
    assert site.git("rev-parse", f"{branch}^") == amended


def test_a_commit_that_arrives_during_the_push_is_kept(site, forge):
    first = site.delegate()
    branch = agentrun.publish(first.id).branch
    second, theirs = site.follow_up(first, "echo 3 > more"), []

    def push_first(request):
        if request.query.get("service") == "git-receive-pack" and not theirs:
            theirs.append(site.push_as_person(branch, {"own": "x"}))

    forge.intercept = push_first
    assert agentrun.publish(second.id).status == "updated"
    assert [site.git("rev-parse", f"{branch}^")] == theirs


def test_a_follow_up_is_refused_after_a_merge_or_without_the_earlier_record(site, forge):
    first = site.delegate()
    agentrun.publish(first.id)
    second = site.follow_up(first, "echo 3 > more")
    forge.pulls[0].state = "merged"
    assert "was merged without this result" in site.rejection(second.id)
    forge.pulls[0].state = "open"
    shutil.rmtree(site.delegation.state / "delegations" / first.id)
    assert f"delegation {first.id} was removed" in site.rejection(second.id)
