"""One call's way through the cascade: its admission, its fallback and its choices."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace

from msgspec import structs

from idpr import delivery
from idpr.cascade import Cascade, Decider
from idpr.errors import Overloaded, WorkerError
from idpr.events import Answered, Content, Drafted, Escalated, Event, TokenLogprobs
from idpr.gateway.accounting import RequestAccount
from idpr.gateway.call import Call
from idpr.gateway.fixed import release_latest
from idpr.gateway.passthrough import Cause
from idpr.gateway.plan import CallPlan
from idpr.gateway.steps import Routed, Step
from idpr.gateway.visible import ReplyLimiter, VisibleReply
from idpr.narration import Wanted
from idpr.policy.steps import History, Verdict
from idpr.stages.stage import Stage
from idpr.stages.stage_list import StageList


@dataclass(slots=True)
class Exchange:
    """Once `steps` has ended, `answered` and `choices` hold the reply."""

    call: Call
    plan: CallPlan
    stages: StageList
    account: RequestAccount
    allow_fallback: bool
    sampled: bool  # every stage's own reply is wanted, for a replay or a pool
    passthrough: Cause | None = None
    answered: Answered | None = None
    choices: tuple[VisibleReply, ...] = ()

    async def steps(self, policy: Decider) -> AsyncGenerator[Step, None]:
        limiter, others = ReplyLimiter(self.call), []
        events = self._forced_draft() if self.plan.forced == "fast" else self._cascade(policy)
        try:
            async with aclosing(events):
                async for event in events:
                    if isinstance(event, Routed) and event.passthrough:
                        limiter.tokens_left = None  # the worker has the caller's limit
                        others = self._start_other_choices(event)
                    if isinstance(event, Content):
                        if text := limiter.feed(event):
                            yield event if text == event.text else structs.replace(event, text=text)
                    elif isinstance(event, Answered):
                        self.answered = event
                    else:
                        if isinstance(event, TokenLogprobs):
                            limiter.logprobs += event.entries
                        yield event
            if text := limiter.flush():
                yield Content(text, 0, whole=True)
            assert self.answered
            self.choices = (limiter.reply(self.answered), *[await each for each in others])
        finally:
            if others:
                for each in others:
                    each.cancel()
                await asyncio.gather(*others, return_exceptions=True)

    async def _cascade(self, policy: Decider) -> AsyncGenerator[Event | Routed, None]:
        """The cascade's events, ending in a marked draft if allowed when the slow stage fails."""
        history, verdict, spoken = self._history(), None, False
        cascade = Cascade(self.stages, policy, self.account.context, self._wanted())
        try:
            async with aclosing(cascade.answer(history)) as events:
                async for event in events:
                    if isinstance(event, Drafted):
                        history = event.history
                    elif isinstance(event, Escalated):
                        verdict = event.verdict
                        self.account.weighed(verdict)
                        self.account.admit()
                        self._pass_through(self.plan.passthrough(verdict.reason, self.sampled))
                        yield Routed("slow", verdict.reason, self.passthrough)
                    elif isinstance(event, Content):
                        spoken = True
                    yield event
        except (Overloaded, WorkerError):
            if not (self.allow_fallback and verdict and history.drafts) or spoken:
                raise
            self._pass_through(None)
            latest = release_latest(history, verdict)
            for event in delivery.release(self.stages, history, latest, fallback=True):
                yield event

    async def _forced_draft(self) -> AsyncGenerator[Event | Routed, None]:
        """Nothing can suppress a draft that the caller asked for, so it streams."""
        self._pass_through(self.plan.ungated)
        stage, context = self._forced_stage(), self.account.context
        if self.call.thinking is False:  # the stage's mode says it in the worker's own terms
            context.fields = {k: v for k, v in context.fields.items() if k != "reasoning_effort"}
        yield Routed("fast", "forced", self.passthrough)
        verdict = Verdict("forced")
        events = delivery.unweighed(stage, self._history(), verdict, context, self._wanted())
        async with aclosing(events):
            async for event in events:
                if isinstance(event, Answered):
                    yield Drafted(stage.name, event.history.drafts[0], verdict, event.history)
                yield event

    def _forced_stage(self) -> Stage:
        """The last draft stage is the one that writes whole replies."""
        return self.stages.drafts[-1 if self.plan.ungated else 0]

    def _pass_through(self, cause: Cause | None) -> None:
        self.passthrough, self.account.context.as_written = cause, cause is not None

    def _start_other_choices(self, routed: Routed) -> list[asyncio.Task[VisibleReply]]:
        numbers = range(1, self.call.choices)
        return [asyncio.create_task(self._other_choice(routed, number)) for number in numbers]

    async def _other_choice(self, routed: Routed, number: int) -> VisibleReply:
        """A run of its own on the same bill."""
        context, slow = self.account.context, routed.route == "slow"
        seed = context.fields.get("seed")
        if isinstance(seed, int):
            context = replace(context, fields=context.fields | {"seed": seed + number})
        stage = self.stages.slow if slow else self._forced_stage()
        history, wanted = replace(self._history(), escalated=slow), self._wanted()
        limiter = ReplyLimiter(self.call)
        limiter.tokens_left = None
        events = delivery.unweighed(stage, history, Verdict(routed.reason), context, wanted)
        async with aclosing(events):
            async for event in events:
                if isinstance(event, Content):
                    limiter.feed(event)
                elif isinstance(event, TokenLogprobs):
                    limiter.logprobs += event.entries
        assert isinstance(event, Answered)
        limiter.flush()
        return limiter.reply(event)

    def _history(self) -> History:
        return History(self.plan.conversation, task=self.plan.task or self.stages.task)

    def _wanted(self) -> Wanted:
        call = self.call
        return Wanted(call.stream, call.answer_only, call.stop, call.max_tokens, self.sampled)
