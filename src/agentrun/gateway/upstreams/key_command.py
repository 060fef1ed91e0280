"""Runs the user's key command outside the sandbox, and keeps its key until that expires.

The command and its stderr may contain secrets, so no message quotes either.
"""

import asyncio
import os
import signal
import time
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress

from agentrun.errors import Rejected, explain
from agentrun.gateway.spec import KeyCommand
from agentrun.plugin import Service, number

TIMEOUT_S = 60
TTL_S = 300
MAX_KEY_BYTES = 16 << 10
#: A token that states its expiry is replaced this long before.
_MARGIN_S = 30
_REAP_S = 2
_FIX = "run it in a shell, from /, to see why"


class CommandKey:
    def __init__(self, command: KeyCommand, service: Service, timeout_s: float = TIMEOUT_S) -> None:
        self._command = command
        self._service = service
        self._timeout_s = timeout_s
        self._lock = asyncio.Lock()
        self._key = ""
        self._expires_at = 0.0

    async def get(self, refused: str | None = None) -> str:
        """The current key. The command runs again if that is `refused`. Raises `Rejected`."""
        from agentrun.plugin.login import jwt_claims

        async with self._lock:
            if self._key == refused or time.time() >= self._expires_at:
                self._key = self._checked(await self._run())
                ttl = TTL_S if self._command.ttl_s is None else self._command.ttl_s
                stated = number(jwt_claims(self._key), "exp") or float("inf")
                self._expires_at = min(time.time() + ttl, stated - _MARGIN_S)
            return self._key

    async def _run(self) -> bytes:
        command = self._command
        try:
            process = await asyncio.create_subprocess_shell(
                command.text,
                stdin=DEVNULL,
                stdout=PIPE,
                stderr=DEVNULL,
                cwd="/",
                env=command.env,
                start_new_session=True,
            )
        except OSError as error:
            raise Rejected(f"{command.origin} cannot start: {explain(error)}") from None
        output, code = b"", None
        try:
            async with asyncio.timeout(self._timeout_s):
                while process.stdout and (chunk := await process.stdout.read(MAX_KEY_BYTES)):
                    if len(output := output + chunk) > MAX_KEY_BYTES:
                        cause = f"{command.origin} printed more than {MAX_KEY_BYTES >> 10} KiB"
                        raise Rejected(cause, fix="make it print only the key")
                code = await process.wait()
        except TimeoutError:
            cause = f"{command.origin} did not finish in {self._timeout_s:g} s"
            raise Rejected(cause, fix="make sure that it asks for no input") from None
        finally:
            if code is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                with suppress(TimeoutError):  # reap it, and close the pipe
                    await asyncio.wait_for(process.communicate(), _REAP_S)
        if code == 127:
            cause = f"{command.origin} names a program that was not found"
            raise Rejected(cause, fix="install it where the agent cannot write")
        if code:
            raise Rejected(f"{command.origin} exited {code}", fix=_FIX)
        return output

    def _checked(self, output: bytes) -> str:
        key, origin = output.decode("utf-8-sig", "replace").strip(), self._command.origin
        if not key:
            raise Rejected(f"{origin} printed no key", fix=_FIX)
        if not (key.isascii() and key.isprintable()):
            cause = f"{origin} printed several lines, or a character that no key has"
            raise Rejected(cause, fix="make it print only the key")
        if self._service.login_prefix and key.startswith(self._service.login_prefix):
            cause = f"{origin} printed a login token, which must not pass through the gateway"
            raise Rejected(cause, fix="make it print an API key")
        return key
