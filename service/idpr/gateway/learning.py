"""On the owner, step each workload's learner as rows and verdicts arrive."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field

from idpr.errors import BadInput, IdprError
from idpr.gateway.audit import Auditor
from idpr.gateway.metrics import Metrics
from idpr.gateway.serving_plan import ServingPlan
from idpr.gateway.step_process import StepOrder, StepProcess
from idpr.gateway.workload import Workload
from idpr.gateway.workloads import Workloads
from idpr.pools.drawn import DrawnRows
from idpr.pools.recordings import Recordings
from idpr.stages.stage_list import StageList
from idpr.training.online.progress import LearningLimits, LearningProgress

log = logging.getLogger(__name__)

LOOK_EVERY = 0.25  # seconds
STEP_WITHIN = 30.0  # seconds, after a single new row
RETRY_AFTER = 30.0  # seconds, for a step that failed
RESUME_EVERY = 60.0  # seconds, for audits that were cut short
RESUMED_AT_ONCE = 64


@dataclass(slots=True)
class _Pace:
    """What has happened to a workload since its last step."""

    stepped: float = field(default_factory=time.monotonic)
    verdicts: int = 0
    resumed: int = 0  # audits of older rows
    sightings: dict[int, int] = field(default_factory=dict)  # of unfinished rows, by number
    is_stale: bool = False  # the stored serving plan is not this gateway's
    failure: str | None = None
    waiters: list[asyncio.Event] = field(default_factory=list)


class Learning:
    def __init__(
        self,
        workloads: Workloads,
        stages: StageList,
        recordings: Recordings,
        auditor: Auditor,
        metrics: Metrics,
        max_cost: float,
    ) -> None:
        self.max_cost = max_cost  # of shadows and audits, as a share of always-slow's
        self._workloads = workloads
        self._stages = stages
        self._database = recordings.database
        self._rows = DrawnRows(recordings.database)
        self._auditor = auditor
        self._metrics = metrics
        self._process = StepProcess()
        self._paces = {workload: _Pace() for workload in workloads}
        self._hurry = asyncio.Event()
        self._stepping = asyncio.Lock()

    async def start(self) -> None:
        """Serve what was learnt before; an upgrade or a new limit must first take a step."""
        for workload, pace in self._paces.items():
            if packed := await self._rows.serving_plan(workload.name):
                pace.is_stale = True
                with suppress(BadInput):
                    serving_plan = ServingPlan.unpacked(packed)
                    if serving_plan.progress.max_loss == workload.max_loss:
                        workload.follow(serving_plan, self._stages)
            else:
                self._begin(workload)

    async def run(self) -> None:
        try:
            while True:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._hurry.wait(), LOOK_EVERY)
                self._hurry.clear()
                for workload in self._workloads:
                    await self._step_if_due(workload)
        finally:
            await self._process.aclose()

    async def catch_up(self, workloads: list[Workload], patience: float) -> None:
        """Wait for a step of each of these in which anything at all is new."""
        looks = [asyncio.Event() for _ in workloads]
        for workload, look in zip(workloads, looks, strict=True):
            self._paces[workload].waiters.append(look)
        self._hurry.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                for look in looks:
                    await look.wait()

    async def forget(self, workload: Workload) -> None:
        async with self._stepping:
            await self._rows.forget(workload.name)
            self._paces[workload].failure = None
            self._begin(workload)

    def judged(self, workload: Workload) -> None:
        self._paces[workload].verdicts += 1

    async def resume_audits(self) -> None:
        """Complete the rows that a restart or a failing worker left as the worst case."""
        started = time.time()
        while True:
            before = max(started, time.time() - self._stages.deadline)
            for workload in self._workloads if self._stages.known else ():
                with suppress(IdprError):  # the steps report a broken store
                    await self._resume(workload, before)
            await asyncio.sleep(RESUME_EVERY if self._stages.known else LOOK_EVERY)

    async def _resume(self, workload: Workload, before: float) -> None:
        header = workload.header(self._stages)
        rows = await self._rows.unfinished(workload.name, before, RESUMED_AT_ONCE)
        pace = self._paces[workload]
        pace.sightings = {row.number: pace.sightings.get(row.number, 0) + 1 for row in rows}
        # One that keeps failing is tried at its first, second, fourth, eighth... sighting.
        due = (row.recording for row in rows if pace.sightings[row.number].bit_count() == 1)
        waiting = [recording for recording in due if recording.header == header]
        completed = await asyncio.gather(*(self._auditor.resume(workload, e) for e in waiting))
        pace.resumed += sum(completed)

    def _begin(self, workload: Workload) -> None:
        progress = LearningProgress(max_loss=workload.max_loss)
        serving_plan = ServingPlan(self._stages.fingerprints, workload.task.name, progress)
        workload.follow(serving_plan, self._stages)

    async def _step_if_due(self, workload: Workload) -> None:
        pace = self._paces[workload]
        waiters, pace.waiters = pace.waiters, []
        try:
            async with self._stepping:
                if await self._is_due(workload, is_urgent=bool(waiters)):
                    await self._step(workload)
        except IdprError as error:
            self._metrics.learning_steps("failed").inc()
            if pace.failure != str(error):
                log.error("The workload %s cannot learn. %s", workload.name, error)
            pace.failure, pace.stepped = str(error), time.monotonic()
        workload.trouble = pace.failure
        for waiter in waiters:
            waiter.set()

    async def _is_due(self, workload: Workload, is_urgent: bool) -> bool:
        pace = self._paces[workload]
        waited = time.monotonic() - pace.stepped
        if not (workload.learns and self._stages.known):
            return False
        if pace.failure:
            return waited >= RETRY_AFTER
        if workload.serving_plan is None and not await self._rows.serving_plan(workload.name):
            self._begin(workload)
        serving_plan = workload.serving_plan
        if serving_plan is None or pace.is_stale or pace.resumed:
            return True
        new_rows = await self._rows.finished_after(workload.name, serving_plan.latest)
        if new_rows and (is_urgent or waited >= STEP_WITHIN):
            return True
        return serving_plan.progress.is_due(new_rows, pace.verdicts)

    async def _step(self, workload: Workload) -> None:
        pace = self._paces[workload]
        pace.verdicts = pace.resumed = 0
        limits = LearningLimits(workload.max_loss, self.max_cost)
        order = StepOrder(str(self._database.path), workload.header(self._stages), limits)
        result = await self._process.step(order)
        serving_plan = await asyncio.to_thread(ServingPlan.unpacked, result.serving_plan)
        # Stored before it is served, as the state holds the risk that has been spent.
        await self._rows.keep(workload.name, result.state, result.serving_plan)
        workload.follow(serving_plan, self._stages)
        pace.stepped, pace.is_stale, pace.failure = time.monotonic(), False, None
        self._metrics.learning_steps("taken").inc()
