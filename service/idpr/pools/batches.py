"""The service's jobs, run one after another in the background."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from idpr.errors import BadInput, IdprError, StorageError
from idpr.pools.intake import choose_task
from idpr.pools.jobs import Jobs
from idpr.pools.progress import JobProgress
from idpr.pools.recorder import RecordingOptions
from idpr.pools.runner import JobRunner, header_of
from idpr.pools.spool import spooled_batch
from idpr.pools.store import write_pool
from idpr.records import Problem
from idpr.stages.context import RequestContext
from idpr.stages.stage_list import StageList
from idpr.storage.database import scratch_database
from idpr.tasks import Task, stored_task

log = logging.getLogger(__name__)

SAMPLE = 1000  # the first problems of a batch, whose shapes choose its task


class _RunningJob(NamedTuple):
    runner: JobRunner
    task: asyncio.Task[None]


class Batches:
    """A failed job keeps its rows, and is tried again when the service next starts."""

    def __init__(
        self, folder: Path, stage_list: StageList, account: Callable[[RequestContext], None]
    ) -> None:
        self.folder = folder
        self._jobs = Jobs(folder / "jobs.sqlite")
        self._stage_list = stage_list
        self._account = account
        self._queue: asyncio.Queue[str] = asyncio.Queue()
        self._current: _RunningJob | None = None
        self._cancelled: set[str] = set()
        # In memory, as a full disk is one of the causes.
        self.failures: dict[str, str] = {}

    async def resume(self) -> None:
        """Queue what an earlier process left unfinished."""
        try:
            for job in await asyncio.to_thread(self._jobs.all):
                if job.status == "loading":
                    await asyncio.to_thread(self._discard, job.id)
                elif job.status in ("queued", "running"):
                    self._queue.put_nowait(job.id)
        except IdprError as error:
            log.error("Batches are not available: %s", error)

    async def work(self) -> None:
        """Run jobs until cancelled."""
        while True:
            job_id = await self._queue.get()
            try:
                await self._run(job_id)
            except IdprError as error:
                log.error("Batch %s failed: %s", job_id, error)
                self.failures[job_id] = str(error)
            except Exception as error:
                log.exception("Batch %s failed.", job_id)
                self.failures[job_id] = f"An internal error ({type(error).__name__}); see the log."

    async def submit(self, problems: Iterable[Problem], options: RecordingOptions) -> JobProgress:
        """Take all the problems or, when one is bad, none."""
        job_id = await asyncio.to_thread(self._load, problems, options)
        self._queue.put_nowait(job_id)
        return await self.progress(job_id)

    async def progress(self, job_id: str) -> JobProgress:
        if self._current and self._current.runner.job.id == job_id:
            return await self._current.runner.progress()
        progress = JobProgress.of(await asyncio.to_thread(self._jobs.get, job_id))
        if job_id in self.failures:
            return progress.model_copy(update={"status": "failed", "error": self.failures[job_id]})
        return progress

    async def all(self) -> list[JobProgress]:
        jobs = await asyncio.to_thread(self._jobs.all)
        shown = (job for job in jobs if job.status != "loading" or job.id in self.failures)
        return [await self.progress(job.id) for job in shown]

    async def cancel(self, job_id: str, erase: bool) -> JobProgress:
        await self.progress(job_id)
        self._cancelled.add(job_id)
        if self._current and self._current.runner.job.id == job_id:
            self._current.task.cancel()
            await asyncio.wait([self._current.task])
        if (await self.progress(job_id)).status != "completed":
            try:
                await asyncio.to_thread(self._jobs.update, job_id, status="cancelled")
            except StorageError as error:  # erasing may yet make room for itself
                self.failures[job_id] = str(error)
                if not erase:
                    raise
            else:
                self.failures.pop(job_id, None)
        progress = await self.progress(job_id)
        if erase:
            await asyncio.to_thread(self._jobs.erase, job_id)
            self.failures.pop(job_id, None)
        return progress

    async def export(self, job_id: str, folder: Path) -> None:
        job = await asyncio.to_thread(self._jobs.get, job_id)
        header = job.header or header_of(self._stage_list, job.task)
        problems, outcomes = self._jobs.problems(job_id), self._jobs.outcomes(job_id)
        await asyncio.to_thread(write_pool, folder, header, problems, outcomes)

    def close(self) -> None:
        self._jobs.database.close()

    def _load(self, problems: Iterable[Problem], options: RecordingOptions) -> str:
        rest = iter(problems)
        first = list(islice(rest, SAMPLE))
        if not first:
            raise BadInput("The batch holds no problems.")
        task = choose_task([each.conversation for each in first], None, self._stage_list.task).task
        with scratch_database() as db:
            checked = spooled_batch(db, chain(first, rest))
            job_id = self._jobs.create()
            try:
                self._jobs.plan(job_id, task.name, options)
                self._jobs.add(job_id, checked)
                self._jobs.update(job_id, status="queued")
            except Exception:
                self._discard(job_id)
                raise
        return job_id

    def _discard(self, job_id: str) -> None:
        """Erase a batch that was never loaded whole, or else list it, for its owner to erase."""
        try:
            self._jobs.erase(job_id)
        except StorageError as error:
            self.failures[job_id] = str(error)

    def _task(self, name: str) -> Task:
        own = self._stage_list.task
        return own if name == own.name else stored_task(name)

    async def _run(self, job_id: str) -> None:
        if job_id in self._cancelled:
            return
        job = await asyncio.to_thread(self._jobs.get, job_id)
        if job_id in self._cancelled:  # meanwhile
            return
        run = JobRunner(self._jobs, job, self._stage_list, self._task(job.task), self._account)
        task = asyncio.create_task(run.complete())
        self._current = _RunningJob(run, task)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
            await asyncio.wait([task])
            self._current = None
        if not task.cancelled():
            task.result()
