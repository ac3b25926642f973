"""The event loop's side of a classifier."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from idpr.errors import WorkerError
from idpr.exits.loading import load_classifier
from idpr.exits.records import Decision, EncodedText

if TYPE_CHECKING:
    from idpr.exits.deciding import GatedClassifier

SHORT = 300  # characters, which take less time to tokenise than to hand to a thread
SMALL = 48  # tokens of a batch that may run in the event loop
QUICK = 0.003  # CPU seconds that such batches may take there, on average
MEMORY = 16  # small batches over which that is averaged


@dataclass(slots=True)
class _Call:
    rows: deque[EncodedText]  # those not yet in a batch
    result: asyncio.Future[list[Decision]]
    decisions: list[Decision] = field(default_factory=list)


class ClassifierService:
    """Runs one batch at a time, filled from all waiting callers in turn."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._classifier: GatedClassifier | None = None
        self._calls: deque[_Call] = deque()
        self._running: asyncio.Task[None] | None = None
        self._small_seconds = 2 * QUICK  # until small batches have shown themselves quick

    @property
    def certified(self) -> bool:
        """Whether the guard covered each label, on the numerics that this machine runs."""
        return self._started().certified

    async def start(self) -> None:
        self._classifier = await asyncio.to_thread(load_classifier, self._folder)

    async def classify(
        self, texts: Sequence[str], contexts: Sequence[str | None]
    ) -> list[Decision]:
        """Decide every text, or refuse them all before any block runs."""
        encode = self._started().encode
        if len(texts) == 1 and sum(len(text or "") for text in (*texts, *contexts)) <= SHORT:
            rows = encode(texts, contexts)
        else:
            rows = await asyncio.to_thread(encode, texts, contexts)
        classifier = self._started()
        if not rows:
            return []
        call = _Call(deque(rows), asyncio.get_running_loop().create_future())
        self._calls.append(call)
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._drain(classifier))
        return await call.result

    async def aclose(self) -> None:
        """Let the batch in flight end, and fail the calls that still wait."""
        self._classifier = None
        if self._running is not None:
            await asyncio.shield(self._running)

    def _started(self) -> "GatedClassifier":
        if self._classifier is None:
            raise WorkerError("The classifier is not running.")
        return self._classifier

    async def _drain(self, classifier: "GatedClassifier") -> None:
        while batch := self._next_batch(classifier.batch_tokens()):
            try:
                self._started()
                decisions = await self._decide(classifier, [row for _, row in batch])
            except Exception as error:  # the callers own it, and the next batch may well run
                for call, _ in batch:
                    if not call.result.done():
                        call.result.set_exception(error)
                continue
            for (call, _), decision in zip(batch, decisions, strict=True):
                call.decisions.append(decision)
            for call, _ in batch:
                if not call.rows and not call.result.done():
                    call.result.set_result(call.decisions)

    async def _decide(
        self, classifier: "GatedClassifier", rows: list[EncodedText]
    ) -> list[Decision]:
        """A small model's small batch runs here, as a thread would add much to its time."""
        if sum(len(tokens) for row in rows for tokens in row) > SMALL:
            return await asyncio.to_thread(classifier.decide, rows)
        if self._small_seconds > QUICK:
            return await asyncio.to_thread(self._decide_small, classifier, rows)
        return self._decide_small(classifier, rows)

    def _decide_small(
        self, classifier: "GatedClassifier", rows: list[EncodedText]
    ) -> list[Decision]:
        started = time.thread_time()  # a busy machine does not make the model slower
        decisions = classifier.decide(rows)
        self._small_seconds += (time.thread_time() - started - self._small_seconds) / MEMORY
        return decisions

    def _next_batch(self, room: int) -> list[tuple[_Call, EncodedText]]:
        """Take a row from each call in turn, so that a long list holds up no short one."""
        batch, tokens = [], 0
        while self._calls and tokens < room:
            call = self._calls.popleft()
            if call.result.done():  # cancelled, or failed in an earlier batch
                continue
            row = call.rows.popleft()
            batch.append((call, row))
            tokens += sum(map(len, row))
            if call.rows:
                self._calls.append(call)
        return batch
