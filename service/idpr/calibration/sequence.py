"""Learn-then-Test with a fixed sequence."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from idpr.calibration.bounds import CONFIDENCE, mean_is_below, mean_upper_bound


@dataclass(frozen=True, slots=True)
class Certified:
    """The last candidate that passed."""

    index: int
    loss: float  # its mean on the calibration units
    bound: float  # its own upper bound; the promise that covers the whole sequence is the limit
    units: int


def learn_then_test(
    path: Iterable[ArrayLike], limit: float, confidence: float = CONFIDENCE
) -> Certified | None:
    """Test candidates in order until one fails, and keep the last that passed.

    Each item holds one candidate's losses, at most 1 each, with one for each independent unit.
    The order, safest first, must have been fixed without these units. Items after the first
    failure are not asked for.
    """
    passed = None
    for index, losses in enumerate(path):
        if not mean_is_below(losses, limit, confidence):
            break
        passed = index, np.asarray(losses, dtype=float)
    if passed is None:
        return None
    index, kept = passed
    bound = min(limit, mean_upper_bound(kept, confidence))
    return Certified(index, float(kept.mean()), bound, len(kept))
