"""Accuracy against tokens as a gate escalates more and more, and the area under that curve."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from idpr.calibration import CONFIDENCE, Interval
from idpr.policy.model import Floats


@dataclass(frozen=True, slots=True)
class Ranking:
    """Rows are escalated from the highest score down, and those that tie are escalated alike."""

    scores: Floats
    gain: Floats  # in correctness, if the row is escalated
    cost: Floats

    def steps(self) -> NDArray[np.intp]:
        return np.unique(-self.scores, return_inverse=True)[1]

    def top(self, count: float) -> Floats:
        """Give each row's chance of being among the first `count`."""
        steps = self.steps()
        sizes = np.bincount(steps)
        return np.clip((count - sizes.cumsum() + sizes) / sizes, 0, 1)[steps]  # type: ignore[no-any-return]

    def curve(self) -> tuple[Floats, Floats]:
        """Give the mean cost and mean gain at each threshold."""
        return self._curve(self.steps(), np.ones(len(self.scores)))

    def areas(self, weightings: list[Floats]) -> Floats:
        """Average the gain over all budgets up to always-slow's, for each weighting of the rows."""
        steps = self.steps()
        curves = (self._curve(steps, weights) for weights in weightings)
        return np.array([np.trapezoid(gain, cost) / (cost[-1] or 1) for cost, gain in curves])

    def _curve(self, steps: NDArray[np.intp], weights: Floats) -> tuple[Floats, Floats]:
        cost, gain = (
            np.append(0, np.bincount(steps, each * weights).cumsum()) / weights.sum()
            for each in (self.cost, self.gain)
        )
        return cost, gain


def area_gap(
    first: Ranking,
    second: Ranking,
    groups: NDArray[np.int64],
    confidence: float = CONFIDENCE,
    resamples: int = 400,
) -> Interval:
    """Give the area between two curves on the same rows, with a bootstrap interval over groups."""
    rng, index = np.random.default_rng(0), np.unique(groups, return_inverse=True)[1]
    count = index.max() + 1
    weightings: list[Floats] = [np.ones(len(index), dtype=np.float32)]
    for _ in range(resamples):
        drawn = np.bincount(rng.integers(count, size=count), minlength=count)
        weightings.append(drawn[index].astype(np.float32))
    whole, *gaps = first.areas(weightings) - second.areas(weightings)
    low, high = np.quantile(gaps, [(1 - confidence) / 2, (1 + confidence) / 2])
    return Interval(float(whole), float(low), float(high))
