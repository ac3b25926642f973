"""An early stop leaves the caller a whole reply, with the probe's answer."""

import pytest

from tests.chatting import both_ways, chat
from tests.harness import HARD, gateway
from tests.scripted_server import Script

pytestmark = pytest.mark.anyio

STEPS = "".join(f" step{n}" for n in range(30))
TRACE = Script(f"<think>{STEPS} Wait" + " on" * 300, token_delay=0.001)
PROBE = "So:\nFinal: 391"
WORKING = "First, 17 * 20 = 340.\nThen 17 * 3 = 51.\n"


@pytest.fixture
async def site(tmp_path):
    async with gateway(tmp_path, policy={"stop_confidence": 0.9}) as running:
        yield running


def writes(site, reply):
    def script(question, prefill):
        if not prefill:
            return TRACE
        return Script(" 391", -0.001) if prefill.endswith("Final:") else reply

    site.slow.script = script


@both_ways
async def test_model_writes_its_usual_reply_after_a_stop(site, stream):
    text = WORKING + "The product is \\boxed{391}.\nI hope that helps!"
    writes(site, Script(text))
    heard = await chat(site, HARD, stream)
    assert (heard.content, heard.finish) == (text, "stop")
    assert (heard.idpr["answer"], heard.idpr["source"]) == ("391", "probe")
    assert heard.idpr["chance"] > 0.5
    assert len(heard.pieces) > 1 or not stream
    assert site.slow.requests[-1].prefill == f"<think>{STEPS}\n\n{PROBE}\n</think>\n\n"
    tokens = len(text.split())
    assert heard.idpr["usage"]["slow"]["write_up_tokens"] == tokens
    assert heard.usage.completion_tokens == 1 + 31 + 1 + tokens
    assert await site.metric("generated_tokens_total", purpose="write_up") == tokens
    await site.assert_idle()


@both_ways
@pytest.mark.parametrize(
    ("ending", "finish"),
    [
        ("The product is \\boxed{381}.\nMore.", "stop"),
        ("The answer is 381.\nI hope that helps!", "stop"),
        ("The final answer is:\n381\nGood luck.", "stop"),
        ("**Final Answer**\n\\[\n\\boxed{381}\n\\]", "stop"),
        ("Final: 381", "stop"),
        ("So 340 + 51 = 381.", "stop"),
        ("So 340 + 51 = 381.\nI hope that helps!\n", "stop"),
        ("<think> Or is it 381?\n", "stop"),
        ("That makes 38", "length"),
    ],
)
async def test_write_up_that_strays_ends_in_the_probe_s_words(site, stream, ending, finish):
    writes(site, Script(WORKING + ending, finish_reason=finish))
    heard = await chat(site, HARD, stream)
    assert heard.content.startswith("First, 17 * 20 = 340.\n")
    assert heard.content.endswith(f"\n\n{PROBE}")
    assert "38" not in heard.content
    assert "\\[" not in heard.content
    assert heard.finish == "stop"


WORKED_STAGE = '[[stages]]\nname = "steps"\nworker = "fast"\ndecoding = { max_tokens = 64 }'


@both_ways
@pytest.mark.parametrize(
    ("working", "answer", "tokens", "is_served"),
    [
        ("340 + 51 = 391.", 391, 32, True),
        ("340 + 51 = 391.", 391, 31, False),
        ("340 + 41 = 391.", 391, 32, False),
        ("340 + 41 = 381.", 381, 32, False),
    ],
)
async def test_worked_draft_that_the_probe_confirms_is_the_reply(
    tmp_path, stream, working, answer, tokens, is_served
):
    draft = "well " * (tokens - 7) + f"{working}\nFinal: {answer}"
    written = WORKING + "The product is \\boxed{391}."
    async with gateway(tmp_path, middle=WORKED_STAGE, policy={"stop_confidence": 0.9}) as site:
        site.fast.script = lambda _, prefill: Script(" 380" if prefill else draft, logprob=-2.0)
        writes(site, Script(written))
        heard = await chat(site, HARD, stream)
        assert (heard.content, heard.finish) == (draft if is_served else written, "stop")
        assert (heard.idpr["answer"], heard.idpr["source"]) == ("391", "probe")
        assert len(site.slow.requests) == (2 if is_served else 3)
        await site.assert_idle()


@both_ways
@pytest.mark.parametrize("fault", [400, 500, "die"])
async def test_write_up_that_fails_leaves_the_probe_s_words(site, stream, fault):
    writes(site, Script("One moment please"))
    site.slow.faults.extend([None, None])
    site.slow.fault = fault
    heard = await chat(site, HARD, stream)
    assert (heard.content, heard.finish) == (PROBE, "stop")


async def test_write_up_that_strays_is_aborted(site):
    writes(site, Script("Final: 381\n" + " on" * 300, token_delay=0.1))
    assert (await chat(site, HARD)).content == PROBE
    await site.assert_idle()
    assert await site.metric("generated_tokens_total", purpose="write_up") < 100


async def test_write_up_ends_where_the_caller_stops_reading(site):
    writes(site, Script(WORKING * 100, token_delay=0.002))
    heard = await chat(site, HARD, max_tokens=5)
    assert (heard.finish, heard.idpr["answer"]) == ("length", "391")
    assert WORKING.startswith(heard.content)
    assert heard.idpr["usage"]["slow"]["write_up_tokens"] < 300
    await site.assert_idle()


async def test_caller_may_want_only_the_answer(site):
    writes(site, Script("It is \\boxed{391}."))
    assert (await chat(site, HARD, extra_body={"idpr": {"answer_only": True}})).content == PROBE
    assert (await site.reply(HARD))["text"] == PROBE
    assert len(site.slow.requests) == 4
    assert (await site.reply(HARD, answer_only=False))["text"] == "It is \\boxed{391}."


async def test_reply_with_no_thought_streams_up_to_its_stop(site):
    trace = Script(f"Steps:{STEPS} Wait" + " on" * 300, token_delay=0.001)
    site.slow.script = lambda _, prefill: Script(" 391", -0.001) if prefill else trace
    events = await site.events(HARD, answer_only=False)
    names = [name for name, _ in events]
    assert "reasoning" not in names
    assert names.index("content") < names.index("probe")
    said = "".join(event["text"] for name, event in events if name == "content")
    assert said == events[-1][1]["text"] == f"Steps:{STEPS} \n{PROBE}"
