"""Load the embedded models on first need, in a service that was started for its classifier."""

import asyncio
import logging

from idpr.errors import IdprError, WorkerError, explaining_missing_torch
from idpr.gateway.health import Health
from idpr.gateway.workloads import Workloads

log = logging.getLogger(__name__)


class DeferredModels:
    """All who wait share one load, which outlives them; after a failure, the next tries again."""

    def __init__(self, health: Health, workloads: Workloads) -> None:
        self._health = health
        self._workloads = workloads
        self._loading: asyncio.Task[None] | None = None

    async def load(self) -> None:
        if self._loading is None:
            self._loading = asyncio.create_task(self._load())
        await asyncio.shield(self._loading)

    async def _load(self) -> None:
        log.info("A question needs the answering model, so it is being loaded.")
        try:
            with explaining_missing_torch():
                await self._health.load_embedded()
        except IdprError as error:
            log.error("%s", error)
            self._loading = None
            raise WorkerError(str(error)) from None
        self._workloads.recheck()  # before any answer is called certified
