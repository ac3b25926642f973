"""The parts of a running service, and their lifetime."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from idpr.collection.batches import Batches
from idpr.errors import IdprError
from idpr.exits.serving import ClassifierService
from idpr.keys import Keys, reveal
from idpr.live.budget import Budget
from idpr.live.controllers import Controllers, controller_folder
from idpr.live.gateway import Gateway
from idpr.live.health import Health
from idpr.live.journal import Journal
from idpr.live.learning import Learning
from idpr.live.metrics import Metrics
from idpr.live.owner import Owner
from idpr.live.usage import Prices
from idpr.settings import Settings
from idpr.storage.recordings import Recordings
from idpr.workers.lineup import Lineup
from idpr.workers.tickets import Ticket

log = logging.getLogger(__name__)

WATCH_EVERY = 1.0  # seconds, for the controller's folder
EXPIRE_EVERY = 60.0


class Service:
    """Nothing is read, written or reached before `running`."""

    def __init__(self, settings: Settings, keys: Keys, lineup: Lineup) -> None:
        self.settings = settings
        self.keys = keys
        self.lineup = lineup
        prices = Prices(settings, lineup.profile)
        self.metrics = metrics = Metrics([stage.name for stage in lineup.stages], prices)
        self.health = Health(lineup, metrics)
        self.controllers = Controllers(controller_folder(settings, lineup.profile), lineup, metrics)
        self.classifier = ClassifierService(settings.classifier) if settings.classifier else None
        self.owner = (
            Owner(settings.owner_url, reveal(keys.admin_key)) if settings.owner_url else None
        )
        self.batches = Batches(settings.data_dir, lineup, self._charge_batch)
        self.recordings = Recordings(
            settings.data_dir / "recordings",
            max_bytes=settings.record_max_mb * 1e6,
            max_age=settings.record_max_days * 86400,
        )
        store = self.owner.store if self.owner else self.recordings.add
        self.journal = Journal(store, metrics) if settings.record else None
        self.budget = None
        if settings.has_budget:
            self.budget = Budget(
                settings.budget_slow_rate,
                settings.budget_slow_tokens,
                settings.budget_burst,
                expected_tokens=lineup.slow.spec.decoding.max_tokens,
            )
        self.learning = Learning(lineup, metrics, self.journal, self.budget)
        self.gateway = Gateway(
            settings, lineup, self.controllers, self.learning, self.budget, prices, metrics
        )
        metrics.threshold.set_function(lambda: self.threshold)
        metrics.over_budget.set_function(lambda: bool(self.budget and self.budget.rise))
        metrics.failed_batches.set_function(lambda: len(self.batches.failures))
        for stage in lineup.stages:
            metrics.watch(stage.name, stage.admission)

    @property
    def threshold(self) -> float:
        controller = self.controllers.standing.controller
        if controller is None or controller.policy.threshold is None:
            return math.nan
        return controller.policy.threshold + (self.budget.rise if self.budget else 0)

    @asynccontextmanager
    async def answering(self) -> AsyncIterator[None]:
        """Be able to answer questions, with no work in the background."""
        try:
            await self.health.start()
            self.controllers.start(strict=self.settings.controller is not None)
            yield
        finally:
            await self.learning.aclose()
            await self.lineup.aclose()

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
            chores = [self.health.watch(n, self.controllers.recheck) for n in self.lineup.workers]
            chores.append(self._watch_controller())
            if not self.owner:
                await self.batches.resume()
                chores += [self.batches.work(), self._expire_recordings()]
            tasks = list(map(asyncio.create_task, chores))
            try:
                yield
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)

    async def _watch_controller(self) -> None:
        controller = self.controllers.standing.controller
        while True:
            await asyncio.sleep(WATCH_EVERY)
            if self.controllers.changed():
                with suppress(IdprError):  # logged and counted
                    await self.controllers.reload()
            if controller is not (controller := self.controllers.standing.controller):
                self.learning.forget()

    async def _expire_recordings(self) -> None:
        while True:
            try:
                await self.recordings.expire()
            except IdprError as error:
                log.error("Old recordings cannot be removed: %s", error)
            await asyncio.sleep(EXPIRE_EVERY)

    def _charge_batch(self, ticket: Ticket) -> None:
        ticket.relabel("batch")
        self.metrics.charge(ticket.bill)
