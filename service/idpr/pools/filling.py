"""Fill a workspace, with workers of our own or through a running service."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import replace

from idpr.errors import BadInput
from idpr.pools.headers import Header
from idpr.pools.importing.fingerprints import is_imported
from idpr.pools.progress import JobProgress
from idpr.pools.recorder import RecordingOptions
from idpr.pools.remote_run import KEEPS_NO_IMPORTS, RemoteRun
from idpr.pools.reuse import check_imported
from idpr.pools.runner import JobRunner, header_of
from idpr.pools.service_client import ServiceClient
from idpr.pools.workspace import Workspace
from idpr.stages.stage_list import StageList
from idpr.tasks import Task

Show = Callable[[JobProgress], None]


async def fill_here(
    workspace: Workspace, stage_list: StageList, task: Task, options: RecordingOptions, show: Show
) -> None:
    async with aclosing(stage_list):
        await stage_list.describe_all()
        header, profile = header_of(stage_list, task.name), stage_list.profile
        alias = profile.workers[profile.slow.worker].model
        for recorded in workspace.headers:
            check_imported(recorded, header, [alias] if alias else [])
        workspace.start(header, task, options)
        runner = JobRunner(workspace.jobs, workspace.job, stage_list, task)
        work = asyncio.create_task(runner.complete())
        try:
            while not work.done():
                await asyncio.wait([work], timeout=0.5)
                show(await runner.progress())
        finally:
            work.cancel()
            await asyncio.wait([work])
        work.result()


async def service_header(url: str, key: str | None) -> Header:
    async with aclosing(ServiceClient(url, key)) as service:
        return await service.header()


async def fill_through(
    workspace: Workspace,
    url: str,
    key: str | None,
    task: Task,
    options: RecordingOptions,
    show: Show,
) -> None:
    if any(is_imported(recorded.fingerprints[-1]) for recorded in workspace.headers):
        raise BadInput(KEEPS_NO_IMPORTS)
    async with aclosing(ServiceClient(url, key)) as service:
        workspace.start(replace(await service.header(), task=task.name), task, options)
        await RemoteRun(workspace.jobs, workspace.job, service, show).complete()
