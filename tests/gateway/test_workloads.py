from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from idpr.errors import BadInput, Mismatch
from idpr.pools.snapshots import snapshot
from idpr.storage.controllers import save_controller
from tests.harness import EASY, HARD, fingerprints_of, gateway, scripted_workers, serving, until
from tests.scripted_server import Script
from tests.synthetic import simple_controller

pytestmark = pytest.mark.anyio

TABLES = """
[workloads.sums]
controller = "for-sums"
max_loss = 0.05
[workloads.help-desk]
task = "text"
budget = { slow_rate = 0.01, burst = 1 }
"""
OPTIONS = "Which is a fruit?\nA. Stone\nB. Plum\nC. Sand"
TOOLS = [{"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}]


@asynccontextmanager
async def configured(folder, tables=TABLES, task="math", **flags):
    async with scripted_workers(folder) as (_, _, settings):
        with Path(settings.profile).open("a") as profile:
            profile.write(tables)
        controller = simple_controller(await fingerprints_of(settings), task=task)
        save_controller(folder / "for-sums", controller)
        async with serving(replace(settings, **flags)) as site:
            yield site


def chat(model, question=EASY, **fields):
    return {"model": model, "messages": [{"role": "user", "content": question}], **fields}


@pytest.mark.parametrize(
    ("fields", "workload"),
    [
        ({"question": EASY}, "math"),
        ({"question": OPTIONS}, "choice"),
        ({"question": EASY, "tools": TOOLS}, "tool_call"),
        ({"question": EASY, "response_format": {"type": "json_object"}}, "json"),
    ],
)
async def test_a_request_s_shape_picks_the_workload_of_its_task(site, fields, workload):
    reply = await site.reply(**fields)
    assert (reply["workload"], reply["task"]) == (workload, workload)
    assert await site.metric("workload_requests_total", workload=workload) == 1


async def test_header_and_model_name_pick_a_workload_with_its_own_controller(tmp_path):
    async with configured(tmp_path) as site:
        post, named = site.client.post, {"X-IDPR-Workload": "sums"}
        replies = [
            (await post("/answer", json={"question": EASY}, headers=named)).json(),
            (await post("/v1/chat/completions", json=chat("idpr/sums"))).json()["idpr"],
            (await post("/v1/chat/completions", json=chat("any"), headers=named)).json()["idpr"],
            (await post("/v1/responses", json={"model": "idpr/sums", "input": EASY})).json()[
                "idpr"
            ],
        ]
        assert {(each["workload"], each["route"]) for each in replies} == {("sums", "fast")}
        unnamed = await site.reply(EASY)
        assert (unnamed["workload"], unnamed["reason"]) == ("math", "no_controller")
        models = [each["id"] for each in (await site.client.get("/v1/models")).json()["data"]]
        assert models[-2:] == ["idpr/sums", "idpr/help-desk"]
        assert (await site.client.get("/v1/models/idpr/sums")).json()["id"] == "idpr/sums"
        assert (await site.client.post("/controller/reload")).json()["certified"]


@pytest.mark.parametrize("stream", [False, True])
async def test_unknown_or_conflicting_names_are_refused_and_add_no_label(tmp_path, stream):
    async with configured(tmp_path) as site:
        body = chat("idpr/nope", stream=stream)
        unknown = await site.client.post("/v1/chat/completions", json=body)
        assert (unknown.status_code, "sums, help-desk" in unknown.text) == (404, True)
        named = {"X-IDPR-Workload": "sums"}
        both = await site.client.post("/v1/chat/completions", json=body, headers=named)
        assert both.status_code == 400
        assert "nope" not in (await site.client.get("/metrics")).text


async def test_a_named_workload_passes_another_task_s_request_through(tmp_path):
    async with configured(tmp_path, '[workloads.desk]\ntask = "text"') as site:
        post = site.client.post
        plain = await post("/v1/chat/completions", json=chat("idpr/desk"))
        assert plain.json()["idpr"]["task"] == "text"
        tools = await post("/v1/chat/completions", json=chat("idpr/desk", tools=TOOLS))
        assert (tools.json()["idpr"]["cause"], tools.json()["idpr"]["workload"]) == ("task", "desk")


async def test_one_workload_s_spent_budget_holds_no_other_up(tmp_path):
    async with configured(tmp_path) as site:
        statuses = [
            (await site.client.post("/v1/chat/completions", json=chat(model, HARD))).status_code
            for model in ("idpr/help-desk", "idpr/help-desk", "idpr/sums", "idpr")
        ]
        assert statuses == [200, 429, 200, 200]


async def test_recordings_keep_their_workload_s_task_and_limit(tmp_path):
    async with configured(tmp_path, record=True) as site:
        await site.client.post("/v1/chat/completions", json=chat("idpr/sums"))
        await site.reply(OPTIONS)
        await site.service.recording_queue.flush()
        for name, task, limit in (("sums", "math", 0.05), ("choice", "choice", 0.02)):
            with snapshot(site.service.recordings.folder, workload=name) as (header, problems, _):
                assert (header.task, header.objective["max_loss"]) == (task, limit)
                assert len(list(problems)) == 1
        assert (await site.client.get("/recordings/pool?workload=json")).status_code == 404


@pytest.mark.parametrize(
    ("tables", "error", "said"),
    [
        ('[workloads.a]\ntask = "text"\ncontroller = "for-sums"', Mismatch, "for the task math"),
        ('[workloads.choice]\ntask = "text"', BadInput, "another name"),
        ('[workloads.a]\ntask = "poems"', BadInput, "no task 'poems'"),
        ("[workloads.a]\nbudget = { burst = 3 }", BadInput, "needs slow_rate"),
        ('[workloads."../a"]', BadInput, "should match"),
    ],
)
async def test_a_bad_table_stops_the_start(tmp_path, tables, error, said):
    with pytest.raises(error, match=said):
        async with configured(tmp_path, tables):
            pytest.fail("It started.")


@pytest.mark.parametrize(
    ("task", "question", "draft"), [("boolean", "Is it so?", " yes"), ("choice", OPTIONS, " B")]
)
async def test_a_controller_serves_its_built_in_task_unasked(tmp_path, task, question, draft):
    async with gateway(tmp_path, policy={"task": task}) as site:
        site.fast.script = lambda *_: Script(draft)
        reply = await site.reply(question)
        assert (reply["workload"], reply["route"], reply["certified"]) == (task, "fast", True)


async def test_an_escalation_that_cost_more_than_always_slow_shows_as_a_loss(site):
    reply = await site.reply(HARD)
    assert (
        await site.metric("estimated_tokens_saved") == -reply["usage"]["fast"]["completion_tokens"]
    )
    assert await site.metric("workload_always_slow_tokens_total", basis="estimated") == 0


async def test_an_audited_shortcut_counts_its_real_trace(tmp_path):
    async with gateway(tmp_path, audit=1.0) as site:
        await site.reply(EASY)
        await until(lambda: site.metric("audits_total", result="disagreed"))
        [view] = (await site.client.get("/status")).json()["workloads"]
        assert (view["totals"]["measured"], view["totals"]["estimated"]) == (13, 0)
        assert view["totals"]["learning"] >= 13
