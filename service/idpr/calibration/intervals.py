"""Intervals for reports: approximate, and as wide as the grouping of the rows demands."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from idpr.calibration.bounds import CONFIDENCE, NORMAL


@dataclass(frozen=True, slots=True)
class Interval:
    mean: float
    low: float
    high: float


def group_means(values: ArrayLike, groups: ArrayLike) -> NDArray[np.float64]:
    """Average the rows of each group, such as the repeated samples of a problem."""
    index = np.unique(np.asarray(groups), return_inverse=True)[1]
    return np.bincount(index, np.asarray(values, dtype=float)) / np.bincount(index)


def mean_interval(
    values: ArrayLike, groups: ArrayLike | None = None, confidence: float = CONFIDENCE
) -> Interval:
    """Give a mean of values in [-1, 1] with its normal interval, taking each group as one draw."""
    sample = np.asarray(values, dtype=float)
    labels = np.arange(len(sample)) if groups is None else np.asarray(groups)
    mean = float(sample.mean())
    sums = np.bincount(np.unique(labels, return_inverse=True)[1], sample - mean)
    if len(sums) < 2:
        return Interval(mean, -1.0, 1.0)
    # One more unit of spread, as in Agresti and Min, so that no difference seen is not certainty.
    error = math.sqrt((sums @ sums + 1) * len(sums) / (len(sums) - 1)) / len(sample)
    reach = NORMAL.inv_cdf((1 + confidence) / 2) * error
    return Interval(mean, max(mean - reach, -1.0), min(mean + reach, 1.0))


def paired_interval(
    first: ArrayLike,
    second: ArrayLike,
    groups: ArrayLike | None = None,
    confidence: float = CONFIDENCE,
) -> Interval:
    """Give the mean of `first - second`, two accuracies on the same rows, with its interval."""
    return mean_interval(np.subtract(first, second, dtype=float), groups, confidence)
