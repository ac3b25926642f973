"""POST /answer."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Any, Self

from fastapi import FastAPI, Request, Response
from pydantic import Field, model_validator

from idpr.api.bounded_json import check_shape
from idpr.api.chat.reading import read_conversation
from idpr.api.replies import AnswerReply, ReplyHeaders, finished, opens_stream, reply_of
from idpr.api.streams import EventStream, frame
from idpr.api.wire import Body, JsonResponse, error_body, parse, read_body, takes
from idpr.api.workloads import with_workload
from idpr.events import Content, Drafted, Escalated, Probed, Reasoning, Route
from idpr.gateway.call import Call
from idpr.gateway.gateway import Gateway
from idpr.gateway.passthrough import check_question
from idpr.gateway.steps import Result, Step

Objects = Annotated[list[dict[str, Any]], Field(fail_fast=True)]


class AnswerRequest(Body):
    question: Annotated[
        str | None, Field(examples=["Tom has 3 bags of 12 apples. How many in all?"])
    ] = None
    messages: Annotated[Objects | None, Field(description="In place of the question.")] = None
    tools: Objects | None = None
    tool_choice: str | dict[str, Any] | None = None
    response_format: dict[str, Any] | None = None
    route: Annotated[Route | None, Field(description="Force a route.")] = None
    allow_fallback: Annotated[
        bool | None, Field(description="Take a suppressed draft if the slow stage cannot be had.")
    ] = None
    answer_only: Annotated[
        bool, Field(description="After an early stop, do without the model's usual reply.")
    ] = True
    stream: bool = False

    @model_validator(mode="after")
    def _asks_once(self) -> Self:
        if (self.question is None) == (self.messages is None):
            raise ValueError("Give either a question or messages")
        return self

    def call(self, request_id: str) -> Call:
        messages = self.messages
        if messages is None:
            messages = [{"role": "user", "content": self.question}]
        conversation = read_conversation({**vars(self), "messages": messages})
        check_question(conversation.question)
        return Call(
            request_id, conversation, self.route, self.allow_fallback, self.stream, self.answer_only
        )


def install(app: FastAPI, gateway: Gateway) -> None:
    @app.post(
        "/answer",
        openapi_extra=takes(AnswerRequest),
        responses={200: {"model": AnswerReply, "content": {"text/event-stream": {}}}},
    )
    async def answer(request: Request) -> Response:
        """Answer a question, reasoning only if the controller finds it worth the tokens."""
        body = await read_body(request)
        check_shape(body)
        call = parse(body, AnswerRequest).call(request.scope["request_id"])
        steps, headers = gateway.answer(with_workload(call, request)), ReplyHeaders(request)
        if call.stream:
            frames = _frames(steps, headers)
            return EventStream(frames, lambda e: frame(error_body(e), "error"), headers.fields)
        result = await finished(request, steps)
        headers.note(result)
        return JsonResponse(reply_of(result), headers=headers.fields)


async def _frames(
    steps: AsyncGenerator[Step, None], headers: ReplyHeaders
) -> AsyncGenerator[bytes, None]:
    unsent, opened = b"", False
    async with aclosing(steps):
        async for step in steps:
            headers.note(step)
            unsent += _frame(step)
            opened = opened or opens_stream(step)
            if opened and unsent:
                yield unsent
                unsent = b""


def _frame(step: Step) -> bytes:
    match step:
        case Reasoning(text):
            return frame({"text": text}, "reasoning")
        case Content(text):
            return frame({"text": text}, "content")
        case Drafted(stage, reply, verdict):
            draft = {"stage": stage, "text": reply.text, "tool_calls": reply.tool_calls}
            return frame({**draft, "answer": step.answer, "verdict": verdict}, "draft")
        case Escalated(verdict):
            return frame({"reason": verdict.reason}, "escalated")
        case Probed(probe):
            return frame({"at_token": probe.pause.at_token, "answer": step.answer}, "probe")
        case Result():
            return frame(reply_of(step), "done")
    return b""
