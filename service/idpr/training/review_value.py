"""Which of a pool's disagreements to judge first, and what that would save."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from idpr.calibration.anytime import LOSSES
from idpr.policy.controller import Controller
from idpr.pools.pool_reviews import PoolReview, pool_reviews, unjudged
from idpr.profiles import Objective
from idpr.training.fit_results import FitResults
from idpr.training.fitting import SplitPool
from idpr.training.held_out import NEVER_RELEASED, Array, HeldOutResults, Point
from idpr.training.online.outlook import MORE_VERDICTS, verdict_shares
from idpr.training.operating import operate

GUESSES = 3
LOSS_OF_VERDICT = {"fast": -1, "both": 0, "neither": 0, "slow": 1}

# A review, and the numbers that its rows have as problems in a fit's results.
RankedReview = tuple[PoolReview, list[int]]


def ranked(
    reviews: Sequence[PoolReview], split: SplitPool, results: FitResults
) -> list[RankedReview]:
    """Put first the drafts that the gate trusts most, as they hold back every cheaper point."""
    pool, splits = split.pool, split.splits
    numbers = {id(e.outcome): e.problem_number for e in splits.training + splits.calibration}
    scores: dict[int, float] = {}
    for each in filter(None, (results.tuning, results.calibration)):
        best = each.drafts.scores[..., 0].min(axis=1)
        scores.update(zip(each.problem.tolist(), best.tolist(), strict=True))

    def numbered(review: PoolReview) -> RankedReview:
        outcomes = (id(pool.outcomes[row]) for row in review.rows)
        return review, [numbers[each] for each in outcomes if numbers.get(each) in scores]

    def rank(each: RankedReview) -> float:
        return min((scores[number] for number in each[1]), default=NEVER_RELEASED + 1)

    return sorted(map(numbered, reviews), key=rank)


def review_note(split: SplitPool, controller: Controller, results: FitResults) -> str | None:
    """Say what verdicts would bring to a fit for a loss limit, if any are open."""
    limit = controller.objective.get("max_loss")
    if results.measure != "agreement" or results.calibration is None or limit is None:
        return None
    reviews = pool_reviews(split.pool, split.task)
    waiting = ranked(unjudged(reviews), split, results)
    if not waiting:
        return None
    known = [LOSS_OF_VERDICT[each.verdict] for each in reviews.values() if each.verdict]
    shares, rng = verdict_shares(np.array(known, np.int8)), np.random.default_rng(0)

    def saving_after(judged: Sequence[RankedReview]) -> float:
        savings = []
        for _ in range(GUESSES):
            losses = rng.choice(LOSSES, len(judged), p=shares)
            guessed = _guessed(results, judged, losses)
            _, operated = operate(
                guessed, Objective(max_loss=limit), gives_up=results.point.gives_up
            )
            savings.append(_saving(results.test, operated.point))
        return float(np.mean(savings))

    now = _saving(results.test, results.point)
    estimates = [f"about {max(saving_after(waiting), now):.0%} with all of them"]
    if len(waiting) > MORE_VERDICTS:
        after = max(saving_after(waiting[:MORE_VERDICTS]), now)
        estimates.insert(0, f"about {after:.0%} with {MORE_VERDICTS} more verdicts")
    return (
        f"Disagreements with no verdict count as losses, and the pool has {len(waiting):,}. "
        f"The saving of {now:.0%} is estimated to become {', and '.join(estimates)}: "
        "`idpr review POOL --out reviews.csv` lists them."
    )


def _guessed(results: FitResults, judged: Sequence[RankedReview], losses: Array) -> FitResults:
    guesses = list(zip(judged, losses, strict=True))
    no_worse = [number for (_, numbers), loss in guesses if loss < 1 for number in numbers]
    better = [number for (_, numbers), loss in guesses if loss < 0 for number in numbers]

    def regraded(held_out: HeldOutResults) -> HeldOutResults:
        drafts, slow = held_out.drafts.right.copy(), held_out.slow.right.copy()
        drafts[np.isin(held_out.problem, no_worse)] = True
        slow[np.isin(held_out.problem, better)] = 0
        return replace(
            held_out,
            drafts=replace(held_out.drafts, right=drafts),
            slow=replace(held_out.slow, right=slow),
        )

    assert results.calibration
    return replace(
        results, tuning=regraded(results.tuning), calibration=regraded(results.calibration)
    )


def _saving(held_out: HeldOutResults, point: Point) -> float:
    always_slow = held_out.play(Point()).generated.sum()
    return float(1 - held_out.play(point).generated.sum() / always_slow) if always_slow else 0.0
