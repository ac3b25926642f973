"""Learn when the draft is a better answer than the slow stage's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from idpr.calibration import grouped_folds, mean_interval
from idpr.policy.choice import FinalChoice, Occasion, is_contested, weigh_contest
from idpr.policy.model import Floats, Model, table
from idpr.training.examples import Example, Flags
from idpr.training.linear import ScaledEvidence, logistic

INVERSE_PENALTY = 0.02
FOLDS = 3


@dataclass(frozen=True, slots=True)
class DisputedAnswers:
    """The cases in which exactly one of the draft's and the slow stage's answers is right."""

    features: list[str]
    values: Floats
    draft_wins: Flags
    weight: Floats
    unit: Floats

    @classmethod
    def of(cls, examples: Sequence[Example], occasion: Occasion) -> "DisputedAnswers":
        found = [(each, evidence) for each in examples for evidence in _telling(each, occasion)]
        features = sorted({name for _, evidence in found for name in evidence})
        return cls(
            features=features,
            values=table(features, [evidence for _, evidence in found]),
            draft_wins=np.array([each.drafts[-1].right for each, _ in found], dtype=bool),
            weight=np.array([each.weight for each, _ in found]),
            unit=np.array([each.unit for each, _ in found]),
        )

    def fit(self, rows: Flags | slice) -> Model | None:
        if not self.draft_wins[rows].any():
            return None
        inputs = ScaledEvidence.of(self.features, self.values[rows])
        head = logistic(inputs.scaled, self.draft_wins[rows], INVERSE_PENALTY, self.weight[rows])
        return inputs.linear([head])


def useful_occasions(examples: Sequence[Example], seed: int) -> list[Occasion]:
    """Name the occasions on which choosing the draft clearly wins, by cross-validation."""
    return [each for each in get_args(Occasion) if _wins(DisputedAnswers.of(examples, each), seed)]


def fit_choice(examples: Sequence[Example], occasions: Sequence[Occasion]) -> FinalChoice | None:
    models = {str(each): DisputedAnswers.of(examples, each).fit(slice(None)) for each in occasions}
    return FinalChoice(**models) if any(models.values()) else None


def _wins(disputes: DisputedAnswers, seed: int) -> bool:
    folds, gains = grouped_folds(disputes.unit, FOLDS, seed), np.zeros(len(disputes.unit))
    for fold in np.unique(folds):
        model = disputes.fit(folds != fold)
        if model:
            columns = [disputes.features.index(name) for name in model.features]
            chosen = (folds == fold) & (model(disputes.values[:, columns])[:, 0] > 0)
            gains[chosen] = np.where(disputes.draft_wins, disputes.weight, -1)[chosen]
    return bool(gains.any()) and mean_interval(gains, disputes.unit, confidence=0.9).low > 0


def _telling(example: Example, occasion: Occasion) -> Iterator[dict[str, float]]:
    trace, draft = example.slow, example.drafts[-1]
    if trace is None:
        return
    if trace.occasion == occasion and trace.right != draft.right:
        if is_contested(draft.evidence, trace.key):
            yield weigh_contest(trace.evidence, draft.evidence)
    elif occasion == "after_stop" and trace.probes:
        for index, probe in enumerate(trace.probes.readings):
            if trace.probes.right[index] != draft.right and is_contested(draft.evidence, probe.key):
                yield weigh_contest(trace.probes.evidence(index), draft.evidence)
