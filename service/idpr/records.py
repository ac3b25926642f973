"""The types that every layer shares."""

from dataclasses import dataclass, field
from typing import Literal

from idpr.conversation import Conversation, Json, Message, ToolCall

START_OF_THOUGHT, END_OF_THOUGHT = "<think>", "</think>"

MAX_SAMPLES = 16  # of a draft, beside the first

# "stopped" marks a trace that the stop rule ended; only "stop" means that the model finished.
FinishReason = Literal["stop", "length", "stopped", "abort"]
PauseKind = Literal["marker", "interval"]
# How a problem came into a pool: "escalated" rows are a biased sample, so they never certify.
Origin = Literal["collected", "sampled", "escalated"]


@dataclass(frozen=True, slots=True)
class Reply:
    """One generation; a stage's reply starts with its prefill, which has no log-probabilities."""

    text: str
    finish_reason: FinishReason
    tokens: int
    prompt_tokens: int = 0
    cached_tokens: int = 0  # the part of prompt_tokens that the engine did not compute again
    logprobs: tuple[float, ...] | None = None
    margins: tuple[float, ...] | None = None  # best minus second-best logit, per token
    latency: float | None = None  # seconds
    tool_calls: tuple[ToolCall, ...] = ()  # these are not in the text
    digit_tokens: tuple[int, ...] | None = None  # the places in `logprobs` of tokens with a digit


@dataclass(frozen=True, slots=True)
class FurtherFields:
    """What else a server's chat completion held, by where it stood; none of it is stored."""

    completion: Json = field(default_factory=dict)
    choice: Json = field(default_factory=dict)
    message: Json = field(default_factory=dict)  # such as `function_call` and `audio`
    finish_reason: str | None = None  # one that a `Reply` cannot have


@dataclass(frozen=True, slots=True)
class Price:
    """What a worker charges for a million tokens."""

    prompt: float = 0.0
    cached: float = 0.0
    output: float = 0.0

    def cost(self, tokens: float, prompt_tokens: float, cached_tokens: float) -> float:
        fresh = max(prompt_tokens - cached_tokens, 0)
        return (fresh * self.prompt + cached_tokens * self.cached + tokens * self.output) / 1e6


@dataclass(frozen=True, slots=True)
class Pause:
    """A place in a trace where the schedule allows a probe."""

    at_token: int
    at_char: int
    kind: PauseKind


@dataclass(frozen=True, slots=True)
class Probe:
    """The answer that the trace, cut at a pause and given the cue, led to.

    The reply's text starts with the cue, so `read_answer` reads it as it is.
    """

    pause: Pause
    reply: Reply


@dataclass(frozen=True, slots=True)
class Attempt:
    """All that was recorded of one stage on one problem."""

    reply: Reply
    probes: tuple[Probe, ...] = ()
    repair: Reply | None = None  # a forced answer, starting with its cue
    samples: tuple[Reply, ...] = ()  # further replies, sampled
    correct: bool | None = None  # a grade of the whole reply: imported, or a judge's
    decoy_accepted: bool | None = None  # whether the judge also took another problem's reply


@dataclass(frozen=True, slots=True)
class Problem:
    """A conversation and, when known, its gold answer; a bare question has no `messages`."""

    id: str
    question: str  # the user's last message
    gold: str | None = None  # a list or an object is JSON text
    source: str = ""
    group: str = ""  # shared with its twins, and never changed; it decides the split
    messages: tuple[Message, ...] = ()
    tools: tuple[Json, ...] = ()
    response_format: Json | None = None
    tool_choice: str | Json | None = None

    @classmethod
    def of(cls, conversation: Conversation, gold: str | None = None, source: str = "") -> "Problem":
        return cls(
            id=conversation.id,
            question=conversation.question,
            gold=gold,
            source=source,
            messages=() if conversation.is_bare else conversation.messages,
            tools=conversation.tools,
            response_format=conversation.response_format,
            tool_choice=conversation.tool_choice,
        )

    @property
    def conversation(self) -> Conversation:
        if not self.messages:
            return Conversation.of(self.question)
        return Conversation(self.messages, self.tools, self.response_format, self.tool_choice)


@dataclass(frozen=True, slots=True)
class Outcome:
    """What the stages did on one problem, by stage name."""

    id: str
    stages: dict[str, Attempt] = field(default_factory=dict)
    origin: Origin = "collected"
    request_id: str = ""  # of a live or logged request, which is a unit by itself
    # The chance with which the slow stage was to be recorded; below 1 only for right drafts.
    slow_probability: float = 1.0
    # Of a live request that was drawn for a shadow or an audit before anything was known of it,
    # the chance of that draw; 0 for any other.
    draw_probability: float = 0.0
