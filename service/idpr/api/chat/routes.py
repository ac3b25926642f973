"""POST /v1/chat/completions and GET /v1/models."""

from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response

from idpr.api.chat.reading import MODELS, WORKLOAD, read_chat
from idpr.api.chat.schema import ChatRequest
from idpr.api.chat.writing import chunks, completion
from idpr.api.replies import ReplyHeaders, finished
from idpr.api.streams import EventStream, frame
from idpr.api.wire import JsonResponse, error_body, read_body, takes_schema
from idpr.api.workloads import with_workload
from idpr.errors import NotFound
from idpr.gateway.gateway import Gateway

MAX_CHAT_BODY = 8 << 20  # bytes; room for a long conversation or an image
EXAMPLE = {"model": "idpr", "messages": [{"role": "user", "content": "What is 17 * 6?"}]}


def install(app: FastAPI, gateway: Gateway) -> None:
    names = [*MODELS, *(WORKLOAD + name for name in gateway.workloads.configured)]

    @app.post(
        "/v1/chat/completions",
        openapi_extra=takes_schema(msgspec.json.schema(ChatRequest), EXAMPLE),
        responses={200: {"content": {"text/event-stream": {}}}},
    )
    async def chat_completions(request: Request) -> Response:
        """Answer a conversation, reasoning only if the controller finds it worth the tokens."""
        chat = read_chat(await read_body(request, MAX_CHAT_BODY), request.scope["request_id"])
        replaced, unused = gateway.set_aside(chat.call)
        if chat.other_stream_options:
            unused.append("stream_options")
        steps = gateway.answer(with_workload(chat.call, request))
        headers = ReplyHeaders(request, replaced, unused)
        if chat.call.stream:
            frames = chunks(chat, steps, headers)
            return EventStream(frames, lambda error: frame(error_body(error)), headers.fields)
        result = await finished(request, steps)
        headers.note(result)
        return JsonResponse(completion(chat, result), headers=headers.fields)

    @app.get("/v1/models")
    async def models() -> dict[str, Any]:
        """List the model names; any other means `idpr`, unless it starts with `idpr/`."""
        return {"object": "list", "data": list(map(_card, names))}

    @app.get("/v1/models/{name:path}")
    async def model(name: str) -> dict[str, Any]:
        if name not in names:
            raise NotFound(f"The models are {', '.join(names)}.")
        return _card(name)


def _card(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "idpr"}
