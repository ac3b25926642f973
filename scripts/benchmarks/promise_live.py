"""Simulate the learner on traffic whose true losses are known, and count broken promises.

Fits are synthetic scores; the trials, tests, alarms, shares and choices are the learner's own.
A promise is broken if, at any step, the policy that is served truly loses more than the limit.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from idpr.calibration import binomial_interval
from idpr.training.held_out import Array, Point
from idpr.training.online.learner import Learner
from idpr.training.online.progress import LearningLimits
from idpr.training.online.shares import drawn_share
from idpr.training.online.trial import Candidates, MeasuredRows, Spending

LIMITS = LearningLimits()
QUESTIONS, POINTS = 4000, 24
DRAFT_COST = 0.05  # of a slow reply's
GAIN, TIE = 0.02, 0.04  # the shares of drafts that differ and are better, or are as good


@dataclass(frozen=True)
class Scenario:
    """`gradual` losses grow with the score. `edge` ones put every point just over the limit."""

    shape: Literal["gradual", "edge"] = "gradual"
    reviewer: Literal["picky", "prompt", "none"] = "picky"
    requests: int = 6000
    step_every: int = 100  # requests


def no_rows() -> Array:
    return np.zeros(0, np.int64)


def places(numbers: Sequence[int]) -> Array:
    return np.array(numbers, np.int64) - 1


@dataclass
class SyntheticTraffic:
    """Questions are asked again and again, as Zipf's law has it, and always fare the same."""

    scenario: Scenario
    rng: np.random.Generator
    asked: Array = field(default_factory=no_rows)  # the question of each drawn row
    loss: Array = field(default_factory=no_rows)  # of its draft
    differs: Array = field(default_factory=no_rows)
    judged: Array = field(default_factory=no_rows)
    fits: list[Array] = field(default_factory=list)  # by question and point: whether it releases
    worsening: float = 0.0  # the share of drafts that have turned wrong

    def __post_init__(self) -> None:
        self.popularity = 1 / (np.arange(QUESTIONS) + 20)
        self.popularity /= self.popularity.sum()
        self.difficulty, luck = self.rng.random((2, QUESTIONS))
        wrong = luck < 0.02 + 0.2 * self.difficulty**2
        self.question_loss = wrong.astype(int) - (luck > 1 - GAIN)
        self.question_differs = wrong | (luck > 1 - GAIN - TIE)

    def draw(self, rows: int) -> None:
        questions = self.rng.choice(QUESTIONS, rows, p=self.popularity)
        spoilt = self.rng.random(rows) < self.worsening
        self.asked = np.append(self.asked, questions)
        self.loss = np.append(self.loss, np.where(spoilt, 1, self.question_loss[questions]))
        self.differs = np.append(self.differs, spoilt | self.question_differs[questions])
        self.judged = np.append(self.judged, np.zeros(rows, np.int64))

    def review(self) -> None:
        """The picky reviewer knows the truth, is late, and judges only what helps the draft."""
        if self.scenario.reviewer == "prompt":
            self.judged[:] = 1
        elif self.scenario.reviewer == "picky":
            self.judged |= (self.loss < 1) & (self.rng.random(len(self.loss)) < 0.5)

    def true_loss(self, point: Point) -> float:
        releases = self.fits[point.level][:, int(point.thresholds[0])]
        return float(self.popularity @ (releases * self.question_loss))

    def later(self, after: int) -> list[int]:
        return list(range(after + 1, len(self.asked) + 1))

    def whole(self, numbers: Sequence[int]) -> list[int]:
        return list(numbers)

    def undrafted(self, numbers: Sequence[int]) -> list[int]:
        return []

    def verdicts(self, numbers: Sequence[int]) -> Array:
        return self.judged[places(numbers)]

    def fit(self, numbers: Sequence[int]) -> Candidates:
        """Scores improve with the rows, and know the training questions by heart."""
        scores = self.difficulty + self.rng.normal(0, 3 / len(numbers) ** 0.5, QUESTIONS)
        seen = np.unique(self.asked[places(numbers)])
        scores[seen] += 0.3 * self.question_loss[seen]
        order = np.argsort(scores)
        cuts = np.linspace(QUESTIONS / POINTS, QUESTIONS, POINTS)
        if self.scenario.shape == "edge":
            losses = np.cumsum((self.popularity * self.question_loss)[order])
            over = np.flatnonzero(losses > LIMITS.max_loss)[:POINTS]
            cuts = np.resize(over + 1, POINTS) if len(over) else cuts
        self.fits.append(np.argsort(order)[:, None] < cuts)
        points = tuple(Point((float(n),), len(self.fits) - 1) for n in range(POINTS))
        return Candidates(None, points, len(numbers))  # type: ignore[arg-type]

    def measure(
        self, candidates: Candidates, numbers: Sequence[int]
    ) -> tuple[MeasuredRows, Spending]:
        at = places(numbers)
        releases = self.fits[candidates.points[0].level][self.asked[at]]
        verdicts, differs = self.judged[at], self.differs[at]
        known = np.where(verdicts, self.loss[at], differs)
        rows, escalated = len(numbers), (~releases).sum(axis=0).astype(float)
        measured = MeasuredRows(
            number=np.array(numbers, np.int64),
            words=np.zeros(rows, np.int32),
            whole=np.ones(rows, dtype=bool),
            verdict=verdicts,
            differs=releases & (differs[:, None] > 0),
            losses=(releases * known[:, None]).astype(np.int8),
        )
        drafts = DRAFT_COST * rows
        return measured, Spending(rows, rows, rows, rows + drafts, escalated + drafts, escalated)


class Simulation:
    def __init__(self, traffic: SyntheticTraffic) -> None:
        self.traffic = traffic
        self.learner = Learner(LIMITS.max_loss)
        self.worst_loss = 0.0  # of any policy that was served
        self.alarms = 0

    def run(self, requests: int) -> "Simulation":
        traffic, every = self.traffic, self.traffic.scenario.step_every
        for _ in range(requests // every):
            share = drawn_share(self.learner, LIMITS.max_cost, DRAFT_COST)
            traffic.draw(traffic.rng.binomial(every, share))
            traffic.review()
            before, self.learner = self.learner, self.learner.advanced(traffic)
            self.alarms += self.learner.changed_at > before.changed_at
            if self.learner.served:
                point = self.learner.trials[0].candidates.points[self.learner.served.point]
                self.worst_loss = max(self.worst_loss, traffic.true_loss(point))
        return self


def simulate(scenario: Scenario, seed: int) -> Simulation:
    traffic = SyntheticTraffic(scenario, np.random.default_rng(seed))
    return Simulation(traffic).run(scenario.requests)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    args = parser.parse_args()
    for scenario in (
        Scenario(),
        Scenario("edge", requests=3000),
        Scenario("edge", "prompt", 3000, 50),
    ):
        broken = alarms = 0
        savings = []
        for seed in range(args.runs):
            run = simulate(scenario, seed)
            broken += run.worst_loss > LIMITS.max_loss
            alarms += run.alarms > 0
            savings.append(run.learner.saving)
        low, high = binomial_interval(broken, args.runs)
        print(
            f"{scenario.shape}, {scenario.reviewer} reviewer: broken in {broken} of {args.runs} "
            f"runs ({low:.1%} to {high:.1%}); "
            f"backed off in {alarms}; mean saving at the end {np.mean(savings):.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
