"""SGLang's server, whose chat route puts a prefill right after the prompt that it renders."""

from msgspec import Struct

from idpr.conversation import Json
from idpr.workers.protocol import Priority
from idpr.workers.remote.engines.dialect import Dialect, Fetch
from idpr.workers.remote.engines.vllm import VLLM
from idpr.workers.remote.wire import TokenizeReply, decode


class Detokenized(Struct):
    text: str


class TokenLists(Struct):
    tokens: list[list[int]]


async def _render(ask: Fetch, chat: Json) -> str:
    tokens = decode(await ask("/tokenize", chat), TokenizeReply).tokens
    body = {"model": chat["model"], "tokens": tokens, "skip_special_tokens": False}
    return decode(await ask("/detokenize", body), Detokenized).text


async def _single_tokens(ask: Fetch, model: str, strings: list[str]) -> set[str]:
    body = {"model": model, "prompt": strings, "add_special_tokens": False}
    lists = decode(await ask("/tokenize", body), TokenLists).tokens
    return {text for text, tokens in zip(strings, lists, strict=False) if len(tokens) == 1}


SGLANG = Dialect(
    name="sglang",
    owners=("sglang",),
    signs_replies=True,
    shortens_to_fit=False,
    neutral_sampling=VLLM.neutral_sampling,
    always={"skip_special_tokens": False},
    unparsed={"separate_reasoning": False},
    # Higher goes first, and a request without a priority goes last.
    priorities={Priority.DRAFT: 2, Priority.LIVE: 1, Priority.BACKGROUND: 0},
    system_role_only=True,
    template_arguments=True,
    logprobs=True,
    running_counts=VLLM.running_counts,
    continues=True,
    render=_render,
    single_tokens=_single_tokens,
)
