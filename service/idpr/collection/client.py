"""Have a running service record a workspace's problems, through its batch endpoint."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import aiohttp
import msgspec

from idpr.collection.jobs import Item, Job, Jobs
from idpr.collection.progress import Progress
from idpr.collection.recorder import still_valid
from idpr.errors import BadInput, IdprError, Mismatch, NotFound, WorkerError
from idpr.storage.archives import CHUNK, unpack
from idpr.storage.pools import Header, read_outcomes


class Service:
    """The batch endpoint of a service, as a client sees it."""

    def __init__(self, url: str, key: str | None) -> None:
        self._url = url.rstrip("/")
        self._session = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {key}"} if key else None,
            timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=600),
        )

    async def header(self) -> Header:
        if (stages := (await self.json("GET", "/status")).get("recording")) is None:
            raise WorkerError("The service has not reached its workers yet.")
        return msgspec.convert(stages, Header)

    async def json(self, method: str, path: str, **options: Any) -> Any:
        async with self.call(method, path, **options) as response:
            return await response.json()

    @asynccontextmanager
    async def call(
        self, method: str, path: str, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with self._session.request(method, self._url + path, **options) as response:
                if not response.ok:
                    cause = (await response.json())["error"]["message"]
                    kind = {404: NotFound, 503: WorkerError}.get(response.status, BadInput)
                    raise kind(f"The service refused: {cause}")
                yield response
        except (aiohttp.ClientError, TimeoutError, KeyError) as error:
            cause = type(error).__name__
            raise WorkerError(f"No idpr service answers at {self._url} ({cause}).") from error

    async def aclose(self) -> None:
        await self._session.close()


class RemoteRun:
    """The batch's id is kept with the job, so a second `collect` picks the same batch up."""

    def __init__(
        self, jobs: Jobs, job: Job, service: Service, show: Callable[[Progress], None]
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
        if batch := await self._submit():
            self._jobs.update(self._job.id, remote=batch)
            await self._follow(batch)
        async for item in self._waiting():  # the service found these too long
            await self._jobs.finish(self._job.id, self._header, [(item.row, None)])
        self._jobs.update(self._job.id, status="completed")

    async def _submit(self) -> str | None:
        with tempfile.TemporaryFile(dir=self._folder) as file:
            await self._write_missing(file)
            if not file.tell():
                return None
            file.seek(0)
            query = {"samples": self._job.samples}
            return str(
                (await self._service.json("POST", "/batches", data=file, params=query))["id"]
            )

    async def _write_missing(self, file: BinaryIO) -> None:
        stages = self._header.fingerprints
        async for item in self._waiting():
            if item.outcome and item.header:
                kept = still_valid(item.outcome, item.header.fingerprints, stages)
                whole = kept == item.outcome and len(kept.stages) == len(stages)
                same_slow = item.header.fingerprints[-1] == stages[-1]
                if (
                    whole
                    and same_slow
                    and len(kept.stages[stages[0].stage].samples) >= self._job.samples
                ):
                    await self._jobs.finish(self._job.id, self._header, [(item.row, kept)])
                    continue
            file.write(msgspec.json.encode({"question": item.problem.question}) + b"\n")

    async def _follow(self, batch: str) -> None:
        wait, progress = 0.05, None
        while not progress or progress.status in ("queued", "running"):
            await asyncio.sleep(wait := min(wait * 1.3, 1))
            try:
                progress = Progress(**await self._service.json("GET", f"/batches/{batch}"))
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
            for header, outcome in read_outcomes(archive.parent):
                if header.fingerprints != self._header.fingerprints:
                    self._jobs.update(self._job.id, remote=None)
                    raise Mismatch(f"The service recorded {batch} with other stages; run again.")
                rows = self._jobs.rows_of(self._job.id, outcome.id)
                placed = [(row, replace(outcome, origin=origin)) for row, origin in rows]
                await self._jobs.finish(self._job.id, self._header, placed)

    async def _waiting(self) -> AsyncIterator[Item]:
        after = 0
        while page := self._jobs.waiting(self._job.id, after):
            for item in page:
                yield item
            after = page[-1].row
