"""A streamed call to a stage's worker."""

import asyncio
import time
from contextlib import aclosing
from dataclasses import replace

from msgspec import structs

from idpr.records import FinishReason, Reply
from idpr.stages.context import Purpose, RequestContext
from idpr.stages.stage import Stage
from idpr.workers.protocol import Delta, Request


class Generation:
    """A task of its own reads the worker, so that tokens made while nobody listens count too.

    `start` is put before the first piece and before the reply. The caller holds the slot.
    """

    def __init__(
        self, stage: Stage, request: Request, start: str, context: RequestContext, purpose: Purpose
    ) -> None:
        self.deadline = stage.deadline(context, stage.allowance(request), stage.limits.patience)
        self._stage = stage
        self._context = context
        self._spend = context.charge(stage.name, purpose)
        self._started = time.monotonic()
        self._start = start
        self._pieces: list[str] = []
        self._events: asyncio.Queue[Delta | Reply | Exception] = asyncio.Queue()
        self._reader = asyncio.create_task(self._read(request))

    @property
    def text(self) -> str:
        """All that `next` has returned."""
        if len(self._pieces) > 1:
            self._pieces = ["".join(self._pieces)]
        return "".join(self._pieces)

    async def next(self) -> Delta | Reply:
        """Return the next piece, or at last the reply."""
        event = await self._events.get()
        if isinstance(event, Exception):
            raise event
        if isinstance(event, Reply):
            return replace(event, text=self._start + event.text, latency=self._spend.seconds)
        if not self._pieces:
            event = structs.replace(event, text=self._start + event.text)
        self._pieces.append(event.text)
        return event

    async def cut(self, text: str, tokens: int, reason: FinishReason) -> Reply:
        """Abort the generation, and return the reply as it stood after so many tokens."""
        await self.aclose()
        spend = self._spend
        self._context.charge(spend.stage, "abandoned").tokens = max(spend.tokens - tokens, 0)
        spend.tokens, spend.seconds = tokens, time.monotonic() - self._started
        return Reply(
            text, reason, tokens, spend.prompt_tokens, spend.cached_tokens, latency=spend.seconds
        )

    async def aclose(self) -> None:
        if self._reader.cancel():
            await asyncio.wait([self._reader])

    async def _read(self, request: Request) -> None:
        try:
            with self._stage.watching(self._spend):
                await self._forward(request)
        except Exception as error:
            self._events.put_nowait(error)

    async def _forward(self, request: Request) -> None:
        async with self.deadline, aclosing(self._stage.worker.stream(request)) as events:
            async for event in events:
                self.deadline.heartbeat.beat()
                self._spend.update(event)
                if isinstance(event, Reply):
                    self._spend.seconds = time.monotonic() - self._started
                self._events.put_nowait(event)
