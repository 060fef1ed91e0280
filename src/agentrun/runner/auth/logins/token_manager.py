"""Supplies a valid access token for as long as one run uses a login.

The gateway asks for the token before each call. For a direct login, the access token is written to
the private HOME instead, and written again whenever any process has refreshed the login.
"""

import json
import mmap
import os
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from agentrun._base.cancel import Flag
from agentrun._base.paths import which, within_any
from agentrun.errors import Rejected, reject_os_error
from agentrun.gateway.spec import Credential
from agentrun.plugin.login import REFRESHING, Token
from agentrun.redact import MIN_LENGTH
from agentrun.runner.auth.logins.lookup import FoundLogin
from agentrun.runner.auth.logins.renewal import STEP_S, Renewal
from agentrun.runner.auth.logins.storage import LoginStorage
from agentrun.runner.setup.toolchains import toolchain_variables

if TYPE_CHECKING:
    from agentrun.runner.prepare import PreparedRun

_POLL_S = 0.25
_KEYCHAIN_POLL_S = 2.0
_NEAR_EXPIRY_S = 310.0
#: Follows no link.
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
#: A container may end with the run, so the run waits this long for a refresh to be saved.
_LAST_WAIT_S = 30.0
_OWN_VARIABLES = ("HOME", "USER", "LOGNAME", "LANG")
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_CA_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS")


