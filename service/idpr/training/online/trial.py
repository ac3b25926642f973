"""One fit's operating points, and the test that certifies them on the rows that came after it."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from idpr.calibration.anytime import anytime_upper_bound, log_wealth, loss_counts
from idpr.training.held_out import Array, Point, join
from idpr.training.looks import confidence_of_look
from idpr.training.parts import PolicyParts
from idpr.training.segments import LEAST_ROWS, length_bands, sacrificed

FIRST_SHARE = 0.8  # of the risk of a false certificate; all later trials share the rest
MOST_ROWS = 20_000  # past these a trial certifies no more, and keeps the latest for the alarm
PENDING_ROWS = 200  # an audit that so many later rows have overtaken is taken to have failed
FADING = 0.998  # of the weight of a row's cost, with each later row


@dataclass(frozen=True, slots=True)
class Candidates:
    """Operating points from the safest to the cheapest, ordered on the rows that trained them."""

    parts: PolicyParts
    points: tuple[Point, ...]
    training_rows: int


@dataclass(frozen=True, slots=True)
class MeasuredRows:
    """What each point would have done on some rows; it holds no text."""

    number: Array
    words: Array  # of the question
    whole: Array  # whether every stage ran to its end
    verdict: Array  # a number that changes with the verdict or the gold answer; 0 with neither
    differs: Array  # by row and point: the answer is not known to be always-slow's
    losses: Array  # by row and point: -1, 0 or 1, the worst case where no verdict says more

    def __len__(self) -> int:
        return len(self.number)

    def take(self, rows: Array | slice) -> Self:
        return type(self)(*(getattr(self, each.name)[rows] for each in fields(self)))

    def amended(self, newer: Self) -> Self:
        """Put rows that were measured again, which must be among these, in their places."""
        places, copy = np.searchsorted(self.number, newer.number), join([self])
        for each in fields(self):
            getattr(copy, each.name)[places] = getattr(newer, each.name)
        return copy

    @property
    def judged(self) -> Array:
        judged: Array = self.verdict != 0
        return judged

    @property
    def unsettled(self) -> Array:
        """Tell the rows on which a verdict, or an audit's end, would replace a worst case."""
        unsettled: Array = self.differs.any(axis=1) & ~self.judged
        return unsettled

    @property
    def before_pending(self) -> int:
        """Count the rows before the first whose audit may still be running."""
        start = max(len(self) - PENDING_ROWS, 0)
        return start + int(np.cumprod(self.whole[start:]).sum())

    def best_losses(self, point: int) -> Array:
        """Give a point's losses, were every open verdict to go its way."""
        return np.where(self.judged, self.losses[:, point], np.where(self.differs[:, point], -1, 0))


@dataclass(frozen=True, slots=True)
class Spending:
    """Sums over whole rows, each weighed by the number of requests that it stands for."""

    requests: float
    slow_tokens: float  # that always-slow generates
    always_slow: float  # its cost
    in_full: float  # the cost of running every stage to its end
    by_point: Array  # the cost
    escalated: Array  # requests, by point

    def plus(self, newer: Self, rows: int) -> Self:
        """Add the sums of further rows; older ones fade, so that the saving is today's."""
        pairs = ((getattr(self, each.name), getattr(newer, each.name)) for each in fields(self))
        return type(self)(*(old * FADING**rows + new for old, new in pairs))

    @property
    def savings(self) -> Array:
        if not self.always_slow:
            return np.zeros(len(self.by_point))
        return 1 - self.by_point / self.always_slow

    @property
    def overhead(self) -> float:
        """Give what a shadowed request adds, as a share of always-slow's cost."""
        return max(self.in_full / self.always_slow - 1, 0.0) if self.always_slow else 0.0


@dataclass(frozen=True, slots=True)
class Trial:
    """Points pass in their order, so all that have passed hold together at the risk of one test."""

    ordinal: int  # among all the trials of its workload, from 1
    candidates: Candidates
    rows: MeasuredRows
    spending: Spending
    tested: int = 0  # rows, with those that are kept no more
    passed: int = 0  # points

    @property
    def risk(self) -> float:
        return 1 - confidence_of_look(self.ordinal, FIRST_SHARE)

    def extended(self, rows: MeasuredRows, spending: Spending) -> Self:
        kept = join([self.rows, rows]).take(slice(-MOST_ROWS, None))
        spending = self.spending.plus(spending, int(rows.whole.sum()))
        return replace(self, rows=kept, spending=spending, tested=self.tested + len(rows))

    def passing(self, losses: Array, limit: float) -> int:
        """Count the points that have passed before, or do with these losses of the rows."""
        if self.tested > MOST_ROWS:
            return self.passed
        # The test holds after any number of rows, so running audits need not count as losses.
        wealth = np.maximum(
            log_wealth(loss_counts(losses[: self.rows.before_pending, self.passed :]), limit),
            log_wealth(loss_counts(losses[:, self.passed :]), limit),
        )
        return self.passed + int(np.cumprod(wealth >= -np.log(self.risk)).sum())

    def cheapest_fair(self, losses: Array, passed: int, limit: float) -> int | None:
        """Choose among the points that passed the one that saves most and sacrifices no length."""
        for point in np.argsort(-self.spending.savings[:passed], kind="stable").tolist():
            if not self.sacrificed_band(losses[:, point], limit):
                return int(point)
        return None

    def sacrificed_band(self, losses: Array, limit: float) -> str | None:
        whole = self.rows.whole
        bands = length_bands(self.rows.words[whole], LEAST_ROWS)
        return sacrificed(bands, losses[whole], np.arange(len(losses))[whole], limit)

    def loss_and_bound(self, point: int, limit: float) -> tuple[float, float]:
        """Measure and bound a point's loss; one that has passed once stays within the limit."""
        losses = self.rows.losses[: self.rows.before_pending, point]
        bound = anytime_upper_bound(loss_counts(losses), self.risk)
        loss = float(losses.sum()) / max(len(losses), 1)
        return loss, min(bound, limit) if point < self.passed else bound
