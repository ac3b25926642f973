"""Decide when to fit, what to serve, and when to back off or to stop drafting."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from idpr.training.held_out import Array
from idpr.training.online import drift
from idpr.training.online.outlook import points_within_reach
from idpr.training.online.progress import LATEST_ROWS
from idpr.training.online.trial import Candidates, MeasuredRows, Spending, Trial

FIRST_ROWS = 150  # that train the first fit; each one more is one less to certify it
GROWTH = 8  # a fit is challenged once it has been tested on this many times its training rows
STUCK_GROWTH = 2  # the same, for one that has no saving within reach
PATIENCE = 3000  # rows without a certificate, after which drafting stops
LEAST_SAVING = 0.02  # a smaller one would not pay for its audits
# For so many rows an early fit has every request audited, while the saving within reach is so many
# times today's. Evidence grows with the root of the rows, so later ones buy little.
EAGER_ROWS, EAGER_GAIN = 1250, 1.35
MOST_AWAITED = 1000  # the latest unjudged rows of a trial, for which a verdict still counts


class Traffic(Protocol):
    """A workload's drawn rows, by their numbers."""

    def later(self, after: int) -> list[int]:
        """Give the rows after this one, in their order."""

    def whole(self, numbers: Sequence[int]) -> list[int]:
        """Give those of these rows on which every stage ran to its end."""

    def undrafted(self, numbers: Sequence[int]) -> list[int]:
        """Give those of these rows that ended with no draft, on which any policy is always-slow."""

    def verdicts(self, numbers: Sequence[int]) -> Array:
        """Give each row's `MeasuredRows.verdict`, or 0 for one that is not at hand."""

    def fit(self, numbers: Sequence[int]) -> Candidates: ...

    def measure(
        self, candidates: Candidates, numbers: Sequence[int]
    ) -> tuple[MeasuredRows, Spending]:
        """A row that is not whole is a loss at every point."""


@dataclass(frozen=True, slots=True)
class ServedPoint:
    """A point of the first trial."""

    point: int
    watched: int  # the point whose differing answers are counted: this one, or a bolder one
    usual_disagreement: float  # of that point


