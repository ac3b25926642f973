"""How a result is told: the reply of /answer, which chat replies carry in part, and its headers."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from starlette.requests import Request

from idpr.api.streams import WhileConnected
from idpr.events import Content, Ending, Probed, Reasoning, Route
from idpr.gateway.passthrough import Cause
from idpr.gateway.shadow import Shadow
from idpr.gateway.steps import Result, Routed, Step, result_of
from idpr.gateway.usage import Usage
from idpr.policy.steps import Reason, Source


@dataclass(frozen=True, slots=True)
class Stopped:
    """Where and why reasoning ended."""

    reason: Ending
    at_token: int
    probes: int


@dataclass
class AnswerReply:
    answer: str | None
    text: str
    tool_calls: list[dict[str, Any]]
    task: str | None
    workload: str
    route: Route
    reason: Reason
    cause: Cause | None  # why the worker got the request as it was written
    score: float | None
    threshold: float | None
    chance: float | None
    certified: bool
    fallback: bool
    stage: str
    source: Source
    finish_reason: str
    stopped: Stopped | None
    shadow: Shadow | None
    usage: Mapping[str, Usage]
    latency: float
    request_id: str


def reply_of(result: Result) -> AnswerReply:
    answered, stopped = result.answered, None
    ending, trace = answered.ending, answered.history.slow
    if ending and trace:
        stopped = Stopped(ending, trace.tokens, len(answered.history.probes))
    return AnswerReply(
        answer=answered.answer,
        text=answered.text,
        tool_calls=[msgspec.to_builtins(call) for call in result.choices[0].tool_calls],
        task=result.task,
        workload=result.workload,
        route=answered.route,
        reason=answered.verdict.reason,
        cause=result.passthrough,
        score=answered.verdict.score,
        threshold=answered.verdict.threshold,
        chance=answered.chance,
        certified=result.certified,
        fallback=answered.fallback,
        stage=answered.stage,
        source=answered.source,
        finish_reason="stop" if answered.complete else "length",
        stopped=stopped,
        shadow=result.shadow,
        usage=result.usage,
        latency=round(result.latency, 4),
        request_id=result.request_id,
    )


def summary_of(result: Result) -> dict[str, Any]:
    """The `idpr` field: the reply of /answer, less what the wire format has a place for."""
    summary = vars(reply_of(result))
    del summary["text"], summary["tool_calls"]
    return summary


class ReplyHeaders:
    """The X-IDPR headers, as far as the steps so far tell them; the log gets the route too.

    `replaced` and `unused` name the caller's fields that hold only if it is passed through.
    """

    def __init__(
        self, request: Request, replaced: Sequence[str] = (), unused: Sequence[str] = ()
    ) -> None:
        self.fields: dict[str, str] = {}
        self._scope = request.scope
        self._set_aside = {"x-idpr-replaced": replaced, "x-idpr-unused": unused}

    def note(self, step: Step) -> None:
        if isinstance(step, Routed):
            self._route(step.route, step.reason, step.passthrough)
        elif isinstance(step, Result):
            self._route(step.answered.route, step.answered.verdict.reason, step.passthrough)
            self.fields["x-idpr-certified"] = str(step.certified).lower()
            self.fields["x-idpr-fallback"] = str(step.answered.fallback).lower()

    def _route(self, route: Route, reason: Reason, passthrough: Cause | None) -> None:
        self._scope["outcome"] = {"route": route, "reason": reason}
        self.fields.clear()
        self.fields |= {"x-idpr-route": route, "x-idpr-reason": reason}
        if passthrough:
            self.fields["x-idpr-passthrough"] = passthrough
            return
        for header, names in self._set_aside.items():
            if names:
                self.fields[header] = ", ".join(names)


def opens_stream(step: Step) -> bool:
    """A stream is held until its route is sure: its stage has spoken, or all is over."""
    if isinstance(step, Content):
        return not step.whole
    return isinstance(step, Reasoning | Probed | Result)


async def finished(request: Request, steps: AsyncGenerator[Step, None]) -> Result:
    """Run an unstreamed request to its result."""
    with WhileConnected(request.receive):
        return await result_of(steps)