class TokenManager:
    """The constructor gets a valid token or raises `Rejected`. The run's `cleanup` closes it."""

    def __init__(self, run: "PreparedRun", found: FoundLogin, cancel: Flag) -> None:
        self._run, self._found, self._cancel = run, found, cancel
        self._warn: Callable[[str], None] = run.warnings.append
        self._warned: set[str] = set()
        self._secrets = {found.token.access}
        self._closing = threading.Event()
        self._token = found.token
        self._renewal: Renewal | None = None
        if not (found.source and found.login.write):
            return
        self._renewal = Renewal(
            found, found.source, self._refresh, self._add_secrets, self._warn_once
        )
        run.cleanup.callback(self._await_refresher)
        deadline = time.monotonic() + (run.options.timeout or float("inf"))
        token = self._wait_for_token(lambda: cancel.is_set() or time.monotonic() >= deadline)
        if token is None and not cancel.is_set():
            raise Rejected("the login was not refreshed within --timeout; raise it", failure="auth")
        self._token = token or found.token
        # Opened before the agent runs, so that nothing it does to its HOME can redirect a write.
        folder, self._name = os.path.split(f"{run.sandbox_setup.scratch.home}/{found.store.file}")
        with reject_os_error("cannot write to the temp dir", fix="set TMPDIR"):
            os.makedirs(folder, 0o700, exist_ok=True)
            self._folder = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            run.cleanup.callback(self._remove_login)
            route = run.access.route
            self._write_login(
                replace(self._token, access=route.placeholder) if route else self._token
            )

    def start(self, warn: Callable[[str], None]) -> None:
        """Start keeping the agent's token current. Call it once the run can emit events."""
        self._warn = warn
        if self._renewal and self._found.login.direct:
            thread = threading.Thread(
                target=self._keep_login_current, name="agentrun-login", daemon=True
            )
            thread.start()
            self._run.cleanup.callback(thread.join)
            self._run.cleanup.callback(self._closing.set)

    async def credential(self) -> Credential:
        import asyncio

        token = self._token
        if self._renewal:
            with closing(self._renewal.steps()) as steps:
                while not (renewed := next(steps)):
                    await asyncio.sleep(STEP_S)
            token = renewed
        return Credential("authorization", "Bearer ", token.access)

    def mask(self, folder: str) -> None:
        """Overwrite, in place, each token that the agent could read in the folder's files."""
        secrets = [os.fsencode(each) for each in self._secrets.copy() if len(each) >= MIN_LENGTH]
        paths = (os.path.join(top, name) for top, _, names in os.walk(folder) for name in names)
        for path in filter(os.path.getsize, paths):
            times = os.stat(path)
            with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as data:
                for secret in secrets:
                    at = 0
                    while (at := data.find(secret, at)) >= 0:
                        data[at : at + len(secret)] = b"*" * len(secret)
                        at += len(secret)
            os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))

    def _wait_for_token(
        self, give_up: Callable[[], bool], waiting: Callable[[], None] = lambda: None
    ) -> Token | None:
        assert self._renewal
        with closing(self._renewal.steps()) as steps:
            while not give_up():
                if token := next(steps):
                    return token
                waiting()
                time.sleep(STEP_S)
        return None

    def _keep_login_current(self) -> None:
        while not self._closing.wait(self._poll_interval()):
            try:
                token = self._wait_for_token(self._closing.is_set, self._mark_refreshing)
                if token and token != self._token:
                    self._write_login(token)
                    self._token = token
            except Rejected as error:  # the CLI's next call ends the run, unless this is fixed
                self._warn_once(str(error))
            except OSError as error:
                self._warn_once(f"the agent did not get the refreshed login: {error.strerror}")
            with suppress(OSError):
                os.unlink(REFRESHING, dir_fd=self._folder)

    def _poll_interval(self) -> float:
        """Reading the keychain starts a process, so it is polled slowly until expiry is near."""
        storage = self._found.source.storage if self._found.source else None
        left = (self._token.expires_at or float("inf")) - time.time()
        slow = storage and storage.keychain and left > _NEAR_EXPIRY_S
        return _KEYCHAIN_POLL_S if slow else _POLL_S

    def _mark_refreshing(self) -> None:
        with suppress(OSError):
            os.close(os.open(REFRESHING, _NEW_FILE, 0o600, dir_fd=self._folder))

    def _write_login(self, token: Token) -> None:
        assert self._found.login.write
        body, draft = self._found.login.write(replace(token, refresh="")), os.urandom(8).hex()
        with open(os.open(draft, _NEW_FILE, 0o600, dir_fd=self._folder), "w") as file:
            json.dump(body, file)
        os.replace(draft, self._name, src_dir_fd=self._folder, dst_dir_fd=self._folder)

    def _remove_login(self) -> None:
        with suppress(OSError):  # --debug keeps the private HOME
            os.unlink(self._name, dir_fd=self._folder)
        os.close(self._folder)

    def _add_secrets(self, token: Token) -> None:
        self._secrets.add(token.access)
        self._run.context.redactor.add((token.access, token.refresh))

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self._warn(message)

    def _refresh(self, storage: LoginStorage, stale: Token, lock: int) -> threading.Thread:
        from agentrun.runner.auth.logins import refresher

        assert self._found.login.refresh
        plan = self._found.login.refresh(storage.moved, refresher.work_folder(storage))
        return refresher.start(*_host_command(self._run), plan, storage, stale.access, lock)

    def _await_refresher(self) -> None:
        thread = self._renewal and self._renewal.refreshing
        deadline = time.monotonic() + _LAST_WAIT_S
        while thread and thread.is_alive() and not self._cancel.is_set():
            if time.monotonic() >= deadline:
                break
            thread.join(STEP_S)


def _host_command(run: "PreparedRun") -> tuple[str, dict[str, str]]:
    """Choose a CLI and environment that the agent cannot change, to run outside the sandbox."""
    context, setup, name = run.context, run.sandbox_setup, run.runtime.executable or ""
    # With / writable, or no sandbox, no folder is safer than another.
    writable = set(setup.policy.writable) - {"/"} if setup.confined else set()
    folders = filter(os.path.isabs, context.chosen["PATH"].split(os.pathsep))
    path = os.pathsep.join(
        folder
        for folder in folders
        if not (within_any(folder, writable) or within_any(os.path.realpath(folder), writable))
    )
    if not (program := which(name, path, outside=writable)):
        cause = f"a refresh runs outside the sandbox, but the agent can change each {name} on PATH"
        raise Rejected(cause, fix="install one elsewhere")
    passed = (*_PROXY_VARIABLES, *map(str.lower, _PROXY_VARIABLES), *_CA_VARIABLES)
    return program, {
        **toolchain_variables(context.environ),
        **{key: context.environ[key] for key in _OWN_VARIABLES if key in context.environ},
        **{key: context.outer[key] for key in passed if key in context.outer},
        "PATH": path,
        "NODE_USE_ENV_PROXY": "1",
    }
