"""A caller's `max_tokens` and `stop` end the generation, unless the rest could still count."""

import json

import pytest

from tests.chatting import WEATHER, both_ways, chat
from tests.harness import HARD, gateway
from tests.scripted_server import Script, worked_reply

pytestmark = pytest.mark.anyio

THOUGHT, WORDS = "<think>\nLet me see.\n</think>\n\n", 120
LONG = Script(THOUGHT + worked_reply(WORDS), token_delay=0.001)
WHOLE = len(LONG.text.split())


def slow_tokens(heard):
    return heard.idpr["usage"]["slow"]["completion_tokens"]


@both_ways
@pytest.mark.parametrize(
    ("limit", "finish"), [({"max_tokens": 3}, "length"), ({"stop": " aad"}, "stop")]
)
async def test_slow_reply_ends_where_the_caller_stops_reading(site, stream, limit, finish):
    site.slow.script = lambda *_: LONG
    heard = await chat(site, HARD, stream, **limit)
    assert (heard.reasoning, heard.content, heard.finish) == ("Let me see.", "aaa aab aac", finish)
    assert slow_tokens(heard) == len(THOUGHT.split()) + 4
    assert len(site.slow.requests) == 1  # no repair is paid for
    await site.assert_idle()


@both_ways
async def test_forced_draft_ends_there_too(site, stream):
    site.fast.script = lambda *_: Script(" 1 2 3 4 5 6 7", token_delay=0.001)
    heard = await chat(site, HARD, stream, model="idpr-fast", max_tokens=2)
    assert (heard.content, heard.finish) == ("Final: 1 2", "length")
    assert heard.usage.completion_tokens == 3


async def test_reply_within_the_limit_is_whole(site):
    site.slow.script = lambda *_: LONG
    heard = await chat(site, HARD, max_tokens=WORDS)
    assert (heard.finish, heard.idpr["answer"], slow_tokens(heard)) == ("stop", "42", WHOLE)


@pytest.mark.parametrize("flags", [{"policy": {"falls_back": True}}, {"shadow": 1.0}])
async def test_trace_runs_on_for_a_final_choice_or_a_shadow(tmp_path, flags):
    async with gateway(tmp_path, **flags) as site:
        site.slow.script = lambda *_: LONG
        heard = await chat(site, HARD, max_tokens=3)
    assert (heard.content, heard.idpr["answer"], slow_tokens(heard)) == ("aaa aab aac", "42", WHOLE)


async def test_call_after_the_content_is_kept(tmp_path):
    async with gateway(tmp_path, policy={"task": "tool_call"}) as site:
        site.slow.script = lambda *_: Script(LONG.text, tool_calls=[("f", {"city": "Paris"})])
        heard = await chat(site, HARD, tools=[WEATHER], max_tokens=3)
    assert (heard.content, heard.finish, len(heard.calls)) == ("aaa aab aac", "tool_calls", 1)


async def test_thought_that_an_unseen_template_opened_is_not_cut(site):
    site.slow.engine = "other"
    await site.service.stage_list.describe_all()
    site.slow.script = lambda *_: Script(f"{worked_reply(20)}\n</think>\nFinal: 42")
    heard = await chat(site, HARD, max_tokens=3)
    assert (heard.idpr["answer"], slow_tokens(heard)) == ("42", 23)


async def test_cut_trace_is_not_recorded_as_the_stage_s_reply(tmp_path):
    async with gateway(tmp_path, record=True) as site:
        site.slow.script = lambda *_: LONG
        await chat(site, HARD, max_tokens=3)
        await site.service.recording_queue.flush()
        [(outcome,)] = await site.service.recordings.database.rows("SELECT outcome FROM recordings")
    assert json.loads(outcome)["stages"].keys() == {"fast"}
