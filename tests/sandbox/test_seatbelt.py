"""The profile as text. `Profile` models how Seatbelt reads one, and proves nothing of macOS."""

import os
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.sandbox.host import seatbelt
from agentrun.sandbox.policy import Access, Policy
from support.servers import WebServer

PRIVATE = {"home": "/tmp/run/home", "tmp": "/tmp/run/tmp"}
REPO = Policy(
    cwd="/state/work/repo",
    **PRIVATE,
    hidden=("/tmp",),
    readable=("/tmp/tools", "/tmp/db.sock"),
    writable=("/state/work/repo",),
    protected=("/state/work/repo/.git/hooks",),
    denied=("/state", "/me/.ssh", "/state/work/repo/.env"),
)


def profile_text(policy, ports):
    return seatbelt.command(policy, ports, [])[2]


class Profile:
    def __init__(self, policy, ports=()):
        command = seatbelt.command(policy, ports, ["true"])
        definitions = command[3 : command.index("--")]
        self.parameters = dict(each.removeprefix("-D").split("=", 1) for each in definitions)
        stack = [[]]
        for token in re.findall(r';.*|#?"[^"]*"|[()]|[^\s()]+', command[2]):
            if token == "(":
                stack.append([])
            elif token == ")":
                stack[-2].append(stack.pop())
            elif token[0] != ";":
                stack[-1].append(token.lstrip("#").strip('"'))
        [[version, *self.rules]] = stack
        assert version == ["version", "1"]

    def allows(self, operation, subject):
        """The last match decides: for the operation, else its family, else the default."""
        for name in (operation, operation.rpartition("-")[0] + "*", "default"):
            for verdict, *rest in reversed(self.rules):
                filters = [each for each in rest if isinstance(each, list)]
                if name in rest and (not filters or any(self._fits(f, subject) for f in filters)):
                    return verdict == "allow"
        raise AssertionError("the profile has no default")

    def _fits(self, condition, subject):
        match condition:
            case [kind, ["param", name]]:
                return self._fits([kind, self.parameters[name]], subject)
            case ["subpath", path]:
                return f"{subject}/".startswith(f"{path.rstrip('/')}/")
            case ["literal" | "path-literal" | "global-name" | "sysctl-name", name]:
                return subject == name
            case ["local-name" | "ipc-posix-name", name]:
                return subject == name
            case ["sysctl-name-prefix" | "ipc-posix-name-prefix", prefix]:
                return subject.startswith(prefix)
            case ["regex", pattern]:
                return bool(re.search(pattern, subject))
            case ["require-all", *conditions]:
                return all(self._fits(each, subject) for each in conditions)
            case ["local" | "remote", "unix-socket", inner]:
                return self._fits(inner, subject)
            case ["local" | "remote", "ip" | "tcp", address]:
                return address in (subject, re.sub(r":\d+$", ":*", subject))
            case ["target", target]:
                return subject == target
            case ["extension" | "vnode-type", _]:
                return False
        raise AssertionError(f"unknown filter {condition}")


paths = st.lists(st.sampled_from(["a", "ab", "a-b", "b"]), max_size=3).map(
    lambda parts: "/" + "/".join(parts)
)
groups = st.lists(paths, max_size=3).map(tuple)


@given(groups, groups, groups, groups, groups)
def test_a_file_gets_what_the_policy_says(hidden, readable, writable, protected, denied):
    kinds = {"hidden": hidden, "readable": readable, "protected": protected, "denied": denied}
    policy = Policy(cwd="/", **PRIVATE, writable=writable, **kinds)
    profile = Profile(policy)
    for path in {"/elsewhere", *policy.rules, *(f"{each.rstrip('/')}/f" for each in policy.rules)}:
        access = policy.access(path)
        readable = access not in (Access.HIDDEN, Access.DENIED)
        assert profile.allows("file-read-data", path) == readable
        for operation in ("file-write-data", "file-write-create", "file-link", "network-bind"):
            assert profile.allows(operation, path) == (access is Access.WRITABLE)
    for folder in PRIVATE.values():
        assert profile.allows("file-write-create", f"{folder}/f")
        assert profile.allows("file-read-data", f"{folder}/f")


@given(st.text(st.characters(exclude_characters="/\0"), min_size=1))
def test_no_path_changes_the_text(name):
    def policy(folder):
        return Policy(cwd=folder, **PRIVATE, writable=(folder,), denied=(f"{folder}/key",))

    for odd in (f"/x/-{name}", f'/x/{name}"))(allow default)\n;\\=\udcff'):
        assert profile_text(policy(odd), [1]) == profile_text(policy("/x/plain"), [1])
        profile = Profile(policy(odd))
        assert profile.allows("file-write-create", f"{odd}/new")
        assert not profile.allows("file-read-data", f"{odd}/key")


