"""The fast route's p99 while the slow stage is saturated, and while the learner fits.

    python -m scripts.benchmarks.tail_latency DATA

These are times by the clock, so run it on a quiet machine.
"""

import argparse
import asyncio
import time
from contextlib import ExitStack
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import uvloop

from scripts.benchmarks import servers
from scripts.benchmarks.load import load, post, questions, releasing_controller, row, send, session
from scripts.benchmarks.servers import Server, started
from tests.learning_site import fast_script, question, slow_script
from tests.scripted_server import ScriptedServer

DRAFTS = {"an instant fast worker": 0.0, "20 ms drafts": 0.02}  # seconds that each takes
STREAMS, TOKENS = 256, 200
SAMPLES = 400  # of each kind, at least
AFTERMATH = 0.1  # seconds after a step, in which the gateway takes up its result
LONGEST = 120  # seconds of sampling


def saturated(data: Path, folder: Path) -> None:
    """All the slow stage's slots stream, and twice as many requests wait for them."""
    for drafts, delay in DRAFTS.items():
        with (
            servers.worker("--delay", delay) as fast,
            servers.worker("--tokens", TOKENS, "--token-delay", 0.03) as slow,
        ):
            flags = [*servers.remote(fast, slow), "--controller", releasing_controller(folder)]
            with servers.gateway(folder, *flags, "--audit", 0) as ours:
                asked = [{"question": each} for each in questions(data)[:SAMPLES]]
                replies = zip(asked, load(ours, "/answer", asked, 64), strict=True)
                released = [body for body, reply in replies if reply.json()["route"] == "fast"]
                busy, idle = uvloop.run(_crowded_and_idle(f"{ours.url}/answer", released))
        row(f"Fast-route p99, slow stage saturated, {drafts}", busy, "ms", "idle", idle)


async def _crowded_and_idle(url: str, bodies: list[dict]) -> tuple[float, float]:
    async def sample() -> float:
        return _p99([each.seconds for each in await send(url, islice(cycle(bodies), SAMPLES), 1)])

    idle = await sample()
    slow = [bodies[0] | {"route": "slow"}] * (3 * STREAMS)
    crowd = asyncio.create_task(send(url, slow, len(slow)))
    await asyncio.sleep(2)
    crowded = await sample()
    assert not crowd.done(), "the slow stage drained before the measurement ended"
    await crowd
    return crowded, idle


async def refitting(folder: Path) -> None:
    """A gateway learns from its traffic, and goes on fitting as its audits come in."""
    async with (
        ScriptedServer("org/fast", script=fast_script, log=False) as fast,
        ScriptedServer("org/slow", script=slow_script, log=False) as slow,
    ):
        flags = ["--profile", "pair", "--fast-url", fast.url, "--slow-url", slow.url, "--learn"]
        with ExitStack() as stack:
            ours = await started(stack, servers.gateway(folder, *flags, "--max-loss", 0.1))
            await _until_it_releases(ours)
            seconds = await _by_learner_state(ours, fast)
    for drafts in DRAFTS:
        fitting, idle = seconds[drafts, True], seconds[drafts, False]
        name = f"Fast-route p99 while the learner runs, {drafts} ({len(fitting)} and {len(idle)})"
        row(name, _p99(fitting), "ms", "idle", _p99(idle))


async def _until_it_releases(ours: Server) -> None:
    for _ in range(LONGEST):
        bodies = ({"question": question(number % 5 == 0)} for number in range(40))
        replies = await send(f"{ours.url}/answer", bodies, 8)
        if replies[-1].json()["route"] == "fast":
            return
        await asyncio.sleep(1)
    raise SystemExit("The gateway certified no controller.")


async def _by_learner_state(ours: Server, fast: ScriptedServer) -> dict[tuple[str, bool], list]:
    """Time released requests, by their kind of draft and by whether the learner was at work."""
    [learner] = ours.process.children()
    seconds = {(drafts, state): [] for drafts in DRAFTS for state in (True, False)}
    worked_at, end = 0.0, time.monotonic() + LONGEST

    def is_working() -> bool:
        nonlocal worked_at
        if learner.status() == psutil.STATUS_RUNNING:
            worked_at = time.monotonic()
        return time.monotonic() - worked_at < AFTERMATH

    async with session() as client:
        for number, (drafts, delay) in enumerate(cycle(DRAFTS.items())):
            while len(seconds[drafts, True]) >= SAMPLES and is_working():
                await asyncio.sleep(AFTERMATH)  # only idle times are still wanted
            fast.script = lambda *asked, delay=delay: replace(fast_script(*asked), delay=delay)
            body = {"question": question(number % 5 == 0)}
            reply = await post(client, f"{ours.url}/answer", body)
            if reply.json()["route"] == "fast":
                seconds[drafts, is_working()].append(reply.seconds)
            if min(map(len, seconds.values())) >= SAMPLES or time.monotonic() > end:
                break
    return seconds


def _p99(seconds: list[float]) -> float:
    return float(np.quantile(seconds, 0.99)) * 1e3


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data")
    parser.add_argument("--only", choices=("saturated", "refitting"))
    flags = parser.parse_args()
    with TemporaryDirectory() as name:
        if flags.only != "saturated":
            uvloop.run(refitting(Path(name, "refitting")))
        if flags.only != "refitting":
            saturated(flags.data, Path(name))
