"""Estimate what verdicts and further rows would bring; no certificate rests on this."""

import numpy as np

from idpr.calibration.anytime import LOSSES, loss_counts
from idpr.training.held_out import Array
from idpr.training.online.trial import MeasuredRows, Trial

MORE_VERDICTS = 50
USUAL_VERDICTS = np.array([1.0, 2.0, 2.0])  # counts of gains, ties and losses, before any is known
GUESSES = 8


def verdict_shares(judged_losses: Array) -> Array:
    """Estimate how often a disagreement turns out a gain, a tie and a loss."""
    counts: Array = loss_counts(judged_losses) + USUAL_VERDICTS
    return counts / counts.sum()  # type: ignore[no-any-return]


def points_within_reach(trial: Trial, limit: float) -> int:
    """Count the points up to the last one whose loss may well be below the limit."""
    rows = trial.rows.take(trial.rows.whole)
    if not len(rows):
        return len(trial.candidates.points)
    unjudged = rows.differs & ~rows.judged[:, None]
    losses = np.where(unjudged, _shares(rows) @ LOSSES, rows.losses)
    error = np.sqrt(rows.differs.sum(axis=0) / 2 + 1) / len(rows)
    hopeful = np.flatnonzero(losses.mean(axis=0) - error / 2 < limit)
    return max(int(hopeful.max(initial=-1)) + 1, trial.passed)


def review_order(rows: MeasuredRows) -> tuple[Array, Array]:
    """Give the places of the rows to judge, and the first point on which each one weighs.

    A row that a safe point releases also holds back every bolder one, so it comes first.
    """
    places = np.flatnonzero(rows.unsettled & rows.whole)
    if not len(places):
        return places, places
    first_points = rows.differs[places].argmax(axis=1)
    order = np.argsort(first_points, kind="stable")
    return places[order], first_points[order]


def saving_with_verdicts(trial: Trial, limit: float) -> float:
    """Estimate the saving after the next verdicts, were they like those so far."""
    places = review_order(trial.rows)[0][:MORE_VERDICTS]
    if not len(places):
        return 0.0
    rng, shares, savings = np.random.default_rng(0), _shares(trial.rows), []
    for _ in range(GUESSES):
        losses = trial.rows.losses.copy()
        guessed = rng.choice(LOSSES, (len(places), 1), p=shares)
        losses[places] = np.where(trial.rows.differs[places], guessed, 0)
        point = trial.cheapest_fair(losses, trial.passing(losses, limit), limit)
        savings.append(0.0 if point is None else max(trial.spending.savings[point], 0.0))
    return float(np.mean(savings))


def _shares(rows: MeasuredRows) -> Array:
    judged = rows.judged & rows.differs.any(axis=1)
    first_points = rows.differs[judged].argmax(axis=1)
    return verdict_shares(rows.losses[judged, first_points])
