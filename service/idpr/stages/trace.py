"""The slow stage's reply while it grows, and the probes that go with it."""

import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace

from idpr.answers.thoughts import open_thought
from idpr.conversation import Conversation
from idpr.errors import WorkerError
from idpr.policy.pauses import PauseFinder
from idpr.records import FinishReason, Pause, Probe, Reply
from idpr.stages.context import RequestContext
from idpr.stages.generation import Generation
from idpr.stages.prompts import cue_after
from idpr.stages.stage import Stage
from idpr.workers.protocol import Delta, Priority


class Trace:
    """A stage's generation, with the pauses that its schedule allows."""

    def __init__(self, stage: Stage, conversation: Conversation, context: RequestContext) -> None:
        self._stage = stage
        self._conversation = conversation
        self._context = context
        schedule = None if context.as_written else stage.spec.probes
        self._finder = schedule and PauseFinder(schedule)
        # Outside a thought, only a cue's own words can make the model answer.
        self._has_cue = False
        if schedule and stage.uses_prompt(conversation, context):
            self._has_cue = bool(cue_after(None, schedule.cue.text).strip())
        markers = schedule.markers if schedule else ()
        self._marker_starts = tuple(each[:n] for each in markers for n in range(1, len(each)))
        self._overlap = max(map(len, markers), default=0)
        self._tail = ""
        self._characters = 0
        self._held: deque[tuple[Delta, int]] = deque()  # each with the place where it ends
        self._ready: deque[Delta | Pause | Reply] = deque()
        request = replace(stage.request(conversation, context, Priority.LIVE), session=context.id)
        self.generation = Generation(stage, request, stage.start(request), context, "answer")

    async def next(self) -> Delta | Pause | Reply:
        """Return the next piece or pause, or at last the reply.

        No text comes before a pause that lies ahead of it, so a stop takes nothing back.
        """
        while not self._ready:
            event = await self.generation.next()
            if isinstance(event, Delta) and event.estimated:
                self._finder = None  # a trace that was cut would never learn what it had cost
            if isinstance(event, Delta) and self._finder:
                self._take(event, self._finder.feed(event.text, event.tokens))
            else:
                self._let_through(self._characters)
                self._ready.append(event)
        return self._ready.popleft()

    def until(self, pause: Pause) -> str:
        return self.generation.text[: pause.at_char]

    async def probe(self, pause: Pause) -> Probe:
        if self._stage.spec.probes is None:
            raise WorkerError("The worker has become one that cannot be probed.", "model_changed")
        if time.monotonic() > self.generation.deadline.end:
            raise WorkerError("No time is left for a probe.", "timeout")
        cue, text = self._stage.spec.probes.cue, self.until(pause)
        try:
            reply = await self._stage.force(self._conversation, text, cue, self._context, "probe")
        except WorkerError as error:
            if error.kind == "timeout":  # each further one would hold the reply up as long
                self._finder = None
            raise
        return Probe(pause, reply)

    async def stop(self, pause: Pause) -> Reply:
        """Abort the generation, and return the reply as it stood at `pause`."""
        return await self.generation.cut(self.until(pause), pause.at_token, "stopped")

    async def cut(self, tokens: int, reason: FinishReason) -> Reply:
        """Abort the generation, and return the reply so far, which has so many tokens."""
        return await self.generation.cut(self.generation.text, tokens, reason)

    def _take(self, delta: Delta, pause: Pause | None) -> None:
        self._characters += len(delta.text)
        self._held.append((delta, self._characters))
        if pause and (self._has_cue or open_thought(self.until(pause))):
            self._let_through(pause.at_char)
            self._ready.append(pause)
        self._tail = (self._tail + delta.text)[-self._overlap - 1 :]
        if self._tail.endswith(self._marker_starts):
            self._let_through(self._characters - self._overlap)
        else:
            self._let_through(self._characters)

    def _let_through(self, characters: int) -> None:
        while self._held and self._held[0][1] <= characters:
            self._ready.append(self._held.popleft()[0])


@asynccontextmanager
async def open_trace(
    stage: Stage, conversation: Conversation, context: RequestContext
) -> AsyncIterator[Trace]:
    """Hold one slot for a trace and all that is forced after it; leaving aborts the generation."""
    async with stage.slot(context):
        trace = Trace(stage, conversation, context)
        async with aclosing(trace.generation):
            yield trace
