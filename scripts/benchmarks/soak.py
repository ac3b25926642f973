"""Two gateways under load on loopback while their workers are killed and restarted.

It fails unless every request and every token is accounted for, and memory stays flat.
"""

import argparse
import asyncio
import random
from collections import Counter
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import uvloop

from scripts.benchmarks import servers
from scripts.benchmarks.load import post, questions, releasing_controller, session
from scripts.benchmarks.servers import Server
from tests.harness import total

CONNECTIONS = 256
FLAGS = ("--tokens", 12, "--token-delay", 0.002)


class Soak:
    def __init__(self, gateways: list[Server], asked: list[str], requests: int) -> None:
        self.gateways = gateways
        self.pending = zip(range(requests), cycle(asked), strict=False)
        self.ends: Counter[str] = Counter()
        self.tokens: Counter[str] = Counter()
        self.memory: list[float] = []
        self.restarts = 0
        self._sample_every = requests // 10

    async def connection(self, client) -> None:
        for number, question in self.pending:
            stream, route = number % 5 == 0, "slow" if number % 7 == 0 else None
            url = f"{self.gateways[number % 2].url}/answer"
            reply = await post(
                client, url, {"question": question, "route": route, "stream": stream}
            )
            body = msgspec.json.decode(reply.body.rpartition(b"\ndata: ")[2])
            if "error" in body:
                self.ends[body["error"]["code"]] += 1
                await asyncio.sleep(0.2)
            else:
                assert body["answer"] == "42", body
                self.ends["answered"] += 1
                self.tokens["generated"] += body["usage"]["total"]["completion_tokens"]
                self.tokens["prompt"] += body["usage"]["total"]["prompt_tokens"]
            if (number + 1) % self._sample_every == 0:
                self.memory.append(round(sum(each.megabytes for each in self.gateways)))

    async def run(self, workers: list[Server], stack: ExitStack) -> str:
        """Return both gateways' metrics at the end."""
        async with session() as client:
            traffic = asyncio.gather(*(self.connection(client) for _ in range(CONNECTIONS)))
            dice = random.Random(0)
            while not (await asyncio.wait([traffic], timeout=dice.uniform(2, 6)))[0]:
                victim = workers[index := dice.randrange(2)]
                victim.process.kill()
                await asyncio.sleep(dice.uniform(0.1, 1))
                again = servers.worker(*FLAGS, port=int(victim.url.rpartition(":")[2]))
                workers[index] = await asyncio.to_thread(stack.enter_context, again)
                self.restarts += 1
            await traffic
            pages = [await client.get(f"{each.url}/metrics") for each in self.gateways]
            return "".join([await page.text() for page in pages])

    def check(self, metrics: str) -> None:
        print(f"{dict(self.ends)} through {self.restarts} restarts")
        print(f"MB of both gateways at each tenth: {self.memory}")
        assert total(metrics, "requests_total") == self.ends["answered"]
        for code in self.ends.keys() - {"answered"}:
            assert code != "internal_error"
            assert total(metrics, "failed_requests_total", code=code) == self.ends[code]
        for kind, told in self.tokens.items():
            counted = total(metrics, f"{kind}_tokens_total")
            abandoned = total(metrics, f"{kind}_tokens_total", purpose="abandoned")
            print(
                f"{kind} tokens: {counted:,.0f} counted, {told:,} told, {abandoned:,.0f} abandoned"
            )
            assert counted == told + abandoned
        assert total(metrics, "requests_in_flight") == total(metrics, "stage_running_requests") == 0
        assert self.memory[-1] < 1.1 * self.memory[2]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data")
    parser.add_argument("--requests", type=int, default=300_000)
    flags = parser.parse_args()
    with TemporaryDirectory() as name, ExitStack() as stack:
        workers = [stack.enter_context(servers.worker(*FLAGS)) for _ in range(2)]
        options = [*servers.remote(*workers), "--controller", releasing_controller(Path(name))]
        gateways = [
            stack.enter_context(servers.gateway(Path(name), *options, "--audit", 0))
            for _ in range(2)
        ]
        soak = Soak(gateways, questions(flags.data), flags.requests)
        soak.check(uvloop.run(soak.run(workers, stack)))
