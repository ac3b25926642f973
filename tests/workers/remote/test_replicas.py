import socket
import sys
from contextlib import AsyncExitStack, aclosing

import pytest

from idpr.workers.remote import RemoteWorker
from tests.scripted_server import ScriptedServer
from tests.workers.remote.calls import MODEL, ask, kind_of

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.skipif(sys.platform != "linux", reason="needs several loopback addresses"),
]


@pytest.fixture
def records(monkeypatch):
    """The addresses of the name `pods`."""
    addresses = ["127.0.0.1", "127.0.0.2", "127.0.0.3"]

    def resolve(host, *_):
        assert host == "pods"
        if not addresses:
            raise socket.gaierror
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (each, 0)) for each in addresses]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr("idpr.workers.remote.replicas.RESOLVE_EVERY", 0)
    return addresses


@pytest.fixture
async def pods(records):
    async with AsyncExitStack() as stack:
        pods, port = [], 0
        for host in records:
            pod = ScriptedServer(MODEL, alias="slow", host=host, port=port)
            pod.script = lambda *_, host=host: host
            pods.append(await stack.enter_async_context(pod))
            port = pod.port
        yield pods


@pytest.fixture
async def worker(pods):
    async with aclosing(RemoteWorker(f"http://pods:{pods[0].port}/v1", MODEL)) as worker:
        yield worker


async def homes(worker):
    return [(await worker.complete(ask(session=f"é {i}\n"))).text for i in range(24)]


async def test_calls_without_a_session_spread_evenly(pods, worker):
    for _ in range(6):
        await worker.complete(ask())
    assert [len(pod.requests) for pod in pods] == [2, 2, 2]
    assert pods[1].requests[0].headers["host"] == f"pods:{pods[1].port}"
    assert "x-session-id" not in pods[1].requests[0].headers


async def test_session_stays_on_one_replica_and_is_named_to_routers(pods, worker, records):
    first = await homes(worker)
    records.reverse()
    assert await homes(worker) == first
    assert set(first) == set(records)
    assert len({call.headers["x-session-id"] for pod in pods for call in pod.requests}) == 24


@pytest.mark.parametrize("loss", ["dies", "leaves", "changes model"])
async def test_lost_replica_moves_only_its_own_sessions(pods, worker, records, loss):
    before, lost = await homes(worker), pods[0]
    if loss == "leaves":
        records.remove(lost.host)
    else:
        await lost.stop()
        if loss == "changes model":
            await lost.start("org/other")
    for old, new in zip(before, await homes(worker), strict=True):
        assert new != lost.host
        assert old in (new, lost.host)


async def test_one_live_replica_is_enough(pods, worker):
    for pod in pods[1:]:
        await pod.stop()
    assert (await worker.describe()).model == MODEL
    assert set(await homes(worker)) == {pods[0].host}


async def test_description_does_not_waver_during_a_rolling_update(pods, worker):
    pods[0].model = "org/other"
    assert len({await worker.describe() for _ in range(6)}) == 1


async def test_last_addresses_outlive_the_name_server(worker, records):
    await worker.describe()
    records.clear()
    assert await worker.complete(ask())


async def test_unknown_host_is_unreachable(worker, records):
    records.clear()
    assert await kind_of(worker.complete(ask())) == "unreachable"
