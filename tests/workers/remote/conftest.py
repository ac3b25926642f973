import asyncio
from contextlib import aclosing

import pytest

from idpr.workers.remote import RemoteWorker
from tests.scripted_server import ScriptedServer
from tests.workers.remote.calls import MODEL


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr("idpr.workers.remote.worker.BACKOFF", 0.001)


@pytest.fixture
async def server():
    async with ScriptedServer(MODEL) as server:
        yield server


@pytest.fixture
async def worker(server):
    before = asyncio.all_tasks()
    async with aclosing(RemoteWorker(server.url, MODEL)) as worker:
        yield worker
    await server.stop()
    left = asyncio.all_tasks() - before - {asyncio.current_task()}
    assert not [task for task in left if "TestRunner" not in repr(task)]
