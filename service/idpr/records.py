"""The types that every layer shares."""

import hashlib
from dataclasses import dataclass, field
from typing import Literal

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
    correct: bool | None = None  # a grade that came with an imported recording


@dataclass(frozen=True, slots=True)
class Problem:
    """A question and, when known, its gold answer."""

    id: str
    question: str
    gold: str | None = None
    source: str = ""


@dataclass(frozen=True, slots=True)
class Outcome:
    """What the stages did on one problem, by stage name."""

    id: str
    stages: dict[str, Attempt] = field(default_factory=dict)
    origin: Origin = "collected"


def problem_id(question: str) -> str:
    """Name a question by its words, whatever the white space between them."""
    return hashlib.sha256(" ".join(question.split()).encode()).hexdigest()[:16]
