"""A stage at work: its worker, slots and time limits."""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace

from idpr.answers.thoughts import open_thought, without_thought
from idpr.conversation import Conversation
from idpr.errors import BadInput, WorkerError
from idpr.profiles import Cue, Decoding, Engine, StageSpec
from idpr.records import START_OF_THOUGHT, Reply
from idpr.stages.admission import StageAdmission
from idpr.stages.context import Purpose, RequestContext, Spend
from idpr.stages.deadlines import Deadline, Heartbeat
from idpr.stages.limits import Limits
from idpr.stages.requests import FORCED_REPLY_TOKENS, RequestWriter
from idpr.tasks import Task
from idpr.workers.protocol import Priority, Request, Worker

NO_REPLY = Reply("", "abort", 0)
WRITE_UP_TOKENS = 2048
SAMPLED = {"temperature": 0.7, "top_p": 0.95}


class Stage:
    """Every call is charged to a context, and ends in a reply or an `IdprError` in bounded time."""

    def __init__(
        self,
        spec: StageSpec,
        worker: Worker,
        limits: Limits,
        admission: StageAdmission,
        heartbeat: Heartbeat,
        task: Task,
    ) -> None:
        self.spec = spec
        self.name = spec.name
        self.worker = worker
        self.limits = limits
        self.admission = admission
        # Shown before a reply, so that a thought looks the same whoever opened it.
        self.implied = START_OF_THOUGHT if spec.starts_in_thought else ""
        self.knows_template = False  # whether the worker shows what its chat template writes
        self._writer = RequestWriter(spec, task)
        self._heartbeat = heartbeat  # of all background work on this worker

    def adopt(self, spec: StageSpec, engine: Engine) -> None:
        """From now on, run as much of the profile's `spec` as this engine can."""
        self.spec = spec if engine.prefill else spec.without_prefill()
        self.knows_template = bool(engine.template)
        self._writer = RequestWriter(self.spec, self._writer.task)

    @property
    def max_tokens(self) -> int:
        return self.spec.decoding.max_tokens if self.spec.decoding else self.limits.uncapped_tokens

    @property
    def longest(self) -> float:
        """Seconds that a live request can spend here: queue, reply, and what is forced after it."""
        cues = (self.spec.probes.cue if self.spec.probes else None, self.spec.repair)
        lengths = [max(cue.max_tokens, FORCED_REPLY_TOKENS) for cue in cues if cue]
        if self.spec.probes:
            lengths.append(WRITE_UP_TOKENS)
        return self.limits.patience + sum(map(self.limits.allowance, (self.max_tokens, *lengths)))

    def allowance(self, request: Request) -> float:
        """Seconds from getting a slot to the end of a request's reply."""
        decoding = request.decoding
        return self.limits.allowance(decoding.max_tokens if decoding else self.max_tokens)

    @asynccontextmanager
    async def slot(self, context: RequestContext) -> AsyncIterator[None]:
        await self.admission.acquire(context.background, self.limits.patience)
        try:
            yield
        finally:
            self.admission.release(context.background)

    def deadline(self, context: RequestContext, total: float, silence: float) -> Deadline:
        """Background work may wait its turn inside a worker for as long as that gets on with it."""
        if context.background:
            return Deadline(total * self.limits.slots, silence, self._heartbeat)
        return Deadline(total, silence, Heartbeat())

    def uses_prompt(self, conversation: Conversation, context: RequestContext) -> bool:
        """Say whether this stage's own prompt and cues apply to a conversation."""
        return self._writer.uses_prompt(conversation, context)

    def request(
        self, conversation: Conversation, context: RequestContext, priority: Priority
    ) -> Request:
        return self._writer.request(conversation, context, priority)

    def start(self, request: Request) -> str:
        """Give the text that a request's reply is shown to start with."""
        return (self.implied if request.starts_in_thought else "") + request.prefill

    def continuation(
        self, conversation: Conversation, text: str, decoding: Decoding, context: RequestContext
    ) -> Request:
        """Ask for what follows `text`, on the replica that has the trace in its cache."""
        return replace(
            self.request(conversation, context, Priority.DRAFT),
            decoding=decoding,
            prefill=text.removeprefix(self.implied),
            session=context.id,
            fields=self.spec.fields,
        )

    async def warm_up(self) -> None:
        """Have the worker read the prompt's opening, which the first caller would else wait for."""
        context = RequestContext("warm-up", task=self._writer.task)
        request = self.request(Conversation.of(""), context, Priority.LIVE)
        await self.worker.complete(replace(request, decoding=Decoding(max_tokens=1)))

    async def draft(
        self, conversation: Conversation, context: RequestContext, sampled: bool = False
    ) -> Reply:
        """Answer in one piece; a sampled draft ignores the stage's temperature."""
        request = self.request(conversation, context, Priority.DRAFT)
        if sampled and request.decoding:
            request = replace(request, decoding=request.decoding.model_copy(update=SAMPLED))
        elif sampled:
            request = replace(request, fields=request.fields | SAMPLED)
        async with self.slot(context):
            return await self._complete(request, request.prefill, context, "answer")

    async def reason(self, conversation: Conversation, context: RequestContext) -> Reply:
        """Give the slow reply in one piece, which costs us less than a stream that nobody reads."""
        request = self.request(conversation, context, Priority.LIVE)
        async with self.slot(context):
            return await self._complete(request, self.start(request), context, "answer")

    async def force(
        self,
        conversation: Conversation,
        trace: str,
        cue: Cue,
        context: RequestContext,
        purpose: Purpose,
        finished: bool = False,
    ) -> Reply:
        """Make the model state its answer after `trace`, which it has `finished` or not.

        The caller holds the slot. With no words in the cue that apply, only an open thought can be
        ended, so there may be `NO_REPLY`.
        """
        form = None if finished and without_thought(trace) else open_thought(trace)
        forcing = self._writer.forcing(conversation, form, cue, context)
        if forcing is None:
            return NO_REPLY
        text, decoding = forcing
        request = self.continuation(conversation, trace + text, decoding, context)
        return await self._complete(request, text, context, purpose)

    async def repair(
        self, conversation: Conversation, slow: Reply, context: RequestContext
    ) -> Reply:
        """Force an answer from a reply that has ended without one; the caller holds the slot."""
        if self.spec.repair is None:
            return NO_REPLY
        cue, finished = self.spec.repair, slow.finish_reason == "stop"
        return await self.force(conversation, slow.text, cue, context, "repair", finished)

    @contextmanager
    def watching(self, spend: Spend) -> Iterator[None]:
        """Note on the bill how a call failed, and give a timeout its sentence."""
        try:
            yield
        except TimeoutError:
            spend.error = "timeout"
            message = f"The {self.name} stage's worker did not reply in time."
            raise WorkerError(message, "timeout") from None
        except WorkerError as error:
            spend.error = error.kind
            raise
        except BadInput:
            spend.error = "refused"
            raise

    async def _complete(
        self, request: Request, start: str, context: RequestContext, purpose: Purpose
    ) -> Reply:
        spend, started = context.charge(self.name, purpose), time.monotonic()
        allowance = self.allowance(request)
        with self.watching(spend):
            async with self.deadline(context, allowance, allowance) as deadline:
                reply = await self.worker.complete(request)
        deadline.heartbeat.beat()
        spend.update(reply)
        spend.seconds = time.monotonic() - started
        return replace(reply, text=start + reply.text, latency=spend.seconds)
