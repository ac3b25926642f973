"""`idpr collect` and `/batches` against a worker that takes 100 ms a reply, 256 at a time.

Run by itself, it measures what starting the largest batch takes, and a large collect's memory.
"""

import asyncio
import json
import signal
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import uvloop

from idpr.pools.job_writes import MAX_PROBLEMS
from idpr.pools.store import OUTCOMES
from scripts.benchmarks import servers
from scripts.benchmarks.load import questions, row, session
from scripts.benchmarks.servers import KEY, Server, Usage

SLOTS, DELAY, CALLS = 256, 0.1, 2
LIMIT = SLOTS / DELAY / CALLS  # problems a second


def measure(data: Path, folder: Path, size: int) -> None:
    asked = questions(data)
    with servers.worker("--delay", DELAY, "--slots", SLOTS) as worker:
        for count in (size // 10, size):
            file = folder / f"{count}.jsonl"
            rows = (
                {"question": f"{n}. {asked[n % len(asked)]}", "gold": "42"} for n in range(count)
            )
            file.write_text("\n".join(map(json.dumps, rows)))
            seconds, peak = _collect(file, worker)
            row(
                f"`collect`, {count:,} problems, start to end",
                count / seconds,
                "a second",
                "the worker's limit",
                LIMIT,
            )
            row("its peak memory", peak, "MB")
        with servers.gateway(folder, *servers.remote(worker, worker)) as gateway:
            seconds = uvloop.run(_batch(gateway, folder / f"{size // 10}.jsonl"))
        row(
            f"`/batches`, {size // 10:,} problems, upload to download",
            size // 10 / seconds,
            "a second",
            "the worker's limit",
            LIMIT,
        )


def _collect(file: Path, worker: Server, interrupted: bool = False) -> tuple[float, float]:
    """Give the seconds and the peak megabytes; an interrupted run still writes its pool."""
    command = [servers.IDPR, "collect", file, "--out", file.with_suffix(""), "--all-traces"]
    started, idle, peak = time.perf_counter(), worker.cpu, 0
    process = psutil.Popen(
        [*command, *servers.remote(worker, worker)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        if interrupted and worker.cpu > idle + 1:
            process.send_signal(signal.SIGINT)
            interrupted = False
        time.sleep(0.05)
    assert (file.with_suffix("") / OUTCOMES).exists()
    assert process.returncode in (0, 130), process.returncode
    return time.perf_counter() - started, peak / 1e6


async def _batch(gateway: Server, file: Path) -> float:
    started, whole = time.perf_counter(), f"{gateway.url}/batches?all_traces=true"
    async with session(f"{KEY}-admin") as client:
        with file.open("rb") as body:
            job = await (await client.post(whole, data=body)).json()
        url = f"{gateway.url}/batches/{job['id']}"
        while job["status"] in ("queued", "running"):
            await asyncio.sleep(0.2)
            job = await (await client.get(url)).json()
        assert job["status"] == "completed"
        await (await client.get(f"{url}/pool")).read()
    return time.perf_counter() - started


def measure_largest(folder: Path) -> None:
    print("| Problems | `/batches` | CPU and peak memory |\n|---|---|---|")
    with servers.worker("--delay", DELAY, "--slots", SLOTS) as worker:
        for count in (MAX_PROBLEMS // 10, MAX_PROBLEMS, MAX_PROBLEMS + 1):
            file = folder / "sums.jsonl"
            _write_sums(file, count)
            with servers.gateway(folder / str(count), *servers.remote(worker, worker)) as gateway:
                ready = gateway.cpu
                ending = uvloop.run(_start(gateway, file))
                usage = Usage(gateway.cpu - ready, gateway.peak_megabytes)
            print(f"| {count:,} | {ending} | {usage} |", flush=True)


def measure_collect_memory(folder: Path) -> None:
    """Read and group all the problems, but record only the first thousand or so."""
    print("| Problems | `collect`, peak memory |\n|---|---|")
    with servers.worker("--delay", DELAY, "--slots", SLOTS) as worker:
        for count in (10_000, 100_000):
            file = folder / f"sums-{count}.jsonl"
            _write_sums(file, count)
            _, peak = _collect(file, worker, interrupted=True)
            print(f"| {count:,} | {peak:.0f} MB |", flush=True)


def _write_sums(file: Path, count: int) -> None:
    question = "Ana has {0} pens in a box, and her brother gives her 7 more. How many has she now?"
    with file.open("w") as lines:
        for n in range(count):
            lines.write(f'{{"question": "{question.format(n)}", "gold": {n + 7}}}\n')


async def _start(gateway: Server, file: Path) -> str:
    """Upload a batch, and wait for its first recorded problem or its refusal."""
    async with session(f"{KEY}-admin") as client:
        with file.open("rb") as body:
            response = await client.post(f"{gateway.url}/batches", data=body)
        if response.status != 202:
            return f"refused with {response.status}"
        job = await response.json()
        while not job["done"]:
            assert job["status"] in ("queued", "running"), job
            await asyncio.sleep(0.05)
            job = await (await client.get(f"{gateway.url}/batches/{job['id']}")).json()
    return "started"


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        measure_collect_memory(Path(name))
        measure_largest(Path(name))
