"""Tools, JSON and history are released, escalated, probed and recorded like a bare question."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

from idpr.policy.evidence import TERMS
from idpr.policy.gate import Gate
from idpr.policy.scorer import Scorer
from idpr.pools.recorder import record
from idpr.pools.store import read_pool
from idpr.records import Outcome
from idpr.stages.context import RequestContext
from idpr.storage.controllers import save_controller
from tests.chatting import CONVERSATIONS, assistant, both_ways, chat, system, user
from tests.harness import EASY, HARD, gateway, until
from tests.scripted_server import Script
from tests.synthetic import linear

pytestmark = pytest.mark.anyio

STEPS = "".join(f" step{n}" for n in range(30))
THOUGHT = f"<think>{STEPS} Wait and see.\n</think>\n\n"
PARIS = '{"city": "Paris"}'
every_task = pytest.mark.parametrize("task", CONVERSATIONS)


def saying(task, thought="", logprob=-0.01):
    if task == "tool_call":
        return Script(thought, logprob, tool_calls=[("get_weather", PARIS)])
    return Script(thought + (PARIS if task == "json" else " Final: 4"), logprob)


def script(site, task, sure):
    """The draft is right, and sure of it or not; the slow stage thinks and is right."""
    logprob = -0.01 if sure else -3
    site.fast.script = lambda _, start: (
        Script(" 4", logprob) if start else saying(task, "", logprob)
    )
    site.slow.script = lambda _, start: saying(task, "" if start else THOUGHT, -0.001)


def assert_right(heard, task):
    assert heard.idpr["task"] == task
    if task == "tool_call":
        assert (heard.calls, heard.finish) == ([("get_weather", PARIS)], "tool_calls")
        assert heard.message.tool_calls[0].id
        assert not heard.content
    else:
        assert (heard.content, heard.finish) == (PARIS if task == "json" else "Final: 4", "stop")


@both_ways
@every_task
@pytest.mark.parametrize("route", ["fast", "slow"])
async def test_conversation_is_released_or_escalated(tmp_path, task, stream, route):
    async with gateway(tmp_path, policy={"task": task}) as site:
        script(site, task, sure=route == "fast")
        heard = await chat(site, stream=stream, **CONVERSATIONS[task])
    assert_right(heard, task)
    assert (heard.headers["x-idpr-route"], heard.idpr["certified"]) == (route, True)
    assert heard.reasoning.endswith("Wait and see.") == (route == "slow")
    assert (len(site.fast.requests), len(site.slow.requests)) == (1, route == "slow")


@both_ways
@pytest.mark.parametrize("task", ["tool_call", "json"])
async def test_probe_only_closes_the_thought_and_its_reply_is_served(tmp_path, task, stream):
    async with gateway(tmp_path, policy={"task": task, "stop_confidence": 0.9}) as site:
        script(site, task, sure=False)
        heard = await chat(site, stream=stream, **CONVERSATIONS[task])
    assert_right(heard, task)
    assert heard.idpr["source"] == "probe"
    _, probe = site.slow.requests
    assert probe.prefill.split() == [*f"<think>{STEPS}".split(), "</think>"]


@pytest.mark.parametrize("task", ["tool_call", "json"])
async def test_thought_that_was_cut_off_is_closed_for_the_reply(tmp_path, task):
    async with gateway(tmp_path, policy={"task": task}) as site:
        script(site, task, sure=False)
        cut = Script("<think> perhaps", finish_reason="length")
        site.slow.script = lambda _, start: saying(task) if start else cut
        heard = await chat(site, **CONVERSATIONS[task])
    assert_right(heard, task)
    assert heard.idpr["source"] == "repair"


@pytest.mark.parametrize("task", ["tool_call", "json"])
async def test_other_task_goes_without_the_stage_s_prompt(tmp_path, task):
    async with gateway(tmp_path, policy={"task": task}) as site:
        script(site, task, sure=True)
        await chat(site, temperature=1, **CONVERSATIONS[task])
    [sent] = site.fast.requests
    assert [each["role"] for each in sent.messages] == [
        each["role"] for each in CONVERSATIONS[task]["messages"]
    ]
    assert (sent.prefill, sent.body["temperature"], sent.body["max_tokens"]) == ("", 0, 8)


async def test_stage_s_prompt_joins_the_caller_s_and_each_turn_extends_the_last(tmp_path):
    prompt = """[stages.prompt]
