"""Tell a worker that hangs from one that is busy."""

import asyncio
import math
from dataclasses import dataclass
from time import monotonic
from types import TracebackType
from typing import Self


@dataclass(slots=True)
class Heartbeat:
    """When a worker last gave a token or a reply to the calls that share this."""

    last: float = -math.inf

    def beat(self) -> None:
        self.last = monotonic()


class Deadline:
    """Ends a block with `TimeoutError` after `total` seconds, or `silence` without a beat."""

    def __init__(self, total: float, silence: float, heartbeat: Heartbeat) -> None:
        self.heartbeat = heartbeat
        self._began = monotonic()
        self.end = self._began + total
        self._silence = silence
        self._limit = asyncio.timeout(None)

    @property
    def left(self) -> float:
        return min(self.end, max(self._began, self.heartbeat.last) + self._silence) - monotonic()

    async def __aenter__(self) -> Self:
        await self._limit.__aenter__()
        self._look_in(self.left)
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self._timer.cancel()
        await self._limit.__aexit__(kind, error, _)

    def _look_in(self, seconds: float) -> None:
        # A beat moves no timer, which would cost more than the token that it stands for.
        self._timer = asyncio.get_running_loop().call_later(seconds, self._look)

    def _look(self) -> None:
        if (left := self.left) > 0:
            self._look_in(left)
        else:
            self._limit.reschedule(0)
