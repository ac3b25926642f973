"""The gateway's CPU time in front of instant workers, beside LiteLLM passing the same calls on."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import uvloop

from scripts.benchmarks import servers
from scripts.benchmarks.load import CHAT, Reply, chat, questions, row, send
from scripts.benchmarks.servers import MODEL, Server, started
from scripts.benchmarks.traffic import (
    TOKEN,
    Traffic,
    agent_turns,
    as_responses,
    short_questions,
    worked_drafts,
)
from tests.scripted_server import Script, ScriptedServer, worked_reply

ROUNDS = 2  # in which the servers take turns, so that all meet the same machine
OURS, THEIRS = 384, 96  # requests a round
WARM_UP = 32  # requests, besides the first on each connection
STREAMS, TOKENS = 64, 100


@dataclass(frozen=True)
class Interface:
    name: str
    path: str
    write: Callable[[dict], dict]  # its body, from a chat request's
    connections: int = 32


CHATS = Interface("chat", CHAT, dict)
RESPONSES = Interface("`/v1/responses`", "/v1/responses", as_responses)
STREAMED = Interface("chat, streamed", CHAT, lambda body: body | {"stream": True})
ALONE = Interface("chat, 1 connection", CHAT, dict, connections=1)


def measure(data: Path, folder: Path, litellm: Path) -> None:
    uvloop.run(_measure(data, folder, litellm))


async def _measure(data: Path, folder: Path, litellm: Path) -> None:
    async with ScriptedServer(MODEL, log=False) as worker:
        worker.tokenize = TOKEN.findall
        with ExitStack() as stack:
            peer = await started(stack, servers.litellm(litellm, folder, idpr=(MODEL, worker.url)))
            for traffic, interfaces in (
                (short_questions(data), (CHATS, RESPONSES, STREAMED, ALONE)),
                (worked_drafts(data), (CHATS, RESPONSES)),
                (agent_turns(data), (CHATS, RESPONSES)),
            ):
                worker.respond = traffic.respond
                with ExitStack() as gateways:
                    plain, learning = await _gateways(gateways, folder, traffic, worker)
                    for interface in interfaces:
                        await _released(traffic, interface, plain, learning, peer)
                    if STREAMED in interfaces:
                        await _streamed_tokens(worker, plain, peer, questions(data))
                        row("Memory by then", plain.megabytes, "MB", "LiteLLM", peer.megabytes)
                        row("Time to ready", plain.ready_after, "s", "LiteLLM", peer.ready_after)


async def _gateways(
    stack: ExitStack, folder: Path, traffic: Traffic, worker: ScriptedServer
) -> list[Server]:
    """Start one without --learn, and one with it, which stores every request."""
    controller = await traffic.controller(folder, worker.url)
    flags = [*traffic.flags(worker.url), "--controller", controller, "--audit", 0]
    return [
        await started(stack, servers.gateway(folder / traffic.profile / name, *flags, *more))
        for name, more in (("plain", []), ("learning", ["--learn"]))
    ]


async def _released(
    traffic: Traffic, interface: Interface, plain: Server, learning: Server, peer: Server
) -> None:
    counts = {plain: OURS, learning: OURS, peer: THEIRS}
    milliseconds = dict.fromkeys(counts, 0.0)
    for _ in range(ROUNDS):
        for server, count in counts.items():
            each, replies = await _steady_cpu(server, interface, traffic, count)
            milliseconds[server] += each * 1e3 / ROUNDS
            if server is not peer:
                assert {reply.headers["x-idpr-route"] for reply in replies} == {"fast"}
    name = f"CPU for {traffic.name}, {interface.name}"
    row(name, milliseconds[plain], "ms", "LiteLLM", milliseconds[peer])
    row("the same with `--learn`", milliseconds[learning], "ms", "LiteLLM", milliseconds[peer])


async def _steady_cpu(
    server: Server, interface: Interface, traffic: Traffic, count: int
) -> tuple[float, list[Reply]]:
    """Give the seconds a request from the end of a warm-up until the last one is sent."""
    marks = []

    def bodies() -> Iterator[dict]:
        for size in (interface.connections + WARM_UP, count):
            yield from map(interface.write, islice(traffic.bodies, size))
            marks.append(server.cpu)

    replies = await send(server.url + interface.path, bodies(), interface.connections)
    return (marks[1] - marks[0]) / count, replies


async def _streamed_tokens(
    worker: ScriptedServer, ours: Server, peer: Server, asked: list[str]
) -> None:
    script = Script(worked_reply(TOKENS), token_delay=0.02)
    worker.respond = lambda _: script
    tokens = STREAMS * len(TOKEN.findall(script.text))
    costs = []
    for server, model in ((ours, "idpr-slow"), (peer, "idpr")):
        bodies = (chat(question, model, stream=True) for question in asked[:STREAMS])
        before = server.cpu
        await send(server.url + CHAT, bodies, STREAMS)
        costs.append((server.cpu - before) / tokens * 1e6)
    row(f"CPU for a streamed token, {STREAMS} streams", costs[0], "µs", "LiteLLM", costs[1])
