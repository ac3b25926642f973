"""A worker's slots, the bounded queue in front of them, and each stage's way in."""

import asyncio
from collections import deque
from time import monotonic

from idpr.errors import Overloaded

BACKGROUND_TURN = 8  # when both kinds wait, background work gets every eighth free slot


class Admission:
    """Live requests go first; background work never starves, and never takes the last slots."""

    def __init__(self, name: str, slots: int, queue: int) -> None:
        self.slots = slots
        self.running = 0
        self._name = name  # of what the slots belong to, as in "slow worker"
        self._queue = queue
        self._background_slots = max(1, slots - max(1, slots // 16))
        self._background_running = 0
        self._live: deque[asyncio.Future[None]] = deque()
        self._background: deque[asyncio.Future[None]] = deque()
        self._passed_over = 0

    @property
    def waiting(self) -> int:
        """Live requests in the queue."""
        return len(self._live)

    async def acquire(self, background: bool, patience: float) -> None:
        """Take a slot; a live request waits for at most `patience` seconds."""
        if self._has_room(background):
            self._take(background)
            return
        if not background and len(self._live) >= self._queue:
            raise Overloaded(f"The {self._name}'s queue is full; try again shortly.")
        line = self._background if background else self._live
        turn = asyncio.get_running_loop().create_future()
        line.append(turn)
        try:
            async with asyncio.timeout(None if background else patience):
                await turn
        except (asyncio.CancelledError, TimeoutError) as ending:
            if not turn.cancelled():
                self.release(background)
            elif turn in line:
                line.remove(turn)
            if isinstance(ending, TimeoutError):
                message = f"The {self._name} had no free slot for {patience:.3g} seconds."
                raise Overloaded(message) from None
            raise

    def release(self, background: bool) -> None:
        self.running -= 1
        if background:
            self._background_running -= 1
        while line := self._next_line():
            turn = line.popleft()
            if not turn.cancelled():
                self._take(line is self._background)
                turn.set_result(None)

    def _has_room(self, background: bool) -> bool:
        crowded = background and self._background_running >= self._background_slots
        return self.running < self.slots and not crowded

    def _take(self, background: bool) -> None:
        self.running += 1
        if background:
            self._background_running += 1

    def _next_line(self) -> deque[asyncio.Future[None]] | None:
        if not (self._background and self._has_room(background=True)):
            return self._live if self._has_room(background=False) else None
        self._passed_over = (self._passed_over + 1) % BACKGROUND_TURN if self._live else 0
        return self._live if self._passed_over else self._background


class StageAdmission:
    """One stage's requests, each of which holds a slot of every one of `gates` while it runs.

    The last gate is the worker's. One before it keeps long traces from taking all of that.
    """

    def __init__(self, *gates: Admission) -> None:
        self.slots = min(gate.slots for gate in gates)
        self.running = 0
        self.waiting = 0  # live requests
        self._gates = gates

    async def acquire(self, background: bool, patience: float) -> None:
        """Take a slot; a live request waits for at most `patience` seconds in all."""
        end, live = monotonic() + patience, 0 if background else 1
        taken = []
        self.waiting += live
        try:
            for gate in self._gates:
                await gate.acquire(background, max(end - monotonic(), 0))
                taken.append(gate)
        except BaseException:
            for gate in taken:
                gate.release(background)
            raise
        finally:
            self.waiting -= live
        self.running += 1

    def release(self, background: bool) -> None:
        self.running -= 1
        for gate in reversed(self._gates):
            gate.release(background)
