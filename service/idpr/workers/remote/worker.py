"""The Worker protocol over HTTP."""

import asyncio
import random
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import TypeVar

from msgspec import structs

from idpr.errors import BadInput, TooLong
from idpr.profiles import Engine
from idpr.records import Reply
from idpr.workers.control_tokens import escape_control_tokens
from idpr.workers.protocol import Delta, Request
from idpr.workers.remote import bodies
from idpr.workers.remote.discovery import ExpectedWorker, ServedModel
from idpr.workers.remote.exchange import exchange
from idpr.workers.remote.faults import PASSING, Fault
from idpr.workers.remote.http import Client
from idpr.workers.remote.planning import RAW, plan
from idpr.workers.remote.replicas import Replica, Replicas

T = TypeVar("T")

ATTEMPTS = 3
BACKOFF = 0.1  # seconds at most before the first retry, doubling after that
PATIENCE = 2.0  # seconds; a worker that has been silent for longer is not tried again


class RemoteWorker:
    """A model at an OpenAI base URL; the server decides whatever argument is None.

    It answers only as the model that `describe` last named (before that, as the first one found).
    """

    def __init__(
        self,
        url: str,
        model: str | None = None,
        *,
        key: str | None = None,
        engine: str | None = None,
        logprobs: bool | None = None,
    ) -> None:
        self._client = Client(url, key, self._vet)
        self._replicas = Replicas(self._client, ExpectedWorker(model, engine, logprobs))
        self._model: str | None = None
        self._closings = 0

    async def describe(self) -> Engine:
        async def ask(replica: Replica) -> AsyncGenerator[Engine, None]:
            served = await replica.rediscover()
            yield replace(served.engine, template=await replica.renderer.template(served))

        # Always the same replica, so that the answer does not waver during a rolling update.
        [engine] = [each async for each in self._attempts(ask, "describe", describing=True)]
        self._model = engine.model
        return engine

    async def complete(self, request: Request) -> Reply:
        call = partial(self._generate, request, False)
        [reply] = [each async for each in self._attempts(call, request.session)]
        assert isinstance(reply, Reply)
        return reply

    def stream(self, request: Request) -> AsyncGenerator[Delta | Reply, None]:
        return self._attempts(partial(self._generate, request, True), request.session)

    async def aclose(self) -> None:
        self._closings += 1
        await self._client.aclose()

    async def _attempts(
        self,
        call: Callable[[Replica], AsyncGenerator[T, None]],
        session: str | None,
        *,
        describing: bool = False,
    ) -> AsyncGenerator[T, None]:
        """Yield what `call` does, trying again after a passing fault if nothing was yielded."""
        model, closings = None if describing else self._model, self._closings
        retries, moves, started = 0, 0, False
        try:
            while closings == self._closings:
                replica = await self._replicas.pick(session, insist=describing)
                began = monotonic()
                try:
                    async with aclosing(call(replica)) as results:
                        async for result in results:
                            if not started:
                                started, replica.failures = True, 0
                                if model not in (None, self._model):
                                    raise Fault("changed its model meanwhile", "model_changed")
                            yield result
                    return
                except Fault as fault:
                    elsewhere = self._replicas.report(replica, fault)
                    if started:
                        raise
                    if elsewhere:
                        moves += 1
                        if moves < len(self._replicas.by_address):
                            continue
                    silent = fault.kind == "unreachable" and monotonic() - began > PATIENCE
                    retries += 1
                    if retries == ATTEMPTS or silent or fault.kind not in (*PASSING, "not_found"):
                        raise
                await asyncio.sleep(random.uniform(0, BACKOFF * 2 ** (retries - 1)))
            raise Fault("was disconnected on shutdown", "lost")
        except Fault as fault:
            raise fault.at(self._client.place) from None

    async def _generate(
        self, request: Request, deltas: bool, replica: Replica
    ) -> AsyncGenerator[Delta | Reply, None]:
        served = self._expected(replica.served or await replica.rediscover())
        if tokens := await replica.vocabulary.control_tokens(served, request):
            request = escape_control_tokens(request, tokens)
        call = await plan(request, served, replica.renderer, stream=deltas)
        if not replica.takes_priority:
            call.body.pop("priority", None)
        signed = partial(self._check_signature, replica, served)
        dropped_priority = started = False
        while True:
            try:
                async with aclosing(
                    exchange(self._client, replica, request, call, signed)
                ) as events:
                    async for event in events:
                        if deltas or isinstance(event, Reply):
                            started = True
                            yield event
                if dropped_priority:
                    replica.takes_priority = False
                return
            except TooLong:
                if started or served.dialect.shortens_to_fit or not bodies.limit_of(call.body):
                    raise
                call = structs.replace(call, body=bodies.without_limit(call.body))
            except BadInput:  # some servers refuse a priority unless they schedule by it
                if started or call.body.pop("priority", None) is None:
                    raise
                dropped_priority = True
            except Fault as fault:
                no_route = call.route == RAW and fault.kind == "not_found"
                if no_route and await replica.rediscover() == served:
                    replica.renderer.give_up()
                raise

    async def _vet(self, address: str) -> None:
        if (replica := self._replicas.by_address.get(address)) is None:
            raise Fault("has moved to another address", "unreachable")
        self._expected(await replica.rediscover())

    async def _check_signature(self, replica: Replica, served: ServedModel, model: str) -> None:
        if model != served.name:
            self._expected(await replica.rediscover())
            if replica.signs_as not in (None, model):
                raise Fault("answered as another model than the one it lists", "model_changed")
        replica.signs_as = model

    def _expected(self, served: ServedModel) -> ServedModel:
        model = served.engine.model
        self._model = self._model or model
        if model != self._model:
            raise Fault(f"now serves {model} in place of {self._model}", "model_changed")
        return served
