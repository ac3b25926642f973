"""Send recordings to where they are kept, without ever holding up a request."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence

from idpr.errors import IdprError
from idpr.gateway.metrics import Metrics
from idpr.pools.recordings import Recording

log = logging.getLogger(__name__)

BACKLOG = 2000
GATHER_FOR = 0.05  # seconds, as one transaction costs more than a dozen rows in it

Store = Callable[[Sequence[Recording]], Awaitable[None]]


class RecordingQueue:
    """A recording that cannot be kept is dropped, counted and logged."""

    def __init__(self, store: Store, metrics: Metrics) -> None:
        self._store = store
        self._metrics = metrics
        self._waiting: list[Recording] = []
        self._writer: asyncio.Task[None] | None = None
        self._written: asyncio.Future[None] | None = None  # done once `_waiting` is
        self.trouble: str | None = None

    def add(self, recording: Recording) -> None:
        if len(self._waiting) >= BACKLOG:
            self._failed(1, "They come faster than they can be stored.")
            return
        self._waiting.append(recording)
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write())

    async def flush(self) -> None:
        """Wait for what was added before this call."""
        if self._waiting:
            self._written = self._written or asyncio.get_running_loop().create_future()
            await asyncio.shield(self._written)
        elif self._writer:
            await asyncio.wait([self._writer], timeout=1)

    async def _write(self) -> None:
        while self._waiting:
            if self._written is None:
                await asyncio.sleep(GATHER_FOR)
            recordings, written = self._waiting, self._written
            self._waiting, self._written = [], None
            try:
                await self._store(recordings)  # all at once, as a busy loop gives few turns
            except IdprError as error:
                self._failed(len(recordings), str(error))
            else:
                self.trouble = None
                self._metrics.recordings("stored").inc(len(recordings))
            if written:
                written.set_result(None)

    def _failed(self, count: int, cause: str) -> None:
        self._metrics.recordings("failed").inc(count)
        if self.trouble is None:
            log.error("Recordings are being lost. %s", cause)
        self.trouble = cause
