"""A real gateway on a real socket, in front of two scripted workers."""

import asyncio
import json
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace

import httpx2
from prometheus_client.parser import text_string_to_metric_families

from idpr.api.server import Server, bind
from idpr.gateway.service import Service
from idpr.keys import Keys
from idpr.settings import Settings
from idpr.stages.stage_list import StageList
from idpr.storage.controllers import save_controller
from tests.scripted_server import Script, ScriptedServer
from tests.synthetic import simple_controller

EASY, HARD = "What is 2 + 2?", "A hard one: what is 17 * 23?"
THOUGHT = "<think> Try 380. Wait check it once more. </think> The product is \\boxed{391}."
PROFILE = """
[workers.fast]
model = "org/fast"
{limits}
[workers.slow]
model = "org/slow"
{limits}
[[stages]]
name = "fast"
worker = "fast"
prompt = {{ system = "Be brief.", prefill = "Final:" }}
decoding = {{ max_tokens = 8 }}
{middle}
[[stages]]
name = "slow"
worker = "slow"
decoding = {{ max_tokens = 400 }}
{slow}
repair = {{ text = "\\n</think>\\nFinal:" }}
probes = {{ markers = ["Wait"], cue = {{ text = "\\n</think>\\nSo:\\nFinal:" }} }}
"""


def fast_script(question, prefill):
    return Script(" 380", logprob=-2.0) if "hard" in question else Script(" 4")


def slow_script(question, prefill):
    return Script(" 391") if prefill else Script(THOUGHT)


def endless(question, prefill):
    return Script(" 391") if prefill else Script("<think>" + " on" * 390, token_delay=0.02)


@dataclass
class Site:
    url: str
    client: httpx2.AsyncClient
    service: Service
    server: Server
    fast: ScriptedServer | None = None
    slow: ScriptedServer | None = None

    async def ask(self, question=EASY, **fields):
        return await self.client.post("/answer", json={"question": question, **fields})

    async def reply(self, question=EASY, **fields):
        response = await self.ask(question, **fields)
        assert response.status_code == 200, response.text
        return response.json()

    async def events(self, question=EASY, **fields):
        response = await self.ask(question, stream=True, **fields)
        frames = [each.split("\n") for each in response.text.split("\n\n") if each[:1] == "e"]
        return [(name[7:], json.loads(data[6:])) for name, data in frames]

    async def metric(self, name, **labels):
        return total((await self.client.get("/metrics")).text, name, **labels)

    async def finished(self, batch):
        async def ended():
            status = (await self.client.get(f"/batches/{batch}")).json()
            return status if status["status"] not in ("queued", "running") else None

        return await until(ended)

    async def assert_idle(self):
        """No slot, request or upstream generation is left."""
        await until(lambda: not self.fast.running and not self.slow.running)
        await until(lambda: not any(s.admission.running for s in self.service.stage_list.all))
        assert await self.metric("requests_in_flight") == 0


def total(exposition, name, **labels):
    """Sum the series of an idpr metric that have these labels."""
    return sum(
        sample.value
        for family in text_string_to_metric_families(exposition)
        for sample in family.samples
        if sample.name == f"idpr_{name}" and labels.items() <= sample.labels.items()
    )


async def until(condition, seconds=60):
    async with asyncio.timeout(seconds):
        while True:
            found = condition()
            if found := (await found if asyncio.iscoroutine(found) else found):
                return found
            await asyncio.sleep(0.02)


@asynccontextmanager
async def serving(settings, keys=None, stage_list=None, defer=False):
    keys = keys or Keys(api_key=None, admin_key=None)
    service = Service(
        settings, keys, stage_list or StageList.connect(settings.stages(), keys.workers), defer
    )
    with bind("127.0.0.1", 0) as listener:
        listener.listen()
        url, server = f"http://127.0.0.1:{listener.getsockname()[1]}", Server(service)
        async with service.running(), httpx2.AsyncClient(base_url=url, timeout=120) as client:
            task = asyncio.create_task(server.serve([listener]))
            try:
                yield Site(url, client, service, server)
            finally:
                await client.aclose()
                server.should_exit = True
                await task


@asynccontextmanager
async def scripted_workers(folder, limits="", middle="", slow=""):
    """Yield the two workers, and settings that point at them."""
    folder.mkdir(exist_ok=True)
    (profile := folder / "test.toml").write_text(
        PROFILE.format(limits=limits, middle=middle, slow=slow)
    )
    async with (
        ScriptedServer("org/fast", script=fast_script) as fast,
        ScriptedServer("org/slow", script=slow_script) as slow,
    ):
        yield (
            fast,
            slow,
            Settings(
                profile=str(profile),
                fast_url=fast.url,
                slow_url=slow.url,
                controller=folder / "controller",
                data_dir=folder / "data",
                audit=0,
            ),
        )


async def fingerprints_of(settings):
    stage_list = StageList.connect(settings.stages(), {})
    await stage_list.describe_all()
    await stage_list.aclose()
    return stage_list.fingerprints


@asynccontextmanager
async def gateway(folder, *, policy=(), keys=None, limits="", middle="", slow="", **flags):
    """`policy` holds the options of `simple_controller`, or is None for no controller."""
    async with AsyncExitStack() as stack:
        fast, slow, settings = await stack.enter_async_context(
            scripted_workers(folder, limits, middle, slow)
        )
        settings = replace(settings, **flags)
        if policy is not None:
            controller = simple_controller(await fingerprints_of(settings), **dict(policy))
            save_controller(settings.controller, controller)
        site = await stack.enter_async_context(serving(settings, keys))
        site.fast, site.slow = fast, slow
        yield site
