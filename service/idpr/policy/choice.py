"""Choose the answer once the slow stage has ended."""

from collections.abc import Mapping
from dataclasses import dataclass

from idpr.answers import Reading
from idpr.answers.reading import REPEATING
from idpr.policy.evidence import Evidence, confidence, read
from idpr.policy.model import Model
from idpr.policy.steps import Finish
from idpr.records import Reply

# Few drafts disagree with the slow stage and win, so the choice learns from few features.
DRAFT_EVIDENCE = (
    "certainty", "final_certainty", "tokens", "format_penalty", "candidates", "any_wrong_sum",
    "any_number_unused", "answer_fractional", "derived_from_all", "all_used_and_suits", "sum_holds",
    "agrees_with_earlier", "question_length", "question_words_kept",
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class FinalChoice:
    """Each model gives the logit that the draft is the right one of two different answers."""

    after_stop: Model | None = None
    after_repair: Model | None = None
    after_finish: Model | None = None


def needs_repair(reading: Reading) -> bool:
    """Tell a slow reply that is unreadable, cut off or looping."""
    return reading.value is None or reading.truncated or reading.repetition >= REPEATING


def own_answer(slow: Reply, reading: Reading, repair: Reply | None) -> Finish:
    """Give what the slow stage answers by itself."""
    if repair and needs_repair(reading) and (forced := read(repair).value) is not None:
        return Finish("repair", repair, forced)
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


def weigh_draft(draft: Evidence) -> dict[str, float]:
    return {f"draft_{name}": draft.values.get(name, 0.0) for name in DRAFT_EVIDENCE}


def prefers_draft(model: Model, evidence: Mapping[str, float]) -> bool:
    """Say no when evidence is missing."""
    return bool(model(model.row(evidence))[0] > 0)
