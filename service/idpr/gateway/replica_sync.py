"""On a replica, take each workload's controller and shares from the owner."""

import asyncio
import logging
from urllib.parse import quote

import msgspec

from idpr.errors import IdprError
from idpr.gateway.owner import Owner
from idpr.gateway.serving_plan import ServingPlan
from idpr.gateway.workloads import Workloads
from idpr.stages.stage_list import StageList

log = logging.getLogger(__name__)

SERVING_PLANS = "/controller/learned"
ASK_EVERY = 1.0  # seconds


class ReplicaSync:
    """While the owner is away, a replica keeps to what it has."""

    def __init__(self, workloads: Workloads, stages: StageList, owner: Owner) -> None:
        self._workloads = workloads
        self._stages = stages
        self._owner = owner
        self._taken: dict[str, str | None] = {}  # the owner's stamp, by workload
        self._trouble: str | None = None

    async def run(self) -> None:
        while True:
            trouble = None
            try:
                await self._follow()
            except (IdprError, msgspec.DecodeError) as error:
                trouble = f"The owner's controllers cannot be had. {error}"
                if self._trouble is None:
                    log.warning("%s", trouble)
            self._trouble = trouble
            for workload in self._workloads:
                workload.trouble = trouble
            await asyncio.sleep(ASK_EVERY)

    async def _follow(self) -> None:
        stamps = msgspec.json.decode(await self._owner.read(SERVING_PLANS), type=dict[str, str])
        for workload in self._workloads:
            stamp, serving_plan = stamps.get(workload.name), None
            if stamp == self._taken.get(workload.name):
                continue
            if stamp:
                packed = await self._owner.read(f"{SERVING_PLANS}/{quote(workload.name, safe='')}")
                serving_plan = await asyncio.to_thread(ServingPlan.unpacked, packed)
            workload.follow(serving_plan, self._stages)
            self._taken[workload.name] = stamp
