"""Run a random share of requests to full length, and count the shortcuts that differ."""

import logging
import random
from collections import deque
from dataclasses import dataclass, replace

from idpr.answers.thoughts import without_thought
from idpr.conversation import Json
from idpr.errors import IdprError
from idpr.events import Answered
from idpr.gateway.agreement import Comparer, RecentAudits, needs_a_judge
from idpr.gateway.background import BackgroundWork
from idpr.gateway.metrics import Metrics
from idpr.gateway.recording_queue import RecordingQueue
from idpr.gateway.workload import Workload
from idpr.policy import ALWAYS_SLOW
from idpr.policy.controller import Controller
from idpr.policy.steps import Finish, History
from idpr.pools.judge import ReplyJudge
from idpr.pools.recorder import record
from idpr.pools.recordings import Recording
from idpr.records import Attempt, Outcome
from idpr.stages.context import RequestContext
from idpr.stages.stage import NO_REPLY
from idpr.stages.stage_list import StageList

log = logging.getLogger(__name__)

PENDING_AUDITS = 64


@dataclass(frozen=True, slots=True)
class Audit:
    """A drawn request that has been answered."""

    workload: Workload
    controller: Controller | None  # that served it
    recording: Recording
    answered: Answered
    fields: Json  # the caller's, so that every stage samples as it would have for them


class Auditor:
    """Requests are drawn before anything is known of them, so that they are a fair sample."""

    def __init__(
        self,
        stages: StageList,
        metrics: Metrics,
        recording_queue: RecordingQueue | None,
        judge: ReplyJudge | None = None,
    ) -> None:
        self._judge = judge
        self._stages = stages
        self._metrics = metrics
        self._recording_queue = recording_queue
        self._comparer = Comparer()
        self._failures: deque[str] = deque(maxlen=8)  # logged since an audit last ended well
        self.disagreement = RecentAudits(metrics.disagreement)  # over all workloads
        self.pending = BackgroundWork()

    def draw(self, workload: Workload, share: float) -> bool:
        budget = workload.budget
        if len(self.pending) >= PENDING_AUDITS or (budget and not budget.has_slack):
            return False
        return random.random() < share

    def start(self, audit: Audit) -> None:
        """Complete a drawn request in the background, if a pool or the estimate gains by it."""
        if self._recording_queue or audit.answered.took_a_shortcut:
            self.pending.start(self._audit(audit))

    async def resume(self, workload: Workload, recording: Recording) -> bool:
        """Complete a stored request whose audit was cut short; False if that fails again."""
        context = RequestContext(recording.request_id, background=True, task=workload.task)
        outcome = await self._complete(workload, recording, context)
        if outcome and self._recording_queue:
            self._amend(workload, recording, outcome)
            await self._recording_queue.flush()
        return outcome is not None

    async def aclose(self) -> None:
        await self.pending.aclose()
        if self._judge:
            await self._judge.aclose()

    async def _audit(self, audit: Audit) -> None:
        recording, answered, workload = audit.recording, audit.answered, audit.workload
        context = RequestContext(
            recording.request_id, background=True, task=workload.task, fields=audit.fields
        )
        outcome = await self._complete(workload, recording, context)
        if outcome is None:
            self._metrics.audits("failed").inc()
            if audit.controller and answered.took_a_shortcut:
                workload.savings.estimate(answered, audit.controller)
            self._close_without_drafts(workload, recording)
            return
        self._amend(workload, recording, outcome)
        if answered.took_a_shortcut:
            full = outcome.stages[self._stages.slow.name]
            workload.savings.audited(answered, full.reply.tokens + (full.repair or NO_REPLY).tokens)
            agreed = await self._agrees(audit, full)
            if agreed is None:
                self._metrics.audits("unjudged").inc()
                return
            self._metrics.audits("agreed" if agreed else "disagreed").inc()
            self.disagreement.add(agreed)
            workload.disagreement.add(agreed)

    def _close_without_drafts(self, workload: Workload, recording: Recording) -> None:
        """Where the fast worker fails, every policy is always-slow, so nothing is left to learn."""
        stages = recording.outcome.stages
        has_trace, has_drafts = self._stages.slow.name in stages, len(stages) > 1
        if recording.outcome.draw_probability and has_trace and not has_drafts:
            self._amend(workload, recording, recording.outcome)

    def _amend(self, workload: Workload, recording: Recording, outcome: Outcome) -> None:
        if self._recording_queue and recording.header == workload.header(self._stages):
            self._recording_queue.add(replace(recording, outcome=outcome, amends=True))

    async def _complete(
        self, workload: Workload, recording: Recording, context: RequestContext
    ) -> Outcome | None:
        slow, attempts = self._stages.slow.name, dict(recording.outcome.stages)
        budget, reserved = workload.budget, None
        is_shadow = workload.learns and workload.status.controller is None
        if slow in attempts:  # the policy may have passed pauses over; `record` probes them all
            attempts[slow] = replace(attempts[slow], probes=())
        elif budget:
            reserved = budget.reserve()
            if reserved is None:
                return None
        outcome = replace(recording.outcome, stages=attempts, origin="sampled")
        try:
            outcome = await record(self._stages, recording.problem.conversation, outcome, context)
        except IdprError as error:
            if str(error) not in self._failures:  # an outage fails every audit alike
                self._failures.append(str(error))
                log.warning("An audit failed: %s", error)
            return None
        else:
            self._failures.clear()
            return outcome
        finally:
            context.relabel("shadow" if is_shadow else "audit")
            workload.savings.charge(context.bill)
            if budget and reserved is not None:
                budget.settle(reserved, context.tokens(slow))

    async def _agrees(self, audit: Audit, full: Attempt) -> bool | None:
        answered = audit.answered
        conversation, task = answered.history.conversation, answered.history.task
        repair = full.repair or NO_REPLY
        history = History(conversation, escalated=True, slow=full.reply, repair=repair, task=task)
        always_slow = ALWAYS_SLOW.next(history)
        assert isinstance(always_slow, Finish)
        if needs_a_judge(task, answered.answer, always_slow.answer):
            return await self._ask_judge(audit, always_slow)
        return await self._comparer.agree(task, answered.answer, always_slow.answer)

    async def _ask_judge(self, audit: Audit, always_slow: Finish) -> bool | None:
        if self._judge is None or audit.workload.learns:  # which asks it through the reviews
            return None
        answered, context = audit.answered, RequestContext(audit.recording.request_id, True)
        reference = always_slow.answer or without_thought(always_slow.reply.text)
        candidate = answered.answer or answered.text
        try:
            return await self._judge.accepts(
                answered.history.conversation, reference, candidate, context
            )
        except IdprError as error:
            log.warning("The judge of an audit failed: %s", error)
            return None
        finally:
            context.relabel("judge")
            audit.workload.savings.charge(context.bill)
