"""Notice that the point that is served has begun to do worse than when it was certified."""

import math

import numpy as np

from idpr.calibration.anytime import rise_evidence
from idpr.training.online.trial import MeasuredRows, Spending
from idpr.training.segments import ALLOWANCE, LEAST_ROWS, length_bands

WINDOW = 3000  # the latest rows, in which a change is looked for
ALARM = 7.0  # nats of evidence; each one more makes false alarms e times as rare
RISES = (0.04, 0.12)  # in the share of answers that differ: a slight change and a grave one
STAKES = (0.15, 0.9)  # on a loss above the limit, likewise
TELLING_RELEASES = 0.5  # as a share of requests
MARGIN = 1.5  # standard errors by which the usual share may have been underestimated


def first_telling_point(spending: Spending) -> int:
    """Give the safest point that releases enough drafts for a change in them to show soon."""
    releases = 1 - spending.escalated / spending.requests
    return int(np.argmax(releases >= min(TELLING_RELEASES, releases.max())))


def usual_disagreement(rows: MeasuredRows, point: int) -> float:
    """Give a share of differing answers that the point is unlikely to exceed without a change."""
    differs = rows.differs[rows.whole, point]
    share = (differs.sum() + 1) / (len(differs) + 2)
    return float(share + MARGIN * math.sqrt(share * (1 - share) / (len(differs) + 2)))


def disagreement_evidence(rows: MeasuredRows, point: int, usual: float) -> float:
    """Weigh a rise in differing answers, which needs no verdict."""
    differs = rows.differs[rows.whole, point][-WINDOW:]
    evidence = 0.0
    for risen in (usual + rise for rise in RISES if usual + rise < 1):
        ratios = np.where(differs, risen / usual, (1 - risen) / (1 - usual))
        evidence = max(evidence, rise_evidence(np.log(ratios)))
    return evidence


def loss_evidence(rows: MeasuredRows, point: int, limit: float) -> float:
    """Weigh a loss above the limit; unjudged rows count as their best case: a lag is no alarm."""
    excess = rows.best_losses(point)[rows.whole][-WINDOW:] - limit
    return max(rise_evidence(np.log1p(stake / (1 + limit) * excess)) for stake in STAKES)


def failing_band(rows: MeasuredRows, point: int, limit: float) -> str | None:
    """Name a band of length that is clearly over its allowance; one at the edge flips by chance."""
    losses = rows.best_losses(point)[rows.whole]
    for name, band in length_bands(rows.words[rows.whole], LEAST_ROWS).items():
        error = losses[band].std() / math.sqrt(band.sum())
        if losses[band].mean() - 2 * error > ALLOWANCE * limit:
            return name
    return None
