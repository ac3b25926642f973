"""The embedded worker through the service, beside llama-server and plain transformers."""

import statistics
import time
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from idpr.models.download import fetch
from idpr.profiles import load_profile
from idpr.stages.prompts import opening
from scripts.benchmarks import servers
from scripts.benchmarks.load import CHAT, load, questions, row
from scripts.benchmarks.servers import MODEL, Server

TOKENS = 64
FAST = load_profile("local").drafts[0]


def conversation(question: str) -> list[dict[str, str]]:
    """Forced slow, a request with a system message of its own goes to the bare model."""
    return [
        {"role": "system", "content": "Explain every step."},
        {"role": "user", "content": question},
    ]


def body(question: str, tokens: int) -> dict[str, object]:
    messages = conversation(question)
    return {"model": "idpr-slow", "messages": messages, "max_tokens": tokens, "temperature": 0}


def token_rate(server: Server, asked: list[str]) -> float:
    """Generated tokens a second, reading the prompts included."""
    bodies = [body(question, TOKENS) for question in asked]
    started = time.perf_counter()
    replies = load(server, CHAT, bodies, len(bodies))
    tokens = sum(reply.json()["usage"]["completion_tokens"] for reply in replies)
    return tokens / (time.perf_counter() - started)


def measure(data: Path, folder: Path, llama_server: Path, gguf: Path, crowd: int) -> None:
    asked = questions(data)
    # Short prompts of about one length, so that padding costs plain transformers little.
    short = sorted(asked, key=len)
    warm, one, many, drafts = short[:1], short[33:34], short[1 : 1 + min(crowd, 32)], asked[34:39]

    def rates(server: Server) -> tuple[float, float]:
        load(server, CHAT, [body(warm[0], 2)])
        return token_rate(server, one), token_rate(server, many)

    with servers.gateway(folder, "--profile", "local", "--audit", 0) as ours:
        row("Time to ready, `local` profile", ours.ready_after, "s")
        mine = rates(ours)
        fast = load(ours, "/answer", ({"question": q, "route": "fast"} for q in drafts))
        row(f"Memory after {len(many)} at once", ours.megabytes, "MB")
    flags = ["-m", gguf, "--host", "127.0.0.1", "-c", 32 * 320, "-np", 32, "--jinja", "--offline"]
    with servers.running([llama_server, *flags], "/health") as peer:
        llama = rates(peer)
    plain = Plain()
    batched = plain.token_rate(one), plain.token_rate(many)
    for index, count in enumerate((1, len(many))):
        for name, theirs in (("llama-server, Q8_0", llama), ("transformers, float32", batched)):
            row(f"Tokens a second, {count} at once", mine[index], "a second", name, theirs[index])
    draft = statistics.mean(reply.seconds for reply in fast)
    row("A fast answer", draft, "s", "plain `generate`", statistics.mean(map(plain.draft, drafts)))


class Plain:
    def __init__(self) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(fetch(MODEL), padding_side="left")
        self._model = AutoModelForCausalLM.from_pretrained(fetch(MODEL), dtype=torch.float32)
        self._generate([conversation("Hi")], "", 2)

    def token_rate(self, asked: list[str]) -> float:
        tokens, seconds = self._generate(list(map(conversation, asked)), "", TOKENS)
        return tokens / seconds

    def draft(self, question: str) -> float:
        turns = [{"role": each.role, "content": each.content} for each in opening(FAST.prompt)]
        turns.append({"role": "user", "content": question})
        return self._generate([turns], FAST.prompt.prefill, FAST.decoding.max_tokens)[1]

    def _generate(self, conversations: list, prefill: str, limit: int) -> tuple[int, float]:
        started, tokenizer = time.perf_counter(), self._tokenizer
        texts = tokenizer.apply_chat_template(
            conversations, tokenize=False, add_generation_prompt=True
        )
        prompt = tokenizer([text + prefill for text in texts], padding=True, return_tensors="pt")
        output = self._model.generate(**prompt, max_new_tokens=limit, do_sample=False)
        new = output[:, prompt.input_ids.shape[1] :]
        return int((new != tokenizer.pad_token_id).sum()), time.perf_counter() - started
