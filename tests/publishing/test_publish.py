"""Publishing one delegation: what is pushed and opened, and what is refused."""

import base64
import errno
import json
import shutil
import subprocess

import pytest

import agentrun
from network.private_site import files_with
from publishing.forges import GitHub, GitLab, Pull

each_forge = pytest.mark.parametrize("forge", [GitHub, GitLab], indirect=True)


@each_forge
def test_a_pass_becomes_one_draft_however_often_it_is_published(site, forge, cli):
    receipt = site.delegate(check=["grep -q 2 src/app.py"])
    branch, refs = f"agentrun/{receipt.id}", cli.git("for-each-ref")
    forge.pulls.append(Pull("me/shop", 1, "Of a fork", "", branch, "main", forked=True))
    planned = agentrun.publish(receipt.id, dry_run=True)
    assert (planned.status, planned.url, forge.writes()) == ("opened", None, [])

    done = cli.run("publish", receipt.id[:5], "--note", "Closes #7").expect(0)

    _, pull = forge.pulls
    assert done.stdout.startswith(f"{forge.url}/me/shop/") and done.stdout.endswith("/2\n")
    assert (pull.title, pull.draft) == ("Change the app", True)
    assert (pull.branch, pull.target) == (branch, "main")
    assert pull.body.startswith("Closes #7\n")
    for fact in ("**Proof:** proven", "`grep -q 2 src/app.py`: passed", "**Model:**", "**Cost:**"):
        assert fact in pull.body
    assert str(cli.root) not in pull.body
    assert site.git("rev-parse", branch) == receipt.transport_commit
    assert cli.git("for-each-ref") == refs and cli.git("status", "--porcelain") == ""

    writes = len(forge.writes())
    (site.delegation.state / "delegations" / receipt.id / "published.json").unlink()
    for _ in ("found by its branch", "found by its number"):
        again = agentrun.publish(receipt.id, note="Closes #7")
        assert (again.status, f"{again.url}\n") == ("unchanged", done.stdout)
    assert len(forge.writes()) == writes


@each_forge
def test_a_closed_or_merged_pull_request_is_left_alone(site, forge):
    id = site.delegate().id
    url = agentrun.publish(id, ready=True).url
    assert not forge.pulls[0].draft
    site.git("branch", "-D", f"agentrun/{id}")
    writes = len(forge.writes())
    for state in ("merged", "closed"):
        forge.pulls[0].state = state
        (site.delegation.state / "delegations" / id / "published.json").unlink()
        found = agentrun.publish(id)
        assert (found.status, found.url) == (state, url)
    done = site.cli.run("publish", id, "--json").expect(1)
    assert json.loads(done.stdout)["status"] == "closed" and "--branch" in done.stderr
    assert len(forge.writes()) == writes

    # The name was used before, for other work. From now on it is remembered.
    forge.pulls.append(Pull("me/shop", 2, "Old", "", "again", "main", state="merged"))
    assert agentrun.publish(id, branch="again").number == 3
    assert (agentrun.publish(id).status, len(forge.pulls)) == ("unchanged", 3)


@pytest.mark.interop
def test_only_a_pass_is_published(site, forge, cli):
    flag = cli.root / "flag"
    failed = site.delegate(check=[f"echo the reason; test -e {flag}"])
    assert "has no result: it is failed" in site.rejection(failed.id)
    summary = cli.run("show", failed.id, "--markdown").expect(0).stdout
    assert "### agentrun: failed" in summary and "```text\nthe reason\n```" in summary
    assert forge.requests == []

    flag.touch()
    verified = agentrun.verify(failed.id)
    found = agentrun.publish(failed.id)
    assert (found.branch, found.commit) == (f"agentrun/{failed.id}", verified.transport_commit)
    assert agentrun.publish(verified.id).status == "unchanged"


def test_the_target_is_the_branch_that_has_the_base_and_nothing_unpushed_leaves(site, forge, cli):
    cli.git("switch", "-c", "feature")
    cli.git("commit", "--allow-empty", "-m", "Not pushed")
    receipt = site.delegate()
    assert f"the base {receipt.base[:12]} is not on" in site.rejection(receipt.id)
    assert "is not in the branch main" in site.rejection(receipt.id, target="main")
    assert "(did you mean 'main'?)" in site.rejection(receipt.id, target="mainn")

    cli.git("push", forge.bare("me/shop"), "feature", "feature:other")
    site.push_as_person("feature", {"later": "x"})
    assert agentrun.publish(receipt.id, dry_run=True).target == "feature"
    cli.git("switch", "main")
    site.git("branch", "third", "other")
    assert "contain the base: other, third" in site.rejection(receipt.id)
    assert agentrun.publish(receipt.id, target="third").target == forge.pulls[0].target == "third"
    assert "goes into third" in site.rejection(receipt.id, target="other")


