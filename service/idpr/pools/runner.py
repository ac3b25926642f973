"""Run one job to its end, whatever its workers go through."""

import asyncio
import logging
import random
from collections.abc import Callable
from itertools import count

import msgspec

from idpr.errors import BadInput, IdprError, Mismatch, WorkerError
from idpr.pools.headers import Header
from idpr.pools.intake import why_uncovered
from idpr.pools.job_writes import FinishedProblem
from idpr.pools.jobs import Job, Jobs, WaitingProblem
from idpr.pools.model_sizes import stage_sizes
from idpr.pools.progress import JobProgress, RateMeter
from idpr.pools.recorder import Recorder
from idpr.pools.reuse import still_valid
from idpr.profiles import IDENTITY, NUMERICS, differences, same_stages
from idpr.records import Outcome
from idpr.stages.context import RequestContext
from idpr.stages.stage_list import StageList
from idpr.tasks import Task

log = logging.getLogger(__name__)

GATHER = 0.05  # seconds of finished problems in one transaction
LONGEST_WAIT = 5.0  # seconds between tries during an outage
FAILURES = 5  # of one problem, each just after its worker has answered something else
BUSY = ("busy", "unreachable")  # kinds of failure that are never one problem's own


def header_of(stage_list: StageList, task: str | None = None) -> Header:
    profile = stage_list.profile
    return Header(
        fingerprints=stage_list.fingerprints,
        objective=profile.objective.model_dump(exclude_none=True),
        task=task or profile.task,
        prices=profile.prices,
        parameters=stage_sizes(stage_list.fingerprints),
    )


def skipped(item: WaitingProblem, header: Header) -> FinishedProblem:
    """Leave a problem out, but keep a slow reply that was paid for before."""
    if item.outcome and item.header:
        kept = still_valid(item.outcome, item.header, header)
        if kept == item.outcome or header.stages[-1] in kept.stages:
            return FinishedProblem(item.row, kept, skipped=True)
    return FinishedProblem(item.row, None, skipped=True)


class JobRunner:
    """An outage is waited out, so that it never looks like a wrong answer."""

    def __init__(
        self,
        jobs: Jobs,
        job: Job,
        stage_list: StageList,
        task: Task,
        account: Callable[[RequestContext], None] | None = None,
    ) -> None:
        self.job = job
        self._jobs = jobs
        self._stage_list = stage_list
        self._task = task
        self._account = account
        self._pace = RateMeter()
        self._finished: list[FinishedProblem] = []
        self._trouble: str | None = None

    async def progress(self) -> JobProgress:
        job = await asyncio.to_thread(self._jobs.get, self.job.id)
        if job.status not in ("queued", "running"):
            return JobProgress.of(job)
        return JobProgress.of(job, self._pace.rate, self._trouble)

    async def complete(self) -> None:
        """Raises an `IdprError` that waiting cannot mend, such as other stages or a full disk."""
        while not self._stage_list.known:
            try:
                await self._stage_list.describe_all()
            except WorkerError as error:
                await self._wait(error, tries=3)
        header = self.job.header or header_of(self._stage_list, self.job.task)
        self._check(header)
        await self._update(status="running", header=msgspec.json.encode(header))
        try:
            await self._work_through(header)
        except* IdprError as errors:
            raise errors.exceptions[0] from None
        await self._update(status="completed")

    async def _work_through(self, header: Header) -> None:
        # A server queues what it has no room for, and so is never left waiting for us. In an
        # embedded model, a problem that waited between stages would lose its cached question.
        remote = any(worker.url for worker in self._stage_list.profile.workers.values())
        slots = [stage.limits.slots for stage in self._stage_list.all]
        room = asyncio.Semaphore(sum(slots) if remote else slots[-1])
        async with asyncio.TaskGroup() as group:

            def page_after(row: int) -> asyncio.Task[list[WaitingProblem]]:
                return group.create_task(asyncio.to_thread(self._jobs.waiting, self.job.id, row))

            coming = page_after(0)
            while page := await coming:
                coming = page_after(page[-1].row)
                for item in page:
                    await room.acquire()
                    task = group.create_task(self._finish(item, header))
                    task.add_done_callback(lambda _: room.release())

    async def _finish(self, item: WaitingProblem, header: Header) -> None:
        outcome = await self._record(item, header)
        self._check(header)
        self._finished.append(
            FinishedProblem(item.row, outcome) if outcome else skipped(item, header)
        )
        if len(self._finished) == 1:  # the first to finish stores those that follow it closely
            await asyncio.sleep(GATHER)
            results, self._finished = self._finished, []
            await self._jobs.finish(self.job.id, header, results)

    async def _record(self, item: WaitingProblem, header: Header) -> Outcome | None:
        if why_uncovered(item.problem.conversation, self._task):
            return None
        outcome = Outcome(item.problem.id)
        if item.outcome and item.header:
            outcome = still_valid(item.outcome, item.header, header)
        recorder = Recorder(self._stage_list, item.problem, outcome, self._task, self.job.options)
        worker_answered, own_failures = False, 0
        for tries in count(1):
            context = RequestContext(f"{self.job.id}-{item.row}", background=True, task=self._task)
            try:
                return await self._try(recorder, context)
            except BadInput:
                break
            except WorkerError as error:
                failure = error
            if failure.kind == "model_changed":
                raise Mismatch(f"{failure} The problems recorded so far are kept.")
            if worker_answered and failure.kind not in BUSY:
                own_failures += 1
            if own_failures == FAILURES:
                log.warning("Problem %s always fails, and is skipped: %s", item.problem.id, failure)
                self._trouble = None
                break
            await self._wait(failure, tries)
            self._check(header)
            worker_answered = tries > 1 and await self._answers(context)
        return None

    async def _try(self, recorder: Recorder, context: RequestContext) -> Outcome:
        try:
            outcome = await recorder.complete(context)
        finally:
            if self._account:
                self._account(context)
        if context.bill:
            self._trouble = None
            self._pace.tick()
        return outcome

    async def _answers(self, failed: RequestContext) -> bool:
        """Tell a problem that fails from an outage, by asking the same stage for one token."""
        names = [spend.stage for spend in failed.bill if spend.error]
        stage = next((each for each in self._stage_list.all if each.name in names), None)
        if stage is None:
            return False
        try:
            async with asyncio.timeout(stage.limits.patience):
                await stage.warm_up()
        except BadInput:  # a refusal of the empty question is an answer too
            return True
        except (IdprError, TimeoutError):
            return False
        return True

    async def _wait(self, error: WorkerError, tries: int) -> None:
        if self._trouble is None:
            log.warning("Batch %s waits for a worker: %s", self.job.id, error)
        self._trouble = f"Waiting for a worker: {error}"
        await asyncio.sleep(min(0.1 * 2 ** min(tries, 8), LONGEST_WAIT) * random.uniform(0.5, 1))

    def _check(self, header: Header) -> None:
        now = self._stage_list.fingerprints
        if not same_stages(header.fingerprints, now):
            found = "; ".join(differences(header.fingerprints, now, IDENTITY + NUMERICS))
            raise Mismatch(f"The job was started for other stages: {found}.")

    async def _update(self, **columns: object) -> None:
        # Shielded and awaited, so that it cannot land after a cancellation's own update.
        update = asyncio.create_task(asyncio.to_thread(self._jobs.update, self.job.id, **columns))
        try:
            await asyncio.shield(update)
        finally:
            await asyncio.wait([update])
