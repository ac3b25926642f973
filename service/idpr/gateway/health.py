"""Keep asking the workers what they run."""

import asyncio
import logging
from collections.abc import Callable

from idpr.errors import WorkerError
from idpr.gateway.metrics import Metrics
from idpr.profiles import WorkerName
from idpr.stages.stage_list import StageList

log = logging.getLogger(__name__)

EVERY = 2.0  # seconds


class Health:
    """An outage is logged once when it starts, and once when it ends."""

    def __init__(self, stage_list: StageList, metrics: Metrics) -> None:
        self._stage_list = stage_list
        self._metrics = metrics
        workers = stage_list.profile.workers
        self._embedded = [name for name in stage_list.workers if workers[name].url is None]
        self.outages: dict[WorkerName, str] = {}

    @property
    def reachable(self) -> bool:
        """Whether any worker answers."""
        return len(self.outages) < len(self._stage_list.workers)

    async def start(self, deferred: bool = False) -> None:
        """A remote worker may come up later; a model that cannot be loaded here is an error."""
        if not deferred:
            await self.load_embedded()
        elif self._embedded:
            log.info("The answering model is not downloaded or loaded until a question needs it.")
        await asyncio.gather(*map(self._check, self._stage_list.workers))

    async def load_embedded(self) -> None:
        for stage in self._stage_list.all:
            if stage.spec.worker in self._embedded:
                await self._stage_list.describe(stage.spec.worker)
                await stage.warm_up()

    async def watch(self, name: WorkerName, described: Callable[[], None]) -> None:
        while True:
            await asyncio.sleep(EVERY / 4 if name in self.outages else EVERY)
            await self._check(name)
            described()

    async def _check(self, name: WorkerName) -> None:
        if name in self._embedded and name not in self._stage_list.engines:
            return  # asking would load it
        try:
            await self._stage_list.describe(name)
        except WorkerError as error:
            if name not in self.outages:
                log.warning("%s", error)
            self.outages[name] = str(error)
        else:
            if self.outages.pop(name, None):
                log.info("The %s worker is ready.", name)
        self._metrics.worker_up(name).set(name not in self.outages)