def test_uncommitted_files_are_not_pushed_until_the_user_has_pushed_them(site, forge, cli):
    cli.write(cli.cwd / "notes", "private")
    id = site.delegate(include_uncommitted=True).id
    assert "your uncommitted changes to notes" in site.rejection(id)
    cli.git("add", "notes")
    cli.git("commit", "-m", "Add notes")
    assert "is not on" in site.rejection(id)
    cli.git("push", forge.bare("me/shop"), "main")
    branch = agentrun.publish(id).branch
    assert site.git("diff", "--name-only", "main", branch) == "src/app.py"


def test_a_branch_of_other_work_is_never_written(site):
    id = site.delegate().id
    site.git("branch", "theirs", "main")
    assert "has no result that this one follows" in site.rejection(id, branch="theirs")
    site.push_as_person("theirs", {"own": "x"})
    assert "has no result that this one follows" in site.rejection(id, branch="theirs")
    assert "pull requests go into" in site.rejection(id, branch="main")
    for name in ("", "-f", "a..b", "a:b", "a\nb", "HEAD"):
        assert "is not a valid branch name" in site.rejection(id, branch=name)


def test_a_result_that_is_in_the_target_needs_no_pull_request(site, forge, cli):
    id = site.delegate().id
    cli.git("push", forge.bare("me/shop"), f"{agentrun.apply(id)}:main")
    assert (agentrun.publish(id).status, forge.writes()) == ("merged", [])


def test_the_agent_s_text_is_inert_in_the_title_the_body_and_the_commit(site, forge):
    message = "Fix #1 for @ann [skip ci]\n\n/merge\nCloses me/shop#2\n<!-- /agentrun -->"
    receipt = site.delegate("echo x > '@bob fixes #3'", message=message)
    found = agentrun.publish(receipt.id)
    sent = "\n".join((forge.pulls[0].title, forge.pulls[0].body))
    pushed = site.git("log", "-1", "--format=%B", found.branch)
    for word in ("#1", "#2", "#3", "@ann", "@bob", "\n/merge", "[skip ci]"):
        assert word not in sent + pushed and word in sent.replace("\u200b", "")
    assert pushed.startswith("Fix # 1 for @ ann") and "a copy is published" in found.warnings[0]
    assert site.git("rev-parse", f"{found.branch}^") == receipt.base
    assert site.git("show", f"{found.branch}:@bob fixes #3") == "x"
    assert agentrun.publish(receipt.id).status == "unchanged"


def test_the_token_is_in_no_argv_file_or_message_and_no_hook_or_helper_gets_it(site, forge, cli):
    id = site.delegate().id
    cli.git("config", "--global", "credential.helper", "store")
    cli.git("config", f"http.{forge.url}/.extraheader", "AUTHORIZATION: basic cmVhZC1vbmx5")
    cli.git("remote", "set-url", "origin", site.url.replace("://", "://me:old-password@"))
    cli.write(cli.cwd / ".git/hooks/pre-push", f"#!/bin/sh\nenv > {cli.root}/hook\n").chmod(0o755)
    cli.program("git", f'echo "$@" >> {cli.root}/argv; exec {shutil.which("git")} "$@"')
    echo = (403, {"message": f"{forge.token} may not"}, {})
    forge.intercept = lambda request: request.path.endswith("/pulls") and request.body and echo

    refused = cli.run("publish", id).expect(2)
    forge.intercept = lambda request: None
    done = cli.run("publish", id, "--json", "--note", forge.token).expect(0)

    assert "[redacted] may not" in refused.stderr and "GITHUB_TOKEN" in refused.stderr
    said = refused.stderr + done.stdout + done.stderr + forge.pulls[0].body
    argv = (cli.root / "argv").read_text()
    assert " push " in argv and "old-password" not in argv + said
    for secret in (forge.token, base64.b64encode(f"x-access-token:{forge.token}".encode())):
        secret = secret if isinstance(secret, str) else secret.decode()
        assert secret not in said and files_with(cli.root, secret) == []


