"""Fill a workspace, with workers of our own or through a running service."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing

from idpr.collection.endpoint import Endpoint
from idpr.collection.progress import Progress
from idpr.collection.remote_run import RemoteRun
from idpr.collection.runner import Run, header_of
from idpr.collection.workspace import Workspace
from idpr.workers.lineup import Lineup

Show = Callable[[Progress], None]


async def fill_here(workspace: Workspace, lineup: Lineup, samples: int, show: Show) -> None:
    async with aclosing(lineup):
        await lineup.describe_all()
        workspace.start(header_of(lineup), samples)
        run = Run(workspace.jobs, workspace.job, lineup)
        task = asyncio.create_task(run.complete())
        try:
            while not task.done():
                await asyncio.wait([task], timeout=0.5)
                show(await run.progress())
        finally:
            task.cancel()
            await asyncio.wait([task])
        task.result()


async def fill_through(
    workspace: Workspace, url: str, key: str | None, samples: int, show: Show
) -> None:
    async with aclosing(Endpoint(url, key)) as service:
        workspace.start(await service.header(), samples)
        await RemoteRun(workspace.jobs, workspace.job, service, show).complete()
