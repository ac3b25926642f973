from contextlib import aclosing, suppress

import pytest

from idpr.errors import WorkerError
from idpr.workers import Delta
from idpr.workers.remote.worker import RemoteWorker
from tests.scripted_server import Raw, Script
from tests.workers.remote.calls import ask, drain, piece, whole

pytestmark = pytest.mark.anyio
every_engine = pytest.mark.parametrize("engine", ["vllm", "llamacpp", "sglang"])


def entries(*rows):
    """Each row is a token, its log-probability and those of the alternatives."""
    content = [
        {"token": token, "logprob": own, "top_logprobs": [{"logprob": p} for p in others]}
        for token, own, others in rows
    ]
    return {"content": content}


@every_engine
async def test_reply_holds_new_text_and_its_evidence(server, worker, engine):
    server.engine = engine
    server.script = lambda *_: Script(" 4 apples", logprob=[-0.5, -1.0], margin=[2.0, 0.25])
    reply = await worker.complete(ask(prefill="Final:"))
    assert (reply.text, reply.finish_reason, reply.tokens) == (" 4 apples", "stop", 2)
    assert (reply.logprobs, reply.margins) == ((-0.5, -1.0), (2.0, 0.25))
    assert reply.prompt_tokens > 0
    assert reply.latency > 0


@pytest.mark.parametrize(("engine", "places"), [("other", (0,)), ("vllm", None)])
async def test_digits_are_marked_unless_a_raw_prompt_hides_the_tokens(server, engine, places):
    server.engine = engine
    server.script = lambda *_: Script(" 4 apples")
    async with aclosing(RemoteWorker(server.url, server.model, logprobs=True)) as worker:
        assert (await worker.complete(ask())).digit_tokens == places


@every_engine
async def test_deltas_come_one_a_chunk_with_running_counts(server, worker, engine):
    server.engine, server.script = engine, lambda *_: "So. Wait, no."
    *deltas, reply = await drain(worker.stream(ask(logprobs=False)))
    prompt = reply.prompt_tokens
    assert deltas == [Delta("So.", 1, prompt), Delta(" Wait,", 2, prompt), Delta(" no.", 3, prompt)]
    assert (reply.text, reply.logprobs) == ("So. Wait, no.", None)
    assert "logprobs" not in server.requests[0].body


@pytest.mark.parametrize(
    "counts",
    [
        {"timings": {"predicted_n": 3, "prompt_n": 4, "cache_n": 6}},
        {
            "usage": {
                "completion_tokens": 3,
                "prompt_tokens": 10,
                "prompt_tokens_details": {"cached_tokens": 6},
            }
        },
    ],
)
async def test_counts_are_the_servers_own(server, worker, counts):
    server.fault = Raw([piece("🦊", finish="stop") | counts])
    delta, reply = await drain(worker.stream(ask()))
    assert delta == Delta("🦊", 3, 10, 6)
    assert (reply.tokens, reply.prompt_tokens, reply.cached_tokens) == (3, 10, 6)


async def test_stream_may_hold_comments_empty_deltas_and_split_lines(server, worker):
    server.fault = Raw(
        [
            b": keep-alive\n\n",
            piece("", role="assistant"),
            piece(None),
            {"choices": [{"delta": {}}]},
            b'data:{"choices": [{"delta": {"content": "\xc3',
            b'\xa9"}}]}\r\n\r\n',
            piece("!"),
            piece(finish="stop"),
            {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}},
        ]
    )
    *deltas, reply = await drain(worker.stream(ask()))
    assert deltas == [Delta("é", 1, estimated=True), Delta("!", 2, estimated=True), Delta("", 3, 7)]
    assert (reply.text, reply.tokens, reply.finish_reason) == ("é!", 3, "stop")


@pytest.mark.parametrize(
    ("sent", "read"),
    [
        ("length", "length"),
        ("abort", "abort"),
        ("repetition", "abort"),
        ("tool_calls", "abort"),
        ("content_filter", "abort"),
        ("eos", "stop"),
        ("eos_token", "stop"),
        ("stop_sequence", "stop"),
    ],
)
async def test_only_the_models_own_end_means_complete(server, worker, sent, read):
    server.script = lambda *_: Script("4", finish_reason=sent)
    assert (await worker.complete(ask())).finish_reason == read


async def test_reply_shortened_to_fit_the_context_is_cut_off(server, worker):
    server.context = 12
    reply = await worker.complete(ask(max_tokens=1000))
    assert (reply.finish_reason, reply.tokens) == ("length", 12 - reply.prompt_tokens)
    assert server.requests[0].body["max_tokens"] == 12


