"""vLLM's OpenAI server."""

from msgspec import Struct

from idpr.conversation import Json
from idpr.workers.protocol import Priority
from idpr.workers.remote.engines.dialect import Dialect, Fetch
from idpr.workers.remote.wire import Rendering, TokenizeReply, decode


class Pieces(Struct):
    token_strs: list[str]


async def _render(ask: Fetch, chat: Json) -> str | None:
    tokens = decode(await ask("/tokenize", chat), TokenizeReply).tokens
    body = {"model": chat["model"], "tokens": tokens}
    text = decode(await ask("/detokenize", body), Rendering).prompt
    # SentencePiece may add spaces when it decodes.
    body = {"model": chat["model"], "prompt": text, "add_special_tokens": False}
    again = decode(await ask("/tokenize", body), TokenizeReply).tokens
    return text if again == tokens else None


async def _single_tokens(ask: Fetch, model: str, strings: list[str]) -> set[str]:
    body = {"model": model, "prompt": "\n".join(strings), "return_token_strs": True}
    pieces = decode(await ask("/tokenize", {**body, "add_special_tokens": False}), Pieces)
    return set(pieces.token_strs).intersection(strings)


VLLM = Dialect(
    name="vllm",
    owners=("vllm",),
    signs_replies=True,
    limit_field="max_tokens",
    neutral_sampling={
        "top_p": 1.0,
        "top_k": -1,
        "min_p": 0.0,
        "presence_penalty": 0.0,
        "frequency_penalty": 0.0,
        "repetition_penalty": 1.0,
    },
    # Some models mark their thought with special tokens.
    always={"skip_special_tokens": False, "spaces_between_special_tokens": False},
    priorities={Priority.LIVE: 1, Priority.BACKGROUND: 2},  # lower goes first, and 0 is the default
    template_arguments=True,
    logprobs=True,
    running_counts={"stream_options": {"include_usage": True, "continuous_usage_stats": True}},
    continues=True,
    rewrites_prefill=True,
    # Keyed by their text, alternatives that look alike would collapse into one.
    raw_prompts={"add_special_tokens": False, "return_tokens_as_token_ids": True},
    returns_prompt=True,
    render=_render,
    single_tokens=_single_tokens,
)
