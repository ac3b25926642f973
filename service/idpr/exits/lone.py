"""The gate and the rejection for a text on its own, in plain floats.

`idpr.exits.gates` defines them on arrays. For one row, its calls to NumPy take about as long as a
small model's block, so a lone text takes this way. A test holds the two to the same decisions.
"""

import math
from collections.abc import Iterable
from operator import mul

from idpr.exits.gates import AgreementGate, ConfidenceGate, ErrorPredictorGate, ExitGate
from idpr.exits.manifest import ClassifierManifest, FamiliarityScore
from idpr.exits.records import Decision

MOST_LABELS = 512  # with more, NumPy is the faster


class LoneSignals:
    """What one checkpoint's head says of one text; the fields are those of `Signals`."""

    def __init__(self, logits: list[float], blocks: int, earlier: "LoneSignals | None") -> None:
        best = max(logits)
        self.blocks, self.label = blocks, logits.index(best)
        others = logits.copy()
        others[self.label] = -math.inf
        runner_up = max(others)
        self._weights = [math.exp(logit - runner_up) for logit in others]
        self._total = sum(self._weights)
        self.margin = best - runner_up
        self.odds = self.margin - math.log(self._total)
        self.confidence = _sigmoid(self.odds)
        self.streak: int = earlier.streak + 1 if earlier and earlier.label == self.label else 1

    def reaches(self, floors: Iterable[float]) -> bool:
        """Whether a label other than the likeliest is at or above its floor."""
        unit = _sigmoid(-self.odds) / self._total
        for label, floor in enumerate(floors):
            if self._weights[label] * unit >= floor and label != self.label:
                return True
        return False

    def clues(self) -> tuple[float, ...]:
        margin, depth = self.margin, math.log1p(self.blocks)
        clues = (margin, math.log(margin + 0.1), math.log(self.confidence), self.streak > 1)
        return (*clues, depth, depth**2, depth * margin)


def leaves(gate: ExitGate, signals: LoneSignals, ahead: int) -> bool:
    """Whether the text leaves a checkpoint that is `ahead` blocks before the next."""
    if signals.blocks < gate.last and not _leaves_early(gate, signals, ahead):
        return False
    return not signals.reaches(gate.floors)


def decision(
    manifest: ClassifierManifest, score: FamiliarityScore, signals: LoneSignals, strangeness: float
) -> Decision:
    familiarity = score.odds * min(signals.odds, score.ceiling) - score.strangeness * strangeness
    threshold = manifest.reject_below
    if threshold is not None and manifest.reject_label_below:
        threshold = manifest.reject_label_below[signals.label]
    rejected = threshold is not None and familiarity < threshold
    label = None if rejected else manifest.labels[signals.label]
    return Decision(label, signals.confidence, signals.blocks, rejected)


def _leaves_early(gate: ExitGate, signals: LoneSignals, ahead: int) -> bool:
    match gate:
        case ErrorPredictorGate():
            risk = _sigmoid(sum(map(mul, signals.clues(), gate.weights)) + gate.bias)
            return risk <= gate.price * ahead
        case ConfidenceGate():
            return signals.odds >= gate.odds
        case AgreementGate():
            return signals.streak >= gate.heads and signals.odds >= gate.odds
    return False


def _sigmoid(odds: float) -> float:
    small = math.exp(-abs(odds))
    return (1 if odds >= 0 else small) / (1 + small)
