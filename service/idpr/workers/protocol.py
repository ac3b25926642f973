"""What every worker offers, wherever its model runs."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Protocol

from msgspec import Struct

from idpr.profiles import Decoding, Engine
from idpr.records import Reply

Json = dict[str, Any]


class Priority(IntEnum):
    """Lower goes first."""

    DRAFT = 0  # a live request's short answer, or a probe
    LIVE = 1
    BACKGROUND = 2  # batches, audits and shadow calls


class Message(Struct, frozen=True, cache_hash=True):
    """A conversation is a key on every call, and so keeps its messages' hashes."""

    role: str
    content: str


@dataclass(frozen=True, slots=True)
class Request:
    """A conversation, and the start of the assistant's turn that the worker continues."""

    messages: tuple[Message, ...]
    decoding: Decoding
    prefill: str = ""  # may hold a whole trace, think tags included
    logprobs: bool = True
    opening: int = 0  # how many of the first messages all requests of its stage share
    priority: Priority = Priority.LIVE
    session: str | None = None  # requests of one session go to one replica
    seed: int | None = None


@dataclass(frozen=True, slots=True)
class Delta:
    """New text; think tags are part of it, whatever parser the server runs."""

    text: str
    tokens: int  # generated so far
    prompt_tokens: int = 0  # 0 until the engine has said
    cached_tokens: int = 0


class Worker(Protocol):
    """A model that continues conversations.

    A reply holds new text only. Failures are `WorkerError`, or `BadInput` (`TooLong`) when the
    request is at fault. Cancelling a call or closing a generator ends the generation upstream.
    """

    async def describe(self) -> Engine:
        """Load or reach the model, and say what it is now."""

    async def complete(self, request: Request) -> Reply:
        """Generate a whole reply."""

    def stream(self, request: Request) -> AsyncGenerator[Delta | Reply, None]:
        """Yield deltas whose texts add up to the reply's, and then the reply."""

    def relay(self, body: Json) -> AsyncGenerator[Json, None]:
        """Serve a chat-completions body as it is: yield the completion, or each streamed chunk.

        A stream always ends with a chunk that holds usage.
        """

    async def aclose(self) -> None:
        """Give up connections, threads and weights."""
