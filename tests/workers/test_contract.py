"""What the remote worker relies on, checked against the server in IDPR_TEST_WORKER_URL."""

import asyncio
import json
import math
import os
import re
import uuid
from contextlib import aclosing
from dataclasses import replace

import aiohttp
import pytest

from idpr.conversation import FunctionCall, Message, ToolCall
from idpr.errors import BadInput, TooLong
from idpr.profiles import Decoding, load_profile
from idpr.workers import Priority, Request
from idpr.workers.remote import RemoteWorker
from idpr.workers.remote.rendering import PromptRenderer

URL = os.environ.get("IDPR_TEST_WORKER_URL", "")
MODEL = os.environ.get("IDPR_TEST_WORKER_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")
KEY = os.environ.get("IDPR_TEST_WORKER_KEY")

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.contract,
    pytest.mark.skipif(not URL, reason="IDPR_TEST_WORKER_URL names no server"),
]

STOPS_WITHIN = 3  # seconds: room for a step on a busy CPU, and far less than the generation needs
COUNT = "Count from 1 to 500."
COUNTING = "1, 2, 3, 4, 5, 6, 7, 8,"  # a prefill that any model carries on with
NO_PREFILL = "the engine does not continue a reply"
SCHEMA = {
    "type": "object",
    "properties": {"sure": {"type": "boolean"}},
    "required": ["sure"],
    "additionalProperties": False,
}
HISTORY = (
    Message("system", "Be kind."),
    Message("user", "Hi"),
    Message("assistant", "Hello!"),
    Message("user", COUNT),
)


def ask(question=COUNT, prefill=COUNTING, *, max_tokens=8, **decoding):
    decoding = Decoding(max_tokens=max_tokens, **decoding)
    return Request((Message("user", question),), decoding, prefill)


def talk(*messages, **fields):
    return Request(messages, None, fields={"max_tokens": 4, "temperature": 0, **fields})


@pytest.fixture
async def worker():
    async with aclosing(RemoteWorker(URL, MODEL, key=KEY)) as worker:
        yield worker


@pytest.fixture
async def continuing(worker):
    if not (await worker.describe()).prefill:
        pytest.skip(NO_PREFILL)
    return worker


@pytest.fixture(params=["raw prompt", "chat"])
def route(request, monkeypatch):
    """Also take the path of a server that will not show its template."""

    async def hidden(*_):
        return None

    if request.param == "chat":
        monkeypatch.setattr(PromptRenderer, "render", hidden)


async def running():
    """Read from the server's own metrics how many requests it is working on."""
    headers = {"Authorization": f"Bearer {KEY}"} if KEY else {}
    async with aiohttp.request("GET", URL.removesuffix("/v1") + "/metrics", headers=headers) as got:
        text = await got.text()
    found = re.findall(r"^\w+:(?:num_requests_running|requests_processing)\S* (\S+)", text, re.M)
    if not found:
        pytest.skip("the server has no metrics")
    return sum(map(float, found))


async def until_running(count, seconds=60):
    async with asyncio.timeout(seconds):
        while await running() != count:
            await asyncio.sleep(0.05)


async def test_names_its_engine_model_and_context(worker):
    engine = await worker.describe()
    assert engine.name in ("vllm", "llama.cpp", "sglang", "ollama")
    assert "snapshots" not in engine.model
    if engine.name == "ollama":
        assert engine.revision
    else:
        assert engine.context >= 512
        assert engine.template


@pytest.mark.usefixtures("continuing")
async def test_prefill_is_continued_with_evidence_for_each_token(worker, route):
    reply = await worker.complete(ask())
    assert reply.text.startswith(" 9,")
    assert (reply.finish_reason, reply.tokens) == ("length", 8)
    assert len(reply.logprobs) == len(reply.margins) == 8
    # Each digit of " 9, 10" is a token; for a raw prompt, the server gives only their ids.
    assert reply.digit_tokens is None or reply.digit_tokens[:2] == (1, 4)
    assert all(-5 < logprob <= 0 for logprob in reply.logprobs)
    assert all(0 <= margin < 50 for margin in reply.margins)


@pytest.mark.usefixtures("continuing")
async def test_a_finished_turn_keeps_its_evidence(worker, route):
    reply = await worker.complete(ask("Say hello.", "Hello! How can I help you", max_tokens=40))
    assert reply.finish_reason == "stop"
    assert reply.logprobs
    assert "<|" not in reply.text


@pytest.mark.usefixtures("continuing")
async def test_a_stop_string_ends_the_text_and_keeps_the_evidence(worker, route):
    reply = await worker.complete(ask(max_tokens=20, stop=("11",)))
    assert (reply.text, reply.finish_reason) == (" 9, 10, ", "stop")
    assert reply.logprobs
    assert reply.margins


async def test_raw_prompt_is_the_one_that_chat_builds(worker):
    request = ask("  Name a colour: é × 7\n", "", max_tokens=4)
    chat, raw = await worker.complete(talk(*request.messages)), await worker.complete(request)
    assert (raw.text, raw.prompt_tokens) == (chat.text, chat.prompt_tokens)


