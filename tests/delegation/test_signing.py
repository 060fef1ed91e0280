"""`apply --sign`, with real gpg and ssh keys."""

import subprocess
import tempfile

import pytest

import agentrun
from support.terminal import Terminal

SAME = "--format=%T %P %an %ae %ad%n%B"


@pytest.fixture
def signer(cli, delegation):
    cli.write(cli.home / ".gitconfig", "[user]\nname = Signer\nemail = signer@example.com\n")


@pytest.fixture
def gpg_key(cli, signer):
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # a socket's path must be short
        cli.env["GNUPGHOME"] = home
        key = ["--passphrase", "", "--quick-generate-key", "Signer <signer@example.com>", "ed25519"]
        try:
            subprocess.run(["gpg", "--batch", "--quiet", *key], env=cli.env, check=True)
            yield
        finally:
            subprocess.run(["gpgconf", "--kill", "gpg-agent"], env=cli.env, check=True)


def ssh_key(cli, passphrase=""):
    key = cli.root / "key"
    command = ["ssh-keygen", "-q", "-t", "ed25519", "-a", "1", "-N", passphrase, "-f", key]
    subprocess.run(command, env=cli.env, check=True)
    allowed = cli.write("allowed", f"signer@example.com {key.with_suffix('.pub').read_text()}")
    cli.git("config", "gpg.format", "ssh")
    cli.git("config", "user.signingKey", key)
    cli.git("config", "gpg.ssh.allowedSignersFile", allowed)


def signatures(cli, branch):
    return cli.git("log", "--format=%G? %GS", f"HEAD..{branch}").splitlines()


@pytest.mark.tool("gpg")
def test_gpg_signs_the_checked_tree_once(cli, delegation, gpg_key):
    receipt = delegation.delegate("touch new", "--message", "Größe\n\n# Kept, as is.")
    cli.git("config", "i18n.commitEncoding", "ISO-8859-1")
    branch = cli.run("apply", receipt["id"], "--sign").expect(0).stdout.strip()
    cli.git("config", "--unset", "i18n.commitEncoding")
    assert signatures(cli, branch) == ["G Signer <signer@example.com>"]
    assert cli.git("log", SAME, branch) == cli.git("log", SAME, receipt["transport_commit"])
    signed = cli.git("rev-parse", branch)
    for flags in (["--sign"], []):
        cli.run("apply", receipt["id"], *flags).expect(0)
    assert cli.git("rev-parse", branch) == signed


@pytest.mark.tool("ssh-keygen")
def test_ssh_replaces_only_the_unsigned_result(cli, delegation, signer, as_user):
    cli.write(cli.cwd / "draft", "mine\n")
    receipt = delegation.delegate("touch new", "--include-uncommitted")
    id, branch = receipt["id"], agentrun.apply(receipt["id"])
    cli.git("branch", "taken")
    cli.git("config", "gpg.format", "ssh")
    for name in (branch, "fresh"):
        with pytest.raises(agentrun.Rejected, match=r"cannot sign the commit: .*signingkey"):
            agentrun.apply(id, branch=name, sign=True)
    assert cli.git("branch", "--list", "fresh") == ""
    ssh_key(cli)
    with pytest.raises(agentrun.Rejected, match="exists"):
        agentrun.apply(id, branch="taken", sign=True)
    cli.git("worktree", "add", cli.root / "linked", branch)
    with pytest.raises(agentrun.Rejected, match="is checked out"):
        agentrun.apply(id, sign=True)
    assert cli.git("rev-parse", branch).strip() == receipt["transport_commit"]
    cli.git("worktree", "remove", cli.root / "linked")

    assert agentrun.apply(id, sign=True) == branch
    assert signatures(cli, branch) == ["G signer@example.com"] * 2
    assert delegation.tree(branch) == delegation.tree(receipt["transport_commit"])


@pytest.mark.tool("ssh-keygen")
def test_a_passphrase_is_asked_for_on_the_terminal(cli, delegation, signer):
    ssh_key(cli, "made-up words")
    id = delegation.delegate("touch new")["id"]
    with Terminal(cli, "apply", id, "--sign") as terminal:
        terminal.wait_for("passphrase")
        terminal.type("made-up words\n")
        terminal.wait_for("created the branch")
    assert signatures(cli, f"agentrun/{id}") == ["G signer@example.com"]
