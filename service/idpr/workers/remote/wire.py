"""The parts of a server's replies that are read."""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Struct

from idpr.workers.remote.faults import Fault

T = TypeVar("T")
Count = Annotated[int, msgspec.Meta(ge=0)]


class Alternative(Struct, gc=False):
    logprob: float | None = None


class Entry(Struct, gc=False):
    token: str = ""
    logprob: float | None = None
    top_logprobs: list[Alternative] | None = None


class Logprobs(Struct, gc=False):
    """`content` is the chat shape; vLLM's completions have the parallel lists instead."""

    content: list[Entry] | None = None
    token_logprobs: list[float | None] | None = None
    top_logprobs: list[dict[str, float | None] | None] | None = None


class Turn(Struct, gc=False):
    content: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class Choice(Struct, gc=False):
    text: str | None = None
    delta: Turn | None = None
    message: Turn | None = None
    logprobs: Logprobs | None = None
    finish_reason: str | None = None


class PromptDetails(Struct, gc=False):
    cached_tokens: Count | None = None


class Usage(Struct, gc=False):
    prompt_tokens: Count = 0
    completion_tokens: Count | None = None
    prompt_tokens_details: PromptDetails | None = None


class Timings(Struct, gc=False):
    """llama.cpp's running counts; `prompt_n` leaves out the cached tokens."""

    predicted_n: Count = 0
    prompt_n: Count = 0
    cache_n: Count = 0


class Chunk(Struct, gc=False):
    """A whole reply or one event of a stream, from either route."""

    model: str | None = None
    choices: list[Choice] | None = None
    usage: Usage | None = None
    timings: Timings | None = None
    error: Any = None


class Failure(Struct):
    error: Any = None


class Meta(Struct):
    n_ctx: int | None = None


class Card(Struct):
    id: str
    owned_by: str | None = None
    root: str | None = None
    parent: str | None = None  # set on adapters
    max_model_len: int | None = None
    meta: Meta | None = None


class Listing(Struct):
    data: list[Card]


class Props(Struct):
    model_path: str


class Tokens(Struct):
    tokens: list[int]


class Rendering(Struct):
    prompt: str | None = None
    prompt_text: str | None = None


def decode(data: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=shape)
    except (ValueError, RecursionError):
        raise Fault("sent a reply that is not in the OpenAI format", "bad_reply") from None
