"""A service that was started for its classifier loads its answering model on first need."""

import asyncio
from dataclasses import replace

import pytest

from idpr.api import server
from idpr.cli import command, serving
from idpr.errors import WorkerError
from idpr.gateway import health
from idpr.pools.service_client import ServiceClient
from idpr.stages.stage_list import StageList
from idpr.storage.controllers import save_controller
from tests import harness
from tests.harness import EASY, fingerprints_of, scripted_workers, simple_controller, until

pytestmark = pytest.mark.anyio


class Loadable:
    """A scripted worker that loads as the embedded one does: once, unless that fails."""

    def __init__(self, worker):
        self.complete, self.stream, self._worker = worker.complete, worker.stream, worker
        self.loads, self.failure, self.may_end = 0, None, asyncio.Event()
        self.may_end.set()
        self._loading = None

    async def describe(self):
        self._loading = self._loading or asyncio.create_task(self._load())
        return await asyncio.shield(self._loading)

    async def aclose(self):
        self._loading = None

    async def _load(self):
        self.loads += 1
        await self.may_end.wait()
        if self.failure:
            self._loading = None
            raise self.failure
        return await self._worker.describe()


@pytest.fixture
async def site(tmp_path, monkeypatch):
    """The fast worker counts as embedded, and the slow one is remote."""
    monkeypatch.setattr(health, "EVERY", 0.01)
    async with scripted_workers(tmp_path) as (fast, _, settings):
        save_controller(settings.controller, simple_controller(await fingerprints_of(settings)))
        remote = StageList.connect(settings.stages(), {})
        model = Loadable(remote.workers["fast"])
        profile = replace(settings, fast_url=None, fast_model="org/fast").stages()
        stages = StageList(profile, remote.workers | {"fast": model})
        async with harness.serving(settings, stage_list=stages, defer=True) as site:
            site.model, site.fast = model, fast
            yield site
        await remote.aclose()


def ask(site):
    return asyncio.create_task(site.client.post("/answer", json={"question": EASY}))


@pytest.mark.parametrize(
    ("flags", "variables", "deferred"),
    [
        ("--classifier intents", {}, True),
        ("", {"IDPR_CLASSIFIER": "intents"}, True),
        ("", {}, False),
        ("--classifier intents --profile reasoner", {}, False),
        ("--classifier intents", {"IDPR_PROFILE": "tiny"}, False),
        ("--classifier intents --controller mine", {}, False),
    ],
)
def test_only_a_classifier_with_no_profile_defers(monkeypatch, flags, variables, deferred):
    services = []
    monkeypatch.setattr(server, "serve", services.append)
    monkeypatch.setattr(serving, "run", lambda work: None)
    monkeypatch.setattr("idpr.logs.log_to_stderr", lambda structured: None)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    command()(["serve", *flags.split()], standalone_mode=False)
    assert [service.deferred is not None for service in services] == [deferred]


async def test_nothing_but_a_question_loads_it_and_all_who_wait_share_one_load(site):
    await asyncio.sleep(5 * health.EVERY)
    for path in ("/readyz", "/status", "/metrics", "/v1/models"):
        assert (await site.client.get(path)).status_code == 200
    assert (await site.client.post("/answer", json={"question": 7})).is_client_error
    assert site.model.loads == 0

    site.model.may_end.clear()
    impatient, *others = (ask(site) for _ in range(3))
    await until(lambda: site.model.loads)
    impatient.cancel()
    assert (await site.client.get("/readyz")).status_code == 200
    site.model.may_end.set()
    assert [reply.json()["route"] for reply in await asyncio.gather(*others)] == ["fast"] * 2
    assert site.model.loads == 1


async def test_the_first_answer_is_not_routed_by_a_controller_for_another_model(site, monkeypatch):
    monkeypatch.setattr(health, "EVERY", 60)
    await asyncio.sleep(0.05)  # so that no watcher notices first
    describe = site.model._worker.describe

    async def another():
        return replace(await describe(), model="org/another")

    monkeypatch.setattr(site.model._worker, "describe", another)
    assert (await ask(site)).json()["reason"] == "no_controller"


async def test_a_failed_load_is_a_sentence_and_is_tried_again(site):
    site.model.failure = WorkerError("The download broke off.")
    refusal = await ask(site)
    assert refusal.status_code == 503
    assert "broke off" in refusal.json()["error"]["message"]
    assert (await site.client.get("/readyz")).status_code == 200
    site.model.failure = None
    assert (await ask(site)).json()["route"] == "fast"


async def test_collecting_through_the_service_loads_it(site):
    client = ServiceClient(site.url, None)
    header = await client.header()
    await client.aclose()
    assert header.fingerprints[0].model == "org/fast"


async def test_a_batch_loads_it(site):
    batch = await site.client.post("/batches", content=f'{{"question": "{EASY}"}}\n')

    async def completed():
        progress = await site.client.get(f"/batches/{batch.json()['id']}")
        return progress.json()["status"] == "completed"

    await until(completed, 10)
    assert site.model.loads == 1
