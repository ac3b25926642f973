"""The Worker protocol over HTTP."""

import asyncio
import random
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import partial
from typing import Any, TypeVar

from aiohttp import ClientResponse

from idpr.errors import BadInput, TooLong
from idpr.profiles import Engine
from idpr.records import Reply
from idpr.workers.protocol import Delta, Json, Request
from idpr.workers.remote import bodies
from idpr.workers.remote.discovery import LLAMA_CPP, Served
from idpr.workers.remote.faults import Fault, embedded_error
from idpr.workers.remote.http import SMALL_REPLY, Client, events, read
from idpr.workers.remote.replicas import Replica, Replicas, digest
from idpr.workers.remote.transcript import Transcript, check_finish
from idpr.workers.remote.wire import Chunk, decode

T = TypeVar("T")

ATTEMPTS = 3
BACKOFF = 0.1  # seconds at most before the first retry, doubling after that
BYTES_PER_TOKEN = 4096  # several times a chunk with log-probabilities and counts
RELAY_LIMIT = 256 << 20  # bytes
_PASSING = ("unreachable", "lost", "busy", "failed", "not_found")


class RemoteWorker:
    """A model on a vLLM or llama.cpp server, at an OpenAI base URL.

    It answers only as the model that `describe` last named (before that, as the first one found).
    """

    def __init__(self, url: str, model: str, *, key: str | None = None) -> None:
        self._client = Client(url, key, self._vet)
        self._replicas = Replicas(self._client, model)
        self._model: str | None = None

    async def describe(self) -> Engine:
        async def ask(replica: Replica) -> AsyncGenerator[Engine, None]:
            yield (await replica.rediscover()).engine

        # Always the same replica, so that the answer does not waver during a rolling update.
        [engine] = [each async for each in self._attempts(ask, "describe", insist=True)]
        self._model = engine.model
        return engine

    async def complete(self, request: Request) -> Reply:
        call = partial(self._generate, request, False)
        [reply] = [each async for each in self._attempts(call, request.session)]
        assert isinstance(reply, Reply)
        return reply

    def stream(self, request: Request) -> AsyncGenerator[Delta | Reply, None]:
        return self._attempts(partial(self._generate, request, True), request.session)

    def relay(self, body: Json) -> AsyncGenerator[Json, None]:
        return self._attempts(partial(self._relay, body), None)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _attempts(
        self,
        call: Callable[[Replica], AsyncGenerator[T, None]],
        session: str | None,
        *,
        insist: bool = False,
    ) -> AsyncGenerator[T, None]:
        """Yield what `call` does, trying again after a passing fault if nothing was yielded."""
        attempt, started = 0, False
        while True:
            try:
                replica = await self._replicas.pick(session, insist=insist)
            except Fault as fault:
                raise fault.at(self._client.place) from None
            try:
                async with aclosing(call(replica)) as results:
                    async for result in results:
                        if not started:
                            started, replica.failures = True, 0
                        yield result
                return
            except Fault as fault:
                others = len(self._replicas.by_address) > 1
                moves = others and fault.kind in ("unreachable", "model_changed")
                if moves or fault.kind == "unreachable":
                    replica.failed()
                if fault.kind in ("lost", "not_found", "model_changed"):
                    replica.served = None
                attempt += 1
                if started or attempt == ATTEMPTS or not (moves or fault.kind in _PASSING):
                    raise fault.at(self._client.place) from None
            if not moves:
                await asyncio.sleep(random.uniform(0, BACKOFF * 2 ** (attempt - 1)))

    async def _generate(
        self, request: Request, deltas: bool, replica: Replica
    ) -> AsyncGenerator[Delta | Reply, None]:
        served = self._expected(replica.served or await replica.rediscover())
        opening = await replica.openings.render(served, request.messages)
        llama = served.engine.name == LLAMA_CPP
        # llama.cpp notices a closed connection only when it writes to it.
        body = bodies.generation(request, served, opening, stream=deltas or llama)
        transcript = Transcript(request, echoes=llama and opening is None)
        response = await self._start(replica, served, body, request)
        limit = SMALL_REPLY + BYTES_PER_TOKEN * request.decoding.max_tokens
        async with aclosing(_payloads(response, limit)) as payloads:
            async for payload in payloads:
                chunk = decode(payload, Chunk)
                if chunk.error:
                    raise embedded_error(chunk.error)
                if chunk.model != replica.signs_as:
                    await self._check_signature(replica, served, chunk.model)
                if (delta := transcript.feed(chunk)) and deltas:
                    yield delta
        yield transcript.reply()

    async def _start(
        self, replica: Replica, served: Served, body: Json, request: Request
    ) -> ClientResponse:
        raw = "prompt" in body
        route = "completions" if raw else "chat/completions"
        session = request.session and digest(request.session)
        send = partial(self._client.generate, replica.address, route, session=session)
        try:
            if not (request.priority and replica.takes_priority):
                return await send(body)
            try:
                return await send({**body, "priority": int(request.priority)})
            except TooLong:
                raise
            except BadInput:  # some servers refuse the field unless they schedule by priority
                response = await send(body)
                replica.takes_priority = False
                return response
        except Fault as fault:
            if raw and fault.kind == "not_found" and await replica.rediscover() == served:
                replica.openings.give_up()
            raise

    async def _relay(self, body: Json, replica: Replica) -> AsyncGenerator[Json, None]:
        served = self._expected(replica.served or await replica.rediscover())
        body = bodies.relayed(body, served)
        response = await self._client.generate(replica.address, "chat/completions", body)
        finish, last = None, {}
        async with aclosing(_payloads(response, RELAY_LIMIT)) as payloads:
            async for payload in payloads:
                chunk, last = decode(payload, Chunk), decode(payload, dict[str, Any])
                if chunk.error:
                    raise embedded_error(chunk.error)
                if chunk.model != replica.signs_as:
                    await self._check_signature(replica, served, chunk.model)
                for choice in chunk.choices or ():
                    if choice.finish_reason:
                        check_finish(finish := choice.finish_reason)
                if body.get("stream"):
                    yield last
        check_finish(finish)
        if not body.get("stream"):
            yield last
        elif not last.get("usage"):
            raise Fault("ended its stream without token counts", "bad_reply")

    async def _vet(self, address: str) -> None:
        if (replica := self._replicas.by_address.get(address)) is None:
            raise Fault("has moved to another address", "unreachable")
        before = replica.served
        if self._expected(await replica.rediscover()) != before and before:
            # The waiting request was written for the server that was there before.
            raise Fault("restarted with other settings", "lost")

    async def _check_signature(self, replica: Replica, served: Served, name: str | None) -> None:
        """Look into a reply whose `model` field is not the one that the last reply had."""
        if name and name != served.name:
            self._expected(await replica.rediscover())
            if replica.signs_as not in (None, name):
                raise Fault("answered as another model than the one it lists", "model_changed")
        replica.signs_as = name or replica.signs_as

    def _expected(self, served: Served) -> Served:
        model = served.engine.model
        self._model = self._model or model
        if model != self._model:
            raise Fault(f"now serves {model} in place of {self._model}", "model_changed")
        return served


def _payloads(response: ClientResponse, limit: int) -> AsyncGenerator[bytes, None]:
    async def whole() -> AsyncGenerator[bytes, None]:
        yield await read(response, limit)

    streamed = response.headers.get("Content-Type", "").startswith("text/event-stream")
    return events(response, limit) if streamed else whole()
