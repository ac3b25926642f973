"""Apply the caller's `max_tokens` and `stop` to the content, and never to a thought or a call."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from idpr.conversation import Json, ToolCall, new_call_id
from idpr.events import Answered, Content
from idpr.gateway.call import Call
from idpr.records import FurtherFields
from idpr.workers.stops import StopFilter

NOTHING_FURTHER = FurtherFields()


class VisibleReply(Struct, frozen=True):
    """One choice, as the caller is to get it."""

    content: str
    reasoning: str
    reasoning_tokens: int
    tool_calls: tuple[ToolCall, ...]  # whole, and each with an id
    finish_reason: Literal["stop", "length", "tool_calls"]
    logprobs: Sequence[Json] = ()
    further: FurtherFields = NOTHING_FURTHER


class ReplyLimiter:
    """Takes a reply's content piece by piece, and gives what the caller may read of it."""

    def __init__(self, call: Call) -> None:
        self.tokens_left = call.max_tokens  # None for no limit
        self.logprobs: list[Json] = []
        self._stops = StopFilter(call.stop)
        self._one_call = call.fields.get("parallel_tool_calls") is False
        self._cut = False
        self._said: list[str] = []

    def feed(self, content: Content) -> str:
        if self._cut or self._stops.stopped:
            return ""
        text = content.text
        if self.tokens_left is not None:
            if content.tokens > self.tokens_left:  # where a piece's tokens end is not known
                text, self._cut = text[: len(text) * self.tokens_left // content.tokens], True
            self.tokens_left -= content.tokens
        return self._say(self._stops.feed(text))

    def flush(self) -> str:
        """Return what was held back in case it began a stop string."""
        return self._say(self._stops.flush())

    def reply(self, answered: Answered) -> VisibleReply:
        finish: Literal["stop", "length", "tool_calls"]
        calls: tuple[ToolCall, ...] = ()
        if self._stops.stopped:
            finish = "stop"
        elif answered.tool_calls:
            finish = "tool_calls"
            given = answered.tool_calls[:1] if self._one_call else answered.tool_calls
            calls = tuple(replace(each, id=each.id or new_call_id()) for each in given)
        else:
            finish = "stop" if answered.complete and not self._cut else "length"
        content, thought_tokens = "".join(self._said), answered.reasoning_tokens
        further = answered.further or NOTHING_FURTHER
        return VisibleReply(
            content, answered.reasoning, thought_tokens, calls, finish, self.logprobs, further
        )

    def _say(self, text: str) -> str:
        self._said.append(text)
        return text
