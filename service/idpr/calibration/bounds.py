"""Bounds that hold at any sample size, for a bounded mean and for a proportion."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray

CONFIDENCE = 0.95
NORMAL = NormalDist()


def mean_is_below(
    values: ArrayLike, limit: float, confidence: float = CONFIDENCE, *, high: float = 1.0
) -> bool:
    """Test that independent values of at most `high` have a mean below `limit`.

    This is Gaffke's test: one more value at `high` joins them, all get random weights from a flat
    Dirichlet distribution, and the weighted mean must be below the limit with this confidence. For
    values of 0 and 1 it is the exact binomial test. Vlassis and Thomas proved it valid in general
    (arXiv 2607.08415).
    """
    sample = np.asarray(values, dtype=float)
    if not np.all(np.isfinite(sample) & (sample <= high * (1 + 1e-6))):
        raise ValueError(f"values must be finite and at most {high}")
    if limit >= high:
        return True
    excess, counts = np.unique(np.append(sample, high) - limit, return_counts=True)
    spread = math.sqrt(counts @ excess**2)
    lead, risk = -float(counts @ excess) / spread, 1 - confidence  # in standard deviations
    if lead <= 0 or 1 / (1 + lead**2) <= risk:  # then Cantelli's inequality decides
        return lead > 0
    return _chance_of_positive_sum(excess / spread, counts, lead) <= risk


def _chance_of_positive_sum(
    weights: NDArray[np.float64], counts: NDArray[np.intp], lead: float
) -> float:
    """Give it for standard exponentials, `counts` with each weight, by Imhof's integral.

    On a logarithmic scale the integrand is smooth and dies away on both sides, so a plain sum is
    exact to many digits once its steps are shorter than the waves, which shorten with the lead.
    """
    step = 0.1 / (1 + lead / 4)
    scaled = np.exp(np.arange(-22, 12, step))[:, None] * weights
    waves = np.sin(np.arctan(scaled) @ counts) * np.exp(-np.log1p(scaled**2) @ counts / 2)
    return 0.5 + float(waves.sum()) * step / math.pi


def mean_upper_bound(
    values: ArrayLike, confidence: float = CONFIDENCE, *, high: float = 1.0
) -> float:
    """Find the lowest limit that `mean_is_below` accepts."""
    sample = np.asarray(values, dtype=float)
    if not len(sample):
        return high
    refused, accepted = float(sample.mean()), high
    for _ in range(15):
        middle = (refused + accepted) / 2
        if mean_is_below(sample, middle, confidence, high=high):
            accepted = middle
        else:
            refused = middle
    return accepted


def size_to_certify(
    values: ArrayLike, limit: float, confidence: float = CONFIDENCE, *, high: float = 1.0
) -> int | None:
    """Estimate how many values like these pass `mean_is_below` four times in five, if any do."""
    sample = np.asarray(values, dtype=float)
    mean, variance = (float(sample.mean()), float(sample.var())) if len(sample) else (0.0, 0.0)
    slack = limit - mean
    if slack <= 0:
        return None
    at_limit = variance + slack * (high - limit)
    spread = NORMAL.inv_cdf(confidence) * at_limit**0.5 + NORMAL.inv_cdf(0.8) * variance**0.5
    flawless = -math.log(1 - confidence) / math.log1p(slack / (high - limit))
    return math.ceil(max((spread / slack) ** 2, flawless))


def binomial_upper_bound(events: int, trials: int, confidence: float = CONFIDENCE) -> float:
    """Bound a proportion from above, exactly (Clopper and Pearson)."""
    if events >= trials:
        return 1.0
    from scipy.special import betaincinv  # here, so that a gateway starts without SciPy

    return float(betaincinv(events + 1, trials - events, confidence))


def binomial_interval(
    events: int, trials: int, confidence: float = CONFIDENCE
) -> tuple[float, float]:
    """Give the exact two-sided interval of a proportion; it is (0, 1) without trials."""
    side = (1 + confidence) / 2
    low = 1 - binomial_upper_bound(trials - events, trials, side)
    return low, binomial_upper_bound(events, trials, side)
