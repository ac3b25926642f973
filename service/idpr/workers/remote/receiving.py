"""Bounded reads of what a worker sends, whole or as events."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress

import aiohttp

from idpr.workers.remote.faults import Fault

SMALL_REPLY = 4 << 20  # bytes
BROKEN = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


async def read(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """Return a whole body of at most `limit` bytes, and close the response."""
    pieces = []
    try:
        while piece := await response.content.readany():
            limit -= len(piece)
            if limit < 0:
                raise _too_large()
            pieces.append(piece)
    except BROKEN:
        raise _cut() from None
    finally:
        response.close()
    return b"".join(pieces)


def payloads(response: aiohttp.ClientResponse, limit: int) -> AsyncGenerator[bytes, None]:
    """Yield each event of a stream, or else the one body."""

    async def whole() -> AsyncGenerator[bytes, None]:
        yield await read(response, limit)

    streamed = response.headers.get("Content-Type", "").startswith("text/event-stream")
    return _events(response, limit) if streamed else whole()


async def _events(response: aiohttp.ClientResponse, limit: int) -> AsyncGenerator[bytes, None]:
    """Yield the data of each server-sent event up to [DONE], and close the response."""
    partial: list[bytes] = []
    try:
        while piece := await response.content.readany():
            limit -= len(piece)
            if limit < 0:
                raise _too_large()
            *lines, rest = piece.split(b"\n")
            if lines and partial:
                lines[0], partial = b"".join([*partial, lines[0]]), []
            if rest:
                partial.append(rest)
            for line in lines:
                if line.startswith(b"data:") and (data := line[5:].strip()):
                    if data == b"[DONE]":
                        await _let_end(response)
                        return
                    yield data
    except BROKEN:
        raise _cut() from None
    finally:
        response.close()


async def _let_end(response: aiohttp.ClientResponse) -> None:
    """Wait a moment for the body's last bytes, so that the connection can be used again."""
    if not response.content.is_eof():
        with suppress(*BROKEN):
            async with asyncio.timeout(0.05):
                await response.content.wait_eof()


def _too_large() -> Fault:
    return Fault("sent far more than the request allows", "bad_reply")


def _cut() -> Fault:
    return Fault("closed the connection in the middle of a reply", "lost")
