"""CPU time and peak memory of `import`, `fit` and the reviews, as made-up traffic grows tenfold.

It grows once in its rows, and once in the length of its conversations.
"""

import argparse
import json
import random
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import uvloop

from idpr.conversation import Message
from idpr.pools.headers import Header
from idpr.pools.recordings import Recording, Recordings
from idpr.pools.snapshots import snapshot
from idpr.pools.store import Pool, read_pool
from idpr.records import Reply
from scripts.benchmarks import servers
from scripts.benchmarks.load import CHAT, chat, load, session
from scripts.benchmarks.servers import KEY, Server, Usage, usage_of
from tests.synthetic import synthetic_pool

TURNS = 4  # before the question of a usual conversation, about 2 kB in all
COLUMNS = ("import", "fit", "report", "review", "first /reviews", "next /reviews")


def pairs(rows: int, turns: int) -> Iterator[dict]:
    """Make paired replies with no gold, so that each disagreement waits for a review."""
    pool, rng = synthetic_pool(size=rows), random.Random(0)
    texts = [problem.question for problem in pool.problems.values()]
    for outcome in pool.outcomes:
        messages = []
        for _ in range(turns):
            messages.append(Message("user", rng.choice(texts)))
            messages.append(Message("assistant", " ".join(rng.sample(texts, 4))))
        messages.append(Message("user", pool.problems[outcome.id].question))
        replies = {stage: _paired(stage, each.reply) for stage, each in outcome.stages.items()}
        yield {"messages": [{"role": m.role, "content": m.content} for m in messages], **replies}


def _paired(stage: str, reply: Reply) -> dict:
    names = ("text", "finish_reason", "tokens", "logprobs", "margins")
    return {"model": stage, **{name: getattr(reply, name) for name in names}}


def measure(folder: Path, rows: int, turns: int) -> list[Usage]:
    file, pool, controller = folder / "pairs.jsonl", folder / "pool", folder / "controller"
    with file.open("w") as lines:
        lines.writelines(f"{json.dumps(row)}\n" for row in pairs(rows, turns))
    return [
        usage_of("import", file, "--out", pool),
        usage_of("fit", pool, "--out", controller),
        usage_of("report", controller),
        usage_of("review", pool, "--out", folder / "reviews.csv"),
        *live_reviews(folder, read_pool(pool)),
    ]


def live_reviews(folder: Path, pool: Pool) -> tuple[Usage, Usage]:
    """List the reviews of a gateway that has yet to learn from the pool's rows, and then again."""
    with servers.worker() as worker:
        flags = ["--profile", "pair", "--learn", *servers.remote(worker, worker)]
        with servers.gateway(folder / "sample", *flags) as gateway:
            load(gateway, CHAT, [chat("What is 1 + 1?")])
            uvloop.run(_get(gateway, "/reviews"))  # which stores the recording
        with snapshot(folder / "sample" / "data" / "recordings") as (header, _, _):
            uvloop.run(_record(folder / "data" / "recordings", header, pool))
        with servers.gateway(folder, *flags) as gateway:
            ready = gateway.cpu
            for _ in range(100):  # a list waits for one step, which takes only so many rows
                steps = _steps(gateway)
                listed = json.loads(uvloop.run(_get(gateway, "/reviews?all=true")))
                if _steps(gateway) == steps and listed["reviews"]:
                    break
            else:
                raise SystemExit("The gateway listed no reviews.")
            caught_up, peak = gateway.cpu, gateway.peak_megabytes
            for _ in range(20):
                uvloop.run(_get(gateway, "/reviews?all=true"))
            return Usage(caught_up - ready, peak), Usage((gateway.cpu - caught_up) / 20, peak)


async def _record(folder: Path, header: Header, pool: Pool) -> None:
    recordings = Recordings(folder, max_bytes=2**40, max_age=86_400)
    for number, outcome in enumerate(pool.outcomes):
        name = f"request-{number}"
        drawn = replace(outcome, origin="sampled", request_id=name, draw_probability=1.0)
        begun = Recording(name, pool.problems[outcome.id], header, drawn)
        await recordings.add([begun, replace(begun, amends=True)])
    recordings.close()


def _steps(gateway: Server) -> list[str]:
    lines = uvloop.run(_get(gateway, "/metrics")).splitlines()
    return [line for line in lines if line.startswith("idpr_learning_steps_total")]


async def _get(gateway: Server, path: str) -> str:
    async with session(f"{KEY}-admin") as client:
        response = await client.get(gateway.url + path, raise_for_status=True)
        return await response.text()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000, help="of the usual pool")
    usual = parser.parse_args().rows
    print(f"| Rows | Turns | {' | '.join(COLUMNS)} |\n|{'---|' * (len(COLUMNS) + 2)}")
    for rows, turns in ((usual, TURNS), (10 * usual, TURNS), (usual, 10 * TURNS)):
        with TemporaryDirectory() as name:
            cells = " | ".join(map(str, measure(Path(name), rows, turns)))
            print(f"| {rows:,} | {turns} | {cells} |", flush=True)
