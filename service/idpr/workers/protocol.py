"""What every worker offers, wherever its model runs."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Protocol

from msgspec import Struct

from idpr.conversation import Json, Message
from idpr.profiles import Decoding, Engine
from idpr.records import FurtherFields, Reply


class Priority(IntEnum):
    """Lower goes first."""

    DRAFT = 0  # a live request's short answer, or a probe
    LIVE = 1
    BACKGROUND = 2  # batches, audits and shadow calls


@dataclass(frozen=True, slots=True)
class Request:
    """A conversation, and the start of the assistant's turn that the worker continues."""

    messages: tuple[Message, ...]
    decoding: Decoding | None  # None leaves sampling and length to `fields` and the engine
    prefill: str = ""  # may hold a whole trace, think tags included
    logprobs: bool = True
    opening: int = 0  # how many of the first messages all requests of its stage share
    priority: Priority = Priority.LIVE
    session: str | None = None  # requests of one session go to one replica
    seed: int | None = None
    tools: tuple[Json, ...] = ()
    tool_choice: str | Json | None = None
    response_format: Json | None = None  # binds what follows the thought
    template: Json = field(default_factory=dict)  # the stage's; the caller's are in `fields`
    fields: Json = field(default_factory=dict)  # further fields of a chat request's body
    # The stage knows that the template opens a thought, and shows that tag itself.
    starts_in_thought: bool = False
    as_written: bool = False  # the caller's own request, whose reply keeps its further fields


class Delta(Struct, frozen=True):
    """New text; think tags are part of it, whatever parser the server runs."""

    text: str
    tokens: int  # generated so far
    prompt_tokens: int = 0  # 0 until the engine has said
    cached_tokens: int = 0
    logprobs: tuple[Json, ...] = ()  # OpenAI's entries, when `fields` asks for them
    estimated: bool = False  # `tokens` is a guess from the text, as the engine has not said
    further: FurtherFields | None = None  # on the last delta of a request that is `as_written`


class Worker(Protocol):
    """A model that continues conversations.

    The caller's text, which is all after `opening`, reaches the model unchanged but for that
    model's own control tokens. A reply holds new text only, and any tool calls apart from it;
    where the template opened a thought and there is no prefill, it starts with that tag.
    Failures are `WorkerError`, or `BadInput` (`TooLong`) when the
    request is at fault. Cancelling a call or closing a generator ends the generation upstream.
    """

    async def describe(self) -> Engine:
        """Load or reach the model, and say what it is now."""

    async def complete(self, request: Request) -> Reply:
        """Generate a whole reply."""

    def stream(self, request: Request) -> AsyncGenerator[Delta | Reply, None]:
        """Yield deltas whose texts add up to the reply's, and then the reply."""

    async def aclose(self) -> None:
        """Give up connections, threads and weights."""