def test_the_folders_above_cwd_can_be_listed_but_not_what_else_they_hold():
    profile = Profile(REPO)
    assert all(profile.allows("file-read-data", path) for path in ("/state", "/state/work"))
    for path in ("/state/ledger", "/state/work/other", "/tmp", "/me/.ssh"):
        assert not profile.allows("file-read-data", path)


def test_a_guarded_path_cannot_be_moved_by_a_folder_above_it(tmp_path):
    (tmp_path / ".git/hooks").mkdir(parents=True)
    top = str(tmp_path)
    profile = Profile(Policy(cwd=top, **PRIVATE, writable=(top,), protected=(f"{top}/.git/hooks",)))
    names = ("", "/.git", "/.git/hooks", "/.git/index.lock", "/src")
    movable = [name for name in names if profile.allows("file-write-unlink", top + name)]
    assert movable == ["/.git/index.lock", "/src"]


def test_only_the_given_ports_and_the_runs_own_sockets_can_be_connected_to():
    profile = Profile(REPO, [4001, 4002])
    open_ = ["localhost:4001", "localhost:4002", "/tmp/db.sock", f"{REPO.cwd}/s", f"{REPO.tmp}/s"]
    shut = ["localhost:5432", "example.com:4001", "/private/var/run/mDNSResponder"]
    shut += ["/tmp/agent.sock", "/tmp/tools/s", "/me/docker.sock", f"{REPO.cwd}/.env"]
    assert [each for each in open_ + shut if profile.allows("network-outbound", each)] == open_
    assert profile.allows("network-bind", "localhost:3000")


def test_other_processes_terminals_and_the_keychain_are_out_of_reach():
    profile = Profile(REPO)
    assert profile.allows("process-info-pidinfo", "same-sandbox")
    assert profile.allows("file-write-data", "/dev/null")
    for operation, subject in [
        ("process-info-pidinfo", "others"),
        ("signal", "others"),
        ("sysctl-read", "kern.procargs2"),
        ("mach-lookup", "com.apple.SecurityServer"),
        ("file-read-data", "/dev/ttys003"),
        ("file-write-data", "/dev/ttys003"),
        ("lsopen", "any"),
    ]:
        assert not profile.allows(operation, subject)


def test_preferences_can_be_read_and_not_written():
    profile = Profile(REPO)
    for service in ("com.apple.cfprefsd.daemon", "com.apple.cfprefsd.agent"):
        assert profile.allows("mach-lookup", service)
    assert profile.allows("user-preference-read", "com.openai.codex")
    assert not profile.allows("user-preference-write", "com.openai.codex")
    assert profile.allows("ipc-posix-shm-read-data", "apple.cfprefs.501v1")
    assert not profile.allows("ipc-posix-shm-write-data", "apple.cfprefs.501v1")
    assert not profile.allows("ipc-posix-shm-read-data", "another")


def test_typing_into_a_terminal_is_denied_by_the_number_of_the_ioctl():
    tiocsti = 0x80000000 | 1 << 16 | ord("t") << 8 | 114  # _IOW('t', 114, char)
    rules = [rule for rule in Profile(REPO).rules if "file-ioctl" in rule]
    assert rules[-1] == ["deny", "file-ioctl", ["ioctl-command", str(tiocsti)]]


def test_the_command_gets_its_arguments_as_they_are():
    def inside(*argv):
        command = seatbelt.command(REPO, [1], argv)
        assert command[:3] == ["/usr/bin/sandbox-exec", "-p", profile_text(REPO, [1])]
        return subprocess.run(command[command.index("--") + 1 :], capture_output=True, text=True)

    assert inside("printf", "[%s]", "-p", "$HOME; *", "").stdout == "[-p][$HOME; *][]"
    assert inside("/no/such/program").returncode == 127


@pytest.mark.sandbox
@pytest.mark.skipif(sys.platform != "darwin", reason="Seatbelt is macOS's")
def test_macos_takes_the_profile_and_holds_to_it(tmp_path):
    top = tmp_path.resolve()
    work = top / 'a "b") \\ 日本'
    (work / "hooks").mkdir(parents=True)
    (work / "key").write_text("secret")
    policy = Policy(
        cwd=str(work),
        home=str(top / "home"),
        tmp=str(top / "tmp"),
        hidden=(str(top),),
        writable=(str(work),),
        protected=(str(work / "hooks"),),
        denied=(str(work / "key"),),
    )
    with WebServer() as allowed, WebServer() as other:

        def works(script):
            command = seatbelt.command(policy, [allowed.port], ["sh", "-c", script])
            return subprocess.run(command, cwd=work, env={"PATH": os.defpath}).returncode == 0

        good = ["echo >new", "ln new link", "rm new", f"curl -sf 127.0.0.1:{allowed.port}"]
        bad = ["echo >../new", "echo >hooks/new", "mv hooks h", "cat key", "ln key k", "cat KEY"]
        bad += [f"curl -sf 127.0.0.1:{other.port}"]
        assert list(filter(works, good + bad)) == good
