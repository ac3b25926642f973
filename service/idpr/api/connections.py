"""A client's connection, which is closed when the client stalls in sending or in reading."""

import asyncio
from http import HTTPStatus
from typing import Any, cast

import msgspec
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from idpr.api.wire import error_body
from idpr.errors import BadInput

PATIENCE = 30.0  # seconds that a client may send or read nothing
DRAIN_PATIENCE = 2.0  # the same, once the gateway is stopping
MIN_RATE = 500  # bytes a second; a request that trickles in more slowly uses its patience up
MAX_HEADERS = 64 << 10  # bytes
# Set in the scope of a reply that holds a worker's slot, and so must not wait for its reader.
NEVER_WAITS = "never_waits"


class RequestTimeout(BadInput):
    status = 408
    code = "request_timeout"


class HeadersTooLarge(BadInput):
    status = 431
    code = "headers_too_large"


class _HeadWithBody:
    """A reply's transport, which sends a successful head with the first of its body.

    uvicorn writes the two apart, and each write wakes the client.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head: bytes | None = None  # empty once it has been sent
        self.is_closing, self.close = transport.is_closing, transport.close

    def write(self, data: bytes) -> None:
        if self._head is None and data.startswith(b"HTTP/1.1 200 "):
            self._head = data
        else:
            self._transport.write(self._head + data if self._head else data)
            self._head = b""


class Connection(HttpToolsProtocol):
    """uvicorn's connection, which by itself limits only the time between two requests.

    The server calls `check` now and then, so a request that goes well sets no timer.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._header_bytes = 0
        self._sending_lag = 0.0  # seconds by which the request is behind MIN_RATE
        self._unread_for = 0.0  # seconds since the client last took some of its reply
        self._unread_bytes = 0

    def check(self, elapsed: float, patience: float) -> None:
        """Count `elapsed` seconds against a client that is being waited for."""
        self._sending_lag = self._sending_lag + elapsed if self._awaits_request() else 0.0
        unread = self.transport.get_write_buffer_size()
        stalled = unread > 0 and unread >= self._unread_bytes
        self._unread_for = self._unread_for + elapsed if stalled else 0.0
        self._unread_bytes = unread
        if self._unread_for > patience:
            self.transport.abort()
        elif self._sending_lag > patience:
            self._refuse(RequestTimeout("The request stopped arriving before it was whole."))

    def data_received(self, data: bytes) -> None:
        self._sending_lag = max(self._sending_lag - len(data) / MIN_RATE, 0.0)
        self._header_bytes += len(data)  # unless the parser finds a body or the headers' end
        super().data_received(data)
        if self._header_bytes > MAX_HEADERS:
            self._refuse(HeadersTooLarge(f"The headers are larger than {MAX_HEADERS:,} bytes."))

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        super().on_headers_complete()
        if self.scope["method"] == "POST":
            self.cycle.transport = cast(asyncio.Transport, _HeadWithBody(self.transport))

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def pause_writing(self) -> None:
        # What piles up is bounded by the reply's token limit, and by `check`.
        if not (self.cycle and self.cycle.scope.get(NEVER_WAITS)):
            super().pause_writing()

    def resume_writing(self) -> None:
        self._unread_for = 0.0
        super().resume_writing()

    def _awaits_request(self) -> bool:
        cycle = self.cycle
        if cycle is None or cycle.response_complete:
            return self.timeout_keep_alive_task is None  # which any byte cancels
        return cycle.more_body and not (self.flow.read_paused or cycle.waiting_for_100_continue)

    def _refuse(self, error: BadInput) -> None:
        """Close the connection, with a reply if a request has begun that has none yet."""
        if self.transport.is_closing():
            return
        if self.cycle is None or self.cycle.response_complete:
            unanswered = self._header_bytes > 0
        else:
            unanswered = not self.cycle.response_started
        if unanswered:
            body = msgspec.json.encode(error_body(error))
            head = (
                f"HTTP/1.1 {error.status} {HTTPStatus(error.status).phrase}\r\n"
                f"content-type: application/json\r\ncontent-length: {len(body)}\r\n"
                "connection: close\r\n\r\n"
            )
            self.transport.write(head.encode() + body)
        self.transport.close()
