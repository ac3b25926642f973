"""Clients that stall, on a real socket."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager, suppress

import pytest
from starlette.responses import Response, StreamingResponse

from idpr.api import connections
from tests.harness import EASY, HARD, endless, gateway, until
from tests.scripted_server import Script

pytestmark = pytest.mark.anyio

MEGABYTE = b"x" * (1 << 20)


def post(path, **fields):
    body = json.dumps(fields).encode()
    return b"POST %b HTTP/1.1\r\ncontent-length: %d\r\n\r\n%b" % (path.encode(), len(body), body)


WHOLE = post("/answer", question=EASY)
HALF_SENT = {
    "headers": WHOLE[:30],
    "body": WHOLE[:-5],
    "chunks": b"POST /answer HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n1\r\n{\r\n",
    "upload": post("/batches", problems=[{"question": EASY}])[:-5],
    "second request": b"GET /healthz HTTP/1.1\r\n\r\n" + WHOLE[:-5],
}
UNREAD = {
    "stream": post("/answer", question=HARD, stream=True),
    "reply": b"GET /reply HTTP/1.1\r\n\r\n",
    "last reply": b"GET /reply HTTP/1.1\r\nconnection: close\r\n\r\n",
    "download": b"GET /download HTTP/1.1\r\n\r\n",
}


@asynccontextmanager
async def client(site, sent):
    """A socket with small buffers at both ends, which reads only when it is told to."""
    loop, known = asyncio.get_running_loop(), set(site.server.server_state.connections)
    with socket.socket() as line:
        line.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        line.setblocking(False)
        await loop.sock_connect(line, ("127.0.0.1", site.client.base_url.port))
        (other_end,) = await until(lambda: site.server.server_state.connections - known)
        accepted = other_end.transport.get_extra_info("socket")
        accepted.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        await loop.sock_sendall(line, sent)
        yield line


async def read_all(line):
    parts = []
    with suppress(ConnectionResetError):
        while part := await asyncio.wait_for(asyncio.get_running_loop().sock_recv(line, 65536), 20):
            parts.append(part)
    return b"".join(parts)


async def let_go(site):
    state = site.server.server_state
    await until(lambda: not state.connections and not state.tasks, 20)


def wordy(question, prefill):
    return Script(" 391" if prefill else "<think>" + f" {'on' * 2000}" * 390, token_delay=0.01)


@pytest.fixture(scope="module")
def anyio_backend():
    """The loop that `idpr serve` runs, whose transports close in their own way."""
    return "asyncio", {"use_uvloop": True}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE", 0.6)


@pytest.fixture
def large(site):
    """The gateway, with long traces and two routes that stand for any large reply."""
    site.slow.script = wordy
    app = site.server.config.app.app
    app.add_route("/reply", lambda _: Response(MEGABYTE))
    app.add_route("/download", lambda _: StreamingResponse([MEGABYTE] * 3))
    return site


@pytest.mark.parametrize("part", HALF_SENT)
async def test_half_sent_request_is_refused(site, impatient, part):
    async with client(site, HALF_SENT[part]) as line:
        head, _, body = (await read_all(line)).rpartition(b"\r\n\r\n")
        assert b"HTTP/1.1 408" in head
        assert json.loads(body)["error"]["code"] == "request_timeout"
        await let_go(site)


async def test_connection_that_asks_nothing_is_closed_without_a_reply(site, impatient):
    async with client(site, b"") as line:
        assert await read_all(line) == b""


@pytest.mark.parametrize(("step", "status"), [(1, b"408"), (connections.MIN_RATE, b"200")])
async def test_body_may_come_slowly_but_not_trickle(site, impatient, step, status):
    request = post("/answer", question=EASY + " " * 15 * connections.MIN_RATE)
    async with client(site, request[:100]) as line:
        with suppress(ConnectionError):
            for start in range(100, len(request), step):
                await asyncio.sleep(0.1)
                line.send(request[start : start + step])
        assert (await asyncio.get_running_loop().sock_recv(line, 12)).endswith(status)


@pytest.mark.parametrize(("excess", "status"), [(0, b"200"), (1, b"431")])
async def test_headers_have_a_limit(site, excess, status):
    head = b"GET /healthz HTTP/1.1\r\nconnection: close\r\nx: "
    async with client(site, head.ljust(connections.MAX_HEADERS + excess, b"x")) as line:
        if not excess:
            line.send(b"\r\n\r\n")
        assert (await read_all(line)).startswith(b"HTTP/1.1 " + status)


@pytest.mark.parametrize("kind", UNREAD)
async def test_client_that_reads_nothing_is_dropped(large, impatient, kind):
    async with client(large, UNREAD[kind]):
        await let_go(large)
        await large.assert_idle()


async def test_slow_reader_gets_all_of_a_download(large, impatient):
    size = 0
    async with client(large, UNREAD["download"]) as line:
        while size < 3 * len(MEGABYTE):
            if size < 20_000:
                await asyncio.sleep(0.3)
            part = await asyncio.get_running_loop().sock_recv(line, 65536)
            assert part
            size += len(part)


async def test_client_that_waits_for_its_answer_is_not_stalling(site, impatient):
    site.slow.script = lambda *_: Script("<think> So. </think> \\boxed{391}", delay=1.5)
    assert (await site.reply(HARD))["answer"] == "391"


async def test_unread_stream_gives_up_its_slot_at_the_deadline(tmp_path, monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE", 3600)
    async with gateway(tmp_path, limits="patience = 1\nmin_token_rate = 1000") as site:
        site.slow.script = wordy
        async with client(site, UNREAD["stream"]):
            await until(lambda: site.slow.running)
            await until(lambda: not site.service.stage_list.slow.admission.running, 20)
            await site.assert_idle()


async def test_stalled_clients_do_not_hold_up_the_drain(large, monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE", 3600)
    monkeypatch.setattr(connections, "DRAIN_PATIENCE", 0.6)
    large.slow.script = lambda *asked: (endless if "too" in asked[0] else wordy)(*asked)
    async with (
        client(large, HALF_SENT["headers"]),
        client(large, HALF_SENT["body"]),
        client(large, UNREAD["stream"]),
        client(large, UNREAD["reply"]),
        client(large, UNREAD["download"]),
    ):
        waiting = asyncio.create_task(large.ask(HARD + " And this too."))
        await until(lambda: large.slow.running == 2)
        large.server.should_exit = True
        await until(lambda: len(large.server.server_state.connections) == 1, 20)
        assert not waiting.done()
        waiting.cancel()
        await let_go(large)
