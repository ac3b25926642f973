"""A profile's stages, each with its worker."""

import asyncio
from collections.abc import Iterator, Mapping

from idpr.errors import BadInput, WorkerError
from idpr.profiles import Engine, Fingerprint, Profile, WorkerName, WorkerSpec
from idpr.stages.admission import Admission, StageAdmission
from idpr.stages.deadlines import Heartbeat
from idpr.stages.limits import Limits
from idpr.stages.stage import Stage
from idpr.tasks import load_task
from idpr.workers.embedded.worker import EmbeddedWorker
from idpr.workers.protocol import Worker
from idpr.workers.remote import RemoteWorker


class StageList:
    """The stages in order, and what their workers last said that they run."""

    def __init__(self, profile: Profile, workers: Mapping[WorkerName, Worker]) -> None:
        self.profile = profile
        self.prices = profile.prices
        self.task = load_task(profile.task)
        self.all = list(self._stages(workers))
        *self.drafts, self.slow = self.all
        self.workers = {stage.spec.worker: stage.worker for stage in self.all}
        self.engines: dict[WorkerName, Engine] = {}
        self.fingerprints = self._fingerprints()

    @classmethod
    def connect(cls, profile: Profile, keys: Mapping[WorkerName, str | None]) -> "StageList":
        """Make the profile's workers; two that name the same weights or server are one."""
        made: dict[tuple[object, ...], Worker] = {}
        workers = {}
        for name, spec in profile.workers.items():
            key = keys.get(name) if spec.url else None
            identity = (spec.model, spec.url, key, spec.precision, spec.engine, spec.logprobs)
            if identity not in made:
                made[identity] = connect_worker(spec, key)
            workers[name] = made[identity]
        return cls(profile, workers)

    @property
    def deadline(self) -> float:
        """Seconds that a live request can take at the very most."""
        return sum(stage.longest for stage in self.all)

    @property
    def known(self) -> bool:
        """Whether the fingerprints are the workers' word, not just the profile's."""
        return len(self.engines) == len(self.workers)

    async def describe(self, name: WorkerName) -> None:
        """Ask one worker what it runs now."""
        worker = self.workers[name]
        try:
            engine = await worker.describe()
        except WorkerError as error:
            raise WorkerError(f"The {name} worker is not ready. {error}", error.kind) from error
        if self.engines.get(name) != engine:
            self.engines |= {n: engine for n, other in self.workers.items() if other is worker}
            self.fingerprints = self._fingerprints()
            for stage, spec in zip(self.all, self.profile.stages, strict=True):
                if stage.worker is worker:
                    stage.adopt(spec, engine)

    async def describe_all(self) -> None:
        for name in self.workers:
            await self.describe(name)

    async def aclose(self) -> None:
        await asyncio.gather(*(worker.aclose() for worker in set(self.workers.values())))

    def _stages(self, workers: Mapping[WorkerName, Worker]) -> Iterator[Stage]:
        """Stages share their worker's slots, of which traces leave some to the drafts."""
        profile = self.profile
        heartbeats = {worker: Heartbeat() for worker in workers.values()}
        limits = {name: Limits.of(spec) for name, spec in profile.workers.items()}
        slots = {
            name: Admission(f"{name} worker", each.slots, each.queue)
            for name, each in limits.items()
        }
        for spec in profile.stages:
            worker, own, gates = workers[spec.worker], limits[spec.worker], [slots[spec.worker]]
            if spec is not profile.slow:
                own = own.for_drafts()
            elif any(draft.worker == spec.worker for draft in profile.drafts):
                gates.insert(0, Admission(f"{spec.name} stage", own.trace_slots, own.queue))
            yield Stage(spec, worker, own, StageAdmission(*gates), heartbeats[worker], self.task)

    def _fingerprints(self) -> tuple[Fingerprint, ...]:
        def engine(name: WorkerName) -> Engine:
            expected = Engine(
                self.profile.workers[name].model or "unknown", "unknown", "unknown", 0
            )
            return self.engines.get(name, expected)

        return tuple(Fingerprint.of(spec, engine(spec.worker)) for spec in self.profile.stages)


def connect_worker(spec: WorkerSpec, key: str | None) -> Worker:
    if spec.url:
        return RemoteWorker(
            spec.url, spec.model, key=key, engine=spec.engine, logprobs=spec.logprobs
        )
    if spec.model is None:
        raise BadInput("A worker needs a url or a model.")
    return EmbeddedWorker(spec.model, spec.precision)
