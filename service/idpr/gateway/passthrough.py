"""Which requests go to a worker as the caller wrote them, and why."""

from typing import Literal

import msgspec

from idpr.conversation import INSTRUCTING, Conversation
from idpr.errors import TooLong
from idpr.gateway.call import Call
from idpr.pools.problems import MAX_QUESTION_CHARS
from idpr.profiles import Profile
from idpr.stages.requests import SAMPLING

Cause = Literal[
    "media", "choices", "logprobs", "length", "field", "thinking", "task",
    "tools", "response_format", "turns", "system",
]  # fmt: skip

MAX_GATED_BYTES = 512 << 10  # of a conversation as JSON, since it is weighed in the event loop
SMALL_BODY = MAX_GATED_BYTES // 8  # no way of writing JSON shrinks a conversation so far

# These ask for services of OpenAI's platform, and change no answer.
UNUSED = frozenset(
    (
        *("user", "metadata", "store", "service_tier", "safety_identifier", "verbosity"),
        *("prompt_cache_key", "prompt_cache_retention"),
    )
)
_APPLIED = ("max_tokens", "max_completion_tokens", "parallel_tool_calls")
_ORDINARY = SAMPLING | UNUSED | {*_APPLIED, "reasoning_effort", "chat_template_kwargs"}
# Clients send a reply back as they got it.
_ORDINARY_IN_MESSAGES = frozenset(("reasoning", "reasoning_content", "refusal", "cache_control"))
_CAUSES: dict[str, Cause] = {
    **dict.fromkeys(("functions", "function_call"), "tools"),
    **dict.fromkeys(("logprobs", "top_logprobs"), "logprobs"),
    **dict.fromkeys(("audio", "modalities"), "media"),
}


def never_gated(call: Call) -> Cause | None:
    """Say why no controller could vouch for the reply that this call asks for."""
    conversation, messages = call.conversation, call.conversation.messages
    if others := [name for name in call.fields if name not in _ORDINARY]:
        return next((_CAUSES[name] for name in others if name in _CAUSES), "field")
    if call.choices > 1:
        return "choices"
    if not all(isinstance(message.content, str) for message in messages):
        return "media"
    if call.template.keys() - {"enable_thinking"}:
        return "field"
    if any(message.extra.keys() - _ORDINARY_IN_MESSAGES for message in messages if message.extra):
        return "field"
    if messages[-1].role not in ("user", "tool") or not conversation.question.strip():
        return "turns"
    if len(conversation.question) > MAX_QUESTION_CHARS:
        return "length"
    is_small = call.body_bytes is not None and call.body_bytes < SMALL_BODY
    if not is_small and len(msgspec.json.encode(conversation)) > MAX_GATED_BYTES:
        return "length"
    return None if call.thinking is None else "thinking"


def check_question(question: str) -> None:
    """Refuse a question that is too long to be gated, where there is no passing it through."""
    if len(question) > MAX_QUESTION_CHARS:
        raise TooLong(
            f"The question is too long: it has {len(question):,} characters, "
            f"and the limit is {MAX_QUESTION_CHARS:,}."
        )


def shape(conversation: Conversation) -> Cause | None:
    """Say what makes a conversation more than a bare question."""
    *before, last = conversation.messages
    if conversation.tools:
        return "tools"
    if conversation.response_format:
        return "response_format"
    if last.role != "user" or any(message.role not in INSTRUCTING for message in before):
        return "turns"
    return "system" if before else None


def without_own_system(conversation: Conversation, profile: Profile) -> Conversation:
    """Make a bare question of one whose system messages are blank, or a stage's own."""
    if shape(conversation) != "system":
        return conversation
    *before, last = conversation.messages
    own = {"", *((stage.prompt.system or "").strip() for stage in profile.stages)}
    if all(isinstance(each.content, str) and each.content.strip() in own for each in before):
        return Conversation((last,))
    return conversation
