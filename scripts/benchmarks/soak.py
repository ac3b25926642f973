"""An owner and a replica that learn under load on loopback, while their workers are killed.

It fails unless every request and every token is accounted for, and memory stays flat.
"""

import argparse
import asyncio
import random
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import uvloop

from scripts.benchmarks import servers
from scripts.benchmarks.load import CHAT, chat, post, questions, releasing_controller, session
from scripts.benchmarks.servers import Server, started
from scripts.benchmarks.traffic import as_responses
from tests.harness import total

CONNECTIONS = 256
FLAGS = ("--tokens", 12, "--token-delay", 0.002)
STORED_MB = 20  # which a run passes, so that old recordings are dropped
TOOLS = [
    {"type": "function", "function": {"name": name, "description": f"Use the {name}."}}
    for name in ("calculator", "calendar", "notebook")
]


def requests(asked: list[str]) -> Iterator[tuple[str, dict]]:
    """Give paths and bodies: half are bare questions, and the rest have a history or tools."""
    dice = random.Random(0)
    for question in cycle(asked):
        kind, stream = dice.random(), dice.random() < 0.2
        if kind < 0.5:
            route = "slow" if dice.random() < 0.15 else None
            if kind < 0.4:
                yield "/answer", {"question": question, "route": route, "stream": stream}
            else:
                yield CHAT, chat(question, stream=stream, max_tokens=4, idpr={"route": route})
            continue
        body = chat(question)
        for earlier in dice.sample(asked, dice.randrange(1, 12)):
            turn = [{"role": "user", "content": earlier}, {"role": "assistant", "content": "42"}]
            body["messages"] = turn + body["messages"]
        if kind > 0.7:
            body["tools"] = TOOLS
        if dice.random() < 0.3:
            yield "/v1/responses", as_responses(body) | {"stream": stream}
        else:
            yield CHAT, body | {"stream": stream}


def outcome_of(reply: bytes) -> dict:
    """Find the error or idpr's summary in a reply of any route, whole or streamed."""
    events = [line[6:] for line in reply.splitlines() if line.startswith(b"data: {")]
    for event in map(msgspec.json.decode, events or [reply]):
        event = event.get("response", event)
        if event.get("error") or "latency" in event:
            return event
        if "idpr" in event:
            return event["idpr"]
    raise AssertionError(reply)


class Soak:
    def __init__(self, gateways: list[Server], asked: list[str], count: int) -> None:
        self.gateways = gateways
        self.pending = zip(range(count), requests(asked), strict=False)
        self.ends: Counter[str] = Counter()
        self.routes: Counter[str] = Counter()
        self.tokens: Counter[str] = Counter()
        self.memory: list[float] = []
        self.restarts = 0
        self._sample_every = count // 10

    async def connection(self, client) -> None:
        for number, (path, body) in self.pending:
            reply = await post(client, self.gateways[number % 2].url + path, body)
            outcome = outcome_of(reply.body)
            if outcome.get("error"):
                self.ends[outcome["error"]["code"]] += 1
                await asyncio.sleep(0.2)
            else:
                self._count(outcome, body)
            if (number + 1) % self._sample_every == 0:
                held = sum(each.process.memory_info().rss for each in self.gateways)
                self.memory.append(round(held / 1e6))

    def _count(self, outcome: dict, body: dict) -> None:
        if "tools" in body:
            assert outcome["answer"] == '[{"arguments":{},"name":"calculator"}]', outcome
        elif "max_tokens" not in body:
            assert outcome["answer"] == "42", outcome
        self.ends["answered"] += 1
        self.routes[f"{outcome['workload']} {outcome['route']}"] += 1
        self.tokens["generated"] += outcome["usage"]["total"]["completion_tokens"]
        self.tokens["prompt"] += outcome["usage"]["total"]["prompt_tokens"]

    async def run(self, workers: list[Server], stack: ExitStack) -> str:
        """Return both gateways' metrics, once their audits have ended too."""
        async with session() as client:
            traffic = asyncio.gather(*(self.connection(client) for _ in range(CONNECTIONS)))
            dice = random.Random(0)
            while not (await asyncio.wait([traffic], timeout=dice.uniform(5, 15)))[0]:
                victim = workers[index := dice.randrange(2)]
                victim.process.kill()
                await asyncio.sleep(dice.uniform(0.1, 1))
                again = servers.worker(*FLAGS, port=int(victim.url.rpartition(":")[2]))
                workers[index] = await started(stack, again)
                self.restarts += 1
            await traffic
            await asyncio.sleep(3)
            pages = [await client.get(f"{each.url}/metrics") for each in self.gateways]
            return "".join([await page.text() for page in pages])

    def check(self, metrics: str) -> None:
        print(f"{dict(self.ends)} through {self.restarts} restarts; {dict(self.routes)}")
        print(f"MB of both gateways at each tenth: {self.memory}")
        counts = {
            f"{name} {result}": total(metrics, f"{name}_total", result=result)
            for name, done in (("recordings", "stored"), ("learning_steps", "taken"))
            for result in (done, "failed")
        }
        print(counts)
        assert total(metrics, "requests_total") == self.ends["answered"]
        for code in self.ends.keys() - {"answered"}:
            assert code != "internal_error"
            assert total(metrics, "failed_requests_total", code=code) == self.ends[code]
        for kind, told in self.tokens.items():
            counted = total(metrics, f"{kind}_tokens_total")
            untold = {
                purpose: total(metrics, f"{kind}_tokens_total", purpose=purpose)
                for purpose in ("abandoned", "shadow", "audit")
            }
            print(f"{kind} tokens: {counted:,.0f} counted, {told:,} told, and {untold}")
            assert counted == told + sum(untold.values())
        assert total(metrics, "requests_in_flight") == total(metrics, "stage_running_requests") == 0
        assert counts["recordings failed"] == counts["learning_steps failed"] == 0
        assert self.routes["tool_call fast"], "nothing was learnt about the tool calls"
        assert self.memory[-1] < 1.1 * self.memory[4]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data")
    parser.add_argument("--requests", type=int, default=40_000)
    flags = parser.parse_args()
    with TemporaryDirectory() as name, ExitStack() as stack:
        workers = [stack.enter_context(servers.worker(*FLAGS)) for _ in range(2)]
        options = [*servers.remote(*workers), "--controller", releasing_controller(Path(name))]
        options += ["--learn", "--max-loss", 0.05, "--record-max-mb", STORED_MB]
        owner = stack.enter_context(servers.gateway(Path(name, "owner"), *options))
        replica = servers.gateway(Path(name, "replica"), *options, "--owner-url", owner.url)
        soak = Soak([owner, stack.enter_context(replica)], questions(flags.data), flags.requests)
        soak.check(uvloop.run(soak.run(workers, stack)))
