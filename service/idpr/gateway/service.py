"""The parts of a running service, and their lifetime."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine, Iterable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, Self

from idpr.errors import IdprError
from idpr.exits.serving import ClassifierService
from idpr.gateway.audit import Auditor
from idpr.gateway.deferred import DeferredModels
from idpr.gateway.gateway import Gateway
from idpr.gateway.health import Health
from idpr.gateway.judging import BackgroundJudge
from idpr.gateway.learning import Learning
from idpr.gateway.metrics import Metrics
from idpr.gateway.overview import publish
from idpr.gateway.owner import Owner
from idpr.gateway.recording import what_is_stored
from idpr.gateway.recording_queue import RecordingQueue
from idpr.gateway.replica_sync import ReplicaSync
from idpr.gateway.reviews import Reviews
from idpr.gateway.shadow import Shadowing
from idpr.gateway.usage import Prices
from idpr.gateway.workloads import Workloads
from idpr.keys import Keys, reveal
from idpr.pools.batches import Batches
from idpr.pools.judge import ReplyJudge
from idpr.pools.recordings import Recordings
from idpr.settings import Settings
from idpr.stages.context import RequestContext
from idpr.stages.stage_list import StageList

log = logging.getLogger(__name__)

WATCH_EVERY = 1.0  # seconds, for the controller's folder
EXPIRE_EVERY = 60.0


class Service:
    """Nothing is read, written or reached before `running`.

    With `defer`, an embedded model is not loaded until a question needs it.
    """

    def __init__(
        self, settings: Settings, keys: Keys, stage_list: StageList, defer: bool = False
    ) -> None:
        self.settings = settings
        self.keys = keys
        self.stage_list = stage_list
        prices = Prices(stage_list.profile)
        self.metrics = metrics = Metrics([stage.name for stage in stage_list.all], prices)
        self.health = Health(stage_list, metrics)
        self.workloads = Workloads(settings, stage_list, metrics)
        self.controllers = self.workloads.controllers
        self.deferred = DeferredModels(self.health, self.workloads) if defer else None
        self.classifier = ClassifierService(settings.classifier) if settings.classifier else None
        self.owner = (
            Owner(settings.owner_url, reveal(keys.admin_key)) if settings.owner_url else None
        )
        self.batches = Batches(settings.data_dir, stage_list, self._charge_batch)
        self.recordings = Recordings(
            settings.data_dir / "recordings",
            max_bytes=settings.record_max_mb * 1e6,
            max_age=settings.record_max_days * 86400,
        )
        store = self.owner.store if self.owner else self.recordings.add
        self.recording_queue = RecordingQueue(store, metrics) if settings.stores_requests else None
        profile, judge = stage_list.profile, None
        if profile.judge:
            judge = ReplyJudge(profile.workers[profile.judge], keys.workers.get(profile.judge))
        self.gateway = Gateway(
            settings=settings,
            stage_list=stage_list,
            workloads=self.workloads,
            auditor=Auditor(stage_list, metrics, self.recording_queue, judge),
            shadowing=Shadowing(stage_list, metrics),
            recording_queue=self.recording_queue,
            prices=prices,
            metrics=metrics,
            deferred=self.deferred,
        )
        self.learning = self.judge = None
        # A judge has half of what learning may cost.
        max_cost = settings.max_learning_cost / (2 if judge else 1)
        if settings.learn and not self.owner:
            self.learning = Learning(
                self.workloads, stage_list, self.recordings, self.gateway.auditor, metrics, max_cost
            )
        self.reviews = Reviews(self.workloads, self.recordings, self.learning)
        if self.learning and judge:
            self.judge = BackgroundJudge(judge, self.workloads, self.reviews, max_cost)
        publish(self.workloads, metrics)
        metrics.failed_batches.set_function(lambda: len(self.batches.failures))
        for stage in stage_list.all:
            metrics.watch(stage.name, stage.admission)

    @classmethod
    def of(cls, settings: Settings, defer: bool = False) -> Self:
        """With the environment's keys, and the workers that the settings name."""
        keys = Keys.load()
        return cls(settings, keys, StageList.connect(settings.stages(), keys.workers), defer)

    @property
    def ready(self) -> bool:
        """Whether some request can be answered: by the slow stage, or else by a draft."""
        outages = self.health.outages
        if self.stage_list.slow.spec.worker not in outages:
            return True
        if self.settings.shadow is not None or self.stage_list.drafts[0].spec.worker in outages:
            return False
        return any(
            each.slow_rate < 1 or self.settings.allow_fallback
            for each in (workload.status.controller for workload in self.workloads)
            if each and each.policy.threshold is not None
        )

    @property
    def threshold(self) -> float:
        return self.workloads.main.threshold

    @asynccontextmanager
    async def answering(self) -> AsyncIterator[None]:
        """Be able to answer questions, and follow the workers and the controller's folder."""
        try:
            await self.health.start(deferred=self.deferred is not None)
            self.workloads.start()
            watchers = [
                self.health.watch(name, self.workloads.recheck) for name in self.stage_list.workers
            ]
            async with _in_background([*watchers, self._watch_controllers()]):
                yield
        finally:
            await self.gateway.aclose()
            await self.stage_list.aclose()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.callback(self.recordings.close)
            stack.callback(self.batches.close)
            if self.owner:
                stack.push_async_callback(self.owner.aclose)
            if self.classifier:
                stack.push_async_callback(self.classifier.aclose)
                await self.classifier.start()
            await stack.enter_async_context(self.answering())
            if not self.owner:
                await self.batches.resume()
            if self.learning:
                await self.learning.start()
            if self.settings.stores_requests:
                log.info(what_is_stored(self.settings))
            await stack.enter_async_context(_in_background(self._chores()))
            yield

    def _chores(self) -> Iterator[Coroutine[Any, Any, None]]:
        if not self.owner:
            yield self.batches.work()
            yield self._expire_recordings()
        elif self.settings.learn:
            yield ReplicaSync(self.workloads, self.stage_list, self.owner).run()
        if self.learning:
            yield self.learning.run()
            yield self.learning.resume_audits()
        if self.judge:
            yield self.judge.run()

    async def _watch_controllers(self) -> None:
        in_force = {each: each.policy_name for each in self.workloads}
        while True:
            await asyncio.sleep(WATCH_EVERY)
            for controllers in self.workloads.watched:
                if controllers.changed():
                    with suppress(IdprError):  # logged and counted
                        await controllers.reload()
            for workload in self.workloads:
                if in_force[workload] != workload.policy_name:
                    in_force[workload] = workload.policy_name
                    workload.disagreement.forget()
                    self.gateway.auditor.disagreement.forget()

    async def _expire_recordings(self) -> None:
        while True:
            try:
                await self.recordings.expire()
            except IdprError as error:
                log.error("Old recordings cannot be removed: %s", error)
            await asyncio.sleep(EXPIRE_EVERY)

    def _charge_batch(self, context: RequestContext) -> None:
        context.relabel("batch")
        self.metrics.charge(context.bill)


def _report_end(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        log.error("Work in the background has ended; restart the service.", exc_info=error)


@asynccontextmanager
async def _in_background(chores: Iterable[Coroutine[Any, Any, None]]) -> AsyncIterator[None]:
    tasks = [asyncio.create_task(chore) for chore in chores]
    for task in tasks:
        task.add_done_callback(_report_end)
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
