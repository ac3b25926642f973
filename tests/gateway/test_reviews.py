import json
import shutil
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import pytest

from idpr.gateway import judging
from idpr.keys import Keys
from idpr.pools.store import read_pool
from tests.harness import HARD, gateway, serving, until
from tests.learning_site import drive_until, learning_gateway, question, reviews_of, view
from tests.scripted_server import Script, ScriptedServer

pytestmark = pytest.mark.anyio

TOOLS = [{"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}]


async def tell(site, request_id, **said):
    return await site.client.post("/feedback", json={"request_id": request_id, **said})


async def test_only_disagreements_are_listed_until_they_are_judged_or_deleted(tmp_path):
    async with learning_gateway(tmp_path) as site:
        agreed = await site.reply("A box holds 7 soft plums. How many?")
        for number in range(4):
            await site.reply(f"A box holds {number} hard plums. How many?")
        first, second, third, last = await reviews_of(site, 4)
        assert first["messages"] == [
            {"role": "user", "content": "A box holds 0 hard plums. How many?"}
        ]
        assert (first["fast"], first["slow"]) == ("Final: 1", "Final: 0")
        limited = (await site.client.get("/reviews?limit=1&workload=math")).json()
        assert (limited["reviews"], limited["waiting"]) == ([first], 4)
        assert limited["saving_from_50_verdicts"].keys() == {"math"}
        assert (await site.client.get("/reviews?workload=choice")).json()["reviews"] == []
        assert (await site.client.get("/reviews?workload=nope")).status_code == 404

        assert (await tell(site, first["request_id"], right="fast")).json()["status"] == "recorded"
        assert (await tell(site, second["request_id"], gold=1)).status_code == 200
        await site.client.delete(f"/recordings/{third['request_id']}")
        assert await reviews_of(site, 1) == [last]
        outcomes = {o.request_id: o for o in read_pool(site.service.recordings.folder).outcomes}
        assert [e.correct for e in outcomes[first["request_id"]].stages.values()] == [True, False]

        assert (await tell(site, agreed["request_id"], right="slow")).json()["status"] == "unused"
        assert (await tell(site, "req_none", right="slow")).status_code == 404
        for said in ({}, {"right": "left"}, {"right": "fast", "gold": 1}):
            assert (await tell(site, last["request_id"], **said)).status_code in (400, 422)


async def test_an_audit_that_ends_after_a_verdict_keeps_it(tmp_path):
    async with gateway(tmp_path, record=True) as site:
        site.slow.script = lambda *_: "Final: 391"
        request_id = (await site.reply(HARD))["request_id"]
        await site.service.recording_queue.flush()
        ungraded = await site.service.reviews.rows.recording(request_id)
        await tell(site, request_id, right="slow")
        await site.service.recordings.add([replace(ungraded, amends=True)])
        [outcome] = read_pool(site.service.recordings.folder).outcomes
        assert [each.correct for each in outcome.stages.values()] == [False, True]


async def test_reviews_show_tool_calls_need_the_admin_key_and_are_forwarded(tmp_path):
    keys, admin = Keys(api_key="app", admin_key="admin"), {"authorization": "Bearer admin"}
    async with (
        learning_gateway(tmp_path, keys) as owner,
        serving(replace(owner.service.settings, owner_url=owner.url), keys) as replica,
    ):
        owner.fast.script = lambda *_: Script("", tool_calls=[("add", {"a": 1})])
        owner.slow.script = lambda *_: Script(
            "<think> Hm. </think>", tool_calls=[("add", {"a": 2})]
        )
        await until(lambda: replica.service.workloads.named("tool_call").serving_plan)
        replica.client.headers["authorization"] = "Bearer app"
        await replica.reply("Add two.", tools=TOOLS)
        for path in ("/reviews", "/controller/learned"):
            assert (await replica.client.get(path)).status_code == 403
            assert (await owner.client.get(path)).status_code == 401
        [review] = await reviews_of(replica, 1, headers=admin)
        assert (review["workload"], review["tools"]) == ("tool_call", TOOLS)
        assert (review["fast"], review["slow"]) == ('add({"a": 1})', 'add({"a": 2})')
        assert json.loads(review["slow_tool_calls"][0]["function"]["arguments"]) == {"a": 2}


async def test_the_release_s_recordings_stay_whole_beside_verdicts(tmp_path):
    released = Path(__file__).parents[1] / "released" / "data" / "recordings"
    folder = shutil.copytree(released, tmp_path / "data" / "recordings")
    before = read_pool(folder)
    async with learning_gateway(tmp_path) as site:
        reply = await site.reply(question(is_hard=True))
        await reviews_of(site, 1)
        assert (await tell(site, reply["request_id"], right="slow")).json()["status"] == "recorded"
        await site.client.delete(f"/recordings/{reply['request_id']}")
        assert read_pool(folder) == before
        assert (await tell(site, before.outcomes[0].request_id, gold=5)).status_code == 200


def with_judge(folder, judge):
    pair = files("idpr.profiles").joinpath("pair.toml").read_text()
    profile = folder / "judged.toml"
    profile.write_text(f'judge = "judge"\n{pair}\n[workers.judge]\nurl = "{judge.url}"\n')
    return str(profile)


async def test_a_judge_answers_reviews_at_a_counted_cost_and_is_named(tmp_path):
    async with (
        ScriptedServer("org/judge", script=lambda *_: "Verdict: no") as judge,
        learning_gateway(tmp_path, profile=with_judge(tmp_path, judge)) as site,
    ):
        await drive_until(site, "saving")
        assert (await view(site))["certificate"]["judge"]["model"] == "org/judge"
        tokens = await site.metric("generated_tokens_total", purpose="judge")
        assert tokens >= 2
        assert await site.metric("workload_generated_tokens_total", use="learning") > tokens


@pytest.mark.parametrize(("first_tokens", "is_asked"), [(0, True), (-100, False)])
async def test_a_judge_keeps_to_its_share(tmp_path, monkeypatch, first_tokens, is_asked):
    monkeypatch.setattr(judging, "FIRST_TOKENS", first_tokens)
    async with (
        ScriptedServer("org/judge", script=lambda *_: "I cannot say.") as judge,
        learning_gateway(tmp_path, profile=with_judge(tmp_path, judge)) as site,
    ):
        await site.reply(question(is_hard=True))
        await reviews_of(site, 1)
        await site.service.judge.work(site.service.workloads.default)
        assert bool(judge.requests) == is_asked
        await reviews_of(site, 1)  # which no verdict has settled
