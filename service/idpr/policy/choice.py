"""Choose the answer once the slow stage has ended."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from idpr.answers import Reading
from idpr.answers.reading import REPEATING
from idpr.conversation import Conversation
from idpr.policy.evidence import Evidence, confidence, is_prose
from idpr.policy.model import Model
from idpr.policy.steps import Finish
from idpr.records import Reply
from idpr.tasks import REFUTED, Task

Occasion = Literal["after_stop", "after_repair", "after_finish"]

WORKED_TOKENS = 32  # a shorter draft is little more than its answer


@dataclass(frozen=True, slots=True)
class FinalChoice:
    """Each model gives the logit that the draft is the right one of two different answers."""

    after_stop: Model | None = None
    after_repair: Model | None = None
    after_finish: Model | None = None

    def prefers_draft(
        self, occasion: Occasion, ending: Mapping[str, float], key: str | None, draft: Evidence
    ) -> bool:
        """Weigh a draft against the slow answer with this key; missing evidence says no."""
        model: Model | None = getattr(self, occasion)
        if model is None or not is_contested(draft, key):
            return False
        return bool(model(model.row(weigh_contest(ending, draft)))[0] > 0)


def is_contested(draft: Evidence, key: str | None) -> bool:
    """Tell a draft that could be served, and has another answer than the one with this key."""
    return draft.readable and draft.key != key and not draft.values.get(REFUTED)


def is_confirmed(draft: Evidence, key: str | None) -> bool:
    """Tell a worked draft of the answer with this key, which can stand for a write-up."""
    if not draft.readable or draft.key != key or draft.values.get("any_wrong_sum"):
        return False
    return draft.values["tokens"] >= WORKED_TOKENS


def weigh_contest(ending: Mapping[str, float], draft: Evidence) -> dict[str, float]:
    return {**ending, **{f"draft_{name}": value for name, value in draft.values.items()}}


def needs_repair(task: Task, reply: Reply, reading: Reading) -> bool:
    """Tell a slow reply that is unreadable, cut off or looping."""
    if reading.truncated or reading.repetition >= REPEATING:
        return True
    return reading.value is None and not is_prose(task, reply, reading)


def own_answer(
    task: Task, conversation: Conversation, slow: Reply, reading: Reading, repair: Reply | None
) -> Finish:
    """Give what the slow stage answers by itself."""
    if repair and needs_repair(task, slow, reading):
        forced = task.read(repair, conversation)
        if forced.value is not None or is_prose(task, repair, forced):
            return Finish("repair", repair, forced.value)
    return Finish("slow", slow, reading.value)


def weigh_ending(slow: Reply, reading: Reading, own: Finish) -> dict[str, float]:
    return {
        "slow_tokens": slow.tokens / 256,
        "slow_truncated": reading.truncated,
        "slow_conflicting": reading.conflicting,
        "slow_looping": reading.repetition,
        "slow_unreadable": own.answer is None,
        "slow_certainty": confidence(own.reply.logprobs)["final_certainty"],
    }
