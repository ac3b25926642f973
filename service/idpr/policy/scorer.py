"""Turn the evidence on a draft into a switch score between -1 and 1."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from idpr.policy.evidence import Evidence
from idpr.policy.model import Floats, Model, sigmoid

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

    def score(self, evidence: Evidence) -> float:
        """Give NaN when evidence that the scorer needs is missing or broken."""
        if self.model is None:
            return 1 - evidence.values["confidence"]
        heads = self.model(self.model.row(evidence.values), self._embed(self.model, evidence))
        if self.kind == "linear":
            right, fixed, kept = sigmoid(heads[:3]).tolist()
            gain, cost = (1 - right) * fixed - right * (1 - kept), float(heads[3])
        else:
            gain, cost = heads[:2].tolist()
        if self.kind == "paper":
            score = gain - COST_SENSITIVITY * cost
        else:
            score = gain / math.exp(min(max(cost, -3), 3))
        return score / (1 + abs(score))

    def _embed(self, model: Model, evidence: Evidence) -> Floats | float:
        words = model.weights["words"]
        if self.encoder:
            return self.encoder.encode(evidence.text) @ words
        total: Floats = words[evidence.terms].sum(axis=0, dtype=np.float64)
        return total / math.sqrt(len(evidence.terms) or 1)
