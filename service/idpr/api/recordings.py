"""The deletion of recorded requests, and the pool that they make."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from fastapi import FastAPI, Request, Response

from idpr.api.downloads import TAR, PoolDownload
from idpr.api.wire import read_body
from idpr.errors import BadInput, NotFound
from idpr.gateway.recording_queue import BACKLOG
from idpr.gateway.service import Service
from idpr.pools.recordings import Recording
from idpr.pools.snapshots import snapshot
from idpr.pools.store import write_pool

T = TypeVar("T")

MAX_FORWARDED = 64 << 20  # bytes
IN_TRANSIT = 0.5  # seconds that a recording may take to come from another replica

Forwarded = Annotated[list[Recording], msgspec.Meta(max_length=BACKLOG)]


async def flush(service: Service) -> None:
    if service.recording_queue:
        await service.recording_queue.flush()


async def once_recorded(service: Service, change: Callable[[], Awaitable[T]]) -> T:
    await flush(service)
    try:
        return await change()
    except NotFound:
        await asyncio.sleep(IN_TRANSIT)
        return await change()


def install(app: FastAPI, service: Service) -> None:
    recordings = service.recordings

    @app.get("/recordings/pool", response_class=Response, responses=TAR)
    async def recorded_pool(workload: str | None = None) -> Response:
        """Download the recordings of the latest stages, as a tar file of a pool folder."""

        def export(folder: Path) -> None:
            with snapshot(recordings.folder, workload=workload) as pool:
                write_pool(folder, *pool)

        await flush(service)
        return PoolDownload(lambda folder: asyncio.to_thread(export, folder))

    @app.delete("/recordings/{request_id}")
    async def delete_recording(request_id: str) -> dict[str, str]:
        await once_recorded(service, lambda: recordings.delete(request_id))
        return {"request_id": request_id, "status": "deleted"}

    @app.post("/recordings", include_in_schema=False, status_code=204)
    async def take_recordings(request: Request) -> None:
        try:
            taken = msgspec.json.decode(await read_body(request, MAX_FORWARDED), type=Forwarded)
        except (ValueError, RecursionError):
            raise BadInput("The body is not a replica's list of recordings.") from None
        await recordings.add(taken)
