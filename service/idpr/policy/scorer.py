"""Turn the evidence on a draft into a switch score between -1 and 1."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from idpr.policy.evidence import Evidence
from idpr.policy.model import Floats, Model

Kind = Literal["confidence", "linear", "network", "paper"]
COST_SENSITIVITY = 0.05  # the paper's λ in equation (11); it gives no value


class Encoder:
    """A pretrained text encoder, which is stored as its name."""

    def __init__(self, name: str, encode: Callable[[str], Floats]) -> None:
        self.name = name
        self.encode = encode


@dataclass(frozen=True, slots=True)
class Scorer:
    """The higher the score, the more the slow stage is expected to gain for its tokens.

    A linear model's heads are the logits of a right draft, of a right slow answer after a wrong
    draft, and of one after a right draft, then the log cost. A network's are the paper's: quality
    gain, normalised log cost and the corrective logit.
    """

    kind: Kind = "confidence"
    model: Model | None = None
    encoder: Encoder | None = None  # in place of hashed words
    per_call: bool = False  # under a budget of calls, a long trace costs no more than a short one

    def score(self, evidence: Evidence) -> float:
        """Give NaN when evidence that the scorer needs is missing or broken."""
        return self.scores(evidence)[self.per_call]

    def scores(self, evidence: Evidence) -> tuple[float, float]:
        """Give the score by gain per token, and by gain per call."""
        if self.model is None:
            doubt = 1 - evidence.values["confidence"]
            return doubt, doubt
        text = self._embed(self.model, evidence)
        heads = self.model(self.model.row(evidence.values), text).tolist()
        if self.kind == "linear":
            right, fixed, kept = (0.5 + 0.5 * math.tanh(each / 2) for each in heads[:3])
            gain, cost = (1 - right) * fixed - right * (1 - kept), heads[3]
        else:
            gain, cost = heads[:2]
        if self.kind == "paper":
            gain, cost = gain - COST_SENSITIVITY * cost, 0.0
        per_token = gain / math.exp(min(max(cost, -3), 3))
        return per_token / (1 + abs(per_token)), gain / (1 + abs(gain))

    def _embed(self, model: Model, evidence: Evidence) -> Floats | float:
        words = model.weights["words"]
        if self.encoder:
            return self.encoder.encode(evidence.text) @ words
        total: Floats = words.take(evidence.terms, axis=0).sum(axis=0)
        return total / math.sqrt(len(evidence.terms) or 1)