system = "Box it."
user = "Q: {question}"
examples = [{ question = "1?", reply = "One." }]"""
    middle = f'[[stages]]\nname = "steps"\nworker = "fast"\ndecoding.max_tokens = 9\n{prompt}'
    first = [system("Be kind."), {"role": "developer", "content": "Be short."}, user("2?")]
    async with gateway(tmp_path, middle=middle) as site:
        site.fast.script = lambda _, start: Script(" 3", -3) if start else Script("\\boxed{4}")
        await chat(site, messages=first)
        await chat(site, messages=[*first, assistant("Two."), user("3?")])
    before, after = (each.messages for each in site.fast.requests[1::2])
    assert before == [
        system("Box it.\n\nBe kind.\n\nBe short."),
        user("Q: 1?"),
        assistant("One."),
        user("Q: 2?"),
    ]
    assert after == [*before, assistant("Two."), user("Q: 3?")]


async def test_long_history_costs_no_extra_calls(site):
    async def paths(turns):
        history = [each for n in range(turns) for each in (user(f"{n}?"), assistant(f"{n}."))]
        site.fast.paths.clear()
        site.slow.paths.clear()
        await chat(site, messages=[system("Be kind."), *history, user(f"A hard one: {turns}?")])
        return [path for path in site.fast.paths + site.slow.paths if "/models" not in path]

    await paths(1)  # the workers' templates are looked at once
    assert await paths(40) == ["/v1/chat/completions"] * 2


@both_ways
async def test_limits_leave_a_call_whole(tmp_path, stream):
    two = Script("", tool_calls=[("get_weather", PARIS), ("get_weather", '{"city": "Oslo"}')])
    fields = {**CONVERSATIONS["tool_call"], "max_tokens": 1, "stop": ["Paris"]}
    async with gateway(tmp_path, policy={"task": "tool_call"}) as site:
        site.fast.script = lambda *_: two
        heard = await chat(site, stream=stream, **fields)
        alone = await chat(site, stream=stream, parallel_tool_calls=False, **fields)
    assert (heard.calls, heard.finish) == (list(two.tool_calls), "tool_calls")
    assert len({each.id for each in heard.message.tool_calls}) == 2
    assert_right(alone, "tool_call")


async def test_reply_that_is_sent_back_as_it_came_keeps_the_loop_gated(tmp_path):
    async with gateway(tmp_path, policy={"task": "tool_call"}) as site:
        script(site, "tool_call", sure=False)
        fields = CONVERSATIONS["tool_call"]
        said = (await chat(site, **fields)).message
        result = {"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": "Sun."}
        script(site, "tool_call", sure=True)
        messages = [*fields["messages"], said.model_dump(), result]
        heard = await chat(site, **{**fields, "messages": messages})
    assert heard.idpr["reason"] == "below_threshold"
    *_, turn, last = site.fast.requests[-1].messages
    assert (turn["reasoning_content"], last) == (said.reasoning_content, result)


@every_task
async def test_shadowed_conversation_is_replayed_and_collect_asks_the_same(tmp_path, task):
    def bodies(server):
        ignored = ("priority", "stream", "stream_options")
        made = [{k: v for k, v in c.body.items() if k not in ignored} for c in server.requests]
        server.requests.clear()
        return made

    async with gateway(tmp_path, policy={"task": task}, shadow=1.0, record=True) as site:
        script(site, task, sure=True)
        heard = await chat(site, temperature=1, **CONVERSATIONS[task])
        live = bodies(site.fast), bodies(site.slow)
        await site.service.recording_queue.flush()
        pool = read_pool(site.service.recordings.folder)
        [problem], [outcome] = pool.problems.values(), pool.outcomes
        await record(site.service.stage_list, problem.conversation, Outcome(""), RequestContext(""))
        assert (bodies(site.fast), bodies(site.slow)) == live
    assert_right(heard, task)
    assert (heard.idpr["shadow"]["route"], heard.idpr["shadow"]["agrees"]) == ("fast", True)
    assert (outcome.origin, len(outcome.stages["slow"].probes)) == ("sampled", 1)


@every_task
async def test_released_conversation_is_audited_by_its_own_task(tmp_path, task):
    async with gateway(tmp_path, policy={"task": task}, audit=1.0) as site:
        script(site, task, sure=True)
        await chat(site, **CONVERSATIONS[task])
        await until(lambda: not site.service.gateway.auditor.pending)
        assert await site.metric("audits_total", result="agreed") == 1


@pytest.mark.parametrize(("audit", "stages"), [(0.0, []), (1.0, ["fast", "slow"])])
async def test_only_the_stages_own_replies_are_recorded(tmp_path, audit, stages):
    async with gateway(tmp_path, policy=None, record=True, audit=audit) as site:
        script(site, "math", sure=True)
        await chat(site, temperature=1, **CONVERSATIONS["math"])
        await until(lambda: not site.service.gateway.auditor.pending)
        await site.service.recording_queue.flush()
        [outcome] = read_pool(site.service.recordings.folder).outcomes
    assert sorted(outcome.stages) == stages
    assert site.slow.requests[0].body["temperature"] == (0 if audit else 1)


async def test_answer_takes_a_conversation(tmp_path):
    async with gateway(tmp_path, policy={"task": "tool_call"}) as site:
        script(site, "tool_call", sure=True)
        (_, draft), (_, reply) = await site.events(None, **CONVERSATIONS["tool_call"])
        both = await site.ask(EASY, messages=[user(EASY)])
    assert (reply["task"], reply["route"]) == ("tool_call", "fast")
    assert reply["tool_calls"][0]["function"] == {"name": "get_weather", "arguments": PARIS}
    assert json.loads(reply["answer"]) == json.loads(draft["answer"])
    assert both.status_code == 422


async def test_reply_and_draft_carry_the_chance(tmp_path):
    async with gateway(tmp_path) as site:
        controller = site.service.controllers.status.controller
        model = linear([math.log(3), 0, 0, 0])
        model.weights["words"] = np.zeros((TERMS, 4))
        gate = Gate(Scorer(chance_model=model), 0.5)
        policy = replace(controller.policy, gates=(gate,))
        save_controller(site.service.settings.controller, replace(controller, policy=policy))
        await site.service.controllers.reload()
        (_, draft), *_, (_, reply) = await site.events(EASY)
        escalated = await site.reply(HARD)
    assert reply["chance"] == draft["verdict"]["chance"] == pytest.approx(0.75)
    assert (escalated["route"], escalated["chance"]) == ("slow", None)
