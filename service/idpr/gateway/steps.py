"""What the gateway tells a wire format of one call."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing

from msgspec import Struct

from idpr.events import (
    Answered,
    Content,
    Drafted,
    Escalated,
    Probed,
    Reasoning,
    Route,
    TokenLogprobs,
)
from idpr.gateway.passthrough import Cause
from idpr.gateway.shadow import Shadow
from idpr.gateway.usage import Usage
from idpr.gateway.visible import VisibleReply
from idpr.policy.steps import Reason


class Routed(Struct, frozen=True):
    """Comes before the first text of a route; a later one, for a fallback, replaces it."""

    route: Route
    reason: Reason
    passthrough: Cause | None = None  # why the worker gets the call as it was written


class Result(Struct, frozen=True):
    """Takes the place of the cascade's last event."""

    request_id: str
    answered: Answered  # of the first choice, before the caller's limits
    choices: tuple[VisibleReply, ...]  # the content steps add up to the first one's content
    task: str | None
    workload: str
    passthrough: Cause | None
    usage: Mapping[str, Usage]
    certified: bool
    latency: float
    shadow: Shadow | None

    @property
    def reasoning_tokens(self) -> int:
        return sum(choice.reasoning_tokens for choice in self.choices)


Step = Drafted | Escalated | Routed | Reasoning | Content | TokenLogprobs | Probed | Result


async def result_of(steps: AsyncGenerator[Step, None]) -> Result:
    async with aclosing(steps):
        async for step in steps:
            last = step
    assert isinstance(last, Result)
    return last
