"""What is known about a draft without its gold answer; nothing here moves with load."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from idpr.answers import Reading
from idpr.answers.thoughts import without_thought
from idpr.conversation import Conversation
from idpr.records import Reply
from idpr.tasks import Task
from idpr.tasks.certainty import nines
from idpr.tasks.words import Hashes, words_in

# Of all the evidence that this package gathers: raise it when a name or a meaning changes. Each
# task has a version of its own for its reader and its evidence.
EVIDENCE_VERSION = 2

TERMS = 1 << 13
LOGPROB_EVIDENCE = ("mean_logprob", "weakest_token", "confidence", "certainty", "final_certainty")
MARGIN_EVIDENCE = ("mean_margin", "weakest_margin")


@dataclass(frozen=True, slots=True)
class Evidence:
    """A value that is not named is 0; one that should be known and is not is NaN."""

    reading: Reading
    key: str | None  # of the answer
    is_prose: bool  # a whole reply with no answer, where the task allows one
    values: dict[str, float]
    terms: Hashes  # of the question and the draft
    text: str  # the same, for a pretrained encoder

    @property
    def readable(self) -> bool:
        return self.reading.value is not None and not self.reading.truncated


def key_of(task: Task, answer: str | None) -> str | None:
    return (task.key(answer) or None) if answer else None


def answer_keys(task: Task, conversation: Conversation, replies: Sequence[Reply]) -> list[str]:
    """Give the keys of those replies that have an answer."""
    keys = (key_of(task, task.read(reply, conversation).value) for reply in replies)
    return [key for key in keys if key]


def is_prose(task: Task, reply: Reply, reading: Reading) -> bool:
    if not task.allows_prose or reading.value is not None or reading.truncated:
        return False
    return not reply.tool_calls and bool(without_thought(reply.text).strip())


def weigh(task: Task, conversation: Conversation, drafts: Sequence[Reply]) -> Evidence:
    """Gather the evidence on the latest of the drafts."""
    *earlier, reply = drafts
    question, reading = conversation.question.strip().lower(), task.read(reply, conversation)
    key = key_of(task, reading.value)
    values = {
        **confidence(reply.logprobs),
        **_margins(reply.margins),
        "tokens": reply.tokens,
        "candidates": reading.candidates,
        f"form_{reading.form}": 1.0,
        "format_penalty": reading.penalty,
        "conflicting": reading.conflicting,
        "repetition": reading.repetition,
        "truncated": reading.truncated,
        "answer_length": len(reading.value or ""),
        "question_words": len(words_in(question)),
        "question_length": len(question),
        "earlier_turns": sum(each.role == "assistant" for each in conversation.messages),
        **task.evidence(conversation, reply, reading.value),
    }
    if earlier:
        agreeing = answer_keys(task, conversation, earlier).count(key or "")
        values["agrees_with_earlier"] = agreeing / len(earlier)
    terms = np.concatenate([np.zeros(0, np.int64), *task.terms(conversation, reply, values)])
    text = f"{question}\n{reply.text or reading.value or ''}"
    return Evidence(reading, key, is_prose(task, reply, reading), values, terms % TERMS, text)


def confidence(logprobs: Sequence[float] | None) -> dict[str, float]:
    total = sum(logprobs or ())
    if not logprobs or not math.isfinite(total) or max(logprobs) > 1e-3:
        return dict.fromkeys(LOGPROB_EVIDENCE, math.nan)
    return {
        "mean_logprob": total / len(logprobs),
        "weakest_token": math.exp(min(logprobs)),
        "confidence": math.exp(min(total / len(logprobs), 0)),
        "certainty": nines(total),
        "final_certainty": nines(sum(logprobs[-8:])),
    }


def _margins(margins: Sequence[float] | None) -> dict[str, float]:
    total = sum(margins or ())
    if not margins or not math.isfinite(total):
        return dict.fromkeys(MARGIN_EVIDENCE, math.nan)
    return {"mean_margin": total / len(margins), "weakest_margin": min(margins)}
