"""An OpenAI-shaped worker on loopback that says what a script tells it to, faults included.

    async with ScriptedServer(model="org/model") as server:
        server.script = lambda question, prefill: Script(" 4", logprob=-0.5)
        server.respond = lambda call: Script("", tool_calls=[("add", {"a": 1})])  # sees it all
        server.requests[-1].messages  # the conversation that it got, by either route
        server.faults.append(503)  # the next generation only; `server.fault` is for every one

    python -m tests.scripted_server --port 8001 --model org/model

Like vLLM, it serves chat and raw completions and shows its chat template through /tokenize.
A token is a word with the white space before it.
"""

import argparse
import asyncio
import json
import re
import signal
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice, product
from string import ascii_lowercase
from typing import Literal

import httptools
import msgspec

# A status; or "drop" (close without a reply), "die" (close half way), "stream_error" (an error
# event half way, then [DONE]), "unfinished" ([DONE] half way), "endless" (bytes without end).
Fault = (
    int
    | Literal[
        "hang", "garbage", "drop", "die", "stream_error", "unfinished", "endless", "no_logprobs"
    ]
)


CONTINUING = ("vllm", "llamacpp", "sglang")  # any other engine answers a prefill afresh
NO_THOUGHT = "<think>\n\n</think>\n\n"  # what the template writes when thinking is off


@dataclass(frozen=True)
class Raw:
    """A fault that sends these events as a stream, or this one body."""

    content: list | dict | bytes
    status: int = 200


@dataclass(frozen=True)
class Script:
    """New text, without the prefill; log-probabilities and margins are one value or one a token."""

    text: str
    logprob: float | Sequence[float] = -0.01
    margin: float | Sequence[float] = 5.0
    token_delay: float = 0.0  # seconds
    finish_reason: str = "stop"
    delay: float = 0.0  # before the first token
    tool_calls: Sequence[tuple[str, dict | str]] = ()  # names and arguments, after the text


@dataclass(frozen=True)
class Call:
    """A generation that was asked for."""

    path: str
    headers: dict[str, str]
    body: dict
    question: str  # the last user text
    prefill: str

    @property
    def messages(self) -> list[dict]:
        """The conversation without the prefill, whether it came as messages or rendered."""
        if "messages" in self.body:
            return self.body["messages"][: -1 if self.body.get("continue_final_message") else None]
        turns = re.findall(r"<\|im_start\|>(\w+)\n(.*?)<\|im_end\|>", self.body["prompt"], re.S)
        return [{"role": role, "content": content} for role, content in turns]

    @property
    def thinking(self) -> bool:
        """False if the request switched thinking off."""
        return not (_thinking_off(self.body) or NO_THOUGHT in self.body.get("prompt", ""))


def worked_reply(tokens: int = 48) -> str:
    """Words that do not repeat, since a reply that loops would be repaired."""
    words = ("".join(letters) for letters in product(ascii_lowercase, repeat=3))
    return " ".join(islice(words, max(tokens - 2, 1))) + "\nFinal: 42"


def default_script(question: str, prefill: str, worked: str = worked_reply()) -> Script:
    return Script(" 42" if prefill.rstrip().endswith("Final:") else worked)