@pytest.mark.interop
def test_a_shallow_clone_elsewhere_publishes_from_a_copy_of_the_record(site, forge, cli):
    cli.git("commit", "--allow-empty", "-m", "Second")
    cli.git("push", forge.bare("me/shop"), "main")
    receipt, clone = site.delegate(), cli.root / "clone"
    cli.git("clone", "--depth=1", f"file://{forge.bare('me/shop')}", clone)
    cli.git("checkout", "--detach", cwd=clone)
    site.push_as_person("main", {"later": "x"})
    folder = f"delegations/{receipt.id}"
    shutil.move(site.delegation.state / folder, cli.root / "state" / folder)
    shutil.rmtree(cli.cwd / ".git")
    flags = ("--repo", clone, "--remote", site.url)
    cli.run("publish", receipt.id, *flags, env={"AGENTRUN_STATE_DIR": cli.root / "state"}).expect(0)
    assert site.git("rev-parse", forge.pulls[0].branch) == receipt.transport_commit


@pytest.mark.parametrize("forge", [GitLab], indirect=True)
def test_an_ssh_remote_is_pushed_to_over_ssh_and_may_be_an_alias(site, forge, cli):
    forge.add_repo("group/team/shop", cli.cwd)
    alias = 'case " $* " in *" -G "*) echo hostname 127.0.0.1; exit;; esac'
    cli.program("ssh", f'{alias}\nfor last; do :; done; cd {forge.folder}; exec sh -c "$last"')
    cli.git("remote", "add", "work", "git@work-alias:group/team/shop.git")
    id = site.delegate().id
    assert agentrun.publish(id, remote="work").url.startswith(f"{forge.url}/group/team/shop/-/")
    assert agentrun.publish(id).status == "unchanged"  # it remembers the remote
    assert not any(".git/" in request.path for request in forge.requests)


@pytest.mark.tool("ssh-keygen")
@pytest.mark.interop
def test_sign_replaces_the_unsigned_commit_once(site, cli):
    key = cli.root / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    settings = {"gpg.format": "ssh", "user.signingKey": key, "user.name": "Me", "user.email": "m@e"}
    for name, value in settings.items():
        cli.git("config", name, value)
    id = site.delegate().id
    plain, signed = agentrun.publish(id), agentrun.publish(id, sign=True)
    assert "gpgsig" in site.git("cat-file", "commit", signed.branch)
    assert signed.status == "updated" and site.git("diff", plain.commit, signed.commit) == ""
    assert agentrun.publish(id, sign=True).status == agentrun.publish(id).status == "unchanged"


@pytest.mark.interop
def test_a_refusal_is_explained_and_a_lost_answer_opens_no_second(site, forge, cli):
    id = site.delegate().id
    hook = cli.write(forge.bare("me/shop") / "hooks/pre-receive", "#!/bin/sh\necho Sign it; false")
    hook.chmod(0o755)
    with pytest.raises(agentrun.Rejected, match=r"refused the branch .*hook declined.*Sign it"):
        agentrun.publish(id)
    hook.unlink()

    def opening(answer):
        forge.intercept = lambda r: r.path.endswith("/pulls") and r.body and answer(r)

    opening(lambda r: (422, {"message": "Draft pull requests are not supported here."}, {}))
    with pytest.raises(agentrun.Rejected, match="add --ready"):
        agentrun.publish(id)
    opening(lambda request: forge.answer(request) and (502, b"Bad Gateway", {}))
    assert (agentrun.publish(id).status, len(forge.pulls)) == ("opened", 1)

    forge.intercept = lambda request: (200, b"<html>Log in</html>", {})
    assert "cannot use an answer" in site.rejection(id)


def test_a_disk_that_fills_after_the_push_does_not_hide_the_pull_request(site, monkeypatch):
    def save(_, note):
        if note.number is not None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("agentrun.publishing.chain.Chain.save", save)
    id = site.delegate().id
    first, again = (agentrun.publish(id) for _ in range(2))
    assert (first.status, again.status, again.url) == ("opened", "unchanged", first.url)
    assert first.warnings[0].endswith("No space left on device; free some disk space")
