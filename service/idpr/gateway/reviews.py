"""The disagreements that wait for a verdict, and the verdicts and gold answers that come."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, zip_longest

from idpr.conversation import Json, ToolCall
from idpr.errors import BadInput, NotFound
from idpr.gateway.learning import Learning
from idpr.gateway.workload import Workload
from idpr.gateway.workloads import Workloads
from idpr.pools.drawn import DrawnRows, GivenVerdict
from idpr.pools.recordings import Recording, Recordings
from idpr.pools.reviews import RightSide, disagreement, shown, with_verdict

CATCH_UP_WITHIN = 20.0  # seconds that a list waits for the learner to see the latest rows


@dataclass(frozen=True, slots=True)
class Review:
    """Two replies as a caller would read them, each tool call on a line as `name(arguments)`."""

    request_id: str
    workload: str
    messages: list[object]
    tools: tuple[Json, ...]
    response_format: Json | None
    fast: str
    slow: str
    fast_tool_calls: tuple[ToolCall, ...]
    slow_tool_calls: tuple[ToolCall, ...]


@dataclass(frozen=True, slots=True)
class ReviewList:
    reviews: list[Review]
    waiting: int  # with those past the limit
    saving_from_50_verdicts: dict[str, float]  # by workload; an estimate, as a share of always-slow


class Reviews:
    def __init__(
        self, workloads: Workloads, recordings: Recordings, learning: Learning | None
    ) -> None:
        self.rows = DrawnRows(recordings.database)
        self._workloads = workloads
        self._recordings = recordings
        self._learning = learning

    async def listed(self, name: str | None, limit: int, everything: bool) -> ReviewList:
        """Take turns among the workloads, each one's most useful first."""
        workloads = list(self._workloads) if name is None else [self._workloads.named(name)]
        if self._learning:
            await self._learning.catch_up(workloads, CATCH_UP_WITHIN)
        queues = [await self.waiting(each, everything) for each in workloads]
        in_turn = [each for each in chain.from_iterable(zip_longest(*queues)) if each]
        reviews = []
        for request_id in in_turn[:limit]:
            with suppress(NotFound):  # deleted meanwhile
                reviews.append(await self.review(await self.rows.recording(request_id)))
        worth = {
            each.name: each.serving_plan.progress.saving_from_reviews
            for each, queue in zip(workloads, queues, strict=True)
            if each.serving_plan and queue
        }
        return ReviewList([each for each in reviews if each], len(in_turn), worth)

    async def waiting(self, workload: Workload, everything: bool = False) -> list[str]:
        """Without `everything`, leave out those that bear on no policy within reach."""
        if workload.serving_plan is None or not workload.serving_plan.progress.reviews:
            return []
        progress = workload.serving_plan.progress
        return await self.rows.unjudged(
            progress.reviews if everything else progress.reviews[: progress.useful_reviews]
        )

    async def review(self, recording: Recording) -> Review | None:
        workload, conversation = self._workload_of(recording), recording.problem.conversation
        found = await asyncio.to_thread(
            disagreement, workload.task, recording.problem, recording.outcome, _stages(recording)
        )
        if found is None:
            return None
        return Review(
            request_id=recording.request_id,
            workload=workload.name,
            messages=[message.on_the_wire for message in conversation.messages],
            tools=conversation.tools,
            response_format=conversation.response_format,
            fast=shown(found.fast),
            slow=shown(found.slow),
            fast_tool_calls=found.fast.tool_calls,
            slow_tool_calls=found.slow.tool_calls,
        )

    async def judge(self, request_id: str, right: RightSide, model: str | None = None) -> bool:
        """Store a verdict; False if the recording holds no two answers that differ."""
        recording = await self.rows.recording(request_id)
        workload, problem = self._workload_of(recording), recording.problem
        graded = await asyncio.to_thread(
            with_verdict, workload.task, problem, recording.outcome, _stages(recording), right
        )
        if graded is recording.outcome:
            return False
        await self.rows.judge(request_id, GivenVerdict(right, model), graded)
        self._note(workload)
        return True

    async def grade(self, request_id: str, gold: str) -> None:
        recording = await self.rows.recording(request_id)
        workload = self._workload_of(recording)
        task = workload.task
        if await asyncio.to_thread(task.read_gold, gold, recording.problem.conversation) is None:
            raise BadInput(
                f"No answer of the request's task, {task.name}, can be read from gold. "
                "Give the answer alone; a call, a list or an object as JSON text."
            )
        await self._recordings.grade(request_id, gold)
        if recording.outcome.draw_probability:
            self._note(workload)

    def _note(self, workload: Workload) -> None:
        if self._learning:
            self._learning.judged(workload)

    def _workload_of(self, recording: Recording) -> Workload:
        """One that the profile has lost, or the release's, gives way to the shape's."""
        known = (each for each in self._workloads if each.name == recording.header.workload)
        return next(known, None) or self._workloads.pick(None, recording.problem.conversation)


def _stages(recording: Recording) -> list[str]:
    return [each.stage for each in recording.header.fingerprints]
