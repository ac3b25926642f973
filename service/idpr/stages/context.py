"""Who a call is made for, and the tokens that it has cost."""

from dataclasses import dataclass, field
from typing import Literal

from idpr.conversation import Json
from idpr.records import Reply
from idpr.tasks import Task
from idpr.workers.protocol import Delta

Purpose = Literal[
    "answer",
    "discarded",
    "probe",
    "repair",
    "write_up",
    "audit",
    "shadow",
    "judge",
    "batch",
    "abandoned",
]


@dataclass(slots=True)
class Spend:
    """One call's tokens so far."""

    stage: str
    purpose: Purpose
    tokens: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    seconds: float | None = None  # known once the call has ended well
    error: str | None = None  # the kind of worker error that ended it

    def update(self, progress: Delta | Reply) -> None:
        self.tokens = progress.tokens
        self.prompt_tokens = progress.prompt_tokens
        self.cached_tokens = progress.cached_tokens


@dataclass(slots=True)
class RequestContext:
    """Goes with one request or problem through all its calls; its bill outlives a cancellation."""

    id: str
    background: bool = False
    bill: list[Spend] = field(default_factory=list)
    task: Task | None = None  # None leaves it to the conversation's shape
    fields: Json = field(default_factory=dict)  # the caller's own, as a chat request has them
    as_written: bool = False  # all those fields hold, in place of a stage's prompt and decoding

    def charge(self, stage: str, purpose: Purpose) -> Spend:
        spend = Spend(stage, purpose)
        self.bill.append(spend)
        return spend

    def relabel(self, purpose: Purpose) -> None:
        """Put the whole bill down to one purpose, apart from work that was abandoned."""
        for spend in self.bill:
            if spend.purpose != "abandoned":
                spend.purpose = purpose

    def tokens(self, stage: str) -> int:
        return sum(spend.tokens for spend in self.bill if spend.stage == stage)
