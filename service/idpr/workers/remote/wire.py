"""The parts of a server's replies that are read."""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Struct

from idpr.conversation import Json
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
    # Together may send one object for all tokens, which is of no use.
    top_logprobs: list[dict[str, float | None] | None] | dict[str, Any] | None = None


class FunctionFragment(Struct):
    name: str | None = None
    arguments: Any = None


class CallFragment(Struct):
    index: int | None = None
    id: str | None = None
    function: FunctionFragment = msgspec.field(default_factory=FunctionFragment)


class Turn(Struct, gc=False):
    content: str | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[CallFragment] | None = None

    @property
    def thought(self) -> str:
        return self.reasoning or self.reasoning_content or ""


class Choice(Struct, gc=False):
    text: str | None = None
    delta: Turn | None = None
    message: Turn | None = None
    logprobs: Logprobs | float | None = None  # Together streams a bare number
    finish_reason: str | None = None


class PromptDetails(Struct, gc=False):
    cached_tokens: Count | None = None


class ReportedUsage(Struct, gc=False):
    prompt_tokens: Count = 0
    completion_tokens: Count | None = None
    prompt_tokens_details: PromptDetails | None = None
    prompt_cache_hit_tokens: Count | None = None  # DeepSeek's name

    @property
    def cached(self) -> int:
        details = self.prompt_tokens_details
        return (details and details.cached_tokens) or self.prompt_cache_hit_tokens or 0


class Timings(Struct, gc=False):
    """llama.cpp's running counts; `prompt_n` leaves out the cached tokens."""

    predicted_n: Count = 0
    prompt_n: Count = 0
    cache_n: Count = 0


class Chunk(Struct, gc=False):
    """A whole reply or one event of a stream, from either route."""

    model: str | None = None
    choices: list[Choice] | None = None
    usage: ReportedUsage | None = None
    timings: Timings | None = None
    prompt_text: str | None = None
    object: str | None = None
    error: Any = None

    @property
    def failed(self) -> bool:
        return bool(self.error) or self.object == "error"


class AskedLogprobs(Struct):
    content: list[Json] | None = None


class AskedChoice(Struct):
    logprobs: AskedLogprobs | float | None = None


class AskedChunk(Struct):
    """A chunk's log-probabilities as they came, for a caller who asked for them."""

    choices: list[AskedChoice] | None = None

    @property
    def entries(self) -> tuple[Json, ...]:
        logprobs = self.choices[0].logprobs if self.choices else None
        return tuple(logprobs.content or ()) if isinstance(logprobs, AskedLogprobs) else ()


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
    data: list[Card] | None  # null from an Ollama that has no models


class TokenizeReply(Struct):
    tokens: list[int]


class Rendering(Struct):
    prompt: str | None = None
    prompt_text: str | None = None


def decode(data: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=shape)
    except (ValueError, RecursionError):
        raise Fault("sent a reply that is not in the OpenAI format", "bad_reply") from None


def read_cards(data: bytes) -> list[Card]:
    """Read a list of models, which Together sends as a bare array."""
    if data.lstrip().startswith(b"["):
        return decode(data, list[Card])
    return decode(data, Listing).data or []


def read_error(data: bytes) -> Any:
    """Read what a failure says: its `error` member, or for SGLang's flat ones the whole of it."""
    body = decode(data, Json)
    return body.get("error") or body
