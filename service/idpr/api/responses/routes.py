"""POST /v1/responses."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

import msgspec
from fastapi import FastAPI, Request, Response

from idpr.api.chat.routes import MAX_CHAT_BODY
from idpr.api.replies import ReplyHeaders, finished, opens_stream
from idpr.api.responses.reading import as_named_here, read_responses
from idpr.api.responses.schema import ResponsesRequest
from idpr.api.responses.writing import ResponseWriter
from idpr.api.streams import EventStream, frame
from idpr.api.wire import JsonResponse, read_body, takes_schema
from idpr.api.workloads import with_workload
from idpr.errors import IdprError
from idpr.events import Content, Reasoning, TokenLogprobs
from idpr.gateway.gateway import Gateway
from idpr.gateway.steps import Result, Step

EXAMPLE = {"model": "idpr", "input": "What is 12 times 3?"}


def install(app: FastAPI, gateway: Gateway) -> None:
    @app.post(
        "/v1/responses",
        openapi_extra=takes_schema(msgspec.json.schema(ResponsesRequest), EXAMPLE),
        responses={200: {"content": {"text/event-stream": {}}}},
    )
    async def create_response(request: Request) -> Response:
        """Answer as /v1/chat/completions does, in the Responses format; nothing is stored."""
        request_id = request.scope["request_id"]
        asked = read_responses(await read_body(request, MAX_CHAT_BODY), request_id)
        replaced, unused = map(as_named_here, gateway.set_aside(asked.call))
        headers = ReplyHeaders(request, replaced, unused + asked.unused)
        steps = gateway.answer(with_workload(asked.call, request))
        writer = ResponseWriter(asked.request, request_id)
        if asked.call.stream:
            frames = _frames(steps, writer, headers)
            return EventStream(frames, lambda error: _failure(writer, error), headers.fields)
        result = await finished(request, steps)
        headers.note(result)
        reply = result.choices[0]
        writer.think(reply.reasoning)
        writer.logprobs += reply.logprobs
        writer.say(reply.content)
        return JsonResponse(writer.finish(result), headers=headers.fields)


async def _frames(
    steps: AsyncGenerator[Step, None], writer: ResponseWriter, headers: ReplyHeaders
) -> AsyncGenerator[bytes, None]:
    async with aclosing(steps):
        async for step in steps:
            headers.note(step)
            if isinstance(step, Reasoning):
                writer.think(step.text)
            elif isinstance(step, Content):
                writer.say(step.text)
            elif isinstance(step, TokenLogprobs):
                writer.logprobs += step.entries
            elif isinstance(step, Result):
                writer.finish(step)
            if opens_stream(step):
                yield _unsent(writer)


def _failure(writer: ResponseWriter, error: IdprError) -> bytes:
    writer.fail(error)
    return _unsent(writer)


def _unsent(writer: ResponseWriter) -> bytes:
    return b"".join(frame(event, event["type"]) for event in writer.take_events())
