"""Turns the proxy's errors into HTTP responses."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import h11

from agentrun.network.client.outbound import describe
from agentrun.network.http import MAX_HEAD_BYTES, Connection, Refusal
from agentrun.network.proxy.egress import ConnectionDenied


@asynccontextmanager
async def answering_errors(client: Connection) -> AsyncIterator[None]:
    """Answer an error of the block, unless a response has begun. Then close the connection."""
    try:
        yield
    except Refusal as refusal:
        await _refuse(client, refusal.status, str(refusal))
    except ConnectionDenied as refusal:
        await _refuse(client, 403, str(refusal))
    except h11.RemoteProtocolError as error:
        status = error.error_status_hint
        too_large = f"the request's head is over {MAX_HEAD_BYTES // 1024} KiB"
        await _refuse(client, status, too_large if status == 431 else "not valid HTTP/1.1")
    except OSError as error:
        status = 504 if isinstance(error, TimeoutError) else 502
        await _refuse(client, status, f"cannot reach the server: {describe(error)}")
    except ValueError as error:
        await _refuse(client, 400, f"bad target: {error}")
    finally:
        client.abort()


async def _refuse(client: Connection, status: int, cause: str) -> None:
    # After a CONNECT, the status line is all that most clients show.
    text = f"agentrun: {' '.join(cause.split())}".encode("ascii", "backslashreplace")
    await client.refuse(status, text + b"\n", reason=text)