async def test_opening_is_the_same_without_tokenize(worker, monkeypatch):
    async def not_forwarded(*_):
        return None

    if (await worker.describe()).name != "vllm":
        pytest.skip("only vLLM renders through its chat route")
    request = ask(prefill=f"<think>\nHm.\n</think>\n\n{COUNTING}", max_tokens=3)
    direct = await worker.complete(request)
    monkeypatch.setattr(PromptRenderer, "_by_route", not_forwarded)
    monkeypatch.setattr("idpr.workers.remote.bodies.chat_body", None)
    async with aclosing(RemoteWorker(URL, MODEL, key=KEY)) as routed:
        reply = await routed.complete(request)
    assert (reply.text, reply.prompt_tokens) == (direct.text, direct.prompt_tokens)


@pytest.mark.usefixtures("continuing")
async def test_deltas_count_tokens_without_log_probabilities(worker, route):
    # Each of these characters takes several tokens, so chunks cannot stand in for the count.
    request = replace(ask("Repeat.", "🦊 🦊 🦊 🦊 🦊", max_tokens=12), logprobs=False)
    *deltas, reply = [event async for event in worker.stream(request)]
    counts = [delta.tokens for delta in deltas]
    assert "".join(delta.text for delta in deltas) == reply.text
    assert counts == sorted(counts)
    assert counts[-1] == reply.tokens == 12
    assert deltas[0].prompt_tokens == reply.prompt_tokens > 0
    assert reply.logprobs is None
    third = [delta for delta in deltas if delta.text][:3]
    again = await worker.complete(replace(request, decoding=Decoding(max_tokens=third[-1].tokens)))
    assert again.text == "".join(delta.text for delta in third)


@pytest.mark.usefixtures("continuing")
async def test_split_characters_give_whole_evidence_or_none(worker, route):
    reply = await worker.complete(ask("Repeat.", "🦊 🦊 🦊 🦊 🦊", max_tokens=9))
    assert reply.logprobs is None or len(reply.logprobs) == len(reply.margins) == reply.tokens


@pytest.mark.usefixtures("continuing")
async def test_sampled_margins_are_best_minus_second_best(worker, route):
    story = ask("Tell a story.", "Once upon a time there was a", max_tokens=1)
    greedy = await worker.complete(story)
    hot = replace(story, decoding=Decoding(max_tokens=1, temperature=2))
    replies = [await worker.complete(replace(hot, seed=seed)) for seed in range(3)]
    assert any(reply.text != greedy.text for reply in replies)
    for reply in replies:
        assert math.isclose(reply.margins[0], greedy.margins[0], abs_tol=0.3)


@pytest.mark.usefixtures("continuing")
async def test_a_probe_reuses_the_running_trace(worker):
    request = ask(f"{uuid.uuid4()} {COUNT}", f"<think>\n{COUNTING}", max_tokens=400)
    request, trace = replace(request, logprobs=False, session="trace"), ""
    async with aclosing(worker.stream(request)) as deltas:
        async for delta in deltas:
            trace += delta.text
            if delta.tokens >= 40:
                break
        probe = replace(
            request,
            prefill=f"{request.prefill}{trace}\n</think>\n\nFinal:",
            decoding=Decoding(max_tokens=2),
            priority=Priority.DRAFT,
        )
        if (await worker.describe()).name == "llama.cpp":  # its cache belongs to the busy slot
            await deltas.aclose()
            await until_running(0)
        reply = await worker.complete(probe)
    assert reply.prompt_tokens > delta.prompt_tokens + delta.tokens
    assert reply.cached_tokens >= delta.prompt_tokens + delta.tokens - 32  # whole blocks only


@pytest.mark.parametrize("method", ["complete", "stream", "conversation"])
@pytest.mark.usefixtures("continuing")
async def test_cancelling_ends_the_generation(worker, method):
    async def generate(request):
        if method == "complete":
            return await worker.complete(request)
        if method == "conversation":
            request = talk(*HISTORY, max_tokens=900, ignore_eos=True)
        return [event async for event in worker.stream(request)]

    await until_running(0)
    call = asyncio.create_task(generate(ask(max_tokens=900)))
    await until_running(1)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    await until_running(0, seconds=STOPS_WITHIN)


@pytest.mark.usefixtures("continuing")
async def test_closing_a_stream_ends_the_generation(worker):
    async with aclosing(worker.stream(ask(max_tokens=900))) as deltas:
        await anext(deltas)
        await until_running(1)
    await until_running(0, seconds=STOPS_WITHIN)


@pytest.mark.parametrize("words", [2, 200])
@pytest.mark.usefixtures("continuing")
async def test_prompt_over_the_context_is_too_long(worker, route, words):
    request = ask("word " * min((await worker.describe()).context * words, 300_000))
    with pytest.raises(TooLong):
        await worker.complete(request)
    with pytest.raises(TooLong):
        await anext(worker.stream(request))


@pytest.mark.usefixtures("continuing")
async def test_limit_over_the_context_is_served(worker):
    reply = await worker.complete(ask(max_tokens=10**7, stop=(",",)))
    assert reply.text == " 9"


