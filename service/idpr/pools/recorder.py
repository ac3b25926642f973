"""Record what is missing of one problem's outcome."""

import asyncio
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from idpr.conversation import Conversation
from idpr.errors import TooLong
from idpr.policy.choice import needs_repair
from idpr.policy.pauses import PauseFinder
from idpr.pools.thinning import is_drawn, slow_probability
from idpr.profiles import Schedule
from idpr.records import Attempt, Outcome, Pause, Probe, Problem, Reply
from idpr.stages.context import RequestContext
from idpr.stages.stage import Stage
from idpr.stages.stage_list import StageList
from idpr.stages.trace import open_trace
from idpr.tasks import Task, task_of
from idpr.workers.protocol import Delta, Priority


@dataclass(frozen=True, slots=True)
class RecordingOptions:
    """How much is recorded of each problem."""

    samples: int = 0  # further drafts of the first stage
    all_traces: bool = False


class Recorder:
    """Adds to `outcome` stage by stage, so that a retry after a failure repeats nothing."""

    def __init__(
        self,
        stage_list: StageList,
        problem: Problem,
        outcome: Outcome,
        task: Task,
        options: RecordingOptions,
    ) -> None:
        self.outcome = outcome
        self._stage_list = stage_list
        self._problem = problem
        self._conversation = problem.conversation
        self._task = task
        self._options = options

    async def complete(self, context: RequestContext) -> Outcome:
        await self._record_drafts(context)
        probability = await self._slow_probability()
        self.outcome = replace(self.outcome, slow_probability=probability)
        if is_drawn(self.outcome.id, probability):
            await self._record_trace(context)
            await self._record_repair(context)
        return self.outcome

    async def _record_drafts(self, context: RequestContext) -> None:
        for stage in self._stage_list.drafts:
            if stage.name not in self.outcome.stages:
                self._keep(stage, Attempt(await stage.draft(self._conversation, context)))
        first = self._stage_list.drafts[0]
        while len(self.outcome.stages[first.name].samples) < self._options.samples:
            sample = await first.draft(self._conversation, context, sampled=True)
            attempt = self.outcome.stages[first.name]
            self._keep(first, replace(attempt, samples=(*attempt.samples, sample)))

    async def _slow_probability(self) -> float:
        """An earlier run drew with the same number, so the greater of the two chances holds."""
        slow, stages = self._stage_list.slow, self.outcome.stages
        before = self.outcome.slow_probability
        if self._options.all_traces or (slow.name in stages and before == 1):
            return 1.0
        drafts = [stages[stage.name] for stage in self._stage_list.drafts]
        if self._problem.gold is None and drafts[-1].correct is None:
            return 1.0
        now = await asyncio.to_thread(
            slow_probability, self._problem, drafts, self._task, slow.spec.probes is not None
        )
        return max(now, before) if before < 1 else now

    async def _record_trace(self, context: RequestContext) -> None:
        slow, conversation = self._stage_list.slow, self._conversation
        known = self.outcome.stages.get(slow.name)
        if known is None:
            self._keep(slow, await _reason(slow, conversation, context))
        elif slow.spec.probes and not known.probes:
            probed = await _probe_again(slow, slow.spec.probes, conversation, known, context)
            self._keep(slow, probed)

    async def _record_repair(self, context: RequestContext) -> None:
        slow = self._stage_list.slow
        attempt = self.outcome.stages[slow.name]
        if slow.spec.repair is None or attempt.repair:
            return
        reading = self._task.read(attempt.reply, self._conversation)
        if not needs_repair(self._task, attempt.reply, reading):
            return
        async with slow.slot(context):
            try:
                repair = await slow.repair(self._conversation, attempt.reply, context)
            except TooLong:  # as in live serving: the trace has filled the context
                repair = Reply("", "abort", 0)
        self._keep(slow, replace(attempt, repair=repair))

    def _keep(self, stage: Stage, attempt: Attempt) -> None:
        stages = {**self.outcome.stages, stage.name: attempt}
        names = (each.name for each in self._stage_list.all if each.name in stages)
        self.outcome = replace(self.outcome, stages={name: stages[name] for name in names})


async def record(
    stage_list: StageList, conversation: Conversation, outcome: Outcome, context: RequestContext
) -> Outcome:
    """Complete a live request's outcome, with every stage."""
    task = context.task or task_of(conversation, stage_list.task) or stage_list.task
    problem = Problem.of(conversation)
    recorder = Recorder(stage_list, problem, outcome, task, RecordingOptions(all_traces=True))
    return await recorder.complete(context)


async def _reason(stage: Stage, conversation: Conversation, context: RequestContext) -> Attempt:
    if stage.spec.probes is None:
        return Attempt(await stage.reason(conversation, context))
    probes = []
    async with open_trace(stage, conversation, context) as trace:
        while not isinstance(step := await trace.next(), Reply):
            if not isinstance(step, Delta):
                try:
                    probes.append(await trace.probe(step))
                except TooLong:
                    continue
    return Attempt(step, tuple(probes))


async def _probe_again(
    stage: Stage,
    schedule: Schedule,
    conversation: Conversation,
    attempt: Attempt,
    context: RequestContext,
) -> Attempt:
    """Probe a stored trace; the size of each probe's prompt tells its place in tokens."""
    reply, probes = attempt.reply, []
    if len(reply.text) < reply.tokens:  # a log that counts a thought but does not hold it
        return attempt
    pauses = list(_pauses(schedule, reply))
    if not pauses:
        return attempt
    async with stage.slot(context):
        start = stage.start(stage.request(conversation, context, Priority.LIVE))
        empty = await stage.force(conversation, start, schedule.cue, context, "probe")
        for pause in pauses:
            try:
                text = reply.text[: pause.at_char]
                forced = await stage.force(conversation, text, schedule.cue, context, "probe")
            except TooLong:
                break
            at_token = min(max(forced.prompt_tokens - empty.prompt_tokens, 0), reply.tokens)
            probes.append(Probe(replace(pause, at_token=at_token), forced))
    return replace(attempt, probes=tuple(probes))


def _pauses(schedule: Schedule, reply: Reply) -> Iterator[Pause]:
    finder = PauseFinder(schedule)
    for word in re.finditer(r"\s*\S+", reply.text):
        pause = finder.feed(word[0], reply.tokens * word.end() // len(reply.text))
        if pause:
            yield pause
