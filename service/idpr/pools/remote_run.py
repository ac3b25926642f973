"""Have a running service record a workspace's problems, through its batch endpoint."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import msgspec

from idpr.conversation import Json
from idpr.errors import BadInput, IdprError, Mismatch, NotFound, WorkerError
from idpr.pools.archives import CHUNK, unpack
from idpr.pools.importing.replies import LOGGED
from idpr.pools.job_writes import FinishedProblem
from idpr.pools.jobs import Job, Jobs, WaitingProblem, pages
from idpr.pools.progress import JobProgress
from idpr.pools.reuse import still_valid
from idpr.pools.runner import skipped
from idpr.pools.service_client import ServiceClient
from idpr.pools.store import read_outcomes
from idpr.pools.thinning import is_drawn
from idpr.profiles import same_stages
from idpr.records import Outcome, Problem

KEEPS_NO_IMPORTS = (
    "A service records whole problems, so the pool's imported replies would be paid for again. "
    "Give the workers' addresses in place of --url."
)


class RemoteRun:
    """The batch's id is kept with the job, so a second `collect` picks the same batch up."""

    def __init__(
        self, jobs: Jobs, job: Job, service: ServiceClient, show: Callable[[JobProgress], None]
    ) -> None:
        assert job.header, "the workspace has been started"
        self._jobs = jobs
        self._job = job
        self._header = job.header
        self._service = service
        self._show = show
        self._folder = jobs.database.path.parent

    async def complete(self) -> None:
        if self._job.remote:
            try:
                await self._follow(self._job.remote)
            except NotFound:
                self._jobs.update(self._job.id, remote=None)
        batch = await self._submit()
        if batch:
            self._jobs.update(self._job.id, remote=batch)
            await self._follow(batch)
        async for item in self._waiting():  # the service skipped these
            await self._jobs.finish(self._job.id, self._header, [skipped(item, self._header)])
        self._jobs.update(self._job.id, status="completed")

    async def _submit(self) -> str | None:
        with tempfile.TemporaryFile(dir=self._folder) as file:
            await self._write_missing(file)
            if not file.tell():
                return None
            file.seek(0)
            options = self._job.options
            query = {"samples": options.samples, "all_traces": int(options.all_traces)}
            return str(
                (await self._service.json("POST", "/batches", data=file, params=query))["id"]
            )

    async def _write_missing(self, file: BinaryIO) -> None:
        async for item in self._waiting():
            whole = self._whole(item)
            if whole:
                await self._jobs.finish(
                    self._job.id, self._header, [FinishedProblem(item.row, whole)]
                )
            elif item.outcome and item.outcome.request_id.startswith(LOGGED):
                raise BadInput(KEEPS_NO_IMPORTS)
            else:
                file.write(msgspec.json.encode(_row(item.problem)) + b"\n")

    def _whole(self, item: WaitingProblem) -> Outcome | None:
        """Give the item's outcome if nothing of it has to be recorded again."""
        if not (item.outcome and item.header):
            return None
        *drafts, slow = self._header.fingerprints
        kept, options = still_valid(item.outcome, item.header, self._header), self._job.options
        if kept != item.outcome or not same_stages(item.header.fingerprints[-1:], [slow]):
            return None
        if options.all_traces:
            kept = replace(kept, slow_probability=1.0)
        needed = [*drafts, slow] if is_drawn(kept.id, kept.slow_probability) else drafts
        if any(each.stage not in kept.stages for each in needed):
            return None
        return kept if len(kept.stages[drafts[0].stage].samples) >= options.samples else None

    async def _follow(self, batch: str) -> None:
        wait, progress = 0.05, None
        while not progress or progress.status in ("queued", "running"):
            wait = min(wait * 1.3, 1)
            await asyncio.sleep(wait)
            try:
                progress = JobProgress(**await self._service.json("GET", f"/batches/{batch}"))
            except WorkerError as error:  # a restart, after which the batch goes on
                if progress is None:
                    raise
                progress = progress.model_copy(update={"error": str(error)})
            self._show(progress)
        await self._download(batch)
        self._jobs.update(self._job.id, remote=None)
        if progress.status != "completed":
            raise IdprError(f"The batch ended as {progress.status}. {progress.error or ''}".strip())

    async def _download(self, batch: str) -> None:
        with tempfile.TemporaryDirectory(dir=self._folder) as name:
            archive = Path(name) / "pool.tar"
            async with self._service.call("GET", f"/batches/{batch}/pool") as response:
                with archive.open("wb") as file:
                    async for chunk in response.content.iter_chunked(CHUNK):
                        file.write(chunk)
            unpack(archive, archive.parent)
            for page in pages(read_outcomes(archive.parent)):
                stages = self._header.fingerprints
                if not all(same_stages(header.fingerprints, stages) for header, _ in page):
                    self._jobs.update(self._job.id, remote=None)
                    raise Mismatch(f"The service recorded {batch} with other stages; run again.")
                placed = self._jobs.placed(self._job.id, [outcome for _, outcome in page])
                await self._jobs.finish(self._job.id, self._header, placed)

    async def _waiting(self) -> AsyncIterator[WaitingProblem]:
        after = 0
        while page := self._jobs.waiting(self._job.id, after):
            for item in page:
                yield item
            after = page[-1].row


def _row(problem: Problem) -> Json:
    """Write a problem as a batch's row; its gold tells the service which traces it may skip."""
    asked: Json = {"question": problem.question}
    if problem.messages:
        asked = msgspec.to_builtins(problem.conversation)
    return {**asked, "gold": problem.gold}