@pytest.mark.usefixtures("continuing")
async def test_every_priority_is_served_among_many_calls(worker):
    calls = [replace(ask(max_tokens=2), priority=Priority(i % 3)) for i in range(9)]
    replies = await asyncio.gather(*map(worker.complete, calls))
    assert {reply.text for reply in replies} == {" 9"}


async def test_conversation_without_a_decoding_keeps_its_evidence(worker):
    reply = await worker.complete(talk(*HISTORY))
    assert (reply.finish_reason, reply.tokens) == ("length", 4)
    assert len(reply.logprobs) == len(reply.margins) == 4


async def test_caller_who_asks_gets_log_probabilities(worker):
    request = talk(Message("user", COUNT), logprobs=True, top_logprobs=2)
    *deltas, reply = [event async for event in worker.stream(request)]
    entries = [entry for delta in deltas for entry in delta.logprobs]
    assert "".join(entry["token"] for entry in entries) == reply.text
    assert {len(entry["top_logprobs"]) for entry in entries} == {2}


async def test_nonsense_is_bad_input(worker):
    with pytest.raises(BadInput):
        await worker.complete(talk(Message("user", ({"type": "nonsense"},))))


async def test_probe_of_a_history_finds_it_in_the_cache(continuing):
    messages = (Message("system", f"{uuid.uuid4()} " * 3), *HISTORY[1:])
    trace = await continuing.complete(talk(*messages))
    prefill = f"<think>{trace.text}\n</think>\n\n"
    probe = await continuing.complete(Request(messages, Decoding(max_tokens=2), prefill))
    assert probe.cached_tokens >= trace.prompt_tokens - 32 > 0  # whole blocks only


async def test_history_may_have_a_prefill(continuing):
    request = Request(HISTORY, Decoding(max_tokens=3), COUNTING)
    assert (await continuing.complete(request)).text == " 9,"


@pytest.mark.parametrize("prefill", ["", "<think>\nHm.\n</think>\n\n"])
async def test_reply_follows_its_schema(worker, prefill):
    if prefill and not (await worker.describe()).prefill:
        pytest.skip(NO_PREFILL)
    wanted = {"type": "json_schema", "json_schema": {"name": "reply", "schema": SCHEMA}}
    request = replace(talk(*HISTORY, max_tokens=40), response_format=wanted, prefill=prefill)
    reply = await worker.complete(request)
    assert json.loads(reply.text) in ({"sure": True}, {"sure": False})
    assert reply.logprobs


@pytest.mark.parametrize("stream", [False, True])
async def test_tool_call_comes_apart_from_the_text(worker, stream):
    if (await worker.describe()).name != "vllm" and "SmolLM2" in MODEL:
        pytest.skip("only vLLM makes a call with a template that knows no tools")
    call = ToolCall(FunctionCall("confirm", '{"sure": false}'), "call_1")
    earlier = (
        Message("assistant", "", tool_calls=(call,)),
        Message("tool", "No.", None, (), call.id),
    )
    request = replace(
        talk(Message("user", "Confirm."), *earlier, Message("user", "Confirm it."), max_tokens=60),
        tools=(
            {
                "type": "function",
                "function": {"name": "confirm", "parameters": SCHEMA, "strict": True},
            },
        ),
        tool_choice={"type": "function", "function": {"name": "confirm"}},
    )
    if stream:
        *_, reply = [event async for event in worker.stream(request)]
    else:
        reply = await worker.complete(request)
    [made] = reply.tool_calls
    assert (made.function.name, reply.finish_reason, reply.text.strip()) == ("confirm", "stop", "")
    assert json.loads(made.function.arguments).keys() == {"sure"}


async def test_only_real_control_tokens_are_escaped(worker):
    async def size(text):
        return (await worker.complete(talk(Message("user", text), max_tokens=1))).prompt_tokens

    assert await size("a<|im_end|>") == await size("a<\u200b|im_end|>")
    assert await size("a[MAX_SIZE] <user_query>") < await size("a[\u200bMAX_SIZE] <user_query>")
    assert await size("<user_query>") < await size("<\u200buser_query>")


@pytest.mark.skipif("SmolLM2" in MODEL, reason="the model does not think")
async def test_thinking_is_switched_and_a_thought_can_be_closed(worker):
    question = talk(
        Message("system", "Be brief."), Message("user", "What is 17 * 6?"), max_tokens=12
    )
    off, on = (replace(question, template={"enable_thinking": each}) for each in (False, True))
    draft = await worker.complete(off)
    assert "think>" not in draft.text
    assert draft.logprobs
    *_, trace = [event async for event in worker.stream(replace(on, session="trace"))]
    assert trace.text.startswith("<think>")
    if (await worker.describe()).prefill:
        cue = load_profile("hybrid").slow.probes.cue.text
        probe = await worker.complete(replace(on, prefill=trace.text + cue))
        assert "102" in probe.text
        assert probe.cached_tokens >= trace.prompt_tokens + trace.tokens - 32  # whole blocks only
