"""The event loop's side of the embedded model."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

from idpr.errors import WorkerError
from idpr.profiles import Engine, Precision
from idpr.records import Reply
from idpr.workers.protocol import Delta, Request

if TYPE_CHECKING:
    from idpr.workers.embedded.model import ChatModel
    from idpr.workers.embedded.scheduler import Scheduler


class EmbeddedWorker:
    """Loads its model on first use, so that only a process that needs torch imports it."""

    def __init__(self, model: str, precision: Precision = "auto") -> None:
        self._name = model
        self._precision = precision
        self._loading: asyncio.Task[tuple[ChatModel, Scheduler]] | None = None

    async def describe(self) -> Engine:
        model, _ = await self._loaded()
        return model.engine

    async def complete(self, request: Request) -> Reply:
        async with aclosing(self.stream(request)) as events:
            async for event in events:
                if isinstance(event, Reply):
                    return event
        raise WorkerError("The embedded model gave no reply.")

    async def stream(self, request: Request) -> AsyncGenerator[Delta | Reply, None]:
        model, scheduler = await self._loaded()
        from idpr.workers.embedded.sequence import Sequence

        loop = asyncio.get_running_loop()
        events: asyncio.Queue[Delta | Reply | Exception] = asyncio.Queue()

        def tell(event: Delta | Reply | Exception) -> None:
            if not sequence.cancelled:
                loop.call_soon_threadsafe(events.put_nowait, event)

        sequence = await asyncio.to_thread(Sequence, model, request, tell)
        scheduler.submit(sequence)
        try:
            while isinstance(event := await events.get(), Delta):
                yield event
            if isinstance(event, Exception):
                raise event
            yield event
        finally:
            sequence.cancelled = True

    async def aclose(self) -> None:
        loading, self._loading = self._loading, None
        if loading and loading.done() and not loading.cancelled() and not loading.exception():
            await asyncio.to_thread(loading.result()[1].close)

    async def _loaded(self) -> tuple["ChatModel", "Scheduler"]:
        if self._loading is None:
            self._loading = asyncio.create_task(asyncio.to_thread(self._load))
            self._loading.add_done_callback(self._forget_failure)
        return await asyncio.shield(self._loading)

    def _forget_failure(self, loading: asyncio.Task[Any]) -> None:
        """A download may work the next time."""
        if loading is self._loading and (loading.cancelled() or loading.exception()):
            self._loading = None

    def _load(self) -> tuple["ChatModel", "Scheduler"]:
        from idpr.workers.embedded.model import ChatModel
        from idpr.workers.embedded.scheduler import Scheduler

        model = ChatModel(self._name, self._precision)
        return model, Scheduler(model.decoder)
