import asyncio
import logging
import sys
from contextlib import asynccontextmanager
from dataclasses import replace

import httpx2
import psutil
import pytest

from idpr.errors import BadInput
from idpr.settings import Settings
from tests.harness import EASY, Site, gateway, serving, until
from tests.learning_site import (
    confidently_wrong,
    drive_until,
    fast_script,
    learning_gateway,
    learning_workers,
    question,
    reviews_of,
    slow_script,
    view,
)
from tests.scripted_server import worked_reply

pytestmark = pytest.mark.anyio


async def test_the_caller_waits_for_no_shadow_draft_and_is_told_what_is_stored(tmp_path, caplog):
    caplog.set_level(logging.INFO, "idpr")
    async with learning_gateway(tmp_path, record_max_days=7) as site:
        site.fast.fault = "hang"
        reply = await site.reply(question())
        assert (reply["route"], reply["reason"], reply["certified"]) == (
            "slow",
            "no_controller",
            False,
        )
        await until(lambda: site.fast.requests)
        assert (await site.client.get("/readyz")).json()["controller"] == "learning"
    assert f"in {tmp_path}/data/recordings, for 7 days" in caplog.text
    assert "idpr collect" not in caplog.text


async def test_it_saves_once_certified_replicas_follow_and_drift_backs_it_off(tmp_path, caplog):
    async with (
        learning_gateway(tmp_path) as owner,
        serving(replace(owner.service.settings, owner_url=owner.url)) as replica,
    ):
        await until(lambda: replica.service.workloads.default.serving_plan)
        await drive_until(replica, "saving")
        for site in (owner, replica):
            easy, hard = await site.reply(question()), await site.reply(question(is_hard=True))
            assert (easy["route"], easy["certified"], hard["route"]) == ("fast", True, "slow")
            shown = await view(site)
            assert shown["loss_bound"] <= shown["max_loss"] == 0.1
            assert 0 < shown["drawn_share"] < 1
        assert await replica.metric("generated_tokens_total", purpose="shadow") > 0

        owner.fast.script = confidently_wrong
        await drive_until(replica, "backed_off")
        for site in (owner, replica):
            assert (await site.reply(question()))["route"] == "slow"
            assert await site.metric("workload_back_offs_total", workload="math") == 1
            assert await site.metric("workload_phase", workload="math", phase="backed_off") == 1
    assert "math has stopped saving. It backed off" in caplog.text


@asynccontextmanager
async def until_killed(settings):
    """A gateway in a process of its own, which ends by SIGKILL."""
    flags = ["--profile", "pair", "--learn", "--max-loss", "0.1", "--port", "0", "--no-access-log"]
    flags += ["--fast-url", settings.fast_url, "--slow-url", settings.slow_url]
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "idpr", "serve", "--data-dir", settings.data_dir, *flags),
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        while b"Serving at " not in (line := await process.stderr.readline()):
            assert line
        url = line.decode().partition("Serving at ")[2].partition('"')[0]
        async with httpx2.AsyncClient(base_url=url, timeout=120) as client:
            yield Site(url, client, None, None), psutil.Process(process.pid)
    finally:
        process.kill()
        await process.communicate()  # which ends once the learner's process has gone too


async def test_it_survives_a_kill_and_starts_afresh_for_another_model(tmp_path):
    async with learning_workers(tmp_path) as (fast, _, settings):
        async with until_killed(settings) as (site, process):
            await drive_until(site, "saving")
            [learner] = process.children()
            assert learner.nice() > process.nice()
            assert not any("torch" in each.path for each in learner.memory_maps())
        async with serving(settings) as site:
            reply = await site.reply(question())
            assert (reply["route"], reply["certified"]) == ("fast", True)
            await fast.stop()
            await fast.start("org/other")
            await until(lambda: site.metric("workload_back_offs_total"))
            assert (await site.reply(question()))["route"] == "slow"
            assert (await view(site))["phase"] == "learning"


async def test_a_shadow_that_a_restart_cut_short_is_completed(tmp_path):
    async with learning_workers(tmp_path) as (fast, _, settings):
        fast.fault = "hang"
        async with serving(settings) as site:
            reply = await site.reply(question(is_hard=True))
        fast.fault = None
        async with serving(settings) as site:
            [review] = await reviews_of(site, 1)
            assert review["request_id"] == reply["request_id"]


async def test_an_operator_can_have_a_workload_learn_afresh(tmp_path):
    async with learning_gateway(tmp_path) as site:
        await site.reply(question(is_hard=True))
        await reviews_of(site, 1)
        assert (await site.client.delete("/controller/learned/math")).status_code == 200
        assert (await view(site))["waiting_reviews"] == 0
        later = await site.reply(question(is_hard=True))
        assert [each["request_id"] for each in await reviews_of(site, 1)] == [later["request_id"]]


async def test_a_lost_learner_is_reported_and_harms_no_answer(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/bin/false")
    async with learning_gateway(tmp_path) as site:
        await asyncio.gather(*(site.reply(question()) for _ in range(12)))
        await until(lambda: site.metric("learning_steps_total", result="failed"))
        assert "process was lost" in (await view(site))["trouble"]
        assert (await site.reply(question()))["route"] == "slow"


async def test_a_controller_that_the_operator_gave_is_kept(tmp_path):
    async with gateway(tmp_path, learn=True) as site:
        assert (await site.reply(EASY))["route"] == "fast"
        assert [each.name for each in site.service.workloads if not each.learns] == ["math"]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"learn": True, "shadow": 0.5}, "leave out --shadow"),
        ({"learn": True, "max_loss": 1.0}, "2 points"),
        ({"learn": True, "max_loss": 0.0}, "2 points"),
        ({"max_loss": 0.02}, "add --learn"),
    ],
)
def test_flags_that_cannot_hold_are_refused(flags, said):
    with pytest.raises(BadInput, match=said):
        Settings(**flags)


async def test_one_model_with_probed_traces_learns_within_its_cost(tmp_path):
    def respond(call):
        if not call.thinking:
            return fast_script(call.question, "")
        answer = slow_script(call.question, "").text.partition("</think>")[2]
        return answer if call.prefill else f"<think> {worked_reply(300)} </think>{answer}"

    flags = {"profile": "hybrid", "fast_url": None, "max_learning_cost": 0.01}
    async with learning_gateway(tmp_path, **flags) as site:
        site.slow.respond = respond
        await asyncio.gather(*(site.reply(question(is_hard=True)) for _ in range(10)))
        await reviews_of(site, 10)
        shown = await view(site)
        overhead = shown["totals"]["learning"] / shown["totals"]["measured"]
        assert shown["drawn_share"] * overhead == pytest.approx(0.01)
