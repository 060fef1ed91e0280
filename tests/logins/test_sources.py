"""Where a login is read from: the keychain, a file being written, a variable and its copies."""

import os
import threading

import pytest

from agentrun.errors import Rejected
from agentrun.runner.auth.logins.lookup import find_login
from agentrun.runner.auth.logins.storage import LoginStorage
from logins.kinds import CLAUDE, CODEX, files_in
from support.clis import RUNTIMES

STORE = RUNTIMES["codex"].login


def given(cli, body, **more):
    return find_login(STORE, STORE.logins(), cli.env | {"AGENTRUN_CODEX_AUTH": body, **more})


def rotate(found, account):
    """What a refresh does."""
    place = found.source.prepare_refresh(found.source.read())
    assert account.exchange(found.source.read().refresh)[0] == 200
    with open(place.file, "w") as file:
        file.write(CODEX.body(account))
    return place


def test_a_variable_stays_off_the_disk_until_it_is_refreshed(cli):
    account = CODEX.account()
    CODEX.log_in(cli)
    before = files_in(cli.home)
    found = given(cli, f"\ufeff{CODEX.body(account)}\r\n")
    assert (found.origin, found.token.access) == ("AGENTRUN_CODEX_AUTH", account.access)
    assert given(cli, f"'{CODEX.body(account)}'\n").token.access == account.access
    assert files_in(cli.home) == before


def test_old_and_new_values_of_a_variable_lead_to_one_copy(cli):
    account, bodies, places = CODEX.account(), [], set()
    for using in (0, 0, 2, 1, 3):
        bodies.append(CODEX.body(account))
        places.add(rotate(given(cli, bodies[using]), account))
    assert len(places) == 1 and account.replays == 0
    assert {given(cli, body).token.access for body in bodies} == {account.access}


def test_a_variable_that_was_copied_from_the_file_is_refreshed_in_the_file(cli):
    account = CODEX.log_in(cli)
    body = CODEX.body(account)
    for _ in range(2):
        place = rotate(given(cli, body, CI="true"), account)
        assert place == LoginStorage(str(cli.home / CODEX.file))
    os.unlink(place.file)  # the user logs out
    with pytest.raises(Rejected, match="is gone"):
        rotate(given(cli, body), account)
    assert not os.path.exists(place.file)


def test_in_ci_a_variable_is_refreshed_only_in_a_state_dir_that_was_named(cli):
    account = CODEX.account()
    with pytest.raises(Rejected, match="set AGENTRUN_STATE_DIR"):
        rotate(given(cli, CODEX.body(account), CI="1"), account)
    named = given(cli, CODEX.body(account), CI="1", AGENTRUN_STATE_DIR=str(cli.root / "kept"))
    assert rotate(named, account).file.startswith(f"{cli.root}/kept/logins/")


def test_a_file_that_is_being_written_is_read_again(cli):
    file = cli.root / "auth.json"
    file.write_text('{"a": ')
    threading.Timer(0.01, file.write_text, ['{"a": 1}']).start()
    assert LoginStorage(str(file)).read(STORE) == {"a": 1}


@pytest.mark.parametrize(
    ("answer", "read"),
    [
        ("""echo '{"in": "keychain"}'""", {"in": "keychain"}),
        ("echo " + '{"in": "schlüssel"}'.encode().hex(), {"in": "schlüssel"}),
        ("exit 44", {"in": "file"}),
        ("exit 36", {"in": "file"}),
    ],
)
def test_the_keychain_overrides_the_file(cli, answer, read):
    file = cli.write("auth.json", '{"in": "file"}')
    security = cli.program("security", f'[ "$1" = -w ] || exit 1\n{answer}')
    assert LoginStorage(str(file), None, [os.fspath(security)]).read(STORE) == read


def test_a_locked_keychain_is_distinguished_from_an_empty_one(cli):
    assert LoginStorage("/none", None, ["/bin/sh", "-c", "exit 44"]).read(STORE) == {}
    with pytest.raises(Rejected, match="unlock-keychain"):
        LoginStorage("/none", None, ["/bin/sh", "-c", "exit 36"]).read(STORE)


def test_claude_s_keychain_item_is_named_for_a_moved_folder():
    login = RUNTIMES[CLAUDE.runtime].login.logins()[0]
    assert login.keychain_item(None) == "Claude Code-credentials"
    assert login.keychain_item("/home/me/.claude") == "Claude Code-credentials-cb67f5c9"
    assert login.keychain_item("/e\u0301") == login.keychain_item("/\u00e9")
