"""What the cascade tells its readers: a plain reply, a stream, the metrics and a recording."""

from typing import Literal

from msgspec import Struct

from idpr.conversation import Json, ToolCall
from idpr.errors import IdprError
from idpr.policy.steps import History, Source, StopReason, Verdict
from idpr.records import FurtherFields, Probe, Reply

Route = Literal["fast", "slow"]
Ending = Literal["finished", "length", StopReason]


class Drafted(Struct, frozen=True):
    stage: str
    reply: Reply
    verdict: Verdict | None
    history: History

    @property
    def answer(self) -> str | None:
        return self.history.task.read(self.reply, self.history.conversation).value


class Escalated(Struct, frozen=True):
    """The slow stage is about to be called."""

    verdict: Verdict
    cause: IdprError | None = None  # why there is no draft to weigh


class Reasoning(Struct, frozen=True):
    text: str


class Content(Struct, frozen=True):
    """A piece of the final text, which nothing will replace."""

    text: str
    tokens: int
    whole: bool = False  # a served draft, which the last event follows at once


class TokenLogprobs(Struct, frozen=True):
    """OpenAI's entries for the text that follows, when the caller asked for them."""

    entries: tuple[Json, ...]


class Probed(Struct, frozen=True):
    probe: Probe
    history: History

    @property
    def answer(self) -> str | None:
        return self.history.task.read(self.probe.reply, self.history.conversation).value


class Answered(Struct, frozen=True):
    """The last event."""

    answer: str | None
    text: str
    route: Route
    stage: str  # whose words these are
    source: Source
    verdict: Verdict
    history: History
    complete: bool  # False when a token cap cut the text or the reasoning behind it
    reasoning: str = ""
    reasoning_tokens: int = 0
    tool_calls: tuple[ToolCall, ...] = ()
    stop: StopReason | None = None
    stop_chance: float | None = None  # that the answer at the stop is right
    fallback: bool = False  # a suppressed draft, served since the slow stage could not be had
    further: FurtherFields | None = None  # of a reply that was passed through

    @property
    def chance(self) -> float | None:
        """The controller's belief that this answer is right, if a shortcut gave it."""
        if self.source == "draft":
            return self.verdict.chance
        return self.stop_chance if self.source == "probe" else None

    @property
    def took_a_shortcut(self) -> bool:
        return self.route == "fast" or self.stop is not None

    @property
    def ending(self) -> Ending | None:
        """Why the slow stage's reasoning ended, if there was any."""
        if (trace := self.history.slow) is None:
            return None
        return self.stop or ("finished" if trace.finish_reason == "stop" else "length")


Event = Drafted | Escalated | Reasoning | Content | TokenLogprobs | Probed | Answered
