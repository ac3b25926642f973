import asyncio
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from idpr.pools.store import read_pool
from idpr.storage.controllers import save_controller
from idpr.tasks.math.task import MathTask
from tests.harness import EASY, HARD, fingerprints_of, gateway, scripted_workers, serving, until
from tests.synthetic import simple_controller

pytestmark = pytest.mark.anyio


async def recorded(site):
    await site.service.recording_queue.flush()
    return read_pool(site.service.recordings.folder)


def stored_bytes(site):
    return b"".join(path.read_bytes() for path in site.service.recordings.folder.iterdir())


async def test_nothing_is_stored_unless_asked(site):
    reply = await site.reply()
    feedback = await site.client.post(
        "/feedback", json={"request_id": reply["request_id"], "gold": 4}
    )
    assert feedback.status_code == 404
    assert not site.service.settings.data_dir.exists()


async def test_shadow_answers_slowly_and_shows_what_the_policy_would_do(tmp_path):
    async with gateway(tmp_path, shadow=1.0, record=True) as site:
        reply = await site.reply(EASY)
        assert (reply["route"], reply["reason"], reply["answer"]) == ("slow", "shadow", "391")
        would = reply["shadow"]
        assert (would["route"], would["answer"], would["agrees"]) == ("fast", "4", False)
        assert await site.metric("generated_tokens_total", purpose="shadow") == 2
        [outcome] = (await recorded(site)).outcomes
        assert (outcome.origin, len(outcome.stages["slow"].probes)) == ("sampled", 1)


async def test_no_reply_waits_for_the_thorough_comparison(tmp_path, monkeypatch):
    done = threading.Event()
    monkeypatch.setattr(MathTask, "same", lambda *_: done.wait(60))
    async with gateway(tmp_path, shadow=1.0) as site:
        try:
            replies = await asyncio.gather(*(site.reply(EASY) for _ in range(40)))
            assert not any(reply["shadow"]["agrees"] for reply in replies)
            assert await site.metric("shadow_decisions_total") == 0
        finally:
            done.set()
        await until(lambda: not site.service.gateway.shadowing.pending)
        assert await site.metric("shadow_decisions_total", result="agreed") == 40


async def test_shadow_share_of_zero_never_calls_the_fast_worker(tmp_path):
    async with gateway(tmp_path, shadow=0.0) as site:
        assert (await site.reply())["shadow"] is None
        assert not site.fast.requests


async def test_only_randomly_drawn_requests_may_calibrate(tmp_path):
    async with gateway(tmp_path, record=True) as site:
        for question in (EASY, HARD):
            await site.reply(question)
        assert {each.origin for each in (await recorded(site)).outcomes} == {"escalated"}


async def test_audit_runs_shortcuts_to_full_length_and_exports_disagreement(tmp_path):
    async with gateway(tmp_path, record=True, audit=1.0) as site:
        for question in (EASY, EASY, HARD):
            await site.reply(question)

        async def all_sampled():
            return [each.origin for each in (await recorded(site)).outcomes] == ["sampled"] * 3

        await until(all_sampled)
        await until(lambda: not site.service.gateway.auditor.pending)
        assert all(each.stages["slow"].probes for each in (await recorded(site)).outcomes)
        assert await site.metric("audits_total", result="disagreed") == 2
        assert await site.metric("audit_disagreement_ratio", bound="estimate") == 1
        assert await site.metric("audit_disagreement_ratio", bound="lower") == pytest.approx(
            0.158, abs=1e-3
        )
        assert await site.metric("generated_tokens_total", purpose="audit") >= 2 * 13


async def test_feedback_attaches_gold_and_deletion_leaves_no_trace(tmp_path):
    async with gateway(tmp_path, record=True) as site:
        kept, gone = await site.reply(EASY), await site.reply("A private matter of 2 + 2")
        body = {"request_id": kept["request_id"], "gold": 4}
        assert (await site.client.post("/feedback", json=body)).status_code == 200
        assert (await site.client.post("/feedback", json={**body, "gold": ""})).status_code == 400
        assert b"private matter" in stored_bytes(site)
        assert (await site.client.delete(f"/recordings/{gone['request_id']}")).status_code == 200
        assert b"private matter" not in stored_bytes(site)
        assert [(p.question, p.gold) for p in (await recorded(site)).problems.values()] == [
            (EASY, "4")
        ]


async def test_oldest_recordings_give_way_to_the_size_limit(tmp_path):
    async with gateway(tmp_path, record=True, record_max_mb=0.002) as site:
        for n in range(20):
            await site.reply(f"What is {n} + 0?")
        questions = [problem.question for problem in (await recorded(site)).problems.values()]
    assert 1 < len(questions) < 6
    assert "What is 19 + 0?" in questions


async def test_recordings_expire(tmp_path):
    async with gateway(tmp_path, record=True, record_max_days=0.2 / 86400) as site:
        await site.reply("An old question")
        await asyncio.sleep(0.3)
        await site.service.recordings.expire()
        assert b"old question" not in stored_bytes(site)


async def test_recording_that_cannot_be_stored_is_loud_and_harms_no_answer(tmp_path, caplog):
    (tmp_path / "file").touch()
    async with gateway(tmp_path, record=True, data_dir=tmp_path / "file") as site:
        assert (await site.reply())["answer"] == "4"
        await site.service.recording_queue.flush()
        assert await site.metric("recordings_total", result="failed") == 1
    assert "Recordings are being lost" in caplog.text


async def test_replica_s_recordings_and_feedback_reach_the_owner(tmp_path):
    async with gateway(tmp_path, record=True) as owner:
        async with serving(replace(owner.service.settings, owner_url=owner.url)) as replica:
            body = {"request_id": (await replica.reply())["request_id"], "gold": "4"}
            assert (await replica.client.post("/feedback", json=body)).status_code == 200
        assert [problem.gold for problem in (await recorded(owner)).problems.values()] == ["4"]


@pytest.mark.parametrize(
    ("verdict", "result"), [("yes", "agreed"), ("no", "disagreed"), (None, "unjudged")]
)
async def test_audit_of_prose_asks_the_profile_s_judge(tmp_path, verdict, result):
    async with scripted_workers(tmp_path) as (fast, slow, settings):
        profile = Path(settings.profile)
        judge = 'judge = "slow"' if verdict else ""
        profile.write_text(f'task = "judged"\n{judge}\n{profile.read_text()}')
        controller = simple_controller(await fingerprints_of(settings), task="judged")
        save_controller(settings.controller, controller)
        fast.script = lambda *_: " Hello."
        slow.script = lambda asked, _: f"Verdict: {verdict}" if "candidate" in asked else "Hi."
        async with serving(replace(settings, audit=1.0)) as site:
            assert (await site.reply("Greet me."))["route"] == "fast"
            await until(lambda: not site.service.gateway.auditor.pending)
            assert await site.metric("audits_total", result=result) == 1
            assert await site.metric("audits_total") == 1


async def test_forced_draft_is_not_kept_as_the_stage_s_own(tmp_path):
    async with gateway(tmp_path, record=True) as site:
        await site.reply(route="fast")
        [outcome] = (await recorded(site)).outcomes
    assert not outcome.stages
