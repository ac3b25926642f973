"""A fixed number of requests over a fixed number of connections."""

import asyncio
import json
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import aiohttp
import msgspec
import uvloop

from idpr.gateway.controllers import controller_folder
from idpr.policy.controller import Controller
from idpr.pools.problems import read_problems
from idpr.profiles import load_profile
from idpr.settings import Settings
from idpr.storage.controllers import load_controller, save_controller
from scripts.benchmarks.servers import KEY, Server

CHAT = "/v1/chat/completions"
JSON = {"content-type": "application/json"}


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    body: bytes
    seconds: float
    headers: Mapping[str, str]

    def json(self):
        return json.loads(self.body)


def session(key: str = KEY) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        headers={"authorization": f"Bearer {key}"},
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=3600),
    )


async def post(client: aiohttp.ClientSession, url: str, body: object) -> Reply:
    started = time.perf_counter()
    async with client.post(url, data=msgspec.json.encode(body), headers=JSON) as response:
        content = await response.read()
        return Reply(response.status, content, time.perf_counter() - started, response.headers)


async def send(url: str, bodies: Iterable[object], connections: int) -> list[Reply]:
    """Return the replies in the order of the bodies; any that failed ends the benchmark."""
    pending, replies = enumerate(bodies), {}

    async def connection(client: aiohttp.ClientSession) -> None:
        for number, body in pending:
            replies[number] = reply = await post(client, url, body)
            if reply.status != 200:
                raise RuntimeError(f"{url} answered {reply.status}: {reply.body[:200]!r}")

    async with session() as client:
        await asyncio.gather(*(connection(client) for _ in range(connections)))
    return [replies[number] for number in range(len(replies))]


def load(server: Server, path: str, bodies: Iterable[object], connections: int = 1) -> list[Reply]:
    return uvloop.run(send(server.url + path, bodies, connections))


def chat(question: str, model: str = "idpr", **fields: object) -> dict[str, object]:
    return {"model": model, "messages": [{"role": "user", "content": question}], **fields}


def questions(data: Path) -> list[str]:
    """GSM8K's test problems, on which nothing was fitted."""
    return [each.question for each in read_problems(str(data / "problems" / "gsm8k-test.jsonl"))]


def shipped_controller() -> Controller:
    return load_controller(controller_folder(Settings(profile="local"), load_profile("local")))


def releasing_controller(folder: Path) -> Path:
    """The shipped controller with a threshold out of reach: it does all its work, and releases."""
    shipped = shipped_controller()
    save_controller(folder / "releasing", replace(shipped, policy=shipped.policy.with_threshold(9)))
    return folder / "releasing"


def row(measure: str, ours: float, unit: str, peer: str = "", theirs: float = 0) -> None:
    against = (
        f"{peer}: {theirs:,.4g} {unit} | {max(ours / theirs, theirs / ours):.1f}×"
        if peer
        else " | "
    )
    print(f"| {measure} | {ours:,.4g} {unit} | {against} |", flush=True)
