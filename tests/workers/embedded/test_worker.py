import asyncio
from contextlib import aclosing
from dataclasses import replace
from unittest.mock import Mock

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from idpr.conversation import Conversation, Message
from idpr.errors import TooLong, WorkerError
from idpr.models import int8
from idpr.models.download import fetch
from idpr.profiles import Decoding, load_profile
from idpr.records import Reply
from idpr.stages.context import RequestContext
from idpr.stages.stage_list import StageList
from idpr.workers import Priority, Request
from idpr.workers.embedded.worker import EmbeddedWorker
from tests.random_model import TINY, save_random_model

pytestmark = pytest.mark.anyio

COUNT = "Count from 1 to 200, with commas."


def request(text, prefill="", max_tokens=8, **decoding):
    return Request((Message("user", text),), Decoding(max_tokens=max_tokens, **decoding), prefill)


@pytest.fixture(scope="module")
async def worker():
    async with aclosing(EmbeddedWorker(TINY)) as made:
        yield made


def reference(name, text, tokens):
    tokenizer = AutoTokenizer.from_pretrained(fetch(name))
    model = AutoModelForCausalLM.from_pretrained(fetch(name), dtype=torch.float32)
    conversation = [{"role": "user", "content": text}]
    prompt = tokenizer.apply_chat_template(
        conversation, add_generation_prompt=True, return_tensors="pt"
    )
    options = {"do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    output = model.generate(**prompt, max_new_tokens=tokens, **options)
    top = torch.cat(output.logits).log_softmax(-1).topk(2).values
    return top[:, 0].tolist(), (top[:, 0] - top[:, 1]).tolist()


@pytest.mark.parametrize("family", ["llama", "qwen2"])
@pytest.mark.parametrize("width", [1, 4], ids=["plain", "guessing as on a GPU"])
async def test_float32_matches_plain_generate(family, width, qwen):
    name = qwen if family == "qwen2" else TINY
    async with aclosing(EmbeddedWorker(name, "float32")) as exact:
        (await exact._loaded())[1].free_width = width
        reply, _ = await asyncio.gather(*(exact.complete(request(t)) for t in (COUNT, "Hi")))
    logprobs, margins = reference(name, COUNT, 8)
    assert reply.logprobs == pytest.approx(logprobs, abs=2e-3)
    assert reply.margins == pytest.approx(margins, abs=2e-3)


@pytest.mark.skipif(not int8.available(), reason="only integer layers are exact")
async def test_reply_does_not_depend_on_batch_mates_or_the_cache(worker):
    asked = request("Ana has 12 pens and buys 30 more. How many has she?", "Final:")
    alone = await worker.complete(asked)
    others = (worker.complete(request(f"What is {n} times 7?")) for n in range(5))
    *_, crowded = await asyncio.gather(*others, worker.complete(asked))
    assert crowded.cached_tokens == crowded.prompt_tokens - 1 > alone.cached_tokens
    assert (crowded.text, crowded.logprobs) == (alone.text, alone.logprobs)


@pytest.mark.skipif(not int8.available(), reason="only integer layers are exact")
async def test_shared_opening_changes_no_reply_whatever_the_load(worker):
    stage = StageList(load_profile("tiny"), {"fast": worker, "slow": worker}).slow
    asked = [
        stage.request(Conversation.of(f"What is {n} + 5?"), RequestContext(""), Priority.LIVE)
        for n in range(11)
    ]
    asked = [replace(each, decoding=Decoding(max_tokens=6)) for each in asked]
    alone = await worker.complete(asked[-1])
    *others, crowded = await asyncio.gather(*map(worker.complete, asked))
    assert (crowded.text, crowded.logprobs) == (alone.text, alone.logprobs)
    assert all(reply.cached_tokens > 100 for reply in others)


@pytest.mark.skipif(not int8.available(), reason="only integer layers are exact")
@pytest.mark.parametrize("temperature", [0, 0.4])
async def test_guessed_tokens_save_steps_and_change_nothing(worker, monkeypatch, temperature):
    stage = StageList(load_profile("tiny"), {"fast": worker, "slow": worker}).slow
    asked = stage.request(
        Conversation.of("Ana has 12 pens and buys 30 more. How many?"),
        RequestContext(""),
        Priority.DRAFT,
    )
    asked = replace(asked, decoding=Decoding(max_tokens=20, temperature=temperature), seed=1)
    model, _ = await worker._loaded()
    monkeypatch.setattr(model.decoder, "logits", steps := Mock(wraps=model.decoder.logits))
    guessing = await worker.complete(asked)
    assert steps.call_count < guessing.tokens
    monkeypatch.setattr("idpr.workers.embedded.guesses.LONGEST_MATCH", 0)
    plain = await worker.complete(asked)
    assert (guessing.text, guessing.logprobs) == (plain.text, plain.logprobs)


async def test_stream_adds_up_to_the_reply_and_ends_at_a_stop_string(worker):
    *deltas, reply = [e async for e in worker.stream(request(COUNT, "1, 2, 3,", 40, stop=(", 6",)))]
    assert "".join(delta.text for delta in deltas) == reply.text == " 4, 5"
    assert (reply.finish_reason, reply.tokens) == ("stop", len(reply.logprobs))


async def test_fast_answer_overtakes_a_long_generation_which_ends_when_closed(worker):
    async with aclosing(worker.stream(request(COUNT, "1, 2, 3,", 600))) as slow:
        await anext(slow)
        quick = await worker.complete(replace(request("Hi", max_tokens=3), priority=Priority.DRAFT))
        assert (quick.finish_reason, quick.tokens) == ("length", 3)
        _, scheduler = await worker._loaded()
        [running] = [each for each in scheduler._running if not each.finished]
    await worker.complete(request("Hi", max_tokens=2))
    assert running not in scheduler._running
    assert not running.finished


async def test_sampling_follows_its_seed(worker):
    asked = request("Name an animal.", temperature=1.5, top_p=0.95)
    replies = [await worker.complete(replace(asked, seed=seed)) for seed in (1, 1, 2)]
    assert all(isinstance(reply, Reply) for reply in replies)
    assert replies[0].text == replies[1].text != replies[2].text


async def test_prompt_longer_than_the_context_is_refused(worker):
    with pytest.raises(TooLong, match="8192"):
        await worker.complete(request("1 " * 5000))


async def test_folder_that_holds_no_model_is_one_line(tmp_path):
    with pytest.raises(WorkerError, match="cannot be loaded") as failure:
        await EmbeddedWorker(str(tmp_path)).describe()
    assert "\n" not in str(failure.value)


async def test_load_that_failed_is_tried_again(tmp_path):
    async with aclosing(EmbeddedWorker(str(tmp_path))) as worker:
        with pytest.raises(WorkerError, match="cannot be loaded"):
            await worker.describe()
        save_random_model(tmp_path)
        assert (await worker.describe()).context > 0


def test_stages_that_share_weights_share_a_worker():
    stage_list = StageList.connect(load_profile("local"), {})
    assert stage_list.drafts[0].worker is stage_list.slow.worker
