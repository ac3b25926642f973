"""What a sampled draft is worth: by itself, and to the gated system."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from idpr.policy.evidence import Evidence, weigh
from idpr.policy.gate import RELEASES, Gate
from idpr.policy.model import Floats
from idpr.records import Reply
from idpr.training.examples import GradedDraft
from idpr.training.finetune.lessons import Lesson
from idpr.training.scorers import fit_scorers
from idpr.training.usage import token_counts

FORMAT_PENALTY = 0.5
SLOW_CALL_COST = 0.2  # of the mean slow reply, in right answers


def answer_reward(lesson: Lesson, draft: Reply) -> float:
    return float(lesson.is_right(draft)) if lesson.is_well_formed(draft) else -FORMAT_PENALTY


class GatedSystem:
    """A gate for the model's drafts, and behind it the recorded slow replies.

    The gate is fitted here, on problems that are set aside. A controller's has seen others, and
    would pass on to the model what it learnt from them.
    """

    def __init__(self, drafts: Sequence[tuple[Lesson, Reply]], prices: Floats) -> None:
        pairs = [
            (GradedDraft(draft, _evidence(lesson, draft), lesson.is_right(draft)), lesson.example)
            for lesson, draft in drafts
        ]
        scorer = replace(fit_scorers(["linear"], pairs, None, seed=0)["linear"], per_call=True)
        # It escalates where the expected gain is worth a slow call; a score is gain / (1 + gain).
        self._gate = Gate(scorer, SLOW_CALL_COST / (1 + SLOW_CALL_COST), releases_prose=True)
        self._draft_prices, self._slow_prices = prices[0], prices[-1]
        traces = [lesson.example.slow for lesson, _ in drafts if lesson.example.slow]
        costs = [each.tokens @ self._slow_prices for each in traces]
        self._mean_slow_cost = float(np.mean(costs)) if any(costs) else 1.0  # it divides

    def reward(self, lesson: Lesson, draft: Reply) -> float:
        """Say whether the answer that would be delivered is right, less what it would cost."""
        cost, trace = float(token_counts([draft]) @ self._draft_prices), lesson.example.slow
        if self._gate.judge(_evidence(lesson, draft)).reason in RELEASES:
            right = lesson.is_right(draft)
        elif trace:
            right, cost = trace.right, cost + float(trace.tokens @ self._slow_prices)
        else:  # it was not recorded, as a draft was right
            right, cost = True, cost + self._mean_slow_cost
        return float(right) - SLOW_CALL_COST * cost / self._mean_slow_cost


def _evidence(lesson: Lesson, draft: Reply) -> Evidence:
    return weigh(lesson.task, lesson.example.problem.conversation, [draft])
