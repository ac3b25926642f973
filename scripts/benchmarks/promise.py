"""How often a certificate is false, on made-up pools whose true loss is known.

The rows are split, and the point is chosen and tested, by the code of `idpr fit`.
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from idpr.pools.store import Pool
from idpr.pools.thinning import PROBED_SHARE, SHARE
from idpr.profiles import Objective
from idpr.records import Outcome, Problem
from idpr.tasks import Task
from idpr.training.examples import Example
from idpr.training.held_out import (
    FIRST_STOP,
    STOP_PRICES,
    DraftResults,
    HeldOutResults,
    Point,
    SlowResults,
)
from idpr.training.objectives import PointSelector
from idpr.training.splitting import split_examples
from idpr.training.usage import UNPRICED, price_table
from scripts.benchmarks.folds import markdown

LIMIT = 0.02
QUESTIONS = 20_000  # in the world that a pool is drawn from
TRACE = 500  # tokens


@dataclass(frozen=True, slots=True)
class World:
    """Questions with fixed outcomes, of which twins and repeats are exact copies."""

    score: np.ndarray
    draft_right: np.ndarray
    slow_right: np.ndarray  # by level
    slow_tokens: np.ndarray
    popularity: np.ndarray

    @classmethod
    def of(cls, dice: np.random.Generator, stops: bool, skewed: bool) -> "World":
        score, luck, slip = dice.random((3, QUESTIONS))
        popularity = 1 / np.arange(5, QUESTIONS + 5) if skewed else np.ones(QUESTIONS)
        draft_right, slow_right = luck > 0.01 + 0.12 * score, luck < 0.99
        if skewed:  # a few popular questions are among those that the draft gets wrong
            draft_right[:40:8] = False
        haste = np.append([0] * FIRST_STOP, np.linspace(0, 1, len(STOP_PRICES) if stops else 0))
        by_level = slow_right[:, None] & (slip[:, None] >= 0.08 * haste**2)
        tokens = TRACE * (1 - 0.8 * haste)
        return cls(score, draft_right, by_level, tokens, popularity / popularity.sum())

    def true_loss(self, point: Point) -> float:
        released = self.score < point.thresholds[0]
        right = np.where(released, self.draft_right, self.slow_right[:, point.level])
        return float(self.popularity @ (1.0 * self.slow_right[:, 0] - right))

    def results(
        self, examples: Sequence[Example], share: float, dice: np.random.Generator
    ) -> HeldOutResults:
        """Record a trace for wrong drafts, and for this share of the right ones."""
        rows = np.array([int(each.problem.question) for each in examples])
        probability = np.where(self.draft_right[rows], share, 1.0)
        weight = ((dice.random(len(rows)) < probability) / probability)[:, None]
        tokens = (weight * self.slow_tokens)[..., None] * [1, 0, 0]
        slow = SlowResults(1 + (self.slow_right[rows] - 1.0) * weight, tokens, 0 * weight)
        zeros = np.zeros(len(rows), dtype=int)
        return HeldOutResults(
            problem=np.array([each.problem_number for each in examples]),
            unit=np.array([each.unit for each in examples]),
            **dict.fromkeys(("source", "words", "cut_off", "unreadable"), zeros),
            **dict.fromkeys(("constant_right", "write_up"), zeros),
            familiar=zeros == 0,
            slow_probability=probability,
            always_slow=tokens[:, 0],
            drafts=DraftResults(
                scores=np.repeat(self.score[rows, None, None], 2, axis=2),
                chance=np.ones((len(rows), 1)),
                right=self.draft_right[rows, None],
                tokens=np.tile([5.0, 0, 0], (len(rows), 1, 1)),
            ),
            slow=slow,
            slow_giving_up=slow,
            rivals={},
        )


@dataclass(frozen=True, slots=True)
class Scenario:
    rows: int
    twins: int = 1
    live: bool = False
    stops: bool = False
    traced: float = 1.0  # the share of right drafts that have a trace

    def run(self, seed: int) -> float | None:
        """Give the true loss of the point that was certified, if one was."""
        dice = np.random.default_rng(seed)
        world = World.of(dice, self.stops, skewed=self.live)
        drawn = dice.choice(QUESTIONS, self.rows // self.twins, self.live, world.popularity)
        problems, examples = {}, []
        for row, question in enumerate(np.repeat(drawn, self.twins).tolist()):
            name = str(question) if self.live else f"row {row}"
            problem = problems.setdefault(name, Problem(name, str(question)))
            outcome = Outcome(name, {}, "sampled" if self.live else "collected", f"request {row}")
            examples.append(Example(problem, outcome, None, (), (), None, True, True))
        splits = split_examples(Pool(None, problems, []), examples, Task(), seed)
        tuning = world.results(splits.training, self.traced, dice)
        calibration = world.results(splits.calibration, self.traced, dice)
        selector = PointSelector(tuning, calibration, price_table([UNPRICED] * 2))
        selection = selector.select(Objective(max_loss=LIMIT))
        return world.true_loss(selection.point) if selection.certificate else None


SCENARIOS = {
    "2,000 problems": Scenario(2000),
    "5,000 in families of 5": Scenario(5000, twins=5),
    "5,000 in families of 10": Scenario(5000, twins=10),
    "10,000 in families of 20": Scenario(10_000, twins=20),
    "2,000 live requests, with repeats": Scenario(2000, live=True),
    "2,000 problems, thinned": Scenario(2000, traced=SHARE),
    "2,000 with a stop rule, thinned": Scenario(2000, stops=True, traced=PROBED_SHARE),
}


def true_losses(run: Callable[[int], float | None], runs: int) -> np.ndarray:
    """Give the true losses of those runs that certified something."""
    return np.array([loss for loss in map(run, range(runs)) if loss is not None])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    rows = [["Pool", "Certified", "Mean true loss", "Promise broken"]]
    for name, scenario in SCENARIOS.items():
        losses = true_losses(scenario.run, runs)
        shares = (len(losses) / runs, (losses > LIMIT).sum() / runs)
        rows.append([name, f"{shares[0]:.0%}", f"{100 * losses.mean():.1f}", f"{shares[1]:.1%}"])
    print(markdown(*rows))


if __name__ == "__main__":
    main()
