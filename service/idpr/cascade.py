"""One request's path: draft, weigh, release or deliberate."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import Protocol

from msgspec import Struct

from idpr import delivery
from idpr.conversation import Conversation
from idpr.errors import BadInput, TooLong, WorkerError
from idpr.events import Drafted, Escalated, Event, Probed
from idpr.narration import Narrator, ReadingEnd, Wanted
from idpr.policy.steps import (
    Action,
    Ask,
    Escalate,
    Finish,
    History,
    Release,
    Repair,
    Stop,
    TakeProbe,
    Verdict,
)
from idpr.records import Pause, Reply
from idpr.stages.context import RequestContext
from idpr.stages.stage import NO_REPLY
from idpr.stages.stage_list import StageList
from idpr.stages.trace import open_trace
from idpr.workers import Delta
from idpr.write_up import needs_write_up, write_up

FAILED_DRAFT = ("too_long", "fast_failed")  # after these the policy never goes back to a draft


class Decider(Protocol):
    """What the cascade needs of a policy."""

    @property
    def blocking(self) -> bool: ...
    @property
    def may_replace(self) -> bool: ...
    def next(self, history: History) -> Action: ...


class Cascade(Struct, frozen=True):
    """Does what the policy asks for one request; closing a generator ends all its work."""

    stages: StageList
    policy: Decider
    context: RequestContext
    wanted: Wanted

    async def answer(self, history: History) -> AsyncGenerator[Event, None]:
        """Yield the events; on `Escalated`, their reader may still set `context.as_written`."""
        action, cause = await self._decide(history), None
        while isinstance(action, Ask):
            stage = self.stages.drafts[len(history.drafts)]
            try:
                draft = await stage.draft(history.conversation, self.context)
            except (BadInput, WorkerError) as error:
                too_long, cause = isinstance(error, TooLong), error
                action = Escalate(Verdict("too_long" if too_long else "fast_failed"))
                break
            history = replace(history, drafts=(*history.drafts, draft))
            action = await self._decide(history)
            assert isinstance(action, Ask | Release | Escalate)
            yield Drafted(stage.name, draft, action.verdict, history)

        if isinstance(action, Release):
            for event in delivery.release(self.stages, history, action):
                yield event
            return
        assert isinstance(action, Escalate)
        yield Escalated(action.verdict, cause)
        history = replace(history, escalated=True)
        if self.context.as_written:
            slow = self.stages.slow
            events = delivery.unweighed(slow, history, action.verdict, self.context, self.wanted)
        else:
            events = self._deliberate(history, action.verdict)
        async with aclosing(events):
            async for step in events:
                yield step

    async def _deliberate(self, history: History, why: Verdict) -> AsyncGenerator[Event, None]:
        policy, stage, stop = self.policy, self.stages.slow, None
        may_replace = policy.may_replace and bool(history.drafts) and why.reason not in FAILED_DRAFT
        narrator = Narrator(history.conversation, hold=may_replace or not self.wanted.stream)
        end = ReadingEnd(narrator, self.wanted, stage, history.conversation)
        may_end = not (may_replace or self.wanted.whole_trace)  # where the caller stops reading
        async with open_trace(stage, history.conversation, self.context) as trace:
            while history.slow is None:
                step = await trace.next()
                if isinstance(step, Delta):
                    for piece in narrator.feed(step.text, step.tokens):
                        yield piece
                    if may_end and end.reached() and end.is_final:
                        cut = await trace.cut(step.tokens, "stopped")
                        for event in delivery.ending(stage, cut, history, why, narrator):
                            yield event
                        return
                elif isinstance(step, Pause):
                    history = replace(history, pause=step, trace=trace.until(step))
                    if not isinstance(policy.next(history), TakeProbe):
                        continue
                    try:
                        probe = await trace.probe(step)
                    except (BadInput, WorkerError):
                        continue
                    history = replace(history, probes=(*history.probes, probe))
                    action = policy.next(history)
                    if isinstance(action, Stop):
                        history, stop = replace(history, slow=await trace.stop(step)), action
                    yield Probed(probe, history)
                else:
                    history = replace(history, slow=step)
                    for piece in narrator.flush(step.finish_reason == "stop"):
                        yield piece

            action = await self._decide(history)
            if isinstance(action, Repair):
                repair = await self._repair(history.conversation, history.slow)
                history = replace(history, repair=repair)
                action = await self._decide(history)
            assert isinstance(action, Finish)
            answered = delivery.conclude(self.stages, history, why, action, stop, narrator)
            if not self.wanted.answer_only and needs_write_up(stage, answered, self.context):
                events = write_up(stage, answered, self.context, self.wanted.max_tokens)
                async with aclosing(events):
                    async for event in events:
                        yield event
                return
        for piece in narrator.finish(answered.text, action.reply.tokens):
            yield piece
        yield answered

    async def _repair(self, conversation: Conversation, slow: Reply) -> Reply:
        try:
            return await self.stages.slow.repair(conversation, slow, self.context)
        except (BadInput, WorkerError):
            return NO_REPLY  # the bill notes it, and the policy chooses among what there is

    async def _decide(self, history: History) -> Action:
        if self.policy.blocking:
            return await asyncio.to_thread(self.policy.next, history)
        return self.policy.next(history)