@lru_cache(maxsize=256)
def tokenize(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\s*\S+|\s+", text))


class ScriptedServer:
    """Every public attribute may be changed at any time."""

    def __init__(
        self,
        model: str = "scripted/model",
        *,
        script: Callable[[str, str], Script | str] = default_script,
        alias: str | None = None,
        engine: str = "vllm",  # as `owned_by` gives it: "llamacpp", "sglang", "library", "other"
        context: int = 32768,
        key: str | None = None,
        host: str = "127.0.0.1",
        port: int = 0,
        log: bool = True,
    ):
        self.model, self.alias, self.engine, self.context = model, alias, engine, context
        self.script, self.key, self.host, self.port, self.log = script, key, host, port, log
        self.faults: deque[Fault | Raw | None] = deque()  # one for each generation, in turn
        self.fault: Fault | Raw | None = None  # once the queue is empty
        self.routes: dict[str, Raw | Literal["hang"]] = {}  # fixed replies, by path
        self.respond: Callable[[Call], Script | str] | None = None  # in place of `script`
        self.objection: Callable[[str, dict], Raw | None] | None = None  # to a path and its body
        self.tokenize: Callable[[str], Sequence[str]] = tokenize
        self.control_tokens = {"<|im_start|>", "<|im_end|>"}
        self.running_counts = True  # whether it honours `continuous_usage_stats`
        self.template_prefill = ""  # what the chat template adds to the assistant's turn
        self.requests: list[Call] = []  # generations only
        self.paths: list[str] = []  # of all requests
        self.slots: deque[float] | None = None  # when each is next free; None for no limit
        self.running = 0  # generations in flight
        self.connections: set[_Connection] = set()
        self._listener: asyncio.Server | None = None

    @property
    def url(self) -> str:
        return f"http://{self.host}:{self.port}/v1"

    @property
    def name(self) -> str:
        return self.alias or self.model

    async def start(self, model: str | None = None):
        """Listen, on the same port as before."""
        self.model = model or self.model
        self._listener = await asyncio.get_running_loop().create_server(
            lambda: _Connection(self), self.host, self.port, backlog=4096
        )
        self.port = self._listener.sockets[0].getsockname()[1]

    async def stop(self):
        """Die as a killed process does: every connection is cut."""
        if listener := self._listener:
            self._listener = None
            for _ in range(3):  # lets connections that were just accepted be made
                await asyncio.sleep(0)
            listener.close()
            while self.connections or self.running:
                for connection in self.connections:
                    connection.transport.abort()
                await asyncio.sleep(0)

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self.stop()

    def turn(self, delay: float) -> float:
        """Return the wait for a slot and then for `delay`."""
        if self.slots is None:
            return delay
        now = time.monotonic()
        self.slots.append(end := max(self.slots.popleft(), now) + delay)
        return end - now

    def render(self, messages: list[dict]) -> str:
        turns = "".join(f"<|im_start|>{m['role']}\n{_text(m)}<|im_end|>\n" for m in messages)
        return f"{turns}<|im_start|>assistant\n{self.template_prefill}"

    def prompt(self, body: dict) -> str:
        """Render a chat body, with its thinking switch and any message that it continues."""
        messages, prefill = body["messages"], ""
        if messages[-1]["role"] == "assistant" and self.engine in CONTINUING:
            messages, prefill = messages[:-1], _text(messages[-1])
        prompt = self.render(messages)
        if _thinking_off(body):
            prompt = prompt.removesuffix(self.template_prefill) + NO_THOUGHT
        if self.engine == "vllm" and prefill.startswith("<think>"):  # the template sees the turn
            prompt = prompt.removesuffix(self.template_prefill)
        return prompt + prefill

    def pieces(self, text: str) -> list[str]:
        """Split a text into its control tokens and single characters."""
        return re.findall("|".join([*map(re.escape, self.control_tokens), "."]), text, re.S)

    def lookup(self, path: str, body: dict) -> dict | None:
        """Answer a request that needs no generation."""
        match self.engine, path:
            case _, "/health":
                return {}
            case "llamacpp", "/v1/models":
                card = {"id": self.name, "owned_by": "llamacpp", "meta": {"n_ctx": self.context}}
                return {"object": "list", "data": [card]}
            case _, "/v1/models":
                card = {"id": self.name, "object": "model", "created": 0, "owned_by": self.engine}
                card |= {"root": self.model, "max_model_len": self.context}
                return {"object": "list", "data": [card]}
            case "llamacpp", "/props":
                return {"model_path": self.model}
            case "llamacpp", "/apply-template":
                return {"prompt": self.prompt(body)}
            case "llamacpp", "/tokenize":
                return {"tokens": [{"id": 0, "piece": p} for p in self.pieces(body["content"])]}
            case "vllm", "/tokenize" if body.get("return_token_strs"):
                return {"token_strs": self.pieces(body["prompt"])}
            case "sglang", "/tokenize" if isinstance(body.get("prompt"), list):
                return {"tokens": [[0] * len(self.pieces(text)) for text in body["prompt"]]}
            case "sglang", "/detokenize":
                return {"text": "".join(map(chr, body["tokens"]))}
            case "vllm" | "sglang", "/tokenize":
                text = body.get("prompt") or self.prompt(body)
                return {"tokens": [ord(character) for character in text]}
            case "vllm", "/detokenize":
                return {"prompt": "".join(map(chr, body["tokens"]))}
        return None

    def read(self, body: dict) -> tuple[str, str, int]:
        """Return the question, the prefill and the prompt's length in tokens."""
        prompt = body.get("prompt") or self.prompt(body)
        opening, _, turn = prompt.rpartition("<|im_start|>assistant\n")
        prefill = turn.removeprefix(NO_THOUGHT).removeprefix(self.template_prefill)
        question = opening.rpartition("<|im_start|>user\n")[2].partition("<|im_end|>")[0]
        return question, prefill, len(prompt.split())


class _Generation:
    """One scripted reply, cut by the request's limits, in the request's format."""

    def __init__(self, server: ScriptedServer, call: Call, prompt_tokens: int, logprobs: bool):
        if server.respond:
            script = server.respond(call)
        else:
            script = server.script(call.question, call.prefill)
        self.script = script = Script(script) if isinstance(script, str) else script
        body = call.body
        self.chat = "messages" in body
        self.logprobs = logprobs and body.get("logprobs")
        self.prompt_tokens = prompt_tokens
        self.head = {"id": "scripted", "created": 0, "model": server.name}
        self.timed = server.engine == "llamacpp" and body.get("timings_per_token")
        self.extra = {}
        if body.get("return_prompt_text") and server.engine == "vllm":
            self.extra["prompt_text"] = server.prompt(body)
        self.echo = call.prefill if self.chat and server.engine == "llamacpp" else ""
        room = server.context - prompt_tokens
        limit = body.get("max_completion_tokens") or body.get("max_tokens") or room
        tokens = server.tokenize(script.text)
        self.tokens = tokens[: min(limit, room)]
        self.finish = script.finish_reason if len(self.tokens) == len(tokens) else "length"
        stops, text = body.get("stop") or [], "".join(self.tokens)
        stops = [stops] if isinstance(stops, str) else stops
        if found := [text.index(stop) for stop in stops if stop in text]:
            self.tokens, self.finish = server.tokenize(text[: min(found)]), "stop"
        self.words = len(self.tokens)  # each call takes two tokens after these
        if script.tool_calls and self.finish == "stop":
            self.tokens, self.finish = (
                (*self.tokens, *["", ""] * len(script.tool_calls)),
                "tool_calls",
            )

    def whole(self) -> dict:
        choice = self._choice("message", 0, len(self.tokens), self.finish)
        kind = "chat.completion" if self.chat else "text_completion"
        usage = self.usage(len(self.tokens))
        return {**self.head, "object": kind, "choices": [choice], "usage": usage, **self.extra}

    def chunk(self, at: int) -> dict:
        finish = self.finish if at + 1 >= len(self.tokens) else None
        event = self.event([self._choice("delta", at, at + 1, finish)])
        return event if at else event | self.extra

    def event(self, choices: list[dict]) -> dict:
        kind = "chat.completion.chunk" if self.chat else "text_completion"
        return {**self.head, "object": kind, "choices": choices}

    def usage(self, tokens: int) -> dict:
        prompt, tokens = self.prompt_tokens, min(tokens, len(self.tokens))
        return {
            "prompt_tokens": prompt,
            "completion_tokens": tokens,
            "total_tokens": prompt + tokens,
        }

    def _choice(self, key: str, start: int, end: int, finish: str | None) -> dict:
        tokens = self.tokens[start:end]
        choice = {"index": 0, "logprobs": None, "finish_reason": finish}
        text = "".join(tokens)
        if not self.chat:
            choice["text"] = text
        elif start:
            choice[key] = {"content": text}
        else:
            choice[key] = {"role": "assistant", "content": self.echo + text}
        if self.chat and self.words < min(end, len(self.tokens)):
            choice[key]["tool_calls"] = self._calls(key == "message", start - self.words)
        if self.logprobs:
            choice["logprobs"] = self._logprobs(tokens, start)
        return choice

    def _calls(self, whole: bool, at: int) -> list[dict]:
        """Give every call, or the half of one that a stream sends as its `at`th token of calls."""
        calls, fragments = [], []
        for index, (name, arguments) in enumerate(self.script.tool_calls):
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            call = {"id": f"call_{index}", "type": "function"}
            calls.append({**call, "function": {"name": name, "arguments": text}})
            fragments += [
                {"index": index, **call, "function": {"name": name, "arguments": text[:3]}},
                {"index": index, "function": {"arguments": text[3:]}},
            ]
        return calls if whole else [fragments[at]]

    def _logprobs(self, tokens: Sequence[str], start: int) -> dict:
        best = []
        for at, token in enumerate(tokens, start):
            logprob = _nth(self.script.logprob, at)
            best.append({token: logprob, f"{token}?": logprob - _nth(self.script.margin, at)})
        values = [top[token] for token, top in zip(tokens, best, strict=True)]
        if not self.chat:
            return {"tokens": tokens, "token_logprobs": values, "top_logprobs": best}
        content = []
        for top in best:
            entries = [{"token": text, "logprob": p, "bytes": None} for text, p in top.items()]
            content.append({**entries[0], "top_logprobs": entries})
        return {"content": content}


class _Connection(asyncio.Protocol):
    def __init__(self, server: ScriptedServer):
        self.server = server
        self.parser = httptools.HttpRequestParser(self)
        self.task: asyncio.Task | None = None
        self.writable = asyncio.Event()
        self.writable.set()

    def connection_made(self, transport):
        self.transport = transport
        self.server.connections.add(self)

    def connection_lost(self, error):
        self.server.connections.discard(self)
        if self.task:
            self.task.cancel()

    def pause_writing(self):
        self.writable.clear()

    def resume_writing(self):
        self.writable.set()

    def data_received(self, data):
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserCallbackError:
            raise
        except httptools.HttpParserError:
            self.transport.abort()

    def on_message_begin(self):
        self.target, self.headers, self.content = b"", {}, b""

    def on_url(self, part):
        self.target += part

    def on_header(self, name, value):
        self.headers[name.decode().lower()] = value.decode()

    def on_body(self, part):
        self.content += part

    def on_message_complete(self):
        server, path = self.server, self.target.decode().partition("?")[0]
        body = msgspec.json.decode(self.content or b"{}")
        if server.log:
            server.paths.append(path)
        if fixed := server.routes.get(path):
            if fixed != "hang":
                self.send_raw(fixed)
        elif server.key and self.headers.get("authorization") != f"Bearer {server.key}":
            self.refuse(401)
        elif server.objection and (refusal := server.objection(path, body)):
            self.send_raw(refusal)
        elif path in ("/v1/chat/completions", "/v1/completions"):
            self.generate(path, body)
        elif (reply := server.lookup(path, body)) is not None:
            self.send(reply)
        else:
            self.refuse(404)

    def generate(self, path: str, body: dict):
        server = self.server
        if not (body.get("messages") or body.get("prompt")):
            return self.refuse(400, "messages")
        question, prefill, prompt_tokens = server.read(body)
        call = Call(path, self.headers, body, question, prefill)
        if server.log:
            server.requests.append(call)
        if body.get("model") != server.name and server.engine != "llamacpp":
            return self.refuse(404, "model")
        if prompt_tokens >= server.context:
            return self.refuse(400, "input_tokens")
        match fault := server.faults.popleft() if server.faults else server.fault:
            case int():
                return self.refuse(fault, quoting=question)
            case Raw():
                return self.send_raw(fault)
            case "garbage":
                return self.send(b"<html>\xff not JSON")
            case "drop":
                return self.transport.abort()
        generation = _Generation(server, call, prompt_tokens, fault != "no_logprobs")
        fault, script = None if fault == "no_logprobs" else fault, generation.script
        if not (fault or body.get("stream") or script.delay or script.token_delay):
            return self.send(generation.whole())
        server.running += 1
        self.task = asyncio.create_task(self.play(generation, body, fault))
        return self.task.add_done_callback(self.finished)

    def finished(self, task: asyncio.Task):
        self.server.running -= 1
        if not task.cancelled() and task.exception():
            self.transport.abort()
            task.result()

    async def play(self, generation: _Generation, body: dict, fault: Fault | None):
        script = generation.script
        if fault == "hang":
            await asyncio.Future()
        if fault == "endless":
            self.transport.write(_STREAM_HEAD)
            while True:
                self.transport.write(_framed(b"x" * 65536))
                await asyncio.sleep(0)
                await self.writable.wait()
        if script.delay:
            await asyncio.sleep(self.server.turn(script.delay))
        if body.get("stream"):
            await self.stream(generation, body.get("stream_options") or {}, fault)
            return
        await asyncio.sleep(script.token_delay * len(generation.tokens))
        if fault == "die":
            self.transport.write(_HEAD % (200, 1000) + b'{"choices": [')
            self.transport.close()
        else:
            faulty = {"stream_error": _error(500), "unfinished": {"choices": [{"text": ""}]}}
            self.send(faulty.get(fault) or generation.whole())

    async def stream(self, generation: _Generation, options: dict, fault: Fault | None):
        count, pending = max(len(generation.tokens), 1), [_STREAM_HEAD]
        for at in range(count // 2 if fault else count):
            if generation.script.token_delay:
                self.transport.write(b"".join(pending))
                pending.clear()
                await asyncio.sleep(generation.script.token_delay)
                await self.writable.wait()
            chunk = generation.chunk(at)
            if options.get("continuous_usage_stats") and self.server.running_counts:
                chunk["usage"] = generation.usage(at + 1)
            elif generation.timed:
                chunk["timings"] = {"predicted_n": at + 1, "prompt_n": generation.prompt_tokens}
            pending.append(_event(chunk))
        if fault == "die":
            self.transport.write(b"".join(pending))
            await asyncio.sleep(0.02)  # so that the client reads the first half
            self.transport.close()
            return
        if fault == "stream_error":
            pending.append(_event(_error(500)))
        elif options.get("include_usage") and not fault:
            pending.append(_event({**generation.event([]), "usage": generation.usage(count)}))
        self.transport.write(b"".join([*pending, _STREAM_END]))

    def send(self, content: dict | bytes, status: int = 200):
        data = content if isinstance(content, bytes) else msgspec.json.encode(content)
        self.transport.write(_HEAD % (status, len(data)) + data)

    def send_raw(self, raw: Raw):
        if isinstance(raw.content, list):
            self.transport.write(b"".join([_STREAM_HEAD, *map(_event, raw.content), _STREAM_END]))
        else:
            self.send(raw.content, raw.status)

    def refuse(self, status: int, param: str | None = None, quoting: str = ""):
        self.send(_error(status, param, quoting), status)


def _error(status: int, param: str | None = None, quoting: str = "") -> dict:
    message = f"Scripted failure. {quoting}"  # real servers quote the prompt too
    return {"error": {"message": message, "type": "Error", "param": param, "code": status}}


def _thinking_off(body: dict) -> bool:
    default = body.get("reasoning_effort") != "none"
    return not (body.get("chat_template_kwargs") or {}).get("enable_thinking", default)


def _text(message: dict) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(p.get("text") or "" for p in content)


def _nth(values: float | Sequence[float], at: int) -> float:
    return values if isinstance(values, int | float) else values[min(at, len(values) - 1)]


def _framed(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


def _event(content: dict | bytes) -> bytes:
    """Frame an event; bytes go as they are."""
    if isinstance(content, bytes):
        return _framed(content)
    return _framed(b"data: %b\n\n" % msgspec.json.encode(content))


_HEAD = (
    b"HTTP/1.1 %d Scripted\r\nContent-Type: application/json\r\nLocation: /elsewhere\r\n"
    b"Content-Length: %d\r\n\r\n"
)
_STREAM_HEAD = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
)
_STREAM_END = _framed(b"data: [DONE]\n\n") + _framed(b"")


async def serve(options: argparse.Namespace):
    worked = options.reply or worked_reply(options.tokens)

    @lru_cache(maxsize=16)
    def timed(prefill: str) -> Script:
        script = default_script("", prefill, worked)
        return replace(script, delay=options.delay, token_delay=options.token_delay)

    def respond(call: Call) -> Script:
        """Where there are tools, call the first: at once in a draft, and else after the reply."""
        script = timed(call.prefill)
        if not call.body.get("tools"):
            return script
        calls = [(call.body["tools"][0]["function"]["name"], {})]
        return replace(script, text="" if call.body.get("logprobs") else worked, tool_calls=calls)

    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with ScriptedServer(options.model, port=options.port, log=False) as server:
        server.respond = respond
        server.slots = deque([0.0] * options.slots) if options.slots else None
        print(server.url, flush=True)
        await stopping.wait()


def main():
    import uvloop

    parser = argparse.ArgumentParser(description="Serve scripted replies on loopback.")
    parser.add_argument("--port", type=int, required=True, help="0 takes a free one")
    parser.add_argument("--model", required=True)
    parser.add_argument("--reply", help="in place of the worked reply")
    parser.add_argument("--delay", type=float, default=0.0, help="seconds before the first token")
    parser.add_argument("--slots", type=int, help="how many may spend that delay at once")
    parser.add_argument("--token-delay", type=float, default=0.0, help="seconds a token")
    parser.add_argument("--tokens", type=int, default=48, help="length of the worked reply")
    uvloop.run(serve(parser.parse_args()))


if __name__ == "__main__":
    main()
