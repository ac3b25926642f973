"""Read paired replies: a problem, and what each stage's model said to it."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec

from idpr.pools.chats import tool_calls_of
from idpr.pools.importing.replies import (
    UNKNOWN_MODEL,
    ImportedReply,
    estimated_tokens,
    with_thought,
)
from idpr.records import Attempt, Reply
from idpr.storage.rows import Row

STAGES = ("fast", "second", "slow")

Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)]


class PairedReply(msgspec.Struct):
    model: str | None = None
    text: str | None = None
    tool_calls: Any = None
    reasoning: str | None = None
    finish_reason: str | None = None
    tokens: Count | None = None
    estimated: bool | None = None
    prompt_tokens: Count | None = None
    correct: bool | None = None
    logprobs: tuple[float | None, ...] | None = None
    margins: tuple[float | None, ...] | None = None


def is_pair(row: Row, stages: Sequence[str] | None) -> bool:
    return any(stage in row.cells for stage in stages or STAGES)


def paired_replies(row: Row, stages: Sequence[str] | None) -> dict[str, ImportedReply]:
    """Read the named stages, or else `fast`, `slow` and any `second` between them."""
    wanted = stages or [name for name in STAGES if name != "second" or row.filled((name,))]
    return {stage: _reply(row, stage) for stage in wanted}


def _reply(row: Row, stage: str) -> ImportedReply:
    cell = row.parsed(stage)
    if cell is None:
        raise row.fault(f"it has no reply under {stage!r}.")
    try:
        given = msgspec.convert(cell, PairedReply, strict=False)
    except msgspec.ValidationError as error:
        raise row.fault(f"{stage!r} is not a reply ({error}).") from None
    if given.text is None and not given.tool_calls:
        raise row.fault(f"{stage!r} has neither 'text' nor 'tool_calls'.")
    finished = given.finish_reason != "length"
    text = with_thought(given.text or "", given.reasoning, finished)
    calls = tool_calls_of(row, stage, given.tool_calls)
    reply = Reply(
        text,
        "stop" if finished else "length",
        estimated_tokens(text, calls) if given.tokens is None else given.tokens,
        prompt_tokens=given.prompt_tokens or 0,
        logprobs=_finite(given.logprobs),
        margins=_finite(given.margins),
        tool_calls=calls,
    )
    return ImportedReply(
        Attempt(reply, correct=given.correct),
        given.model or UNKNOWN_MODEL,
        estimated=bool(given.estimated) or given.tokens is None,
    )


def _finite(values: tuple[float | None, ...] | None) -> tuple[float, ...] | None:
    """Broken evidence is missing evidence."""
    finite = tuple(each for each in values or () if each is not None and math.isfinite(each))
    return finite if values and len(finite) == len(values) else None