@pytest.mark.parametrize(
    ("rows", "logprobs", "margins"),
    [
        pytest.param([("4", -3.0, [-3.0, -0.5, -1.5])], (-3.0,), (1.0,), id="sampled token first"),
        pytest.param([("4", -1.0, [-1.0, -1.0])], (-1.0,), (0.0,), id="tie"),
        pytest.param([("4", -9999.0, [-9999.0, -1, -2])], (-100.0,), (1.0,), id="vLLM's -inf"),
        pytest.param([("4", -3.4e38, [-1, -2, -3.4e38])], (-100.0,), (1.0,), id="llama.cpp's -inf"),
        pytest.param([("4", 0.0, [0.0, -9999.0])], (0.0,), None, id="forced by a grammar"),
        pytest.param([("4", -0.1, [-0.1, -9999.0])], (-0.1,), None, id="masked alternative"),
        pytest.param([("4", 0.0, [0.0, -20])], (0.0,), (20.0,), id="truly certain"),
        pytest.param([("4", 0.0, [])], None, None, id="speculated"),
        pytest.param([("4", 0.0, [0.0, 0.0])], None, None, id="speculated, all 0"),
        pytest.param([("4", -0.1, [])], (-0.1,), None, id="no alternatives"),
        pytest.param([("4", -0.1, [-0.1])], (-0.1,), None, id="one alternative"),
        pytest.param([("4", -0.1, [-0.1, None, -9])], (-0.1,), None, id="null alternative"),
        pytest.param([("4", None, [-0.1, -3])], None, None, id="null"),
        pytest.param([("4", 17.5, [17.5, 11.0])], None, None, id="logits"),
        pytest.param([], None, None, id="empty"),
    ],
)
async def test_broken_evidence_is_never_confidence(server, worker, rows, logprobs, margins):
    server.fault = Raw(whole(logprobs=entries(*rows)))
    reply = await worker.complete(ask())
    assert (reply.logprobs, reply.margins) == (logprobs, margins)


@pytest.mark.parametrize("number", [b"NaN", b"Infinity", b"-Infinity", b"1e999"])
async def test_non_finite_numbers_are_never_evidence(server, worker, number):
    choice = b'"text": "4", "finish_reason": "stop", "logprobs": {"token_logprobs": [%b]}' % number
    server.fault = Raw(b'{"choices": [{%b}]}' % choice)
    evidence = None
    with suppress(WorkerError):
        evidence = (await worker.complete(ask())).logprobs
    assert evidence is None


@pytest.mark.parametrize(
    ("text", "listed", "tokens", "kept"),
    [
        pytest.param("42", ["4", "2"], 3, True, id="no end-of-sequence entry"),
        pytest.param("42", ["4", "2", "\n"], 3, True, id="stop string kept"),
        pytest.param("42", ["4"], 3, False, id="tail missing"),
        pytest.param("4π", ["4", "π"], 3, False, id="split character"),
        pytest.param("4π", ["4", "", "π"], 3, True, id="split character with all entries"),
    ],
)
async def test_partial_evidence_is_withheld(server, worker, text, listed, tokens, kept):
    rows = [(token, -0.1, [-0.1, -3]) for token in listed]
    server.fault = Raw(whole(text, tokens=tokens, logprobs=entries(*rows)))
    assert ((await worker.complete(ask())).logprobs is not None) == kept


async def test_missing_log_probabilities_are_no_error(server, worker):
    server.fault = "no_logprobs"
    reply = await worker.complete(ask(prefill="Final:"))
    assert (reply.text, reply.logprobs, reply.margins) == (" 42", None, None)


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
@pytest.mark.parametrize(
    ("prefill", "thought", "content", "text"),
    [
        ("", "Hm.", "4", "<think>Hm.</think>4"),
        ("", "Hm. 4", None, "<think>Hm. 4"),
        ("", None, "<think>Hm.</think>4", "<think>Hm.</think>4"),
        ("<think>Hm", ", so.", "4", ", so.</think>4"),
        ("<think>Hm.</think>Final:", " 4", None, " 4"),
    ],
)
async def test_parsed_reasoning_is_folded_back(
    server, worker, field, prefill, thought, content, text
):
    server.engine = "sglang"
    letters = [piece(**{field: letter}) for letter in thought or ""]
    server.faults.append(Raw(whole(content, **{field: thought})))
    server.faults.append(Raw([*letters, piece(content, finish="stop")]))
    assert (await worker.complete(ask(prefill=prefill))).text == text
    *deltas, reply = await drain(worker.stream(ask(prefill=prefill)))
    assert "".join(delta.text for delta in deltas) == reply.text == text


@pytest.mark.parametrize(
    ("engine", "pieces", "text"),
    [
        ("llamacpp", ["Final: 4"], " 4"),
        ("llamacpp", ["Fin", "al:", " 4"], " 4"),
        ("llamacpp", [" 4"], " 4"),
        ("llamacpp", ["Fi", "ve"], "Five"),
        ("llamacpp", ["Fi"], "Fi"),
        ("sglang", ["Final: 4"], "Final: 4"),
    ],
)
async def test_echoed_prefill_is_not_new_text(server, worker, engine, pieces, text):
    server.engine, server.routes["/apply-template"] = engine, Raw({}, 404)
    server.fault = Raw([*map(piece, pieces), piece(finish="stop")])
    assert (await worker.complete(ask(prefill="Final:"))).text == text
