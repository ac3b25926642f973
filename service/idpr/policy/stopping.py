"""Decide at a probe whether the rest of the trace is worth its tokens."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from idpr.policy.model import Floats, Model
from idpr.policy.steps import GoOn, Stop

LEAST_AHEAD = 200  # tokens that even a trace that has just begun has to go


def worth(heads: Floats, position: Floats | float) -> Floats:
    """Weigh the chance that going on mends the answer against the tokens that it would take.

    The heads are the logits of a right probe, and of a right full trace after a wrong probe. A
    longer trace has further to go, but it can be stopped again, so the cost grows as a root.
    """
    chances = 0.5 + 0.5 * np.tanh(heads / 2)
    gain = (1 - chances[..., 0]) * chances[..., 1]
    return gain / np.sqrt(position / LEAST_AHEAD + 1)


@dataclass(frozen=True, slots=True)
class StopRule:
    model: Model
    price: float  # a trace stops once going on is worth less

    def decide(self, evidence: Mapping[str, float], position: int) -> GoOn | Stop:
        if not may_stop(self.model, evidence):
            return GoOn()
        heads = self.model(self.model.row(evidence))
        if not worth(heads, position) < self.price:
            return GoOn()
        return Stop("answered" if heads[0] >= 0 else "gave_up")


def may_stop(model: Model, evidence: Mapping[str, Any]) -> Any:
    """Refuse a probe without an answer, or without log-probabilities that the model always had."""
    needs = "certainty" in model.features and "has_logprobs" not in model.features
    return (evidence["unreadable"] == 0) & (evidence["has_logprobs"] >= needs)