@dataclass(frozen=True, slots=True)
class Learner:
    limit: float
    trials: tuple[Trial, ...] = ()  # at most two, the older first
    served: ServedPoint | None = None
    started: int = 0  # trials ever, each of which has spent its share of the risk
    counted: int = 0  # the number of the last row that was counted
    changed_at: int = 0  # the last row before the traffic or the models changed
    alarm: str | None = None  # why it backed off, until it saves again

    def advanced(self, traffic: Traffic) -> "Learner":
        """Count the new rows and verdicts, and act on them."""
        new = traffic.later(self.counted)
        learner = replace(
            self,
            trials=tuple(_updated(trial, traffic, new) for trial in self.trials),
            counted=max(new, default=self.counted),
        )
        return learner._watched()._promoted()._refitted(traffic)

    def afresh(self, alarm: str | None, last_row: int) -> "Learner":
        """Forget all but the risk that has been spent, and learn from the rows after this one."""
        return Learner(self.limit, (), None, self.started, last_row, last_row, alarm)

    @property
    def saving(self) -> float:
        return float(self.trials[0].spending.savings[self.served.point]) if self.served else 0.0

    def suspicion(self) -> tuple[float, float]:
        """Weigh a rise in differing answers, and a judged loss above the limit."""
        if self.served is None:
            return 0.0, 0.0
        rows, point = self.trials[0].rows, self.served.point
        return (
            drift.disagreement_evidence(rows, self.served.watched, self.served.usual_disagreement),
            drift.loss_evidence(rows, point, self.limit),
        )

    @property
    def saving_within_reach(self) -> float:
        reachable = [t.spending.savings[: points_within_reach(t, self.limit)] for t in self.trials]
        return max((float(each.max(initial=0.0)) for each in reachable), default=0.0)

    @property
    def is_eager(self) -> bool:
        """Say whether more evidence is worth all of today's saving."""
        trial = self.trials[0]
        if 2 * trial.candidates.training_rows > EAGER_ROWS or trial.tested >= EAGER_ROWS:
            return False
        return self.saving_within_reach >= EAGER_GAIN * self.saving

    @property
    def is_futile(self) -> bool:
        """Say whether further drafts are unlikely to lead to a saving."""
        if self.served or not self.trials:
            return False
        newest = self.trials[-1]
        if newest.spending.overhead >= 1 and newest.tested >= FIRST_ROWS / 3:
            return newest.spending.savings.max() < LEAST_SAVING  # type: ignore[no-any-return]
        if newest.candidates.training_rows <= FIRST_ROWS:  # a fit on more rows may do better
            return False
        if newest.candidates.training_rows + newest.tested >= PATIENCE:
            return True
        return newest.tested >= FIRST_ROWS and self.saving_within_reach < LEAST_SAVING

    def _watched(self) -> "Learner":
        if self.served is None:
            return self
        trial, point = self.trials[0], self.served.point
        differing, losing = self.suspicion()
        if losing >= drift.ALARM:
            return self.afresh("verdicts showed a loss above the limit", self.counted)
        if differing >= drift.ALARM:
            why = "its answers began to differ from the slow stage's more often"
            return self.afresh(why, self.counted)
        if self.saving < 0:
            return self.afresh("its drafts came to cost more than they saved", self.counted)
        for safer in range(point, -1, -1):
            band = drift.failing_band(trial.rows, safer, self.limit)
            if not band:
                return replace(self, served=replace(self.served, point=safer))
        return self.afresh(f"it came to lose too much on {band}", self.counted)

    def _promoted(self) -> "Learner":
        trials = tuple(
            replace(each, passed=each.passing(each.rows.losses, self.limit)) for each in self.trials
        )
        learner = replace(self, trials=trials)
        if max(self.suspicion()) >= drift.ALARM / 2:  # the rows of a change must not become usual
            return learner
        for place, trial in enumerate(trials):
            point = trial.cheapest_fair(trial.rows.losses, trial.passed, self.limit)
            # Two trials' savings are measured on different rows, so a close one is no better.
            margin = 0.0 if self.served and place == 0 else LEAST_SAVING
            if point is not None and trial.spending.savings[point] > learner.saving + margin:
                watched = max(point, drift.first_telling_point(trial.spending))
                served = ServedPoint(point, watched, drift.usual_disagreement(trial.rows, watched))
                learner = replace(learner, trials=trials[place:], served=served, alarm=None)
        return learner

    def _refitted(self, traffic: Traffic) -> "Learner":
        if self.trials:
            newest = self.trials[-1]
            is_stuck = not self.served and self.saving_within_reach < LEAST_SAVING
            growth = STUCK_GROWTH if is_stuck else GROWTH
            if newest.tested < growth * newest.candidates.training_rows:
                return self
        rows = traffic.whole(traffic.later(self.changed_at))
        if len(rows) < FIRST_ROWS:
            return self
        # The first fit leaves the rows after its own to the test, however late this step is.
        training = rows[-LATEST_ROWS:] if self.trials else rows[:FIRST_ROWS]
        candidates = traffic.fit(training)
        trial = Trial(self.started + 1, candidates, *traffic.measure(candidates, []))
        kept = self.trials[:1] if self.served else self.trials[-1:]
        learner = replace(self, trials=(*kept, trial), started=trial.ordinal)
        return learner if self.trials else replace(learner, counted=training[-1]).advanced(traffic)


def awaited(trial: Trial) -> MeasuredRows:
    return trial.rows.take(np.flatnonzero(trial.rows.unsettled)[-MOST_AWAITED:])


def _updated(trial: Trial, traffic: Traffic, new: Sequence[int]) -> Trial:
    disputed = trial.rows.take(trial.rows.differs.any(axis=1) & trial.rows.whole)
    verdicts = traffic.verdicts(disputed.number.tolist())
    judged = disputed.number[(verdicts != 0) & (verdicts != disputed.verdict)].tolist()
    if judged:
        rows, _ = traffic.measure(trial.candidates, judged)
        trial = replace(trial, rows=trial.rows.amended(rows))
    unfinished = trial.rows.number[~trial.rows.whole].tolist()
    undrafted = traffic.undrafted(unfinished)
    if undrafted:
        rows = trial.rows.take(~np.isin(trial.rows.number, undrafted))
        trial = replace(trial, rows=rows, tested=trial.tested - len(undrafted))
    completed = traffic.whole(unfinished)
    if completed:
        rows, spending = traffic.measure(trial.candidates, completed)
        spending = trial.spending.plus(spending, len(rows))
        trial = replace(trial, rows=trial.rows.amended(rows), spending=spending)
    new = sorted(set(new) - set(traffic.undrafted(new)))
    return trial.extended(*traffic.measure(trial.candidates, new)) if new else trial
